//! kcp's placement kinds, in the `.io` and the older `.dev` spelling of their groups. The hub is the only workspace.

mod binding;
mod location;
mod placement;
mod status;

use berth_model::ObjectKey;
pub use binding::records_companions;
pub use status::project_namespace;

use crate::{
    RuleKind,
    registry::{Dialect, Entry, Spec},
};

const VERSION: &str = "v1alpha1";
const SCHEDULING: [&str; 2] = ["scheduling.kcp.io", "scheduling.kcp.dev"];
const WORKLOAD: [&str; 2] = ["workload.kcp.io", "workload.kcp.dev"];
const APIS: [&str; 2] = ["apis.kcp.io", "apis.kcp.dev"];

pub(crate) const DIALECT: Dialect =
    Dialect { owns_group: |group| group.ends_with(".kcp.io") || group.ends_with(".kcp.dev"), entries, refusal };

const READY: [&str; 3] = ["Ready", "string", r#".status.conditions[?(@.type=="Ready")].status"#];

fn entries() -> Vec<Entry> {
    fn both<S: Spec>(groups: [&'static str; 2], kind: &'static str, plural: &'static str) -> [Entry; 2] {
        groups.map(|group| {
            Entry::new::<S>(
                "kcp",
                RuleKind { group, version: VERSION, kind, plural, short_names: &[], namespaced: false },
            )
        })
    }
    let kinds = [
        both::<placement::Placement>(SCHEDULING, "Placement", "placements"),
        both::<location::Location>(SCHEDULING, "Location", "locations"),
        both::<location::SyncTarget>(WORKLOAD, "SyncTarget", "synctargets"),
        both::<binding::ApiBinding>(APIS, "APIBinding", "apibindings"),
    ];
    kinds.into_iter().flatten().collect()
}

fn refusal(key: &ObjectKey) -> String {
    format!(
        "the kind {:?} of {} is not provided; of kcp's kinds, Berth reads Placement, Location, SyncTarget and APIBinding",
        key.kind, key.group
    )
}
