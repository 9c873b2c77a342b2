//! Berth's Postgres feeds, contents and leases.
