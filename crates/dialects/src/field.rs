//! Collecting faults, each with the path of its field.

use std::cell::RefCell;

use berth_model::Fault;

/// A place in a manifest at which faults can be reported.
#[derive(Clone)]
pub(crate) struct Field<'a> {
    path: String,
    faults: &'a RefCell<Vec<Fault>>,
}

impl<'a> Field<'a> {
    /// Runs `check` from the root of a manifest. It may give up, with `None`, only after reporting a fault.
    pub fn collect<T>(check: impl FnOnce(&Field<'_>) -> Option<T>) -> Result<T, Vec<Fault>> {
        let faults = RefCell::default();
        let result = check(&Field { path: String::new(), faults: &faults });
        let faults = faults.into_inner();
        result.filter(|_| faults.is_empty()).ok_or(faults)
    }

    pub fn at(&self, name: &str) -> Self {
        let dot = if self.path.is_empty() { "" } else { "." };
        // Every field of every rule comes this way, and hardly any has something to escape.
        let path = match name.bytes().all(|byte| byte.is_ascii_alphanumeric()) {
            true => [&self.path, dot, name].concat(),
            false => format!("{}{dot}{}", self.path, name.escape_debug()),
        };
        Self { path, faults: self.faults }
    }

    pub fn index(&self, index: usize) -> Self {
        Self { path: format!("{}[{index}]", self.path), faults: self.faults }
    }

    /// An entry of a map, whose key may hold dots.
    pub fn key(&self, key: &str) -> Self {
        Self { path: format!("{}[{key:?}]", self.path), faults: self.faults }
    }

    /// The items of the list in the field `name`, each with its place.
    pub fn each<I: IntoIterator>(&self, name: &str, items: I) -> impl Iterator<Item = (Self, I::Item)> + use<'a, I> {
        let list = self.at(name);
        items.into_iter().enumerate().map(move |(index, item)| (list.index(index), item))
    }

    pub fn refuse(&self, cause: impl Into<String>) {
        self.adopt(Fault::new("", cause));
    }

    pub fn require(&self, holds: bool, cause: &str) {
        if !holds {
            self.refuse(cause);
        }
    }

    /// Reports a fault whose path is relative to this field.
    pub fn adopt(&self, fault: Fault) {
        self.faults.borrow_mut().push(if self.path.is_empty() { fault } else { fault.under(&self.path) });
    }

    /// How many faults the whole manifest has so far.
    pub fn fault_count(&self) -> usize {
        self.faults.borrow().len()
    }
}
