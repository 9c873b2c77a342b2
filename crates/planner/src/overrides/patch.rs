//! JSON Patch, with the negative indices that Karmada's users rely on.

use berth_model::rules::{EditOperation, PatchOperation};
use json_patch::{AddOperation, PatchErrorKind, RemoveOperation, ReplaceOperation, jsonptr::PointerBuf};
use serde_json::Value;

pub fn apply(document: &mut Value, patch: &[PatchOperation]) -> Result<(), String> {
    patch.iter().try_for_each(|operation| {
        let verb = match operation.op {
            EditOperation::Add => "add",
            EditOperation::Replace => "replace",
            EditOperation::Remove => "remove",
        };
        apply_one(document, operation).map_err(|cause| format!("cannot {verb} {:?}: {cause}", operation.path))
    })
}

fn apply_one(document: &mut Value, operation: &PatchOperation) -> Result<(), &'static str> {
    let path = resolve(document, operation).ok_or("it is not a JSON pointer")?;
    let mut value = operation.value.clone();
    value.sort_all_objects();
    let operation = match operation.op {
        EditOperation::Add => json_patch::PatchOperation::Add(AddOperation { path, value }),
        EditOperation::Replace => json_patch::PatchOperation::Replace(ReplaceOperation { path, value }),
        EditOperation::Remove if remove_key(document, &path) => return Ok(()),
        EditOperation::Remove => json_patch::PatchOperation::Remove(RemoveOperation { path }),
    };
    let adding = matches!(operation, json_patch::PatchOperation::Add(_));
    json_patch::patch_unsafe(document, &[operation]).map_err(|error| match error.kind {
        PatchErrorKind::InvalidPointer if adding => "its parent does not exist, or has no such position",
        _ => "it does not exist",
    })
}

/// Makes each index absolute. `-1` is the last item, or for `add` the place after it.
fn resolve(document: &Value, operation: &PatchOperation) -> Option<PointerBuf> {
    let given = PointerBuf::parse(operation.path.as_str()).ok()?;
    let mut resolved = PointerBuf::new();
    let mut tokens = given.tokens().peekable();
    while let Some(token) = tokens.next() {
        let inserting = operation.op == EditOperation::Add && tokens.peek().is_none();
        let index = token.encoded().parse::<isize>().ok().and_then(|index| {
            let length = document.pointer(resolved.as_str())?.as_array()?.len() + usize::from(inserting);
            if index < 0 { length.checked_add_signed(index) } else { index.try_into().ok() }
        });
        match index {
            Some(index) => resolved.push_back(index),
            None => resolved.push_back(token),
        }
    }
    Some(resolved)
}

/// The library would move the map's last key into the gap, which shows in an embedded document.
fn remove_key(document: &mut Value, path: &PointerBuf) -> bool {
    let Some((parent, key)) = path.split_back() else { return false };
    let map = document.pointer_mut(parent.as_str()).and_then(Value::as_object_mut);
    map.and_then(|map| map.shift_remove(&*key.decoded())).is_some()
}
