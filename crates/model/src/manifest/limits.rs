//! How much one object and one Apply may hold.

use std::io;

use serde_json::Value;

use crate::Fault;

pub const OBJECT_BYTES: usize = 3 << 20;
pub const APPLY_BYTES: usize = 256 << 20;
pub const APPLY_OBJECTS: usize = 20_000;
/// A key or value can be written in two bytes and takes about a hundred in memory, so bytes alone bound too little.
pub(super) const APPLY_NODES: usize = 5_000_000;
pub(super) const LEVELS: usize = 128;
/// serde_json refuses the 128th level, and a copy is read back inside a list (two levels) with `managedFields` that
/// go five levels deeper than the copy itself. One object too deep would break the watch of its whole kind.
const OBJECT_LEVELS: usize = LEVELS - 8;
/// The memory that anchors and aliases may take. It does not grow with the input, or padding would buy a bomb more.
const ALIAS_BYTES: usize = 96 << 20;

pub(super) fn too_large() -> Fault {
    Fault::new("", "is larger than the limit of 3 MiB for one object")
}

pub(super) fn too_deep() -> Fault {
    let room = LEVELS - OBJECT_LEVELS;
    Fault::new("", format!("is nested past the limit of {LEVELS} levels, {room} of which are kept for the API server"))
}

pub(super) fn too_many() -> Fault {
    Fault::new("", "is past the limit of 20,000 objects in one apply")
}

/// Checks the size and depth of one object.
pub fn check_size(manifest: &Value) -> Result<(), Fault> {
    if !fits_in(manifest, OBJECT_LEVELS) {
        return Err(too_deep());
    }
    serde_json::to_writer(Room(OBJECT_BYTES), manifest).map_err(|_| too_large())
}

fn fits_in(value: &Value, levels: usize) -> bool {
    match value {
        Value::Array(items) => levels > 0 && items.iter().all(|item| fits_in(item, levels - 1)),
        Value::Object(fields) => levels > 0 && fields.values().all(|field| fits_in(field, levels - 1)),
        _ => true,
    }
}

/// Discards what it is given, and fails past this many bytes.
struct Room(usize);

impl io::Write for Room {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0 = self.0.checked_sub(bytes.len()).ok_or(io::ErrorKind::FileTooLarge)?;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// What is left for the files of one Apply.
#[derive(Clone)]
pub(super) struct Budget {
    objects: Option<usize>,
    nodes: Option<usize>,
    alias_bytes: Option<usize>,
}

impl Budget {
    pub(super) fn new(input_bytes: usize) -> Result<Self, Fault> {
        if input_bytes > APPLY_BYTES {
            return Err(Fault::new("", "the files are larger than the limit of 256 MiB for one apply"));
        }
        Ok(Self { objects: Some(APPLY_OBJECTS), nodes: Some(APPLY_NODES), alias_bytes: Some(ALIAS_BYTES) })
    }

    pub(super) fn for_the_beginning(&self) -> Self {
        Self { nodes: Some(APPLY_NODES / 20), ..self.clone() }
    }

    pub(super) fn count_object(&mut self) -> Result<(), Fault> {
        self.objects = self.objects.and_then(|left| left.checked_sub(1));
        self.objects.map(drop).ok_or_else(too_many)
    }

    pub(super) fn count_node(&mut self) -> Result<(), Fault> {
        self.nodes = self.nodes.and_then(|left| left.checked_sub(1));
        let cause = "is past the limit of 5,000,000 keys and values in one apply";
        self.nodes.map(drop).ok_or_else(|| Fault::new("", cause))
    }

    pub(super) fn count_copy(&mut self, bytes: usize) -> Result<(), Fault> {
        self.alias_bytes = self.alias_bytes.and_then(|left| left.checked_sub(bytes));
        self.alias_bytes.map(drop).ok_or_else(|| Fault::new("", "YAML aliases expand past their limit of 96 MiB"))
    }

    pub(super) fn is_out_of_nodes(&self) -> bool {
        self.nodes.is_none()
    }

    pub(super) fn is_spent(&self) -> bool {
        self.objects.is_none() || self.is_out_of_nodes() || self.alias_bytes.is_none()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::manifest::{File, Sources, count};

    #[test]
    fn keys_and_values_are_counted_over_all_files() {
        let mut budget = Budget { nodes: Some(9), ..Budget::new(0).unwrap() };
        let file = File { name: "f", bytes: b"a: [1, 2]" };
        let mut read = || Sources::default().add(&file, &mut budget, &mut Vec::new());
        read().unwrap();
        assert!(read().unwrap_err().to_string().contains("5,000,000 keys and values"));
        assert!(budget.is_spent());
    }

    #[test]
    fn counting_ahead_refuses_just_what_reading_would() {
        for (text, nodes) in [("a: [1, 2]", 5), ("# a, b\na: &a {b: 'c, d: e'}\n---\n- f\n", 7), ("{}\n{\"a\": 1}", 4)]
        {
            let file = File { name: "f", bytes: text.as_bytes() };
            for room in [nodes - 1, nodes] {
                let mut budget = Budget { nodes: Some(room), ..Budget::new(0).unwrap() };
                let counted = count::nodes(&[file], budget.clone());
                let read = Sources::default().add(&file, &mut budget, &mut Vec::new());
                assert_eq!([counted.is_ok(), read.is_ok()], [room == nodes; 2], "{text}");
            }
        }
    }

    #[test]
    fn padding_the_input_buys_aliases_no_room() {
        assert!(Budget::new(APPLY_BYTES).unwrap().count_copy(ALIAS_BYTES + 1).is_err());
    }
}
