//! The stream of edits. Each editor owns one app at a time, so the order of that app's edits is known.

use std::time::Duration;

use fastrand::Rng;
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

use crate::{
    app::{App, NAMESPACES, Source},
    world::{MEMBERS, World},
};

/// What an editor allows itself. The less that is, the more of what happens on a member is a fault of Berth's.
#[derive(Clone, Copy)]
enum Habit {
    LeavesAlone,
    ChangesContent,
    DoesAnything,
}

pub struct Editor {
    rng: Rng,
    habit: Habit,
    number: usize,
    created: u32,
    app: App,
}

impl Editor {
    pub fn crew(rng: &mut Rng) -> Vec<Self> {
        let habits = [(Habit::LeavesAlone, 2), (Habit::ChangesContent, 3), (Habit::DoesAnything, 4)];
        let habits = habits.into_iter().flat_map(|(habit, count)| std::iter::repeat_n(habit, count));
        let posts =
            [Source::Api, Source::Hub].into_iter().flat_map(|source| habits.clone().map(move |it| (source, it)));
        let hire = |(number, (source, habit)): (usize, (Source, Habit))| {
            let namespace = NAMESPACES[number % NAMESPACES.len()];
            let app = App { name: String::new(), namespace, source, version: 0, members: [].into(), divided: false };
            Self { rng: rng.fork(), habit, number, created: 0, app }
        };
        posts.enumerate().map(hire).collect()
    }

    pub async fn begin(&mut self, world: &World) {
        self.create();
        world.write(&self.app).await;
    }

    pub async fn edit_until(&mut self, world: &World, healed: &CancellationToken) {
        let pause = |rng: &mut Rng| sleep(Duration::from_millis(rng.u64(100..2500)));
        while healed.run_until_cancelled(pause(&mut self.rng)).await.is_some() {
            match (self.habit, self.rng.u8(..10)) {
                (Habit::LeavesAlone, _) => return,
                _ if self.app.is_deleted() => self.create(),
                (Habit::ChangesContent, _) | (_, ..5) => self.app.version += 1,
                (_, 5..8) => self.choose_members(),
                (_, 8) => self.app.divided = !self.app.divided,
                _ => self.app.members.clear(),
            }
            // A call that was given up may still arrive, and would rightly undo a later edit.
            if world.write(&self.app).await.abandoned > 0 {
                return;
            }
        }
    }

    fn create(&mut self) {
        self.created += 1;
        self.app.name = format!("app-{}-{}", self.number, self.created);
        (self.app.version, self.app.divided) = (1, self.rng.bool());
        self.choose_members();
    }

    fn choose_members(&mut self) {
        let count = self.rng.usize(1..=MEMBERS.len());
        self.app.members = self.rng.choose_multiple(MEMBERS, count).into_iter().collect();
    }
}
