//! A kind's OpenAPI schema, cut down to what is checked.

use std::{collections::BTreeMap, fmt::Write};

use base64::{Engine, engine::general_purpose::STANDARD};
use berth_model::{Fault, Quantity, manifest::did_you_mean};
use k8s_openapi::schemars::{JsonSchema, SchemaGenerator};
use serde_json::{Map, Value};

/// The schema calls these required, but the API server defaults them or takes them as empty.
const NEVER_REQUIRED: [&str; 7] = ["metadata", "apiGroup", "podSelector", "value", "endpoints", "limits", "preference"];
/// More faults than this in one object help nobody.
const FAULTS: usize = 20;

#[derive(Debug)]
pub(super) enum Shape {
    Any,
    Boolean,
    Int32,
    Int64,
    Number,
    Text,
    Base64,
    IntOrText,
    Quantity,
    List(Box<Shape>),
    Map(Box<Shape>),
    Record { fields: BTreeMap<String, Shape>, required: Vec<String> },
}

impl Shape {
    pub fn of<K: JsonSchema>() -> Self {
        let mut generator = SchemaGenerator::default();
        let schema = K::json_schema(&mut generator);
        Self::compile(schema.as_value(), generator.definitions())
    }

    fn compile(schema: &Value, definitions: &Map<String, Value>) -> Self {
        let compile = |schema| Self::compile(schema, definitions);
        if let Some(name) = schema["$ref"].as_str().and_then(|reference| reference.rsplit('/').next()) {
            return match name.rsplit('.').next() {
                Some("Quantity") => Self::Quantity,
                Some("IntOrString") => Self::IntOrText,
                // The only recursive type.
                Some("JSONSchemaProps") => Self::Any,
                _ => definitions.get(name).map_or(Self::Any, compile),
            };
        }
        match (schema["type"].as_str().unwrap_or(""), schema["format"].as_str()) {
            ("boolean", _) => Self::Boolean,
            ("integer", Some("int32")) => Self::Int32,
            ("integer", _) => Self::Int64,
            ("number", _) => Self::Number,
            ("string", Some("byte")) => Self::Base64,
            ("string", _) => Self::Text,
            ("array", _) => Self::List(Box::new(compile(&schema["items"]))),
            _ if schema["additionalProperties"].is_object() => {
                Self::Map(Box::new(compile(&schema["additionalProperties"])))
            }
            _ => schema["properties"].as_object().map_or(Self::Any, |properties| {
                let fields: BTreeMap<_, _> =
                    properties.iter().map(|(name, field)| (name.clone(), compile(field))).collect();
                let required = schema["required"].as_array().into_iter().flatten().filter_map(Value::as_str);
                let required = required
                    .filter(|name| !NEVER_REQUIRED.contains(name) && !matches!(fields.get(*name), Some(Self::Boolean)))
                    .map(str::to_owned)
                    .collect();
                Self::Record { fields, required }
            }),
        }
    }

    /// No cause repeats a value: it may be a Secret's.
    pub fn check(&self, value: &Value, path: &mut String, faults: &mut Vec<Fault>) {
        let mut descend = |step: std::fmt::Arguments<'_>, visit: &dyn Fn(&mut String, &mut Vec<Fault>)| {
            if faults.len() < FAULTS {
                let length = path.len();
                let _ = path.write_fmt(step);
                visit(path, faults);
                path.truncate(length);
            }
        };
        match (self, value) {
            (Self::List(shape), Value::Array(items)) => {
                for (index, item) in items.iter().enumerate() {
                    descend(format_args!("[{index}]"), &|path, faults| shape.check(item, path, faults));
                }
            }
            (Self::Map(shape), Value::Object(entries)) => {
                for (key, entry) in entries {
                    descend(format_args!("[{key}]"), &|path, faults| shape.check(entry, path, faults));
                }
            }
            (Self::Record { fields, required }, Value::Object(given)) => {
                for (name, field) in given {
                    descend(format_args!(".{name}"), &|path, faults| match fields.get(name) {
                        Some(shape) => shape.check(field, path, faults),
                        None => {
                            let hint = did_you_mean(name, fields.keys().map(String::as_str));
                            faults.push(fault(path, format!("unknown field{hint}")));
                        }
                    });
                }
                for name in required.iter().filter(|name| !given.contains_key(*name)) {
                    descend(format_args!(".{name}"), &|path, faults| faults.push(fault(path, "is required".into())));
                }
            }
            _ => faults.extend(self.mismatch(value).map(|cause| fault(path, cause))),
        }
    }

    fn mismatch(&self, value: &Value) -> Option<String> {
        let is_int32 = value.as_i64().is_some_and(|number| i32::try_from(number).is_ok());
        let wanted = match (self, value) {
            (Self::Any, _)
            | (Self::Boolean, Value::Bool(_))
            | (Self::Number | Self::Quantity, Value::Number(_))
            | (Self::Text, Value::Null)
            | (Self::Text | Self::IntOrText, Value::String(_)) => return None,
            (Self::Int32 | Self::IntOrText, _) if is_int32 => return None,
            (Self::Int64, _) if value.is_i64() => return None,
            (Self::Int32 | Self::IntOrText, _) if value.is_i64() => return Some("does not fit in 32 bits".into()),
            (Self::Quantity, Value::String(text)) => return text.parse::<Quantity>().err().map(|e| e.to_string()),
            (Self::Base64, Value::String(text)) => {
                return STANDARD.decode(text.replace(['\r', '\n'], "")).err().map(|_| "is not base64".into());
            }
            (Self::Boolean, _) => "true or false",
            (Self::Int32 | Self::Int64, _) => "a whole number",
            (Self::Number, _) => "a number",
            (Self::Text | Self::Base64, _) => "a string",
            (Self::IntOrText, _) => "a whole number or a string",
            (Self::Quantity, _) => "a quantity such as 2, 500m or 1.5Gi",
            (Self::List(_), _) => "a list",
            (Self::Map(_) | Self::Record { .. }, _) => "a map",
        };
        Some(wrong_type(wanted, value))
    }
}

fn fault(path: &str, cause: String) -> Fault {
    Fault::new(path.trim_start_matches('.'), cause)
}

/// Says that a value is not `wanted`, such as "a string", and how to mend that if quotes are the cause.
pub fn wrong_type(wanted: &str, value: &Value) -> String {
    let found = match value {
        Value::Null => "null",
        Value::Bool(_) => "a boolean",
        Value::Number(number) if number.is_f64() => "a fraction",
        Value::Number(_) => "a number",
        Value::String(_) => "a string",
        Value::Array(_) => "a list",
        Value::Object(_) => "a map",
    };
    let hint = match (wanted, value) {
        ("a string", Value::Bool(_) | Value::Number(_)) => "; put it in quotes",
        ("a whole number" | "a number", Value::String(text)) if text.parse::<i64>().is_ok() => "; remove the quotes",
        ("true or false", Value::String(text)) if text.parse::<bool>().is_ok() => "; remove the quotes",
        _ => "",
    };
    format!("must be {wanted}, not {found}{hint}")
}
