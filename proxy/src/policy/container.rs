//! The `sandbox.docker` keys of the config, which both container backends read.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::GuestLimits;

const DEFAULT_IMAGE: &str = "ringclaw-sandbox";
/// This is far above what a large build needs, and far below what would stop the machine.
const DEFAULT_PIDS: u64 = 8192;
/// Engines refuse a smaller memory limit.
const LEAST_MEMORY: u64 = 6 << 20;

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Container {
    pub(super) image: Option<Name>,
    pub(crate) env: BTreeMap<String, String>,
    pub(crate) memory: Option<Bytes>,
    pub(crate) cpus: Option<Cpus>,
    pub(super) pids: Option<Count>,
    pub(crate) user: Option<Name>,
}

impl Container {
    pub(crate) fn image(&self) -> &str {
        self.image.as_ref().map_or(DEFAULT_IMAGE, |name| &name.0)
    }

    pub(crate) fn pids(&self) -> u64 {
        self.pids.map_or(DEFAULT_PIDS, |count| count.0)
    }

    /// The engine holds a guest to its limits, since the proxy cannot see into a container.
    pub(super) fn for_a_guest(&self, limits: &GuestLimits) -> Self {
        let memory = limits.memory_mb.saturating_mul(1 << 20).max(LEAST_MEMORY);
        Self {
            image: self.image.clone(),
            env: BTreeMap::new(),
            memory: Some(Bytes(self.memory.map_or(memory, |set| set.0.min(memory)))),
            cpus: self.cpus,
            pids: Some(Count(self.pids().min(limits.processes.max(1)))),
            user: None,
        }
    }
}

/// A number, or a string in its place.
fn word(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), |text| text.trim().into())
}

/// An image or a user. No engine could take it for an option, or for two words.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "Value")]
pub(crate) struct Name(pub(crate) String);

impl TryFrom<Value> for Name {
    type Error = &'static str;

    fn try_from(value: Value) -> Result<Self, Self::Error> {
        let (name, is_plain) = (word(&value), |it: char| it.is_ascii_alphanumeric());
        let is_name = (value.is_string() || value.is_u64())
            && name.starts_with(is_plain)
            && name.chars().all(|it| is_plain(it) || "._-:/@".contains(it));
        is_name.then_some(Self(name)).ok_or("expected a name of letters, digits and . _ - : / @")
    }
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "Value")]
pub(crate) struct Bytes(pub(crate) u64);

impl TryFrom<Value> for Bytes {
    type Error = &'static str;

    fn try_from(value: Value) -> Result<Self, Self::Error> {
        let text = word(&value).to_lowercase();
        let number = text.trim_end_matches(char::is_alphabetic);
        let unit = text.get(number.len()..).unwrap_or_default().trim_end_matches('b');
        let power =
            ["", "k", "m", "g", "t"].iter().position(|it| *it == unit.trim_end_matches('i'));
        let size = number.trim().parse::<f64>().ok().zip(power);
        let size = size.map(|(number, power)| (number * 1024_f64.powi(power as i32)) as u64);
        let size = size.filter(|size| (LEAST_MEMORY..=i64::MAX as u64).contains(size));
        size.map(Self).ok_or("expected a size of at least 6m, such as 512m or 2g")
    }
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "Value")]
pub(crate) struct Cpus(pub(crate) f64);

impl TryFrom<Value> for Cpus {
    type Error = &'static str;

    fn try_from(value: Value) -> Result<Self, Self::Error> {
        let count = word(&value).parse().ok().filter(|count| (0.01..=4096.0).contains(count));
        count.map(Self).ok_or("expected a number of cores, such as 2 or 0.5")
    }
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "Value")]
pub(crate) struct Count(u64);

impl TryFrom<Value> for Count {
    type Error = &'static str;

    fn try_from(value: Value) -> Result<Self, Self::Error> {
        // To an engine, 0 and -1 mean no limit.
        let count = word(&value).parse().ok().filter(|count| (1..=1 << 22).contains(count));
        count.map(Self).ok_or("expected a whole number from 1 to 4194304")
    }
}

/// Defines the types of `network`, `readOnlyRoot` and `capDrop`, each of which accepts only the value
/// that always holds.
macro_rules! fixed {
    ($name:ident, $($only:literal)|+, $why:literal) => {
        #[derive(Clone, Deserialize)]
        #[serde(try_from = "Value")]
        pub(super) struct $name;

        impl TryFrom<Value> for $name {
            type Error = &'static str;

            fn try_from(value: Value) -> Result<Self, Self::Error> {
                matches!(&*word(&value).to_lowercase(), $($only)|+).then_some(Self).ok_or($why)
            }
        }
    };
}

fixed!(
    NoNetwork,
    "none",
    "a container has no network: say \"none\", and list hosts in sandbox.network.allow"
);
fixed!(ReadOnlyRoot, "true", "a container's root is always read-only: add programs to its image");
fixed!(NoCapabilities, r#"["all"]"# | "all", "a container never has a capability: say [\"ALL\"]");

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_size_is_read_as_an_engine_reads_it() {
        for (written, bytes) in [
            (json!("512m"), Some(512 << 20)),
            (json!(" 1.5 GB "), Some(3 << 29)),
            (json!("2GiB"), Some(2 << 30)),
            (json!(1 << 30), Some(1 << 30)),
            (json!(512), None),
            (json!("-1g"), None),
            (json!("1x"), None),
            (json!("inf"), None),
        ] {
            assert_eq!(Bytes::try_from(written.clone()).ok().map(|it| it.0), bytes, "{written}");
        }
    }
}
