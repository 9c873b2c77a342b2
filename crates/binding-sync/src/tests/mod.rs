//! Agents against real API servers.

mod adoption;
mod connection;
mod delivery;
mod drift;
mod interposed;
mod member;
mod modes;
mod removal;
mod restores;
mod rig;
mod sets;
mod status;
