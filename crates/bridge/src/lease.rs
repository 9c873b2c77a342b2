//! The lease that makes one bridge the active one.

use std::time::Duration;

use berth_proto::{Connection, v1};
use tokio::{
    sync::watch,
    time::{Instant, sleep_until, timeout, timeout_at},
};
use tokio_util::task::AbortOnDropHandle;

const RENEW_EVERY: Duration = Duration::from_secs(1);
const PATIENCE: Duration = Duration::from_secs(3);

#[derive(Clone, Copy)]
enum Standing {
    Unknown,
    Standby,
    Active { fence: i64, until: Instant },
}

pub struct Lease {
    api: Connection,
    holder: v1::Holder,
    standing: watch::Receiver<Standing>,
    renewing: AbortOnDropHandle<()>,
}

impl Lease {
    pub fn seek(api: Connection, holder: v1::Holder) -> Self {
        let (sender, standing) = watch::channel(Standing::Unknown);
        let renewing = AbortOnDropHandle::new(tokio::spawn(renew(api.clone(), holder.clone(), sender)));
        Self { api, holder, standing, renewing }
    }

    /// Waits to be the active bridge, and gives the fence. Calls `on_standby` whenever another one is.
    pub async fn won(&self, on_standby: impl Fn()) -> i64 {
        let mut standing = self.standing.clone();
        loop {
            match *standing.borrow_and_update() {
                Standing::Active { fence, until } if Instant::now() < until => return fence,
                Standing::Standby => on_standby(),
                _ => {}
            }
            if standing.changed().await.is_err() {
                std::future::pending::<()>().await;
            }
        }
    }

    fn expiry(standing: Standing, held: i64) -> Option<Instant> {
        match standing {
            Standing::Active { fence, until } if fence == held && Instant::now() < until => Some(until),
            _ => None,
        }
    }

    pub fn holds(&self, fence: i64) -> bool {
        Self::expiry(*self.standing.borrow(), fence).is_some()
    }

    pub async fn lapsed(&self, fence: i64) {
        let mut standing = self.standing.clone();
        loop {
            let Some(until) = Self::expiry(*standing.borrow_and_update(), fence) else { return };
            if let Ok(Err(_)) = timeout_at(until, standing.changed()).await {
                return;
            }
        }
    }

    /// Lets a standby take over without waiting for the lease to run out.
    pub async fn leave(self) {
        self.renewing.abort();
        let _ = self.renewing.await;
        let request = v1::LeadRequest { holder: Some(self.holder), leave: true };
        if !matches!(timeout(PATIENCE, self.api.mirror().lead(request)).await, Ok(Ok(_))) {
            tracing::warn!("cannot give up the lease, so it will run out");
        }
    }
}

async fn renew(api: Connection, holder: v1::Holder, standing: watch::Sender<Standing>) {
    let mut failing = false;
    loop {
        let sent = Instant::now();
        let request = v1::LeadRequest { holder: Some(holder.clone()), leave: false };
        let answer = timeout(PATIENCE, api.mirror().lead(request)).await;
        match answer.unwrap_or_else(|_| Err(tonic::Status::deadline_exceeded("no answer"))) {
            Ok(answer) => {
                let v1::LeadResponse { fence, lease_millis } = answer.into_inner();
                let until = sent + Duration::from_millis(lease_millis.into());
                let now = if fence == 0 { Standing::Standby } else { Standing::Active { fence, until } };
                if !matches!(standing.send_replace(now), Standing::Standby) && fence == 0 {
                    tracing::info!("standing by, since another bridge is active");
                }
                failing = false;
            }
            Err(status) if !failing => {
                tracing::warn!("cannot ask api for the lease: {}", status.message());
                failing = true;
            }
            Err(_) => {}
        }
        sleep_until(sent + if failing { RENEW_EVERY / 4 } else { RENEW_EVERY }).await;
    }
}
