//! What Berth knows about each Kubernetes kind.
