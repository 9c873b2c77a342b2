//! Berth's gRPC protocol and client.
