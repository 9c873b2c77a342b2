//! Rules about how a spec may be edited. Each is stated once, and enforced by the hub in CEL and by [`check_edit`].

use berth_model::{Fault, ObjectKey};
use serde_json::Value;

use crate::registry;

/// A string in a spec: its dotted path, and what it means when it is absent.
pub(crate) type Text = (&'static str, &'static str);

pub(crate) enum EditRule {
    Fixed(Text),
    /// The field may not go from the first value to the second.
    NoChange(Text, &'static str, &'static str),
    /// The list at this path keeps every item, each known by these fields.
    OnlyGrows(&'static str, &'static [Text]),
}

fn get<'a>(root: &'a Value, path: &str) -> &'a Value {
    path.split('.').fold(root, |value, name| &value[name])
}

fn text<'a>(root: &'a Value, (path, absent): &Text) -> &'a str {
    get(root, path).as_str().unwrap_or(absent)
}

fn cel_has(root: &str, path: &str) -> String {
    let ends = path.match_indices('.').map(|(end, _)| end).chain([path.len()]);
    ends.map(|end| format!("has({root}.{})", &path[..end])).collect::<Vec<_>>().join(" && ")
}

fn cel_text(root: &str, (path, absent): &Text) -> String {
    format!("({} ? {root}.{path} : '{absent}')", cel_has(root, path))
}

impl EditRule {
    fn path(&self) -> &'static str {
        match self {
            Self::Fixed((path, _)) | Self::NoChange((path, _), ..) | Self::OnlyGrows(path, _) => path,
        }
    }

    fn cause(&self) -> String {
        match self {
            Self::Fixed(_) => "cannot be changed".to_owned(),
            Self::NoChange(_, from, to) => format!("cannot be changed from {from} to {to}"),
            Self::OnlyGrows(..) => "can be added to, but none can be edited or removed".to_owned(),
        }
    }

    fn allows(&self, old: &Value, new: &Value) -> bool {
        match self {
            Self::Fixed(field) => text(old, field) == text(new, field),
            Self::NoChange(field, from, to) => (text(old, field), text(new, field)) != (from, to),
            Self::OnlyGrows(path, fields) => {
                let items = |spec| get(spec, path).as_array().into_iter().flatten();
                let same = |a, b| fields.iter().all(|field| text(a, field) == text(b, field));
                items(old).all(|a| items(new).any(|b| same(a, b)))
            }
        }
    }

    /// An entry for the spec's `x-kubernetes-validations`.
    pub fn validation(&self) -> Value {
        let rule = match self {
            Self::Fixed(field) => format!("{} == {}", cel_text("oldSelf", field), cel_text("self", field)),
            Self::NoChange(field, from, to) => {
                format!("{} != '{from}' || {} != '{to}'", cel_text("oldSelf", field), cel_text("self", field))
            }
            Self::OnlyGrows(path, fields) => {
                let same = fields.iter().map(|field| format!("{} == {}", cel_text("a", field), cel_text("b", field)));
                let same = same.collect::<Vec<_>>().join(" && ");
                let (had, has) = (cel_has("oldSelf", path), cel_has("self", path));
                format!("!({had}) || oldSelf.{path}.all(a, {has} && self.{path}.exists(b, {same}))")
            }
        };
        serde_json::json!({"rule": rule, "message": format!("{} {}", self.path(), self.cause())})
    }
}

/// Whether some edits of this object are refused, so that [`check_edit`] needs its old manifest.
pub fn limits_edits(key: &ObjectKey) -> bool {
    registry::entry(key).is_some_and(|entry| !entry.edits.is_empty())
}

/// Checks an edit as a hub would. Both manifests have been admitted.
pub fn check_edit(key: &ObjectKey, old: &Value, new: &Value) -> Result<(), Vec<Fault>> {
    let rules = registry::entry(key).into_iter().flat_map(|entry| entry.edits);
    let faults: Vec<_> = (rules.filter(|rule| !rule.allows(&old["spec"], &new["spec"])))
        .map(|rule| Fault::new(rule.path(), rule.cause()).under("spec").of(key))
        .collect();
    if faults.is_empty() { Ok(()) } else { Err(faults) }
}
