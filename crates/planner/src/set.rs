//! A set: all that one placement selects, as one workload.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use berth_model::{
    ContentHash, Inputs, Load, ObjectKey, Role, Version, Workload,
    rules::{PlacementSpec, ReleaseMode},
};

use crate::{
    Contents, Missing, World, confine,
    inputs::{self, Gathered, Gatherer},
    world::Entry,
};

/// The role of a member that is only kept, whose content gives way to that of any placement that still selects it.
pub(crate) const KEPT: Role = Role::Shared(i64::MIN);

type Members = BTreeMap<ObjectKey, Version>;

pub(crate) struct Set<'a> {
    pub gathered: Gathered<'a>,
    pub loads: Vec<Load>,
    pub has_volumes: bool,
    members: Members,
    kept: BTreeMap<ObjectKey, ContentHash>,
}

/// The inner error says why the set cannot be delivered. Notes what else than its members bears on it.
pub(crate) fn gather<'a>(
    world: &'a World,
    placement: &Entry,
    workload: &mut Workload,
    contents: &dyn Contents,
) -> Result<Result<Set<'a>, String>, Missing> {
    let spec = &workload.claim.spec;
    let selected = world.selection(&placement.key, &spec.select);
    let kept = keep(world, spec, workload, &selected);
    let role = Role::Shared(-placement.created.as_microsecond());
    let frozen = kept.iter().filter_map(|(key, manifest)| Some((world.entry(key)?, KEPT, *manifest)));
    let all = selected.values().map(|entry| (*entry, role, entry.manifest)).chain(frozen);

    let mut gatherer = Gatherer::new(world, &placement.key, &workload.claim);
    let mut sources = BTreeMap::new();
    let (mut dependencies, mut pods, mut has_volumes) = (Vec::new(), BTreeMap::<_, u32>::new(), false);
    let (mut missing, mut fault) = (Vec::new(), None);
    for (member, role, manifest) in all {
        for object in member.unwrapped() {
            if let Some(other) = sources.insert(&object.key, &member.key) {
                let origin = |key| if key == &object.key { "by itself".to_owned() } else { format!("in {key}") };
                let cause = format!("{} is given twice: {} and {}", object.key, origin(other), origin(&member.key));
                fault.get_or_insert(cause);
                continue;
            }
            let input = gatherer.add(object, role);
            if object.key == member.key {
                input.item.content = manifest;
            }
            match world.summary(object, contents) {
                Ok(Ok(summary)) => {
                    dependencies.extend(inputs::dependencies(world, &object.key, summary, spec.dependencies));
                    has_volumes |= summary.has_volumes;
                    if let Some((pod, replicas)) = summary.pod.as_ref().zip(summary.replicas) {
                        let total = pods.entry((&object.key.namespace, pod)).or_default();
                        *total = total.saturating_add(replicas);
                    }
                }
                Ok(Err(cause)) => drop(fault.get_or_insert(format!("{} cannot be read: {cause}", object.key))),
                Err(Missing(hashes)) => missing.extend(hashes),
            }
        }
    }
    if !missing.is_empty() {
        return Err(Missing(missing));
    }
    dependencies.retain(|key| !gatherer.has(key));
    gatherer.add_dependencies(&placement.key, &dependencies);
    dependencies.extend(kept.keys().cloned());
    dependencies.extend(gatherer.namespaces().iter().map(|name| ObjectKey::of_namespace(name)));
    let mut gathered = gatherer.finish();
    workload.memory.dependencies.clear();
    watch(workload, dependencies);
    let fault = confine::objects(world, workload, &mut gathered).err().or(fault);

    let load = |((namespace, pod), replicas): ((&_, &_), _)| Load {
        namespace: Clone::clone(namespace),
        pod: Arc::new(Clone::clone(pod)),
        replicas,
    };
    let loads = pods.into_iter().map(load).collect();
    let version = |entry: &Entry| Version { generation: entry.generation, manifest: entry.manifest };
    let members = selected.into_iter().map(|(key, entry)| (key.clone(), version(entry))).collect();
    Ok(fault.map_or(Ok(Set { gathered, loads, has_volumes, members, kept }), Err))
}

/// The objects that were members, still exist, and stay as they were.
fn keep(
    world: &World,
    spec: &PlacementSpec,
    workload: &Workload,
    selected: &BTreeMap<&ObjectKey, &Entry>,
) -> BTreeMap<ObjectKey, ContentHash> {
    if spec.release.deselected != ReleaseMode::Keep {
        return BTreeMap::new();
    }
    let former = workload.members.iter().map(|(key, version)| (key, &version.manifest)).chain(&workload.kept);
    let left = former.filter(|(key, manifest)| !selected.contains_key(key) && **manifest != ContentHash::default());
    left.filter(|(key, _)| world.entry(key).is_some()).map(|(key, manifest)| (key.clone(), *manifest)).collect()
}

/// Has the set planned again when one of these changes, although its placement does not select it.
pub(crate) fn watch(workload: &mut Workload, keys: impl IntoIterator<Item = ObjectKey>) {
    let watched: BTreeSet<_> = workload.memory.dependencies.drain(..).chain(keys).collect();
    workload.memory.dependencies.extend(watched);
}

impl Set<'_> {
    /// Lists the members as the targets have them. One that differs from the `pinned` revision's has no generation.
    pub fn enrol(mut self, workload: &mut Workload, pinned: Option<&Inputs>) {
        if let Some(pinned) = pinned {
            let manifests: BTreeMap<_, _> = pinned.objects.iter().map(|it| (&it.item.key, it.item.content)).collect();
            for (key, version) in self.members.iter_mut().filter(|(key, _)| self.gathered.entries.contains_key(key)) {
                let manifest = manifests.get(key).copied().unwrap_or_default();
                if manifest != version.manifest {
                    *version = Version { generation: 0, manifest };
                }
            }
            let others = manifests.into_keys().filter(|key| !self.members.contains_key(key));
            watch(workload, others.cloned());
        }
        if *workload.members != self.members {
            workload.members = Arc::new(self.members);
        }
        workload.kept = self.kept;
    }
}
