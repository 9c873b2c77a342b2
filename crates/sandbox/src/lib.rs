//! A local Berth fleet of real API servers.
