//! A process of its own, since a service takes over the logs and the handling of panics.

use berth_service::Common;

#[tokio::test]
async fn a_panic_after_the_service_has_ended_does_not_change_how_it_exits() {
    let common = Common { credentials_dir: "unused".into(), probe_listen: ([127, 0, 0, 1], 0).into() };
    berth_service::run("test", common, async |_| Ok(())).await.unwrap();
    let late = tokio::spawn(async { panic!("the runtime is stopping") }).await;
    assert!(late.is_err_and(|error| error.is_panic()));
}
