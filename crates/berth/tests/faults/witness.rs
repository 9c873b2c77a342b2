//! Watches a member, past every proxy, and plays its Deployment controller.

use std::{
    collections::BTreeSet,
    pin::pin,
    sync::{Arc, Mutex},
    time::Duration,
};

use futures::StreamExt;
use kube::{
    Api, Client,
    api::{ApiResource, DynamicObject, Patch, PatchParams},
    runtime::watcher::{self, Event},
};
use serde_json::json;
use tokio::time::sleep;

use crate::{
    app::{Content, NAMESPACES},
    history::{Copy, History, Place},
    world::resource,
};

const RETRY: Duration = Duration::from_millis(200);

pub async fn watch(
    client: Client,
    member: &'static str,
    (api_version, kind): (&str, &'static str),
    history: Arc<Mutex<History>>,
) {
    let resource = resource(api_version, kind);
    let mut events = pin!(watcher::watcher(Api::<DynamicObject>::all_with(client.clone(), &resource), <_>::default()));
    let mut unlisted = BTreeSet::new();
    while let Some(event) = events.next().await {
        let (object, exists) = match event {
            Ok(Event::Apply(object) | Event::InitApply(object)) => (object, true),
            Ok(Event::Delete(object)) => (object, false),
            Ok(Event::Init) => {
                unlisted = history.lock().unwrap().places(member, kind).into_iter().collect();
                continue;
            }
            Ok(Event::InitDone) => {
                unlisted.iter().for_each(|place| history.lock().unwrap().saw(place, None));
                continue;
            }
            Err(_) => {
                sleep(RETRY).await;
                continue;
            }
        };
        if !NAMESPACES.contains(&object.metadata.namespace.as_deref().unwrap()) {
            continue;
        }
        let place = Place { app: object.metadata.name.clone().unwrap(), member, kind };
        let copy = Copy { uid: object.metadata.uid.clone().unwrap(), content: Content::of(&object.data) };
        unlisted.remove(&place);
        history.lock().unwrap().saw(&place, exists.then_some(copy));
        if exists
            && kind == "Deployment"
            && object.data["status"]["observedGeneration"] != json!(object.metadata.generation)
        {
            tokio::spawn(make_ready(client.clone(), resource.clone(), object));
        }
    }
}

async fn make_ready(client: Client, resource: ApiResource, DynamicObject { metadata, data, .. }: DynamicObject) {
    let available = json!({"type": "Available", "status": "True", "reason": "MinimumReplicasAvailable"});
    let mut status = json!({"observedGeneration": metadata.generation, "conditions": [available]});
    for counter in ["replicas", "updatedReplicas", "readyReplicas", "availableReplicas"] {
        status[counter] = data["spec"]["replicas"].clone();
    }
    let patch = Patch::Merge(json!({"metadata": {"resourceVersion": metadata.resource_version}, "status": status}));
    let params = PatchParams { field_manager: Some("kube-controller-manager".into()), ..PatchParams::default() };
    let api = Api::<DynamicObject>::namespaced_with(client, &metadata.namespace.unwrap(), &resource);
    let name = metadata.name.unwrap();
    loop {
        match api.patch_status(&name, &params, &patch).await {
            Ok(_) => return,
            // It has changed again, and the watch will say how.
            Err(kube::Error::Api(status)) if matches!(status.code, 404 | 409) => return,
            Err(_) => sleep(RETRY).await,
        }
    }
}
