//! `Tenant`.

use std::sync::Arc;

use berth_model::{
    ObjectKey,
    rules::{Rule, TenantSpec},
};

use super::{READY, select, status::Summary};
use crate::{
    checks,
    field::Field,
    registry::{Source, Spec},
};

impl Spec for TenantSpec {
    type Status = Summary;

    const COLUMNS: &[[&str; 3]] = &[["Namespaces", "string", ".spec.namespaces"], READY];

    fn translate(self, at: &Field, _: &Source) -> Rule {
        at.each("namespaces", &self.namespaces).for_each(|(at, name)| checks::subdomain(&at, name));
        for (at, selector) in at.each("clusters", &self.clusters) {
            select::cluster(&at, selector);
            at.at("properties").require(selector.properties.is_empty(), "cannot confine a Tenant; use labels");
        }
        for (at, allowed) in at.each("kinds", &self.kinds) {
            if !allowed.group.is_empty() {
                checks::subdomain(&at.at("group"), &allowed.group);
            }
            let at = at.at("kind");
            checks::kind(&at, &allowed.kind);
            let placed = checks::is_placed(&ObjectKey::new(&allowed.group, &allowed.kind, "", ""));
            at.require(placed, "objects of this kind are never placed, so it need not be listed");
            let namespaced = berth_kinds::is_namespaced(&allowed.group, &allowed.kind) != Some(false);
            at.require(namespaced, "is cluster-scoped, so no tenant can place it");
        }
        Rule::Tenant(Arc::new(self))
    }
}
