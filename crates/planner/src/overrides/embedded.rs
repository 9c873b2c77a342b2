//! Patching a document that is held in a string.

use berth_model::rules::{EmbeddedEdit, EmbeddedFormat};
use serde_json::Value;
use serde_saphyr::DuplicateKeyPolicy;

use super::patch;

pub fn apply(manifest: &mut Value, edit: &EmbeddedEdit) -> Result<(), String> {
    let text = super::string_at(manifest, &edit.path)?;
    *text = patched(text, edit).map_err(|cause| format!("in {:?}: {cause}", edit.path))?;
    Ok(())
}

/// The parsers' own messages are dropped, because they quote the text.
fn patched(text: &str, edit: &EmbeddedEdit) -> Result<String, String> {
    let mut document: Value = match edit.format {
        EmbeddedFormat::Json => serde_json::from_str(text)
            .map_err(|error| format!("not valid JSON at line {}, column {}", error.line(), error.column()))?,
        EmbeddedFormat::Yaml => {
            let options = serde_saphyr::options! {
                legacy_octal_numbers: true,
                duplicate_keys: DuplicateKeyPolicy::LastWins,
            };
            serde_saphyr::from_str_with_options(text, options).map_err(|error| {
                let line = error.location().map(|at| format!(" at line {}", at.line())).unwrap_or_default();
                format!("not one valid YAML document{line}")
            })?
        }
    };
    patch::apply(&mut document, &edit.patch)?;
    match edit.format {
        EmbeddedFormat::Json => Ok(go_json(&document)),
        EmbeddedFormat::Yaml => {
            document.sort_all_objects();
            let options = serde_saphyr::ser_options! { compact_list_indent: true };
            serde_saphyr::to_string_with_options(&document, options).map_err(|_| "cannot be written as YAML".to_owned())
        }
    }
}

/// Escapes what Go escapes, so that taking over from Karmada leaves the text as it is. Outside its strings, JSON has
/// none of these characters.
fn go_json(document: &Value) -> String {
    let escape = |text: String, c: char| text.replace(c, &format!("\\u{:04x}", u32::from(c)));
    ['<', '>', '&', '\u{2028}', '\u{2029}'].into_iter().fold(document.to_string(), escape)
}
