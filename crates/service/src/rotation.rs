//! Replacing the credentials of a folder that running services read.
//!
//! Services see a change at different times. So what one of them presents and another checks changes in steps, and
//! those who have seen a step still work with those who have not.

use std::{fs, path::Path};

use anyhow::{Context, Result, ensure};

use crate::credentials::{
    CA, CA_KEY, ENCRYPTION_KEY, HOSTS, generate_authority, generate_certificate, key_id, lines, random_hex, read, write,
};

const NEXT_CA_KEY: &str = "ca.next.key";
/// No service reads it. Older backups need it.
pub const RETIRED_KEYS: &str = "encryption.retired";
const PEM_END: &str = "-----END CERTIFICATE-----";

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
pub enum Step {
    /// Generate the new one, which is accepted from now on
    Add,
    /// Use the new one; the old one is still accepted
    Switch,
    /// Stop accepting the old one
    Retire,
}

/// Marks a token that has been added and not switched to.
fn next_marker(file: &str) -> String {
    format!("{file}.next")
}

/// Takes one step on a list whose first entry is in use. `pending` says that the last has been added and not used.
fn advance(
    mut entries: Vec<String>,
    step: Step,
    pending: bool,
    new: impl FnOnce() -> Result<String>,
) -> Result<String> {
    match step {
        Step::Add => {
            ensure!(!pending, "a new one has been added already, so the next step is `switch`");
            entries.push(new()?);
        }
        Step::Switch => {
            ensure!(pending, "there is no new one to switch to, so the next step is `add` or `retire`");
            entries.rotate_right(1);
        }
        Step::Retire => {
            ensure!(!pending, "the new one is not in use yet, so the next step is `switch`");
            entries.truncate(1);
        }
    }
    Ok(entries.join("\n") + "\n")
}

/// Issues the serving certificate again, for the same names and with a new key.
pub fn certificate(dir: &Path) -> Result<()> {
    generate_certificate(dir, &lines(&hosts(dir)?).collect::<Vec<_>>(), true)
}

fn hosts(dir: &Path) -> Result<String> {
    read(dir, HOSTS).context("this certificate is not one that `berth init` issued, so replace its files yourself")
}

pub fn authority(dir: &Path, step: Step) -> Result<()> {
    hosts(dir)?;
    let bundle = read(dir, CA)?.split_inclusive(PEM_END).map(|one| one.trim().to_owned()).collect::<Vec<_>>();
    let pending = bundle.len() > 1 && dir.join(NEXT_CA_KEY).exists();
    let new = || Ok(generate_authority(dir, NEXT_CA_KEY)?.trim().to_owned());
    write(dir, CA, &advance(bundle, step, pending, new)?)?;
    if step == Step::Switch {
        fs::rename(dir.join(NEXT_CA_KEY), dir.join(CA_KEY))?;
        certificate(dir)?;
    }
    Ok(())
}

pub fn token(dir: &Path, file: &str, step: Step) -> Result<()> {
    let (tokens, marker) = (lines(&read(dir, file)?).map(str::to_owned).collect::<Vec<_>>(), next_marker(file));
    let pending = tokens.len() > 1 && dir.join(&marker).exists();
    let new = || write(dir, &marker, "The last token is not in use yet.\n").and_then(|()| random_hex::<32>());
    write(dir, file, &advance(tokens, step, pending, new)?)?;
    if step == Step::Switch {
        fs::remove_file(dir.join(marker))?;
    }
    Ok(())
}

/// Puts a new encryption key first, and returns its id. The services agree among themselves when to switch to it.
pub fn add_key(dir: &Path) -> Result<String> {
    let key = random_hex::<32>()?;
    write(dir, ENCRYPTION_KEY, &format!("{key}\n{}\n", read(dir, ENCRYPTION_KEY)?))?;
    Ok(key_id(&key))
}

/// Moves every encryption key but the first to [`RETIRED_KEYS`], if the database needs only that one.
pub fn retire_keys(dir: &Path, in_use: &[String]) -> Result<()> {
    let keys = read(dir, ENCRYPTION_KEY)?;
    let (first, older) = keys.split_once('\n').unwrap_or((&keys, ""));
    ensure!(
        in_use == [key_id(first.trim())],
        "the database still needs the keys {}; it moves to {} once every service has read that key",
        in_use.join(", "),
        key_id(first.trim()),
    );
    if older.is_empty() {
        return Ok(());
    }
    let earlier = if dir.join(RETIRED_KEYS).exists() { read(dir, RETIRED_KEYS)? } else { String::new() };
    write(dir, RETIRED_KEYS, &format!("{older}\n{earlier}"))?;
    write(dir, ENCRYPTION_KEY, first)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::credentials::{ADMIN_TOKEN, generate};

    #[test]
    fn steps_out_of_order_are_refused_and_change_nothing() {
        let dir = tempfile::tempdir().unwrap();
        let dir = dir.path();
        generate(dir, &[]).unwrap();
        let (tokens, old) = (|| read(dir, ADMIN_TOKEN).unwrap(), read(dir, ADMIN_TOKEN).unwrap());
        let step = |step| token(dir, ADMIN_TOKEN, step).is_ok();
        assert!(!step(Step::Switch) && step(Step::Add) && !step(Step::Add) && !step(Step::Retire));
        assert!(tokens().starts_with(&old) && lines(&tokens()).count() == 2);
        assert!(step(Step::Switch) && !step(Step::Switch) && tokens().ends_with(&old));
        assert!(step(Step::Retire) && !tokens().contains(&old));
    }

    #[test]
    fn a_key_is_retired_only_when_it_is_not_needed_and_is_kept_for_older_backups() {
        let dir = tempfile::tempdir().unwrap();
        let dir = dir.path();
        generate(dir, &[]).unwrap();
        let (old, new) = (read(dir, ENCRYPTION_KEY).unwrap(), add_key(dir).unwrap());
        assert!(retire_keys(dir, &[key_id(&old), new.clone()]).is_err());
        retire_keys(dir, std::slice::from_ref(&new)).unwrap();
        assert_eq!((key_id(&read(dir, ENCRYPTION_KEY).unwrap()), read(dir, RETIRED_KEYS).unwrap()), (new, old));
    }
}
