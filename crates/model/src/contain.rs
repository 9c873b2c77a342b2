//! Running a library on users' input when it may panic.

use std::{
    cell::Cell,
    panic::{AssertUnwindSafe, catch_unwind},
};

thread_local! {
    static CONTAINED: Cell<bool> = const { Cell::new(false) };
}

/// `None` if `work` panicked.
pub fn contain<T>(work: impl FnOnce() -> T) -> Option<T> {
    let outer = CONTAINED.replace(true);
    let outcome = catch_unwind(AssertUnwindSafe(work)).ok();
    CONTAINED.set(outer);
    outcome
}

/// Tells a panic hook whether the panic will be caught, and so need not stop the process.
pub fn is_contained() -> bool {
    CONTAINED.get()
}
