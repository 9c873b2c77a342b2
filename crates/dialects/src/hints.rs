//! What an ordinary object's own labels and annotations say about its placing.

use berth_model::{Fault, rules::Existing};
use serde_json::Value;

/// Each annotation with its words for refusing and for adopting. The first that is present counts.
const EXISTING: [[&str; 3]; 2] =
    [["berth.dev/existing", "Refuse", "Adopt"], ["work.karmada.io/conflict-resolution", "abort", "overwrite"]];
const SKIP_NAMESPACE: &str = "namespace.karmada.io/skip-auto-propagation";

/// What an ordinary object's labels and annotations say, in any dialect, about how it is placed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Hints {
    /// Outranks the placement's `existing`.
    pub existing: Option<Existing>,
    /// On a Namespace: never create it on a cluster.
    pub require_namespace: bool,
}

pub fn hints(manifest: &Value) -> Result<Hints, Fault> {
    let metadata = &manifest["metadata"];
    let mut existing = None;
    for [annotation, refuse, adopt] in EXISTING {
        let said = match metadata["annotations"][annotation].as_str() {
            None | Some("") => continue,
            Some(word) if word == refuse => Existing::Refuse,
            Some(word) if word == adopt => Existing::Adopt,
            Some(_) => {
                let field = format!("metadata.annotations[{annotation:?}]");
                return Err(Fault::new(field, format!("must be {refuse} or {adopt}")));
            }
        };
        existing.get_or_insert(said);
    }
    let skipped = metadata["labels"][SKIP_NAMESPACE].as_str().is_some_and(|value| value.eq_ignore_ascii_case("true"));
    Ok(Hints { existing, require_namespace: skipped && manifest["kind"] == "Namespace" })
}
