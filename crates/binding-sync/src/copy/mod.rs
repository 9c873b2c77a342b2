//! Reading and marking copies. Nothing here does I/O.

pub mod difference;
pub mod fields;
mod live;
pub mod marks;
pub mod takeover;

pub use live::{Basis, Live, Uid, version};
use serde_json::Value;

/// Empty for anything but a string.
pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// Empty for anything but a list.
pub fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}
