use std::os::unix::fs::PermissionsExt;

use super::state_of;
use crate::credentials::Credentials;
use crate::launch::{Launch, output};
use crate::run_dir::RunDir;
use crate::{Postgres, Tool};

async fn connect(url: &str) -> anyhow::Result<String> {
    let psql = Launch::new(Tool::Postgres.program("psql").await?).without_env("PG");
    output(&mut psql.args(["-XAtw", "-c", "SELECT current_database()", url]).once()?).await
}

#[tokio::test]
async fn postgres_wants_tls_and_the_password() {
    let postgres = Postgres::start().await.unwrap();
    assert_eq!(connect(&postgres.create_database("shop").await.unwrap()).await.unwrap(), "shop\n");

    let error = connect(&postgres.url_without_password()).await.unwrap_err();
    assert!(error.to_string().contains("no password supplied"), "{error}");
    let error = connect(&postgres.url().replace("verify-full", "disable")).await.unwrap_err();
    assert!(error.to_string().contains("no encryption"), "{error}");
}

#[tokio::test]
async fn data_under_a_private_folder_outlasts_a_kill_and_a_second_run() {
    let home = tempfile::Builder::new().permissions(PermissionsExt::from_mode(0o700)).tempdir().unwrap();
    let run = async || {
        let dir = RunDir::open(Some(&home.path().join("my fleet"))).await.unwrap();
        Postgres::start_in(&dir, &Credentials::ensure(dir.data("credentials").unwrap()).unwrap()).await.unwrap()
    };
    let postgres = run().await;
    postgres.sql("CREATE TABLE kept AS SELECT 7").await.unwrap();
    postgres.process().kill().await;
    assert!(postgres.sql("SELECT").await.is_err());
    postgres.start_again().await.unwrap();
    assert_eq!(postgres.sql("TABLE kept").await.unwrap(), "7");

    let pid = postgres.process().pid().unwrap();
    drop(postgres);
    assert_eq!(state_of(pid), None);
    assert_eq!(run().await.sql("TABLE kept").await.unwrap(), "7");
    assert_eq!(home.path().metadata().unwrap().permissions().mode() & 0o777, 0o700);
}
