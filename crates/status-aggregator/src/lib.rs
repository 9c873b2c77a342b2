//! The Berth service that folds observations into status.
