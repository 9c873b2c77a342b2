//! A TCP proxy on loopback that breaks as networks do.

use std::io;
use std::net::Ipv4Addr;

use tokio::io::{AsyncReadExt, AsyncWriteExt, copy, sink};
use tokio::net::tcp::{ReadHalf, WriteHalf};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;
use tokio_util::task::AbortOnDropHandle;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Break {
    /// Connections are closed, and new ones too.
    Cut,
    /// A black hole that ends as a partition does: all that was sent meanwhile arrives late.
    Stall,
    /// A black hole that ends as a lost NAT table does: its connections stay open, and silent for good.
    Swallow,
}

type State = watch::Receiver<Option<Break>>;

/// It lives on the runtime that started it, and closes its connections on drop.
pub struct Proxy {
    port: u16,
    state: watch::Sender<Option<Break>>,
    _serving: AbortOnDropHandle<()>,
}

impl Proxy {
    /// Leads from a free port to the loopback port `to`.
    pub fn start(to: u16) -> io::Result<Self> {
        let listener = std::net::TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
        listener.set_nonblocking(true)?;
        let (port, state) = (listener.local_addr()?.port(), watch::Sender::new(None));
        let serving = tokio::spawn(serve(TcpListener::from_std(listener)?, to, state.subscribe()));
        Ok(Self { port, state, _serving: AbortOnDropHandle::new(serving) })
    }

    pub fn port(&self) -> u16 {
        self.port
    }

    /// `None` heals it. A connection that is busy may miss a break that is healed at once.
    pub fn set(&self, state: Option<Break>) {
        self.state.send_replace(state);
    }
}

async fn serve(listener: TcpListener, port: u16, state: State) {
    while let Ok((caller, _)) = listener.accept().await {
        tokio::spawn(carry(caller, port, state.clone()));
    }
}

async fn carry(mut caller: TcpStream, port: u16, mut state: State) -> io::Result<()> {
    let mut listener = TcpStream::connect((Ipv4Addr::LOCALHOST, port)).await?;
    caller.set_nodelay(true)?;
    listener.set_nodelay(true)?;
    let ((from_caller, to_caller), (from_listener, to_listener)) = (caller.split(), listener.split());
    let (there, back) = (pump(from_caller, to_listener, state.clone()), pump(from_listener, to_caller, state.clone()));
    let swallowed = tokio::select! {
        biased;
        broken = state.wait_for(|state| matches!(state, Some(Break::Cut | Break::Swallow))) => {
            broken.is_ok_and(|state| *state == Some(Break::Swallow))
        }
        _ = async { tokio::join!(there, back) } => false,
    };
    if swallowed {
        // Neither end hears that the other has given up.
        let drain = async |mut end: TcpStream| copy(&mut end, &mut sink()).await;
        let _ = tokio::join!(drain(caller), drain(listener));
    }
    Ok(())
}

async fn pump(mut from: ReadHalf<'_>, mut to: WriteHalf<'_>, mut state: State) {
    let mut buffer = vec![0; 16 << 10];
    loop {
        let read = from.read(&mut buffer).await.unwrap_or(0);
        let _ = state.wait_for(Option::is_none).await;
        if read == 0 || to.write_all(&buffer[..read]).await.is_err() {
            return drop(to.shutdown().await);
        }
    }
}
