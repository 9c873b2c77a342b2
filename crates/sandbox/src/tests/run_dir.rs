use std::net::TcpListener;

use super::eventually;
use crate::run_dir::RunDir;

#[tokio::test]
async fn a_folder_holds_one_sandbox_at_a_time() {
    let root = tempfile::tempdir().unwrap();
    let first = RunDir::open(Some(root.path())).await.unwrap();
    let error = RunDir::open(Some(root.path())).await.err().unwrap();
    assert!(error.to_string().contains("already running"), "{error}");

    drop(first);
    assert!(RunDir::open(Some(root.path())).await.is_ok());
}

#[tokio::test]
async fn ports_are_kept_between_runs_unless_taken() {
    let root = tempfile::tempdir().unwrap();
    let run = async || {
        let dir = RunDir::open(Some(root.path())).await.unwrap();
        (dir.port("api").unwrap(), dir.port("hub").unwrap())
    };
    let (api, hub) = run().await;
    assert_ne!(api, hub);
    let _squatter = TcpListener::bind(("127.0.0.1", hub)).unwrap();
    // Another test's child may hold our claim between its fork and its exec.
    eventually("the claim is released", async || std::net::UdpSocket::bind(("127.0.0.1", api)).is_ok()).await;

    let (api_again, hub_again) = run().await;
    assert_eq!(api_again, api);
    assert_ne!(hub_again, hub);
}
