//! The variables in an override's values.

use serde_json::Value;

use super::{ClusterRule, ClusterSpec, Edit, PatchOperation};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Variable<'a> {
    Name,
    /// One of [`ClusterSpec::FIELDS`].
    Field(&'a str),
    Label(&'a str),
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum VariableError {
    #[error("`${{` is never closed; write `$${{` for the text itself")]
    Unclosed,
    #[error(
        "{0:?} is not a variable: use cluster.name, cluster.provider, cluster.region, cluster.zone or \
         cluster.labels.KEY, or write `$${{` for the text itself"
    )]
    Unknown(String),
    #[error("the cluster has no value for {0:?}")]
    Unset(String),
}

impl<'a> Variable<'a> {
    fn parse(text: &'a str) -> Option<Self> {
        match text.strip_prefix("cluster.")? {
            "name" => Some(Self::Name),
            field if ClusterSpec::FIELDS.contains(&field) => Some(Self::Field(field)),
            other => other.strip_prefix("labels.").filter(|key| !key.is_empty()).map(Self::Label),
        }
    }

    pub fn value<'c>(self, name: &'c str, cluster: &'c ClusterRule) -> Option<&'c str> {
        match self {
            Self::Name => Some(name),
            Self::Field(field) => cluster.spec.field(field).first().map(String::as_str),
            Self::Label(key) => cluster.labels.get(key).map(String::as_str),
        }
    }
}

impl Edit {
    /// This edit with the variables in its values expanded. Paths and keys are left as they are.
    pub fn expanded<'c>(&self, lookup: impl Fn(Variable<'_>) -> Option<&'c str>) -> Result<Self, VariableError> {
        let mut edit = self.clone();
        let mut texts = Vec::new();
        match &mut edit {
            Self::Image(image) => texts.push(&mut image.value),
            Self::Command(list) | Self::Args(list) => texts.extend(&mut list.values),
            Self::Labels(map) | Self::Annotations(map) => texts.extend(map.values.values_mut()),
            Self::Embedded(super::EmbeddedEdit { patch, .. }) | Self::Patch(patch) => {
                patch.iter_mut().for_each(|PatchOperation { value, .. }| strings(value, &mut texts));
            }
            Self::Drop(_) => {}
        }
        for text in texts {
            *text = expand(text, &lookup)?;
        }
        Ok(edit)
    }
}

fn strings<'v>(value: &'v mut Value, found: &mut Vec<&'v mut String>) {
    match value {
        Value::String(text) => found.push(text),
        Value::Array(items) => items.iter_mut().for_each(|item| strings(item, found)),
        Value::Object(fields) => fields.values_mut().for_each(|field| strings(field, found)),
        _ => {}
    }
}

/// What a variable gives is never expanded in its turn.
fn expand<'c>(mut text: &str, lookup: impl Fn(Variable<'_>) -> Option<&'c str>) -> Result<String, VariableError> {
    let mut expanded = String::with_capacity(text.len());
    while let Some((before, after)) = text.split_once("${") {
        expanded.push_str(before);
        if before.ends_with('$') {
            expanded.push('{');
            text = after;
            continue;
        }
        let (name, rest) = after.split_once('}').ok_or(VariableError::Unclosed)?;
        let variable = Variable::parse(name).ok_or_else(|| VariableError::Unknown(name.to_owned()))?;
        expanded.push_str(lookup(variable).ok_or_else(|| VariableError::Unset(name.to_owned()))?);
        text = rest;
    }
    expanded.push_str(text);
    Ok(expanded)
}
