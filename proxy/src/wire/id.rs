//! Request ids.

use std::fmt;

/// The longest id, in bytes of JSON.
const MAX_ID: usize = 1024;

/// An id as JSON text in one spelling, since a peer may answer `1.0` with `1`.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct Id(String);

impl Id {
    pub(crate) fn null() -> Self {
        Self("null".into())
    }

    pub(crate) fn text(text: &str) -> Self {
        Self(serde_json::Value::from(text).to_string())
    }

    /// Reads valid JSON. An id is a string, a number or null.
    pub(super) fn read(json: &str) -> Option<Self> {
        if json.len() > MAX_ID {
            None
        } else if json == "null" || json.parse::<u64>().is_ok() {
            Some(Self(json.into()))
        } else if let Ok(whole) = json.parse::<i128>() {
            Some(Self(whole.to_string()))
        } else if let Ok(number) = serde_json::from_str::<f64>(json) {
            Some(Self((number + 0.0).to_string()))
        } else {
            serde_json::from_str::<String>(json).ok().map(|text| Self::text(&text))
        }
    }
}

impl fmt::Display for Id {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}
