//! Objects as YAML or JSON that can be applied again.

use anyhow::Result;
use serde_json::{Value, json};

use super::Shown;
use crate::terminal::steers;

/// The manifest, with its kind's own status and, under `status.berth`, what Berth knows of it.
pub fn manifest(object: &Shown) -> Value {
    let mut manifest = if object.manifest.is_object() { object.manifest.clone() } else { json!({}) };
    if let Some(metadata) = manifest["metadata"].as_object_mut() {
        metadata.insert("creationTimestamp".into(), object.created.strftime("%FT%TZ").to_string().into());
        metadata.insert("generation".into(), object.generation.into());
        metadata.insert("uid".into(), object.uid.as_str().into());
    }
    let mut own = object.status.clone();
    let mut status = own.folded.take().filter(Value::is_object).unwrap_or_else(|| json!({}));
    // The conditions that others report of a cluster are intent, and must survive the round trip.
    if let Some(reported) = manifest["status"]["conditions"].as_array() {
        let folded = status["conditions"].as_array().into_iter().flatten();
        let others = folded.filter(|condition| reported.iter().all(|it| it["type"] != condition["type"]));
        status["conditions"] = others.chain(reported).cloned().collect();
    }
    if !own.conditions.is_empty() {
        status["berth"] = json!(own);
    }
    manifest["status"] = status;
    manifest.sort_all_objects();
    manifest
}

pub fn list(objects: &[Shown]) -> Value {
    json!({"apiVersion": "v1", "items": objects.iter().map(manifest).collect::<Value>(), "kind": "List"})
}

pub fn json(value: &Value) -> String {
    let mut text = String::new();
    // Any such character but the line break is inside a string, where an escape means the same.
    for letter in format!("{value:#}\n").chars() {
        if letter != '\n' && steers(letter) { text += &format!("\\u{:04x}", letter as u32) } else { text.push(letter) }
    }
    text
}

pub fn yaml(value: &Value) -> Result<String> {
    let text = serde_saphyr::to_string(value)?;
    // The emitter leaves a few such characters as they are. JSON is YAML too, and escapes them all.
    let is_safe = !text.contains(|letter| steers(letter) && letter != '\n' && letter != '\t');
    Ok(if is_safe { text } else { json(value) })
}

#[cfg(test)]
mod tests {
    use berth_model::manifest::{File, read};

    use super::*;

    #[test]
    fn every_string_is_read_back_as_it_was_and_none_steers_the_terminal() {
        let long = "word ".repeat(40);
        let parts = [
            "",
            "y",
            "No",
            "on",
            "~",
            "null",
            "0644",
            "089",
            "0o7",
            "0X1F",
            "1_000",
            "1e3",
            ".5",
            "_",
            "+",
            "-",
            ".inf",
            "<<",
            "=",
            " ",
            "\n",
            "\t",
            "\r",
            ": ",
            " #",
            "---",
            "'",
            "\"",
            "\\",
            "\u{1b}[2J",
            "\u{7f}",
            "\u{85}",
            "\u{9b}",
            "\u{2028}",
            "\u{202e}",
            "\u{feff}",
            "\0",
            "é",
            "😀",
            &long,
        ];
        for (first, second) in itertools::iproduct!(parts, parts) {
            let text = format!("{first}{second}");
            let value = json!({"data": {&text: &text}, "list": [&text], "last": &text});
            for written in [yaml(&value).unwrap(), json(&value)] {
                assert!(!written.contains(|letter| steers(letter) && !"\n\t".contains(letter)), "{written:?}");
                let read = read(&[File { name: "out", bytes: written.as_bytes() }]);
                assert_eq!(read.map(|(all, _)| all[0].value.clone()).as_ref(), Ok(&value), "{written:?}");
            }
        }
    }
}
