//! The commands that work on objects.

pub mod apply;
pub mod delete;
pub mod describe;
pub mod get;
pub mod validate;
pub mod wait;
