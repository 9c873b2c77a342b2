//! Kubernetes quantities, as exact integers.

use std::{borrow::Cow, collections::BTreeMap, fmt, str::FromStr};

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::Value;
use smol_str::SmolStr;

/// An amount in thousandths of its unit, rounded up as Kubernetes rounds it. Placement must give the same answer on
/// every machine and in every order of summing, which rules out floats.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Quantity(pub i128);

/// Amounts by resource name, such as `cpu`, `memory` and `pods`.
pub type Resources = BTreeMap<SmolStr, Quantity>;

#[derive(Debug, thiserror::Error)]
#[error("{0:?} is not a quantity such as 2, 500m or 1.5Gi")]
pub struct QuantityError(String);

const BINARY: [&str; 6] = ["Ki", "Mi", "Gi", "Ti", "Pi", "Ei"];
const DECIMAL: [&str; 10] = ["n", "u", "m", "", "k", "M", "G", "T", "P", "E"];
/// Kubernetes caps quantities here too, and it leaves room to multiply by any replica count.
const LARGEST: i128 = i64::MAX as i128 * 1000;

impl Quantity {
    pub const fn units(count: i64) -> Self {
        Self(count as i128 * 1000)
    }

    fn parse(text: &str) -> Option<Self> {
        let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
        let (number, suffix) =
            unsigned.split_at(unsigned.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(unsigned.len()));
        let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
        let mut digits: u128 = format!("{whole}{fraction}").parse().ok()?;
        let mut exponent = 3 - i64::try_from(fraction.len()).ok()?;
        if let Some(power) = BINARY.iter().position(|&s| s == suffix) {
            digits = digits.saturating_mul(1 << (10 * (power + 1)));
        } else if let Some(power) = DECIMAL.iter().position(|&s| s == suffix) {
            exponent += 3 * power as i64 - 9;
        } else {
            exponent += i64::from(suffix.strip_prefix(['e', 'E'])?.parse::<i32>().ok()?);
        }
        let scale = 10u128.saturating_pow(exponent.unsigned_abs().min(64) as u32);
        let milli = if exponent < 0 { digits.div_ceil(scale) } else { digits.saturating_mul(scale) };
        let milli = milli.min(LARGEST as u128) as i128;
        Some(Self(if text.starts_with('-') { -milli } else { milli }))
    }
}

impl FromStr for Quantity {
    type Err = QuantityError;

    fn from_str(text: &str) -> Result<Self, QuantityError> {
        Self::parse(text.trim()).ok_or_else(|| QuantityError(text.to_owned()))
    }
}

impl fmt::Display for Quantity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.0 % 1000 != 0 {
            return write!(f, "{}m", self.0);
        }
        let units = self.0 / 1000;
        // Small multiples of 1024 are as likely to be counts as sizes, so `Ki` is not used.
        match (2..=BINARY.len()).rev().find(|power| units != 0 && units % (1 << (10 * power)) == 0) {
            Some(power) => write!(f, "{}{}", units >> (10 * power), BINARY[power - 1]),
            None => write!(f, "{units}"),
        }
    }
}

impl Serialize for Quantity {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Quantity {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match Value::deserialize(deserializer)? {
            Value::String(text) => text.parse(),
            other => other.to_string().parse(),
        }
        .map_err(serde::de::Error::custom)
    }
}

impl JsonSchema for Quantity {
    fn schema_name() -> Cow<'static, str> {
        "Quantity".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"x-kubernetes-int-or-string": true})
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_every_notation() {
        for (text, milli) in [
            ("2", 2000),
            ("500m", 500),
            (".5", 500),
            ("-1.5k", -1_500_000),
            ("1.5Gi", 1_610_612_736_000),
            ("12e3", 12_000_000),
            ("1E", 10i128.pow(21)),
            ("1E2", 100_000),
            ("1n", 1),
            ("1e999999", LARGEST),
        ] {
            let quantity: Quantity = text.parse().unwrap();
            assert_eq!(quantity, Quantity(milli), "{text}");
            assert_eq!(quantity.to_string().parse::<Quantity>().unwrap(), quantity, "{text}");
        }
    }

    #[test]
    fn refuses_what_is_not_a_quantity() {
        for text in ["", "Gi", "1GB", "1.2.3", "1e", "one", "--1"] {
            assert!(text.parse::<Quantity>().is_err(), "{text}");
        }
    }
}
