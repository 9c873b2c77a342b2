//! From the variables in KubeFleet's overrides to native ones.

use serde_json::Value;

use crate::{checks, field::Field};

const NAME: &str = "MEMBER-CLUSTER-NAME}";
const LABEL: &str = "MEMBER-CLUSTER-LABEL-KEY-";

fn has_variable(text: &str) -> bool {
    text.split("${").skip(1).any(|rest| rest.starts_with(NAME) || rest.starts_with(LABEL))
}

pub fn are_used(value: &Value) -> bool {
    match value {
        Value::String(text) => has_variable(text),
        Value::Array(items) => items.iter().any(are_used),
        Value::Object(fields) => fields.iter().any(|(key, value)| has_variable(key) || are_used(value)),
        _ => false,
    }
}

/// Respells each variable, and escapes every other `${`.
pub fn translate(at: &Field, value: &mut Value) {
    match value {
        Value::String(text) => *text = respell(at, text),
        Value::Array(items) => items.iter_mut().for_each(|item| translate(at, item)),
        Value::Object(fields) => {
            for (key, value) in fields {
                at.require(!has_variable(key), "a variable cannot be part of a key");
                translate(at, value);
            }
        }
        _ => {}
    }
}

fn respell(at: &Field, mut text: &str) -> String {
    let mut native = String::with_capacity(text.len());
    while let Some((before, after)) = text.split_once("${") {
        native.push_str(before);
        let (variable, rest) = if let Some(rest) = after.strip_prefix(NAME) {
            ("name".to_owned(), rest)
        } else if let Some(label) = after.strip_prefix(LABEL) {
            let Some((key, rest)) = label.split_once('}') else {
                at.refuse("a variable lacks its closing brace");
                break;
            };
            checks::label_key(at, key);
            (format!("labels.{key}"), rest)
        } else {
            native.push_str("$${");
            text = after;
            continue;
        };
        // Natively that would be the escape.
        at.require(!before.ends_with('$'), "a variable cannot directly follow a `$`");
        native.extend(["${cluster.", &variable, "}"]);
        text = rest;
    }
    native + text
}
