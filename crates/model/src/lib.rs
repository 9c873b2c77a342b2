//! Berth's words as types, and the reading of manifests. Nothing here does I/O.
//!
//! Types that are serialised are also Berth's stored format: add fields with defaults, and never change the meaning
//! of one that exists.

mod contain;
mod fault;
mod hash;
mod inputs;
mod intent;
mod key;
pub mod manifest;
mod memory;
mod observation;
mod operations;
mod parsed;
mod progress;
mod quantity;
mod reading;
mod restore;
pub mod rules;
mod scaling;
mod selector;
mod status;
mod takeover;
mod time;
pub mod webster;
mod workload;

pub use contain::{contain, is_contained};
pub use fault::Fault;
pub use hash::{Content, ContentHash};
pub use inputs::{Input, Inputs};
pub use intent::{Intent, Object, Revision, Source};
pub use key::{ClusterName, DEFINITION, KeyError, ObjectKey, split_api_version};
pub use memory::{
    Blackout, Cap, Departure, Eviction, EvictionCause, GateMemory, Leaving, Memory, Moves, Split, Tenure,
};
pub use observation::{
    BindingHealth, ClusterFacts, ClusterState, CopyObservation, CopyState, Difference, Differences, Node, Observation,
    PendingRemoval,
};
pub use operations::{Act, Approval, Drain, Operations, Rollback, Scope};
pub use progress::{ClusterProgress, History, Hold, Shift, StageProgress, Staging, WorkloadRevision};
pub use quantity::{Quantity, QuantityError, Resources};
pub use reading::{Gauges, Pods, Reading, Tally};
pub use restore::{LostSpan, Newer, Past, RestoreConfirmed, RestoreHold};
pub use scaling::{Amended, Autoscaling, Execution, Executions, Finding, Level, Scaled, Scaling};
pub use selector::{LabelSelector, Labels, Operator, Requirement, parse_selector};
pub use smol_str::SmolStr;
pub use status::{Condition, CopyStatus, Decided, Status, Truth};
pub use takeover::{Inheritance, Takeover, TakeoverPhase};
pub use time::whole_seconds;
pub use workload::{
    ApplyPolicy, Binding, Claim, Decision, Failure, Item, Load, PodShape, Reason, ReasonGroup, Reasons, Refusal,
    Removal, Rendering, Role, Share, Subject, Target, Verdict, Version, Workload, WorkloadId,
};

/// Keeps stored records small, for use with `skip_serializing_if`.
pub(crate) fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
