//! Agents against real API servers.

mod adoption;
mod connection;
mod delivery;
mod drift;
mod member;
mod removal;
mod rig;
mod status;
