//! Berth's public gRPC API.
