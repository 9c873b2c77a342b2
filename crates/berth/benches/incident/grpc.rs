//! The edits as one Apply, timed until every placement is ready at its new generation.

use std::time::Instant;

use anyhow::Result;
use berth_proto::{Client, v1};
use berth_sandbox::{Fleet, Options};
use itertools::Itertools;
use serde_json::Value;

use crate::{
    AFTER, BEFORE, namespace, placement,
    witness::{Witness, connect, until_ready},
};

pub async fn run(options: Options, names: &[String]) -> Result<()> {
    let fleet = Fleet::start(options).await?;
    let client = connect(&fleet)?;
    let began = Instant::now();
    apply(&client, names.iter().flat_map(|name| [namespace(name), placement(name, BEFORE)])).await?;
    until_ready(&client, names).await?;
    println!("gRPC: first delivery {:.2?}", began.elapsed());

    let witness = Witness::start(&fleet, names).await?;
    let began = Instant::now();
    apply(&client, names.iter().map(|name| placement(name, AFTER))).await?;
    let stored = began.elapsed();
    until_ready(&client, names).await?;
    println!("gRPC: edits stored in {stored:.2?}, absorbed in {:.2?}", began.elapsed());
    witness.finish().await
}

async fn apply(client: &Client, mut objects: impl Iterator<Item = Value>) -> Result<()> {
    let file = v1::File::text("incident.yaml", objects.join("\n---\n"));
    client.clone().apply(v1::ApplyRequest { files: vec![file], ..Default::default() }).await?;
    Ok(())
}
