//! What a YAML scalar means to Kubernetes, which follows YAML 1.1 and passes every number through JSON.

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::Value;

/// `tag` is the name of a standard tag, such as `str`; any other tag is given as an empty name.
pub(super) fn resolve(text: String, plain: bool, tag: Option<&str>) -> Result<Value, &'static str> {
    let fits: fn(&Value) -> bool = match tag {
        None if plain => return implicit(text),
        Some("int") => |value| value.is_i64() || value.is_u64(),
        Some("float") => Value::is_number,
        Some("bool") => Value::is_boolean,
        Some("null") => Value::is_null,
        Some("binary") => {
            let bytes = BASE64_STANDARD.decode(text.replace(char::is_whitespace, "")).ok();
            let text = bytes.and_then(|bytes| String::from_utf8(bytes).ok());
            return text.map(Value::String).ok_or("a !!binary value must be base64 that decodes to UTF-8 text");
        }
        _ => return Ok(Value::String(text)),
    };
    Some(implicit(text)?).filter(fits).ok_or("the value is not of the type that its tag names")
}

/// JSON has only strings for keys.
pub(super) fn key(value: Value) -> Result<String, &'static str> {
    match value {
        Value::String(text) => Ok(text),
        Value::Bool(_) | Value::Number(_) => Ok(value.to_string()),
        Value::Null => Err("a key cannot be null; put it in quotes"),
        _ => Err("a key cannot be a map or a list; is this a template that was not rendered?"),
    }
}

fn implicit(text: String) -> Result<Value, &'static str> {
    Ok(match text.as_str() {
        "" | "~" | "null" | "Null" | "NULL" => Value::Null,
        "y" | "Y" | "yes" | "Yes" | "YES" | "true" | "True" | "TRUE" | "on" | "On" | "ON" => Value::Bool(true),
        "n" | "N" | "no" | "No" | "NO" | "false" | "False" | "FALSE" | "off" | "Off" | "OFF" => Value::Bool(false),
        ".nan" | ".NaN" | ".NAN" | ".inf" | ".Inf" | ".INF" | "+.inf" | "+.Inf" | "+.INF" | "-.inf" | "-.Inf"
        | "-.INF" => return Err("JSON has no infinity and no NaN; put the value in quotes"),
        word if word.starts_with(|first: char| first.is_ascii_digit() || "+-.".contains(first)) => {
            let digits = word.replace('_', "");
            integer(&digits).or_else(|| float(&digits)).unwrap_or(Value::String(text))
        }
        _ => Value::String(text),
    })
}

fn integer(text: &str) -> Option<Value> {
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
    let (radix, digits) = match unsigned.as_bytes() {
        [b'0', b'x' | b'X', ..] => (16, &unsigned[2..]),
        [b'0', b'o' | b'O', ..] => (8, &unsigned[2..]),
        [b'0', b'b' | b'B', ..] => (2, &unsigned[2..]),
        [b'0', ..] => (8, unsigned),
        _ => (10, unsigned),
    };
    let size = i128::from(u64::from_str_radix(digits, radix).ok().filter(|_| !digits.starts_with('+'))?);
    let number = if text.starts_with('-') { -size } else { size };
    Some(i64::try_from(number).map_or_else(|_| Value::from(number as f64), Value::from))
}

/// A whole number is an integer however it is written, as `1.0` and `1e3` are after a trip through Go's JSON.
fn float(text: &str) -> Option<Value> {
    let number = text.parse::<f64>().ok().filter(|number| number.is_finite())?;
    let whole = number.fract() == 0.0 && number.abs() < i64::MAX as f64;
    Some(if whole { Value::from(number as i64) } else { Value::from(number) })
}
