//! From files to admitted objects.
#![allow(unused_variables, clippy::todo, dead_code)]

use berth_model::{Fault, Object};
use serde_json::Value;

/// Admits one manifest that a hub's API server has already checked and completed.
pub fn admit_from_hub(manifest: Value) -> Result<Object, Refused> {
    todo!()
}

/// A hub object that cannot be taken. `object` is absent only when it has no identity at all.
#[derive(Debug)]
pub struct Refused {
    pub object: Option<Box<Object>>,
    pub faults: Vec<Fault>,
}

/// A file of manifests as a user gave it.
#[derive(Clone, Copy)]
pub struct File<'a> {
    pub name: &'a str,
    pub bytes: &'a [u8],
}

/// Objects that were read but not yet admitted.
pub struct Manifests {}

/// An admitted object, with where it was read.
#[derive(Debug)]
pub struct Admitted {
    pub object: Object,
    pub file: String,
    pub line: u32,
}

/// The namespace for objects that name none.
#[derive(Clone, Copy, Debug)]
pub enum Namespace<'a> {
    /// `default`, except for a custom kind whose scope is unknown, which is taken to be cluster-scoped.
    Unspecified,
    /// An object that names another namespace is refused, as kubectl refuses it.
    Given(&'a str),
}

impl Manifests {
    /// Reads what kubectl reads, within the limits of one Apply.
    pub fn read(files: &[File<'_>]) -> Result<Self, Vec<Fault>> {
        todo!()
    }

    /// The group and kind of each custom object whose scope these files do not tell.
    pub fn unknown_kinds(&self) -> Vec<(String, String)> {
        todo!()
    }

    /// Checks every object. `is_namespaced` answers for [`Self::unknown_kinds`] where it can. One result for each
    /// object, in the order read.
    pub fn admit(
        self,
        namespace: Namespace<'_>,
        is_namespaced: &dyn Fn(&str, &str) -> Option<bool>,
    ) -> Vec<Result<Admitted, Vec<Fault>>> {
        todo!()
    }
}
