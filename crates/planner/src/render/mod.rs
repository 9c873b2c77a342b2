//! Turning a revision's inputs into what each of the workload's clusters gets.

mod frozen;
mod part;
mod quota;
mod reuse;
mod traits;

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    sync::Arc,
};

use berth_kinds::Portion;
use berth_model::{
    ClusterName, Content, ContentHash, Inputs, Item, ObjectKey, Rendering, Role, Target, Workload, rules::Unit,
};
pub(crate) use frozen::{demote, forget_deleted};
use part::Part;
pub(crate) use quota::render_quota;
use reuse::Earlier;
use serde_json::Value;
use traits::{Destination, Specs, Traits};

use crate::{Contents, Missing, World, confine, history};

/// The contents that planning made, each with whether it is a secret.
pub(crate) type Made = BTreeMap<ContentHash, (Content, bool)>;

/// The error does not quote the manifest, which may be a Secret.
pub(crate) fn parse(key: &ObjectKey, content: &Content) -> Result<Value, String> {
    let manifest = content.parse().ok().filter(Value::is_object);
    manifest.ok_or_else(|| format!("the stored manifest of {key} is not a JSON object"))
}

/// What the targets are to be rendered from.
pub(crate) struct Source<'a> {
    pub inputs: &'a Inputs,
    /// Changes whenever the inputs do, apart from a replica count.
    pub digest: ContentHash,
    /// The revision that the targets were last rendered from.
    pub previous: u64,
}

/// The clusters that nothing tells apart, which are rendered once.
struct Group<'a> {
    destination: Destination<'a>,
    clusters: Vec<ClusterName>,
}

/// Gives every target its rendering or its error. Reads no manifest if nothing that they depend on has changed.
pub(crate) fn render(
    world: &World,
    source: Source<'_>,
    workload: &mut Workload,
    contents: &dyn Contents,
    made: &mut Made,
) -> Result<(), Missing> {
    let (inputs, Workload { decision, memory, .. }) = (source.inputs, &*workload);
    let mut specs = Specs::load(world, inputs, contents)?;
    specs.0.values_mut().for_each(|(key, spec)| confine::reach(world, decision, key, spec));
    let parts: Vec<_> = inputs.objects.iter().map(|input| Part::new(world, inputs, input, workload)).collect();
    let divides = parts.iter().any(|part| part.is_divided);
    let counted = inputs.objects.iter().find(|input| input.item.replicas_path.is_some());
    let (holders, shares): (Vec<_>, Vec<_>) = match &memory.split {
        Some(split) => split.parts.iter().map(|(name, weight)| (name, *weight)).unzip(),
        None => decision.targets.iter().map(|(name, target)| (name, target.replicas.unwrap_or(0))).unzip(),
    };
    let mut groups: BTreeMap<Traits, Group<'_>> = BTreeMap::new();
    for (index, name) in holders.into_iter().enumerate() {
        let Some((member, target)) = world.clusters.fleet.member(name).zip(decision.targets.get(name)) else {
            continue;
        };
        let portion = divides.then_some(Portion { shares: &shares, index });
        let destination = Destination { member, replicas: target.replicas, portion, carried: memory.carried.get(name) };
        let group = groups.entry(Traits::of(&destination, &specs, counted));
        group.or_insert(Group { destination, clusters: Vec::new() }).clusters.push(name.clone());
    }

    let uniform = groups.len() == 1;
    let layout: Vec<_> = groups.iter().map(|(traits, group)| (traits, (!uniform).then_some(&group.clusters))).collect();
    let uids: Vec<_> = inputs.objects.iter().map(|input| &input.item.uid).collect();
    let rendered = ContentHash::of(&(source.digest, uids, layout, divides.then_some(&shares)));
    if rendered == memory.rendered {
        if !uniform {
            return Ok(());
        }
        if let Some(model) = decision.targets.values().find(|it| it.rendering.is_some() || it.error.is_some()).cloned()
        {
            for target in workload.decision.targets.values_mut() {
                *target = Target { replicas: target.replicas, ..model.clone() };
            }
            return Ok(());
        }
    }

    let is_set = workload.claim.spec.unit == Unit::Set;
    let reusable = is_set && memory.rendered != ContentHash::default() && !groups.is_empty();
    let before = if reusable { history::inputs_of(workload, source.previous, contents)? } else { None };
    let earlier = Earlier::new(workload, before.as_deref(), inputs);
    let known: Vec<_> = groups.keys().map(|traits| earlier.items(traits.hash())).collect();
    let fresh = inputs.objects.iter().filter(|input| known.iter().any(|known| known.get(input).is_none()));
    let bodies = load(contents, fresh.filter_map(|input| input.manifest()))?;

    let roles = dependency_roles(workload);
    let mut items = HashMap::new();
    let mut results = Vec::new();
    for ((traits, group), known) in groups.into_iter().zip(known) {
        let mut build = || {
            let mut all = Vec::with_capacity(parts.len());
            for (index, part) in parts.iter().enumerate() {
                let render = || part.render(&bodies, &specs, &group.destination, made);
                let item = match known.get(part.input) {
                    Some(item) => Some(Item {
                        existing: part.input.item.existing,
                        policy: part.input.item.policy,
                        ..item.clone()
                    }),
                    None => items.entry((index, traits.seen_by(part))).or_insert_with(render).clone()?,
                };
                match item {
                    Some(item @ Item { role: Role::Dependency(_), .. }) => {
                        let role = roles.get(&(&item.key, item.content)).copied().unwrap_or(item.role);
                        all.push(Item { role, ..item });
                    }
                    Some(item) => all.push(item),
                    None if part.is_main() => return Ok(Rendering::default()),
                    None => {}
                }
            }
            Ok(Rendering { items: all })
        };
        let result: Result<Rendering, String> = build();
        results.push((group.clusters, result, traits));
    }
    for (clusters, result, traits) in results {
        assign(workload, &clusters, result);
        let (overrides, traits) = (traits.overrides(), if is_set { traits.hash() } else { ContentHash::default() });
        for name in &clusters {
            if let Some(target) = workload.decision.targets.get_mut(name) {
                (target.overrides, target.traits) = (overrides.clone(), traits);
            }
        }
    }
    workload.memory.rendered = rendered;
    Ok(())
}

