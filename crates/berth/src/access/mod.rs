//! The commands for who may do what, and who did what.

pub mod audit;
pub mod token;
