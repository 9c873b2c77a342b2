//! One schema for each rule kind. The hub enforces it through a CustomResourceDefinition, and [`read`] enforces it for
//! objects that come by any other way.

mod read;
mod structural;

pub(crate) use read::read;
use serde_json::{Value, json};
pub(crate) use structural::of;

/// Adds keywords to the part of a schema at a dotted path, in which `[]` stands for a list's items.
pub(crate) fn constrain(schema: &mut Value, path: &str, keywords: Value) {
    let step = |name| if name == "[]" { "/items".to_owned() } else { format!("/properties/{name}") };
    let pointer: String = path.split_terminator('.').map(step).collect();
    let (Some(Value::Object(part)), Value::Object(keywords)) = (schema.pointer_mut(&pointer), keywords) else {
        panic!("the schema has no {path}");
    };
    part.extend(keywords);
}

/// CEL rules with their messages. Only the hub runs them, so each must also be checked in code.
pub(crate) fn cel(rules: &[(&str, &str)]) -> Value {
    let rules: Vec<_> = rules.iter().map(|(rule, message)| json!({"rule": rule, "message": message})).collect();
    json!({"x-kubernetes-validations": rules})
}
