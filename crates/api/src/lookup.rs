//! Reading single things that several calls need.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
};

use berth_model::{
    ClusterName, Content, Intent, ObjectKey, Workload, WorkloadId,
    rules::{ClusterRule, GROUP, Rule},
};
use berth_store::{
    Feed, Result,
    feeds::{Intents, Statuses, Workloads},
};
use itertools::Itertools;

use crate::{Api, kinds};

pub fn rule_in(key: &ObjectKey, manifest: &Content) -> Option<Rule> {
    berth_dialects::is_rule(key).then(|| berth_dialects::translate(key, &manifest.parse().ok()?).ok()?)?
}

impl Api {
    pub(crate) async fn one<F: Feed>(&self, key: &F::Key) -> Result<Option<F::Value>> {
        Ok(self.store.get::<F>(std::slice::from_ref(key)).await?.pop().and_then(|row| row.value))
    }

    /// What a stored object says, if it is a valid rule.
    pub(crate) async fn rule(&self, key: &ObjectKey, intent: &Intent) -> Result<Option<Rule>> {
        if !berth_dialects::is_rule(key) {
            return Ok(None);
        }
        Ok(self.store.contents(&[intent.manifest]).await?.pop().and_then(|manifest| rule_in(key, &manifest)))
    }

    pub(crate) async fn fleet(&self) -> Result<BTreeMap<ClusterName, Arc<ClusterRule>>> {
        let rows = self.store.page::<Intents>(&kinds::prefix(GROUP, "Cluster"), "", usize::MAX).await?;
        let keys: HashMap<_, _> = rows.into_iter().filter_map(|row| Some((row.value?.manifest, row.key))).collect();
        let manifests = self.store.contents(&keys.keys().copied().collect_vec()).await?;
        let cluster = |manifest: &Content| {
            let key = keys.get(&manifest.hash())?;
            let Rule::Cluster(cluster) = rule_in(key, manifest)? else { return None };
            Some((key.name.clone(), cluster))
        };
        Ok(manifests.iter().filter_map(cluster).collect())
    }

    /// The set that an object's status speaks of, if it is placed as part of one.
    pub(crate) async fn set_of(&self, key: &ObjectKey) -> Result<Option<(WorkloadId, Arc<Workload>)>> {
        let Some(placement) = self.one::<Statuses>(key).await?.and_then(|status| status.placement) else {
            return Ok(None);
        };
        let set = self.one::<Workloads>(&placement).await?.filter(|set| set.members.contains_key(key));
        Ok(set.map(|set| (placement, set)))
    }
}
