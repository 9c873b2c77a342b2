//! Berth's and other systems' rule kinds: admission, translation and status.
