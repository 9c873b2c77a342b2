//! Reading a value into its Rust type. Serde stops at the first fault, so the schema is checked first, to find them all.

use berth_model::{Fault, manifest::did_you_mean};
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use crate::field::Field;

/// Gives a value whenever one can be made, faults or not, so that the caller can go on to find more.
pub(crate) fn read<T: DeserializeOwned>(at: &Field, schema: &Value, mut value: Value) -> Option<T> {
    let before = at.fault_count();
    conform(at, schema, &mut value);
    match serde_path_to_error::deserialize(value) {
        Ok(read) => Some(read),
        Err(_) if at.fault_count() > before => None,
        Err(error) => {
            let path = if error.path().iter().len() == 0 { String::new() } else { error.path().to_string() };
            at.adopt(Fault::new(path, error.inner().to_string()));
            None
        }
    }
}

/// Reports what breaks the schema, and removes unknown fields and null ones.
fn conform(at: &Field, schema: &Value, value: &mut Value) {
    let Some(kind) = schema["type"].as_str() else { return };
    let bound = |keyword: &str| schema[keyword].as_i64();
    match (kind, value) {
        ("object", Value::Object(fields)) => match schema.get("additionalProperties") {
            Some(entry) => fields.iter_mut().for_each(|(key, value)| conform(&at.key(key), entry, value)),
            None => conform_fields(at, schema, fields),
        },
        ("array", Value::Array(items)) => {
            at.require(!items.is_empty() || bound("minItems").is_none(), "needs at least one item");
            if let Some(most) = bound("maxItems").filter(|&most| items.len() as i64 > most) {
                at.refuse(format!("must have at most {most} items"));
            }
            for (index, item) in items.iter_mut().enumerate() {
                conform(&at.index(index), &schema["items"], item);
            }
        }
        ("string", Value::String(text)) => {
            at.require(!text.is_empty() || bound("minLength").is_none(), "must not be empty");
            if let Some(most) = bound("maxLength").filter(|&most| text.chars().count() as i64 > most) {
                at.refuse(format!("must have at most {most} characters"));
            }
            if let Some(words) = schema["enum"].as_array().filter(|words| !words.iter().any(|word| word == text)) {
                let words: Vec<_> = words.iter().filter_map(Value::as_str).filter(|word| !word.is_empty()).collect();
                at.refuse(format!("must be one of {}", words.join(", ")));
            }
        }
        ("integer", Value::Number(number)) => match (number.as_i64(), bound("minimum"), bound("maximum")) {
            (None, ..) => at.refuse("must be an integer of at most 64 bits"),
            (Some(number), Some(least), _) if number < least => at.refuse(format!("must be at least {least}")),
            (Some(number), _, Some(most)) if number > most => at.refuse(format!("must be at most {most}")),
            _ => {}
        },
        ("boolean", Value::Bool(_)) | ("number", Value::Number(_)) => {}
        ("object", _) => at.refuse("must be a map"),
        ("array", _) => at.refuse("must be a list"),
        ("integer", _) => at.refuse("must be an integer"),
        (other, _) => at.refuse(format!("must be a {other}")),
    }
}

fn conform_fields(at: &Field, schema: &Value, fields: &mut Map<String, Value>) {
    let known = || schema["properties"].as_object().into_iter().flat_map(Map::keys).map(String::as_str);
    fields.retain(|name, value| {
        let Some(property) = schema["properties"].get(name) else {
            at.at(name).refuse(format!("unknown field{}", did_you_mean(name, known())));
            return false;
        };
        if value.is_null() {
            return false;
        }
        conform(&at.at(name), property, value);
        true
    });
    for name in schema["required"].as_array().into_iter().flatten().filter_map(Value::as_str) {
        at.at(name).require(fields.contains_key(name), "is required");
    }
    if schema.get("maxProperties").is_some() && fields.len() != 1 {
        at.refuse(format!("needs exactly one of {}", known().collect::<Vec<_>>().join(", ")));
    }
}
