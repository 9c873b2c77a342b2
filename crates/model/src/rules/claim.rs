//! Who gets an object that several placements select.

use std::{borrow::Cow, fmt};

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{
    Deserialize, Deserializer, Serialize, Serializer,
    de::{self, MapAccess, Unexpected, Visitor, value::MapAccessDeserializer},
};

const SHARED: &str = "Shared";

/// Written as the word `Shared`, or as `{priority, preempt}`. An exclusive claim lasts until it is given up or preempted.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct ClaimSpec {
    /// Higher wins, but a namespaced placement beats any cluster-wide one.
    pub priority: i32,
    /// Take objects from placements that rank lower.
    pub preempt: bool,
    /// It competes with no other placement. Every set's claim is shared, and no other is.
    pub shared: bool,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields, default)]
struct Exclusive {
    priority: i32,
    preempt: bool,
}

impl Serialize for ClaimSpec {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match *self {
            Self { shared: true, .. } => serializer.serialize_str(SHARED),
            Self { priority, preempt, .. } => Exclusive { priority, preempt }.serialize(serializer),
        }
    }
}

impl<'de> Deserialize<'de> for ClaimSpec {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(WordOrMap)
    }
}

struct WordOrMap;

impl<'de> Visitor<'de> for WordOrMap {
    type Value = ClaimSpec;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("the word Shared, or a map with priority and preempt")
    }

    fn visit_str<E: de::Error>(self, word: &str) -> Result<ClaimSpec, E> {
        match word {
            SHARED => Ok(ClaimSpec { shared: true, ..ClaimSpec::default() }),
            _ => Err(E::invalid_value(Unexpected::Str(word), &self)),
        }
    }

    fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<ClaimSpec, A::Error> {
        let Exclusive { priority, preempt } = Exclusive::deserialize(MapAccessDeserializer::new(map))?;
        Ok(ClaimSpec { priority, preempt, shared: false })
    }
}

impl JsonSchema for ClaimSpec {
    fn schema_name() -> Cow<'static, str> {
        "ClaimSpec".into()
    }

    /// A structural schema cannot say "a string or a map", so the hub takes any value and Berth judges it.
    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"x-kubernetes-preserve-unknown-fields": true})
    }
}
