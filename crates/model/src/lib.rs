//! Berth's words as types, and the reading of manifests.
