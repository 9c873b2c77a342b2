//! The Berth service that turns intent into decisions and bindings.
