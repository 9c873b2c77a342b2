//! Delivering an earlier revision under the rules of today.

use std::collections::HashMap;

use berth_model::{Inputs, Role, Workload};

use crate::{World, confine};

pub(super) fn drop_deleted(world: &World, inputs: &mut Inputs) {
    inputs.objects.retain(|input| input.item.role == Role::Ensured || world.exists(&input.item.key));
}

/// The revision gives the content. What may be placed, and how copies are taken over and kept, is for today to say.
/// False if the Tenant has lost one of its kinds.
pub(super) fn adapt(world: &World, workload: &Workload, inputs: &mut Inputs, today: Option<&Inputs>) -> bool {
    let today = today.iter().flat_map(|today| &today.objects);
    let today: HashMap<_, _> = today.map(|input| (&input.item.key, &input.item)).collect();
    for input in &mut inputs.objects {
        if let Some(item) = today.get(&input.item.key) {
            (input.item.existing, input.item.policy) = (item.existing, item.policy);
        }
    }
    let whole = inputs.objects.len();
    confine::revision(world, &workload.claim.placement, inputs);
    inputs.objects.len() == whole
}
