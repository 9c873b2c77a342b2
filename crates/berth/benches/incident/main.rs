//! Edits `maxUnavailable` on many ClusterResourcePlacements, each of which puts one namespace on one fixed cluster.
//!
//! The edit changes no decision, so the run fails if `Scheduled` flips, a decision's number moves or the member is
//! written. Times are printed, not judged. Run it with `cargo bench -p berth --bench incident -- --count 10000`.

mod grpc;
mod hub;
mod witness;

use anyhow::Result;
use berth_sandbox::Options;
use clap::Parser;
use serde_json::{Value, json};

const GROUP: &str = "placement.kubernetes-fleet.io";
const VERSION: &str = "v1beta1";
const KIND: &str = "ClusterResourcePlacement";
const TARGET: &str = "member-1";
/// How many requests are in flight at a time.
const CLIENTS: usize = 16;
const BEFORE: &str = "25%";
const AFTER: &str = "50%";

#[derive(Parser)]
struct Args {
    /// How many placements
    #[arg(long, default_value_t = 10_000, value_parser = clap::value_parser!(u32).range(1..))]
    count: u32,
    /// Take only this way in
    #[arg(long)]
    only: Option<Way>,
    /// Cargo passes this
    #[arg(long, hide = true)]
    bench: bool,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Way {
    Grpc,
    Hub,
}

fn namespace(name: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}})
}

fn placement(name: &str, max_unavailable: &str) -> Value {
    json!({
        "apiVersion": format!("{GROUP}/{VERSION}"),
        "kind": KIND,
        "metadata": {"name": name},
        "spec": {
            "resourceSelectors": [{"group": "", "version": "v1", "kind": "Namespace", "name": name}],
            "policy": {"placementType": "PickFixed", "clusterNames": [TARGET]},
            "strategy": {"type": "RollingUpdate", "rollingUpdate": {"maxUnavailable": max_unavailable}},
        },
    })
}

#[tokio::main]
async fn main() -> Result<()> {
    let args = Args::parse();
    // `cargo test --all-targets` runs benchmarks too, without this flag.
    if !args.bench {
        return Ok(());
    }
    let names: Vec<_> = (0..args.count).map(|number| format!("team-{number}")).collect();
    let fleet = |members, hub| Options { members, hub, bare: true, ..Options::new(env!("CARGO_BIN_EXE_berth")) };
    println!("{} placements, {} build", args.count, if cfg!(debug_assertions) { "debug" } else { "release" });
    if args.only != Some(Way::Hub) {
        grpc::run(fleet(1, false), &names).await?;
    }
    if args.only != Some(Way::Grpc) {
        hub::run(fleet(2, true), &names).await?;
    }
    println!("Scheduled never flipped, no decision moved, and {TARGET} was not written");
    Ok(())
}
