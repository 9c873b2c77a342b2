//! The file that tells the `berth` command where a fleet is.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use berth_service::credentials::{ADMIN_TOKEN, CA};
use serde_json::json;

use crate::credentials::Credentials;
use crate::run_dir::{RunDir, create_private_dir, write_private};

const MARK: &str = "# `berth up` replaces this file while it begins with this line. Fleet: ";

pub(super) fn write(path: &Path, server: &str, credentials: &Credentials) -> Result<()> {
    let utf8 =
        |file| credentials.path(file).to_str().map(str::to_owned).context("the run directory's path is not UTF-8");
    let config = json!({"server": server, "ca": utf8(CA)?, "tokenFile": utf8(ADMIN_TOKEN)?});
    write_private(path, serde_saphyr::to_string(&config)?)
}

/// Copies the file of the fleet in `dir` to `default`, and says whether it did. It does not when the user wrote
/// `default`, or when that leads to another fleet which is running.
pub(super) fn offer(config: &Path, dir: &Path, default: &Path) -> Result<bool> {
    let replaceable = match std::fs::read_to_string(default) {
        Ok(text) => fleet_of(&text).is_some_and(|other| other == dir || !RunDir::in_use(&other)),
        Err(error) => error.kind() == ErrorKind::NotFound,
    };
    if !replaceable || default.is_symlink() {
        return Ok(false);
    }
    if let Some(folder) = default.parent() {
        create_private_dir(folder)?;
    }
    write_private(default, format!("{MARK}{}\n{}", serde_json::to_string(dir)?, std::fs::read_to_string(config)?))?;
    Ok(true)
}

fn fleet_of(config: &str) -> Option<PathBuf> {
    serde_json::from_str(config.lines().next()?.strip_prefix(MARK)?).ok()
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    #[tokio::test]
    async fn the_default_is_taken_only_from_a_fleet_that_has_stopped() {
        let home = tempfile::tempdir().unwrap();
        let default = home.path().join("berth/config.yaml");
        let offer_from = |dir: &RunDir, server: &str| {
            let config = dir.root().join("berth.yaml");
            fs::write(&config, server).unwrap();
            offer(&config, dir.root(), &default).unwrap();
            fs::read_to_string(&default).unwrap().lines().last().unwrap().to_owned()
        };
        let (first, second) = (RunDir::open(None).await.unwrap(), RunDir::open(None).await.unwrap());

        assert_eq!(offer_from(&first, "server: first"), "server: first");
        assert_eq!(offer_from(&first, "server: moved"), "server: moved");
        assert_eq!(offer_from(&second, "server: second"), "server: moved");
        drop(first);
        assert_eq!(offer_from(&second, "server: second"), "server: second");
        fs::write(&default, "server: production").unwrap();
        assert_eq!(offer_from(&second, "server: second"), "server: production");
    }
}
