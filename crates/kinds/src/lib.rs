//! What Berth knows about each Kubernetes kind: replicas, requests, dependencies, health, and how status folds.
//! Nothing here does I/O.
#![allow(unused_variables, clippy::todo, dead_code)]

use berth_model::{
    Fault, LabelSelector, Labels, ObjectKey, PodShape, SmolStr,
    rules::{KindRuleSpec, StatusMode},
};
use jiff::Timestamp;
use serde_json::Value;

/// The rules for one kind. Cheap to clone.
#[derive(Clone, Debug)]
pub struct Kind {}

/// What planning needs of an object, so that its manifest need not stay in memory.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Summary {
    /// `None` for a kind without replicas. A count that is left out has its default.
    pub replicas: Option<u32>,
    /// Where the count is, as a JSON pointer.
    pub replicas_path: Option<SmolStr>,
    pub pod: Option<PodShape>,
    /// The labels of its pods.
    pub pod_labels: Option<Labels>,
    /// The objects that it names, sorted.
    pub references: Vec<ObjectKey>,
    /// What it points at, if it is a Service, an autoscaler or a disruption budget.
    pub follows: Option<Follows>,
    /// It mounts a claim, has claim templates, or is itself a claim or a volume.
    pub has_volumes: bool,
    /// If it is a CustomResourceDefinition: its kind's rule, as far as the scale subresource gives one.
    pub defines: Option<Definition>,
    /// If it is a PriorityClass: its value.
    pub priority: Option<i32>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Follows {
    /// The workloads of its namespace whose pods match.
    Pods(LabelSelector),
    Object(ObjectKey),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Definition {
    pub namespaced: bool,
    pub rule: KindRuleSpec,
}

/// A cluster's part of divided replicas.
#[derive(Clone, Copy, Debug)]
pub struct Portion<'a> {
    /// Every cluster's replicas, in the order of their names.
    pub shares: &'a [u32],
    pub index: usize,
}

/// A copy as its cluster has it.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Assessment {
    /// Its controller has seen its latest generation.
    pub current: bool,
    pub healthy: bool,
    /// Why it is not healthy.
    pub message: String,
    pub available: Option<u32>,
    /// It is a Job or Pod that has ended, well or not.
    pub finished: bool,
    /// Its status, without timestamps that change while nothing else does.
    pub status: Option<Value>,
}

/// All that an object's status is computed from.
#[derive(Clone, Debug)]
pub struct Fold<'a> {
    /// The object's generation, or zero if its kind has none.
    pub generation: i64,
    /// That generation is scheduled, and every target is current.
    pub caught_up: bool,
    pub mode: StatusMode,
    /// One for each cluster that should hold a copy or still does, by name.
    pub copies: &'a [FoldedCopy<'a>],
    /// What the last fold gave.
    pub previous: Option<&'a Value>,
    pub now: Timestamp,
}

#[derive(Clone, Debug)]
pub struct FoldedCopy<'a> {
    pub cluster: &'a str,
    /// False for a copy that is departing.
    pub target: bool,
    pub healthy: bool,
    /// `None` when there is no copy yet, or its cluster is silent.
    pub status: Option<&'a Value>,
    pub silent: bool,
}

impl Kind {
    /// A built-in kind's rules, or for any other kind the usual conventions.
    pub fn of(group: &str, kind: &str) -> Self {
        todo!()
    }

    /// Checks and compiles a rule. Fields of the faults are relative to the spec.
    pub fn from_rule(rule: &KindRuleSpec) -> Result<Self, Vec<Fault>> {
        todo!()
    }

    pub fn summarize(&self, key: &ObjectKey, manifest: &Value) -> Result<Summary, Fault> {
        todo!()
    }

    /// Removes from an admitted manifest what must not reach a cluster.
    pub fn prune(&self, manifest: &mut Value) {
        todo!()
    }

    /// Divides the counts that go with a workload's replicas: a Job's completions, an autoscaler's bounds, a budget's
    /// counts. Returns whether the kind has any.
    pub fn divide(&self, manifest: &mut Value, portion: Portion<'_>) -> bool {
        todo!()
    }

    /// Whether [`Kind::divide`] can change a manifest of this kind.
    pub fn divides(&self) -> bool {
        todo!()
    }

    /// Gives `desired` the values that the cluster owns, from its `live` copy.
    pub fn retain(&self, desired: &mut Value, live: &Value) {
        todo!()
    }

    pub fn assess(&self, live: &Value) -> Assessment {
        todo!()
    }

    /// The object's whole status, or `None` for a kind whose status Berth leaves alone.
    pub fn fold(&self, fold: &Fold<'_>) -> Option<Value> {
        todo!()
    }

    /// Lower goes first: namespaces, definitions, configuration, then workloads, then what intercepts or scales them.
    pub fn apply_order(&self) -> u8 {
        todo!()
    }

    /// A finished copy is never made again.
    pub fn runs_once(&self) -> bool {
        todo!()
    }

    /// It holds data, so only the deletion of that very object may remove it.
    pub fn holds_data(&self) -> bool {
        todo!()
    }

    /// The JSON pointers of its containers (not init containers) lists, for image, command and argument edits.
    pub fn containers_path(&self) -> Option<String> {
        todo!()
    }
}

/// False for Events, Leases, Nodes, metrics, and anything in a `kube-*` namespace or in Berth's own.
pub fn is_placeable(key: &ObjectKey) -> bool {
    todo!()
}

/// Whether a built-in kind lives in a namespace; `None` for a kind that is not built in.
pub fn is_namespaced(group: &str, kind: &str) -> Option<bool> {
    todo!()
}

/// Removes the values that the hub allocated and the user did not write. `object` still has its `managedFields`.
pub fn drop_allocated(object: &mut Value) {
    todo!()
}

/// A pod spec's requests as the Kubernetes scheduler counts them, with its node constraints.
pub fn pod_shape(spec: &Value) -> Result<PodShape, Fault> {
    todo!()
}

/// Sets the value at a JSON pointer, creating the maps on the way.
pub fn set_pointer(object: &mut Value, pointer: &str, value: Value) {
    todo!()
}

/// Removes the value at a JSON pointer.
pub fn remove_pointer(object: &mut Value, pointer: &str) -> Option<Value> {
    todo!()
}
