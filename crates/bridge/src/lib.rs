//! The Berth service that mirrors a hub API server.
