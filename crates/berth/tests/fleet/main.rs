//! The whole system through its gRPC API: the real services and Postgres, and members with real controllers.

mod api;
mod five_failures;
mod kcp;
mod kubefleet;
mod operations;
mod outages;
mod placing;
mod renewal;
mod rig;
mod rollouts;
mod steering;
