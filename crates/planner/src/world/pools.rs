//! The pools that a placement may choose among.

use std::collections::BTreeMap;

use berth_model::{
    LabelSelector,
    rules::{Pooled, Rule, all_pools},
};

use super::{World, index::Topic};
use crate::{clock::Clock, place::Pool};

impl World {
    /// The pools that any of the selectors matches, each with the clusters that can be used now.
    pub(crate) fn pools(&self, selectors: &[LabelSelector], clock: &mut Clock) -> Vec<Pool> {
        let (mut defined, mut memberships) = (Vec::new(), BTreeMap::<_, Vec<_>>::new());
        for entry in self.entries(self.pools.get(Topic::Pools)) {
            match &entry.rule {
                Some(Rule::Pool(pool)) => defined.push((&entry.key.name, &**pool)),
                Some(Rule::Membership(member)) => memberships.entry(&member.cluster).or_default().push(&**member),
                _ => {}
            }
        }
        let mut clusters = Vec::new();
        for member in self.clusters.fleet.members() {
            let own = memberships.get(&member.name).into_iter().flatten().copied();
            let cluster = Pooled::new(&member.rule.labels, own, clock.now);
            if cluster.schedulable && !cluster.until.is_some_and(|until| clock.reached(until)) {
                clusters.push((&member.name, cluster));
            }
        }
        let selected = all_pools(defined).into_iter().filter(|(_, pool)| pool.is_selected_by(selectors));
        let pools = selected.map(|(name, pool)| {
            let members = clusters.iter().filter(|(_, cluster)| pool.has(cluster));
            Pool { name, clusters: members.map(|(name, _)| (*name).clone()).collect() }
        });
        pools.collect()
    }
}
