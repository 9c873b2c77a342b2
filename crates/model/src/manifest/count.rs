//! Counting keys and values without keeping them, which refuses too many in half the time and no memory.

use super::{
    File,
    events::{self, STRIDE},
    limits::{APPLY_NODES, Budget},
    text,
};
use crate::Fault;

/// A guess from the punctuation. A wrong one costs only time, since reading counts too.
pub(super) fn may_be_too_many(files: &[File<'_>]) -> bool {
    let mut nodes = 0;
    files.iter().any(|file| {
        memchr::memchr3_iter(b':', b',', b'-', file.bytes).any(|at| {
            nodes += if file.bytes[at] == b':' { 2 } else { 1 };
            nodes > APPLY_NODES
        })
    })
}

/// Any other fault is left for reading to find.
pub(super) fn nodes(files: &[File<'_>], mut budget: Budget) -> Result<(), Fault> {
    for file in files {
        let (decoded, _, damaged) = encoding_rs::UTF_8.decode(file.bytes);
        for text in text::streams(&decoded, damaged) {
            let events = events::within(&text.yaml, STRIDE).map_while(Result::ok);
            for (_, span) in events.filter(|(event, _)| event.is_node()) {
                let line = Some(text.lines_before + span.start.line() as u32);
                budget.count_node().map_err(|fault| Fault { file: Some(file.name.to_owned()), line, ..fault })?;
            }
        }
    }
    Ok(())
}