fn assign(workload: &mut Workload, clusters: &[ClusterName], result: Result<Rendering, String>) {
    let result = result.map(|rendering| {
        let hash = ContentHash::of(&rendering);
        workload.renderings.entry(hash).or_insert_with(|| Arc::new(rendering));
        hash
    });
    for name in clusters {
        if let Some(target) = workload.decision.targets.get_mut(name) {
            (target.rendering, target.error) = (result.as_ref().ok().copied(), result.as_ref().err().cloned());
        }
    }
}

/// A dependency whose content is unchanged keeps its revision, or an edit that is pruned away would change bindings.
fn dependency_roles(workload: &Workload) -> HashMap<(&ObjectKey, ContentHash), Role> {
    let current: BTreeSet<_> = workload.decision.targets.values().map(|t| t.rendering).collect();
    let items = current.into_iter().flat_map(|rendering| workload.items(rendering));
    let dependencies = items.filter(|item| matches!(item.role, Role::Dependency(_)));
    dependencies.map(|item| ((&item.key, item.content), item.role)).collect()
}

type Bodies = HashMap<ContentHash, Content>;

fn load(contents: &dyn Contents, hashes: impl Iterator<Item = ContentHash>) -> Result<Bodies, Missing> {
    let (mut bodies, mut missing) = (Bodies::new(), Vec::new());
    for hash in hashes {
        match contents.get(hash) {
            Some(content) => drop(bodies.insert(hash, content)),
            None => missing.push(hash),
        }
    }
    if missing.is_empty() { Ok(bodies) } else { Err(Missing(missing)) }
}

fn keep(made: &mut Made, key: &ObjectKey, manifest: Value) -> ContentHash {
    let content = Content::new(manifest);
    let hash = content.hash();
    made.insert(hash, (content, key.is("", "Secret")));
    hash
}
