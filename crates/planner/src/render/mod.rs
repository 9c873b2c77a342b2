//! Turning a workload's objects into what each of its clusters gets.

mod part;
mod quota;

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    sync::Arc,
};

use berth_kinds::{Kind, Portion, Summary};
use berth_model::{
    ClusterName, Content, ContentHash, Item, ObjectKey, Rendering, Role, Workload,
    rules::{Dependencies, NamespaceMode},
};
use part::{Destination, Part, Variant};
pub(crate) use quota::render_quota;
use serde_json::{Value, json};

use crate::{Contents, Missing, World, place::Member, world::Entry};

/// The contents that rendering made, each with whether it is a secret.
pub(crate) type Made = BTreeMap<ContentHash, (Content, bool)>;

/// The error does not quote the manifest, which may be a Secret.
pub(crate) fn parse(key: &ObjectKey, content: &Content) -> Result<Value, String> {
    let manifest = content.parse().ok().filter(Value::is_object);
    manifest.ok_or_else(|| format!("the stored manifest of {key} is not a JSON object"))
}

/// Notes what travels with the object, and what a cluster must therefore serve by itself.
pub(crate) fn gather(world: &World, object: &Entry, summary: &Summary, workload: &mut Workload) {
    let (key, wanted) = (&*object.key, workload.claim.spec.dependencies);
    let all = wanted == Dependencies::All;
    let definition = world.kinds.definition(key).filter(|_| all);
    let mut dependencies = if wanted == Dependencies::None { Vec::new() } else { summary.references.clone() };
    if all {
        dependencies.extend(world.followers_of(key, summary.pod_labels.as_ref()));
        dependencies.extend(definition.cloned());
    }
    dependencies.retain(|dependency| dependency != key);
    dependencies.sort();
    dependencies.dedup();
    let memory = &mut workload.memory;
    memory.dependencies = dependencies;
    memory.pod_labels = summary.pod_labels.clone().filter(|_| all);
    memory.needs = definition.is_none().then(|| format!("{}/{}", object.api_version, key.kind).into());
}

