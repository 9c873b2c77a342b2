//! Making one edit.

use berth_model::rules::{ContainerEdit, Edit, EditOperation, ImageEdit, MapEdit};
use serde_json::{Map, Value, json};

use super::{embedded, image, patch, string_at};

/// The key that the edit is written under.
pub fn name(edit: &Edit) -> &'static str {
    match edit {
        Edit::Image(_) => "image",
        Edit::Command(_) => "command",
        Edit::Args(_) => "args",
        Edit::Labels(_) => "labels",
        Edit::Annotations(_) => "annotations",
        Edit::Embedded(_) => "embedded",
        Edit::Patch(_) => "patch",
        Edit::Drop(_) => "drop",
    }
}

/// `containers` points at the object's list of containers, if it has one. `drop` is left to the caller.
pub fn apply(manifest: &mut Value, containers: Option<&str>, edit: &Edit) -> Result<(), String> {
    match edit {
        Edit::Image(image) => images(manifest, containers, image),
        Edit::Command(list) | Edit::Args(list) => container_list(manifest, containers, name(edit), list),
        Edit::Labels(map) | Edit::Annotations(map) => metadata_map(manifest, name(edit), map),
        Edit::Embedded(embedded) => embedded::apply(manifest, embedded),
        Edit::Patch(operations) => patch::apply(manifest, operations),
        Edit::Drop(_) => Ok(()),
    }
}

/// A pointer to each container. An object without any has none to edit, which is not an error.
fn each_container(manifest: &Value, containers: Option<&str>) -> Result<Vec<String>, String> {
    let Some(path) = containers else { return Ok(Vec::new()) };
    match manifest.pointer(path) {
        None | Some(Value::Null) => Ok(Vec::new()),
        Some(Value::Array(list)) => Ok((0..list.len()).map(|index| format!("{path}/{index}")).collect()),
        Some(_) => Err(format!("{path:?} is not a list")),
    }
}

fn images(manifest: &mut Value, containers: Option<&str>, edit: &ImageEdit) -> Result<(), String> {
    let paths = match &edit.path {
        Some(path) => vec![path.clone()],
        None => each_container(manifest, containers)?.into_iter().map(|container| container + "/image").collect(),
    };
    for path in paths {
        let text = string_at(manifest, &path)?;
        *text = image::edited(text, edit).ok_or_else(|| format!("{path:?} is not an image reference"))?;
    }
    Ok(())
}

fn container_list(
    manifest: &mut Value,
    containers: Option<&str>,
    field: &str,
    edit: &ContainerEdit,
) -> Result<(), String> {
    for path in each_container(manifest, containers)? {
        let Some(container) = manifest.pointer_mut(&path).filter(|container| container["name"] == edit.container)
        else {
            continue;
        };
        if container[field].is_null() {
            container[field] = json!([]);
        }
        let list = container[field].as_array_mut().ok_or_else(|| format!("\"{path}/{field}\" is not a list"))?;
        let values = edit.values.iter().map(|value| Value::from(value.as_str()));
        match edit.op {
            EditOperation::Add => list.extend(values),
            EditOperation::Replace => *list = values.collect(),
            EditOperation::Remove => list.retain(|item| !edit.values.iter().any(|value| item == value)),
        }
    }
    Ok(())
}

fn metadata_map(manifest: &mut Value, field: &str, edit: &MapEdit) -> Result<(), String> {
    let metadata = manifest.get_mut("metadata").and_then(Value::as_object_mut).ok_or("\"/metadata\" is not a map")?;
    let adding = edit.op == EditOperation::Add && !edit.values.is_empty();
    if adding && !metadata.get(field).is_some_and(Value::is_object) {
        metadata.insert(field.to_owned(), Map::new().into());
    }
    let Some(Value::Object(map)) = metadata.get_mut(field) else { return Ok(()) };
    for (key, value) in &edit.values {
        if edit.op == EditOperation::Remove {
            map.shift_remove(key);
        } else if adding || map.contains_key(key) {
            map.insert(key.clone(), value.as_str().into());
        }
    }
    Ok(())
}
