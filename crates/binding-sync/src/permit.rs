//! For how long an agent may write to its cluster.

use tokio::{sync::watch, time::Instant};

#[derive(Clone)]
pub struct Permit(watch::Receiver<Instant>);

impl Permit {
    /// The sender moves the end.
    pub fn until(end: Instant) -> (watch::Sender<Instant>, Self) {
        let (sender, receiver) = watch::channel(end);
        (sender, Self(receiver))
    }

    pub fn end(&self) -> Instant {
        *self.0.borrow()
    }

    pub fn holds(&self) -> bool {
        Instant::now() < *self.0.borrow()
    }

    pub async fn renewed(&mut self) {
        if self.0.wait_for(|end| Instant::now() < *end).await.is_err() {
            std::future::pending().await
        }
    }
}
