//! Installing Berth's CustomResourceDefinitions on the hub.

use std::time::Duration;

use anyhow::{Context as _, Result};
use berth_model::Content;
use futures::future::try_join_all;
use serde_json::Value;
use tokio::time::{sleep, timeout};

use crate::{
    hub::Hub,
    resource::{Resource, is_established},
    status::is_blank,
};

/// Shows that a field was dropped from a definition, which comparing cannot tell from a default of the hub's.
const HASH_ANNOTATION: &str = "/metadata/annotations/berth.dev~1definition-hash";
const ESTABLISHED_WITHIN: Duration = Duration::from_secs(60);

pub async fn install(hub: &Hub) -> Result<()> {
    let installing = berth_dialects::definitions().into_iter().map(|definition| async move {
        let name = definition["metadata"]["name"].as_str().unwrap_or_default().to_owned();
        install_one(hub, &name, definition).await.with_context(|| format!("cannot install the definition {name}"))
    });
    try_join_all(installing).await.map(drop)
}

async fn install_one(hub: &Hub, name: &str, mut wanted: Value) -> Result<()> {
    let resource = Resource::definitions();
    let hash = Content::new(wanted.clone()).hash();
    berth_kinds::set_pointer(&mut wanted, HASH_ANNOTATION, hash.to_string().into());
    let mut live = hub.get(&resource, "", name).await?.unwrap_or_default();
    if !covers(&live, &wanted) {
        live = hub.apply(&resource, name, &wanted).await?;
    }
    let established = async {
        while !is_established(&live) {
            sleep(Duration::from_millis(100)).await;
            live = hub.get(&resource, "", name).await?.context("it was deleted")?;
        }
        Ok(())
    };
    timeout(ESTABLISHED_WITHIN, established).await.context("the hub has not established it")?
}

/// Whether `live` is `wanted` with defaults filled in.
fn covers(live: &Value, wanted: &Value) -> bool {
    match (live, wanted) {
        (Value::Null, _) => is_blank(wanted),
        (_, Value::Object(fields)) => fields.iter().all(|(name, wanted)| covers(&live[name], wanted)),
        (Value::Array(live), Value::Array(wanted)) => {
            live.len() == wanted.len() && live.iter().zip(wanted).all(|(live, wanted)| covers(live, wanted))
        }
        (Value::Number(live), Value::Number(wanted)) => live.as_f64() == wanted.as_f64(),
        _ => live == wanted,
    }
}
