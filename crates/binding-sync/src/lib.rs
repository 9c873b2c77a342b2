//! The Berth service that makes each cluster match its bindings.
