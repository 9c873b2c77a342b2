//! Recently used contents, within a fixed amount of memory.

use std::collections::HashMap;

use berth_model::{Content, ContentHash};
use quick_cache::{Weighter, sync::Cache};

use crate::{Error, Result, Store};

#[derive(Clone)]
struct Bytes;

impl Weighter<ContentHash, Content> for Bytes {
    fn weight(&self, _: &ContentHash, content: &Content) -> u64 {
        content.json().len() as u64 + 128
    }
}

pub struct ContentCache {
    store: Store,
    cache: Cache<ContentHash, Content, Bytes>,
}

impl ContentCache {
    pub fn new(store: Store, bytes: u64) -> Self {
        Self { store, cache: Cache::with_weighter(1024, bytes, Bytes) }
    }

    pub fn get(&self, hash: ContentHash) -> Option<Content> {
        self.cache.get(&hash)
    }

    pub fn insert(&self, content: Content) {
        self.cache.insert(content.hash(), content);
    }

    /// Every one of the contents, even if they do not fit the cache together.
    pub async fn load(&self, hashes: &[ContentHash]) -> Result<HashMap<ContentHash, Content>> {
        let mut found: HashMap<_, _> = hashes.iter().filter_map(|&hash| Some((hash, self.get(hash)?))).collect();
        let missing: Vec<_> = hashes.iter().copied().filter(|hash| !found.contains_key(hash)).collect();
        for content in self.store.contents(&missing).await? {
            found.insert(content.hash(), content.clone());
            self.insert(content);
        }
        match missing.iter().find(|hash| !found.contains_key(hash)) {
            Some(hash) => Err(Error::Unreadable(format!("the content {hash}"))),
            None => Ok(found),
        }
    }
}
