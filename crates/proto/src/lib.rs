//! Berth's gRPC protocol: the generated code, conversions to and from the model, and a client.

pub mod cadence;
mod client;
mod delivery;
mod objects;
mod observation;
mod pods;
mod proxy;
mod replicas;
mod survey;

pub use client::{
    Bearer, CONNECTION_WINDOW, Channel, Client, ConnectError, Connection, MESSAGE_LIMIT, REPORT_LIMIT, STREAM_WINDOW,
    Switchboard,
};
pub use delivery::Bound;
pub use objects::{key_of, parse_json, refusal, violations};
pub use pods::Bookmarks;
pub use replicas::Replicas;

/// The messages and services of the package `berth.v1`.
pub mod v1 {
    tonic::include_proto!("berth.v1");

    impl File {
        pub fn text(name: impl Into<String>, text: impl Into<String>) -> Self {
            Self { name: name.into(), content: Some(file::Content::Text(text.into().into())) }
        }
    }

    /// Leaves the token out.
    impl std::fmt::Debug for Credentials {
        fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
            f.debug_struct("Credentials").field("server", &self.server).finish_non_exhaustive()
        }
    }
}

/// The encoded descriptors, for reflection.
pub const DESCRIPTORS: &[u8] = tonic::include_file_descriptor_set!("descriptors");
