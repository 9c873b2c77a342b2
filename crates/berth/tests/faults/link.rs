//! A proxy on each link between two processes.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex},
};

use berth_sandbox::{Break, Detour, Proxy};

/// The caller's name and the listener's.
pub type Ends = (String, String);

#[derive(Clone, Default)]
pub struct Links(Arc<Mutex<BTreeMap<Ends, Proxy>>>);

impl Links {
    pub fn detour(&self) -> Detour {
        let links = self.clone();
        Detour::new(move |from, to, port| {
            let mut links = links.0.lock().unwrap();
            links.entry((from.into(), to.into())).or_insert_with(|| Proxy::start(port).unwrap()).port()
        })
    }

    pub fn names(&self) -> Vec<Ends> {
        self.0.lock().unwrap().keys().cloned().collect()
    }

    pub fn set(&self, ends: &Ends, state: Option<Break>) {
        self.0.lock().unwrap()[ends].set(state);
    }
}
