//! Reading what runs on a member, with the user's own kubeconfig.

use anyhow::{Context, Result};
use berth_dialects::admit::admit_from_hub;
use berth_kinds::{Follows, Kind, Summary};
use berth_model::{Object, ObjectKey};
use kube::{
    Api,
    api::{ApiResource, DynamicObject, ListParams},
};

use super::member::Account;
use crate::terminal::{Problems, note};

/// The kinds that point at a workload.
const FOLLOWERS: [(&str, &str); 3] =
    [("", "Service"), ("autoscaling", "HorizontalPodAutoscaler"), ("policy", "PodDisruptionBudget")];

/// An object as Berth would deliver it.
pub struct Running {
    pub object: Object,
    summary: Summary,
    /// The controller on the member that made it, as `Kind name`.
    pub owner: Option<String>,
}

impl Running {
    fn new(resource: &ApiResource, live: DynamicObject) -> Result<Self> {
        let owner = live.metadata.owner_references.iter().flatten().next().map(|it| format!("{} {}", it.kind, it.name));
        let mut manifest = serde_json::to_value(live)?;
        // The items of a list lack both.
        (manifest["apiVersion"], manifest["kind"]) =
            (resource.api_version.as_str().into(), resource.kind.as_str().into());
        let mut object = admit_from_hub(manifest).map_err(|refused| Problems::of(refused.faults))?;
        let kind = Kind::of(&resource.group, &resource.kind);
        kind.prune(&mut object.manifest);
        object.manifest.sort_all_objects();
        let summary = kind.summarize(&object.key, &object.manifest).map_err(|fault| Problems::of([fault]))?;
        Ok(Self { object, summary, owner })
    }

    fn follows(&self, main: &Self) -> bool {
        match &self.summary.follows {
            Some(Follows::Pods(selector)) => {
                main.summary.pod_labels.as_ref().is_some_and(|pods| selector.matches(pods))
            }
            Some(Follows::Object(key)) => *key == main.object.key,
            None => false,
        }
    }
}

impl Account {
    pub async fn running(&self, key: &ObjectKey) -> Result<Option<Running>> {
        let (api, resource) = self.api(&key.group, &key.kind, &key.namespace).await?;
        let live = self.call(&format!("read {key}"), api.get_opt(&key.name)).await?;
        live.map(|live| Running::new(&resource, live)).transpose()
    }

    /// What the object names and what points at it, less what a controller on the member looks after.
    pub async fn dependencies(&self, main: &Running) -> Result<Vec<Running>> {
        let mut found = Vec::new();
        for key in &main.summary.references {
            match self.running(key).await? {
                Some(running) => found.push(running),
                None => note(format_args!("warning: it names {key}, which the cluster does not have")),
            }
        }
        let namespace = &main.object.key.namespace;
        for (group, kind) in FOLLOWERS.into_iter().filter(|_| !namespace.is_empty()) {
            let (api, resource) = self.api(group, kind, namespace).await?;
            for live in self.call(&format!("list each {kind}"), api.list(&ListParams::default())).await? {
                found.extend(Some(Running::new(&resource, live)?).filter(|running| running.follows(main)));
            }
        }
        found.retain(|Running { object, owner, .. }| {
            owner.as_ref().inspect(|owner| note(format_args!("warning: {} is left to {owner}", object.key))).is_none()
        });
        Ok(found)
    }

    async fn api(&self, group: &str, kind: &str, namespace: &str) -> Result<(Api<DynamicObject>, ApiResource)> {
        let served = self.call(&format!("look up {kind}"), kube::discovery::group(&self.client, group)).await?;
        let mut kinds = served.resources_by_stability().into_iter().map(|(resource, _)| resource);
        let resource =
            kinds.find(|it| it.kind == kind).with_context(|| format!("the cluster does not serve {kind}"))?;
        let api = match namespace {
            "" => Api::all_with(self.client.clone(), &resource),
            namespace => Api::namespaced_with(self.client.clone(), namespace, &resource),
        };
        Ok((api, resource))
    }
}
