//! What steers the gate: operations, the brake, runs and their approvals, and budgets.

use berth_model::{Operations, Scope};
use jiff::SignedDuration;

use super::{Entry, World};
use crate::Affected;

#[derive(Default)]
pub(crate) struct Steering {}

/// The deletion brake, as the scheduler keeps it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Brake {
    /// Removals that would draw are held instead, unless a person has confirmed them.
    pub engaged: bool,
    /// How old a copy must be for its removal to draw.
    pub established: SignedDuration,
}

impl World {
    pub fn set_operations(&mut self, _scope: &Scope, _operations: Option<Operations>, _affected: &mut Affected) {}

    pub fn set_brake(&mut self, _brake: Brake, _affected: &mut Affected) {}

    pub(super) fn file_steering(&mut self, _entry: &Entry, _present: bool, _affected: &mut Affected) {}
}
