//! The whole system through its gRPC API: the real services and Postgres, and members with real controllers.

mod api;
mod backups;
mod five_failures;
mod outages;
mod placing;
mod rig;
