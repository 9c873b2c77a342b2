//! `berth validate`: the checks of `apply`, with no server.

use anyhow::{Result, ensure};
use itertools::Itertools;

use crate::{
    input::Input,
    selection::Namespace,
    terminal::{Problems, say},
    view::reference,
};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    input: Input,
}

pub fn run(args: &Args, namespace: &Namespace) -> Result<()> {
    let results = args.input.manifests()?.admit(namespace.for_files(), &|_, _| None);
    ensure!(!results.is_empty(), "the files hold no objects");
    let mut problems = Vec::new();
    for result in results {
        match result {
            Ok(admitted) => say(format_args!("{} valid", reference(&admitted.object.key)))?,
            Err(faults) => {
                if let Some(key) = faults.iter().find_map(|fault| fault.object.as_deref()) {
                    say(format_args!("{} invalid", reference(key)))?;
                } else if let Some(fault) = faults.first() {
                    say(format_args!("{}:{} invalid", fault.file.iter().format(""), fault.line.iter().format("")))?;
                }
                problems.extend(faults);
            }
        }
    }
    Problems::check(problems)
}