/// Gives every target its rendering or its error. Reads no manifest if nothing that they depend on has changed.
pub(crate) fn render(
    world: &World,
    object: &Entry,
    summary: &Summary,
    workload: &mut Workload,
    contents: &dyn Contents,
    made: &mut Made,
) -> Result<(), Missing> {
    let Workload { claim, decision, memory, .. } = &*workload;
    let dependencies = memory.dependencies.iter().filter_map(|key| world.entry(key)).filter(|e| e.is_placeable());
    let mut parts = vec![Part::new(world, object, Some(summary), workload)];
    parts.extend(dependencies.map(|entry| Part::new(world, entry, None, workload)));
    parts.sort_by_key(Part::order);
    let namespace = Namespace::of(world, &object.key).filter(|_| claim.spec.namespace == NamespaceMode::Ensure);
    let namespace = namespace.filter(|namespace| !memory.dependencies.contains(&namespace.key));

    let shares: Vec<_> = decision.targets.values().map(|target| target.replicas.unwrap_or(0)).collect();
    let destinations = decision.targets.iter().enumerate().filter_map(|(index, (name, target))| {
        Some(Destination {
            member: world.clusters.fleet.member(name)?,
            replicas: target.replicas,
            portion: memory.divided.then_some(Portion { shares: &shares, index }),
            carried: memory.carried.get(name),
        })
    });
    // Clusters that nothing tells apart are rendered once.
    let mut groups: BTreeMap<Vec<Variant>, (Destination<'_>, Vec<&Member>)> = BTreeMap::new();
    for destination in destinations {
        let variants = parts.iter().map(|part| part.variant(&destination)).collect();
        groups.entry(variants).or_insert((destination, Vec::new())).1.push(destination.member);
    }

    let uniform = groups.len() == 1;
    let layout = groups.iter().map(|(variants, (_, members))| {
        (variants, (!uniform).then(|| members.iter().map(|member| &member.name).collect::<Vec<_>>()))
    });
    let inputs = ContentHash::of(&(
        parts.iter().map(Part::inputs).collect::<Vec<_>>(),
        namespace.as_ref().map(|namespace| namespace.manifest),
        layout.collect::<Vec<_>>(),
        parts.iter().any(|part| part.is_divided).then_some(&shares),
        &claim.spec.omit,
    ));
    let mut known = decision.targets.values().filter(|target| target.rendering.is_some() || target.error.is_some());
    if inputs == memory.rendered && !uniform {
        return Ok(());
    }
    if inputs == memory.rendered
        && let Some(model) = known.next().cloned()
    {
        for target in workload.decision.targets.values_mut() {
            (target.rendering, target.error) = (model.rendering, model.error.clone());
        }
        return Ok(());
    }

    let manifests = parts.iter().map(|part| part.entry.manifest).chain(namespace.iter().filter_map(|n| n.manifest));
    let bodies = load(contents, manifests.filter(|_| !groups.is_empty()))?;
    let roles = dependency_roles(workload);
    let mut items: HashMap<(usize, &Variant), Result<Option<Item>, String>> = HashMap::new();
    let mut results = Vec::new();
    for (variants, (destination, members)) in &groups {
        let mut build = || {
            let mut all =
                Vec::from_iter(namespace.as_ref().map(|namespace| namespace.item(&bodies, made)).transpose()?);
            for (index, (part, variant)) in parts.iter().zip(variants).enumerate() {
                let render = || part.render(&bodies[&part.entry.manifest], destination, made);
                match items.entry((index, variant)).or_insert_with(render).clone()? {
                    Some(item) => {
                        let role = roles.get(&(&item.key, item.content)).copied().unwrap_or(item.role);
                        all.push(Item { role, ..item });
                    }
                    None if part.is_main() => return Ok(Rendering::default()),
                    None => {}
                }
            }
            Ok(Rendering { items: all })
        };
        let result: Result<Rendering, String> = build();
        results.push((result, members.iter().map(|member| member.name.clone()).collect::<Vec<_>>()));
    }
    for (result, clusters) in results {
        assign(workload, &clusters, result);
    }
    workload.memory.rendered = inputs;
    Ok(())
}

/// Takes out of frozen renderings the dependencies that have since been deleted.
pub(crate) fn forget_deleted(world: &World, workload: &mut Workload) {
    let is_deleted = |item: &Item| matches!(item.role, Role::Dependency(_)) && world.entry(&item.key).is_none();
    let stale = workload.decision.targets.iter().filter_map(|(name, target)| {
        let items = workload.items(target.rendering);
        let kept = || items.iter().filter(|item| !is_deleted(item)).cloned().collect();
        items.iter().any(is_deleted).then(|| (name.clone(), Rendering { items: kept() }))
    });
    for (name, rendering) in stale.collect::<Vec<_>>() {
        assign(workload, &[name], Ok(rendering));
        workload.memory.rendered = ContentHash::default();
    }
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

/// The namespace that an object needs on a cluster.
struct Namespace {
    key: ObjectKey,
    /// The intent's, if it has one.
    manifest: Option<ContentHash>,
}

impl Namespace {
    fn of(world: &World, object: &ObjectKey) -> Option<Self> {
        let key = ObjectKey::of_namespace(&object.namespace);
        let entry = world.entry(&key).filter(|entry| !entry.inert);
        let wanted = !object.namespace.is_empty() && !entry.is_some_and(|entry| entry.require_namespace);
        wanted.then(|| Self { manifest: entry.map(|entry| entry.manifest), key })
    }

    fn item(&self, bodies: &Bodies, made: &mut Made) -> Result<Item, String> {
        let mut manifest = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": self.key.name}});
        if let Some(hash) = self.manifest {
            let mut intended = parse(&self.key, &bodies[&hash])?;
            Kind::of("", "Namespace").prune(&mut intended);
            for field in ["labels", "annotations"] {
                if let Some(values) = intended["metadata"].get(field) {
                    manifest["metadata"][field] = values.clone();
                }
            }
        }
        let content = keep(made, &self.key, manifest);
        Ok(Item { key: self.key.clone(), api_version: "v1".into(), content, role: Role::Ensured, ..Item::default() })
    }
}
