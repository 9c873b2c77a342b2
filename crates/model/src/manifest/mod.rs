//! Reading files of manifests as kubectl reads them.

mod count;
mod events;
mod limits;
mod lines;
mod scalar;
mod suggest;
#[cfg(test)]
mod tests;
mod text;
mod tree;

use std::collections::BTreeMap;

use serde_json::Value;

use crate::Fault;
use limits::Budget;
pub use limits::{APPLY_BYTES, APPLY_OBJECTS, OBJECT_BYTES, check_size};
pub use suggest::{did_you_mean, suggest};

/// A file of manifests as a user gave it.
#[derive(Clone, Copy)]
pub struct File<'a> {
    pub name: &'a str,
    pub bytes: &'a [u8],
}

/// One object of a file: a document, or an item of a list.
pub struct Manifest {
    pub value: Value,
    pub origin: Origin,
}

/// Where a manifest was read.
#[derive(Clone, Debug)]
pub struct Origin {
    /// Where it starts, counted from 1.
    pub line: u32,
    stream: usize,
    document: usize,
    /// Its path inside the document, if it is an item of a list.
    path: String,
}

/// The text that manifests were read from, kept to find the lines of their faults.
#[derive(Default)]
pub struct Sources {
    names: Vec<String>,
    streams: Vec<Stream>,
}

struct Stream {
    file: usize,
    yaml: String,
    lines_before: u32,
}

/// Reads every object, in order. Each file that cannot be read gives one fault.
pub fn read(files: &[File<'_>]) -> Result<(Vec<Manifest>, Sources), Vec<Fault>> {
    let mut budget = Budget::new(files.iter().map(|file| file.bytes.len()).sum()).map_err(|fault| vec![fault])?;
    if count::may_be_too_many(files) {
        // Whatever follows an early fault must not delay its refusal.
        let mut trial = budget.for_the_beginning();
        let read = read_within(files, &mut trial);
        if !trial.is_out_of_nodes() {
            return read;
        }
        count::nodes(files, budget.clone()).map_err(|fault| vec![fault])?;
    }
    read_within(files, &mut budget)
}

fn read_within(files: &[File<'_>], budget: &mut Budget) -> Result<(Vec<Manifest>, Sources), Vec<Fault>> {
    let (mut manifests, mut sources, mut faults) = (Vec::new(), Sources::default(), Vec::new());
    for file in files {
        if let Err(fault) = sources.add(file, budget, &mut manifests) {
            faults.push(Fault { file: Some(file.name.to_owned()), ..fault });
            if budget.is_spent() {
                break;
            }
        }
    }
    if faults.is_empty() { Ok((manifests, sources)) } else { Err(faults) }
}

impl Sources {
    pub fn file(&self, origin: &Origin) -> &str {
        &self.names[self.streams[origin.stream].file]
    }

    /// Gives each fault its file, and the line of its field or of the nearest parent that is written. However many
    /// faults there are, no text is parsed more than once.
    pub fn locate<'a>(&self, faults: impl IntoIterator<Item = (&'a Origin, &'a mut Fault)>) {
        let mut by_stream: BTreeMap<usize, Vec<_>> = BTreeMap::new();
        for (origin, fault) in faults {
            by_stream.entry(origin.stream).or_default().push((origin, fault));
        }
        for (index, faults) in by_stream {
            let stream = &self.streams[index];
            let fields: Vec<_> = faults
                .iter()
                .map(|(origin, fault)| (origin.document, format!("{}.{}", origin.path, fault.field)))
                .collect();
            let found = lines::find(&stream.yaml, &fields);
            for ((origin, fault), line) in faults.into_iter().zip(found) {
                fault.file = Some(self.names[stream.file].clone());
                fault.line = Some(line.map_or(origin.line, |line| stream.lines_before + line));
            }
        }
    }

    fn add(&mut self, file: &File<'_>, budget: &mut Budget, manifests: &mut Vec<Manifest>) -> Result<(), Fault> {
        let (decoded, _, damaged) = encoding_rs::UTF_8.decode(file.bytes);
        for text in text::streams(&decoded, damaged) {
            for document in tree::documents(&text, budget)? {
                let stream = self.streams.len();
                let origin = Origin { line: document.line, stream, document: document.index, path: String::new() };
                flatten(Manifest { value: document.value, origin }, &document.item_lines, budget, manifests)?;
            }
            self.streams.push(Stream {
                file: self.names.len(),
                yaml: text.yaml.into_owned(),
                lines_before: text.lines_before,
            });
        }
        self.names.push(file.name.to_owned());
        Ok(())
    }
}

/// Replaces a list by its items. Those of a typed list, such as `PodList`, may leave out their kind.
fn flatten(manifest: Manifest, lines: &[u32], budget: &mut Budget, all: &mut Vec<Manifest>) -> Result<(), Fault> {
    let Manifest { mut value, origin } = manifest;
    let item_kind = value["kind"].as_str().and_then(|kind| kind.strip_suffix("List")).map(str::to_owned);
    let items = match (&item_kind, value.get_mut("items")) {
        (Some(_), Some(Value::Array(items))) => std::mem::take(items),
        (Some(_), Some(Value::Null)) => Vec::new(),
        (Some(kind), None) if kind.is_empty() => Vec::new(),
        _ => {
            budget.count_object().map_err(|fault| Fault { line: Some(origin.line), ..fault })?;
            all.push(Manifest { value, origin });
            return Ok(());
        }
    };
    let item_kind = item_kind.filter(|kind| !kind.is_empty());
    for (index, mut item) in items.into_iter().enumerate() {
        if let (Some(kind), Some(fields)) = (&item_kind, item.as_object_mut()) {
            fields.entry("kind").or_insert_with(|| kind.as_str().into());
            fields.entry("apiVersion").or_insert_with(|| value["apiVersion"].clone());
        }
        let line = lines.get(index).copied().unwrap_or(origin.line);
        let origin = Origin { line, path: format!("{}.items.{index}", origin.path), ..origin };
        flatten(Manifest { value: item, origin }, &[], budget, all)?;
    }
    Ok(())
}
