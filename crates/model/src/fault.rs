//! What is wrong with an input, and where.

use std::fmt;

use crate::ObjectKey;

/// One reason to refuse an input. Each layer fills in the part of the location that it knows.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Fault {
    pub file: Option<String>,
    /// Counted from 1.
    pub line: Option<u32>,
    pub object: Option<Box<ObjectKey>>,
    /// A path such as `spec.clusters[0].labels`; empty when the fault is in the object as a whole.
    pub field: String,
    /// Never quotes a Secret's data.
    pub cause: String,
}

impl Fault {
    pub fn new(field: impl Into<String>, cause: impl Into<String>) -> Self {
        Self { field: field.into(), cause: cause.into(), ..Self::default() }
    }

    #[must_use]
    pub fn of(mut self, object: &ObjectKey) -> Self {
        self.object = Some(Box::new(object.clone()));
        self
    }

    /// Makes a path that was relative to `parent` relative to the object.
    #[must_use]
    pub fn under(mut self, parent: &str) -> Self {
        let dot = if self.field.is_empty() || self.field.starts_with('[') { "" } else { "." };
        self.field = format!("{parent}{dot}{}", self.field);
        self
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (&self.file, self.line) {
            (Some(file), Some(line)) => write!(f, "{file}:{line}: ")?,
            (Some(file), None) => write!(f, "{file}: ")?,
            (None, Some(line)) => write!(f, "line {line}: ")?,
            (None, None) => {}
        }
        if let Some(object) = &self.object {
            write!(f, "{object}: ")?;
        }
        if !self.field.is_empty() {
            write!(f, "{}: ", self.field)?;
        }
        f.write_str(&self.cause)
    }
}

impl std::error::Error for Fault {}
