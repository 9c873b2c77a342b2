//! Content addressing.

use std::{fmt, str::FromStr, sync::Arc};

use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::Value;

/// The first 160 bits of a BLAKE3 hash. Its text form has a fixed length.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ContentHash(pub [u8; 20]);

impl ContentHash {
    pub fn of_bytes(bytes: &[u8]) -> Self {
        Self(*blake3::hash(bytes).as_bytes().first_chunk().expect("it has 32 bytes"))
    }

    /// Hashes a value's JSON as it is written, so any `Value` inside must already have sorted keys.
    pub fn of<T: Serialize + ?Sized>(value: &T) -> Self {
        Self::of_bytes(&serde_json::to_vec(value).expect("the model's types have string keys"))
    }
}

impl TryFrom<&[u8]> for ContentHash {
    type Error = std::array::TryFromSliceError;

    fn try_from(bytes: &[u8]) -> Result<Self, Self::Error> {
        bytes.try_into().map(Self)
    }
}

impl fmt::Display for ContentHash {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut digits = [0; 40];
        hex::encode_to_slice(self.0, &mut digits).map_err(|_| fmt::Error)?;
        f.write_str(str::from_utf8(&digits).map_err(|_| fmt::Error)?)
    }
}

impl fmt::Debug for ContentHash {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&hex::encode(&self.0[..4]))
    }
}

impl FromStr for ContentHash {
    type Err = hex::FromHexError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let mut hash = Self::default();
        hex::decode_to_slice(text, &mut hash.0).map(|()| hash)
    }
}

impl Serialize for ContentHash {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for ContentHash {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        crate::parsed::from_text(deserializer)
    }
}

/// A JSON document in canonical form, with its address.
#[derive(Clone, PartialEq, Eq)]
pub struct Content {
    hash: ContentHash,
    json: Arc<[u8]>,
}

impl Content {
    /// Documents that differ only in the order of their keys get the same address.
    pub fn new(mut value: Value) -> Self {
        value.sort_all_objects();
        Self::from_json(serde_json::to_vec(&value).expect("a Value always serialises"))
    }

    /// Takes back what [`Content::json`] gave.
    pub fn from_json(json: impl Into<Arc<[u8]>>) -> Self {
        let json = json.into();
        Self { hash: ContentHash::of_bytes(&json), json }
    }

    pub fn hash(&self) -> ContentHash {
        self.hash
    }

    pub fn json(&self) -> &[u8] {
        &self.json
    }

    pub fn parse<T: serde::de::DeserializeOwned>(&self) -> serde_json::Result<T> {
        serde_json::from_slice(&self.json)
    }
}

/// Content may be a Secret, so it is never printed.
impl fmt::Debug for Content {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Content({:?}, {} bytes)", self.hash, self.json.len())
    }
}
