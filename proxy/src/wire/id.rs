//! Request ids.

use std::fmt;

/// The longest id, in bytes of JSON.
const MAX_ID: usize = 1024;

/// An id in one spelling, since a peer may answer `1.0` with `1`.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct Id(Spelling);

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
enum Spelling {
    /// Nearly every id is a whole number, which needs no allocation.
    Count(u64),
    Json(String),
}

impl Id {
    pub(crate) fn null() -> Self {
        Self(Spelling::Json("null".into()))
    }

    pub(crate) fn text(text: &str) -> Self {
        Self(Spelling::Json(serde_json::Value::from(text).to_string()))
    }

    /// Reads valid JSON. An id is a string, a number or null.
    pub(super) fn read(json: &str) -> Option<Self> {
        let spelling = match json.parse() {
            Ok(count) => Spelling::Count(count),
            Err(_) => {
                let json = respell(json)?;
                json.parse().map_or(Spelling::Json(json), Spelling::Count)
            }
        };
        Some(Self(spelling))
    }
}

fn respell(json: &str) -> Option<String> {
    if json.len() > MAX_ID {
        None
    } else if json == "null" {
        Some(json.into())
    } else if let Ok(whole) = json.parse::<i128>() {
        Some(whole.to_string())
    } else if let Ok(number) = serde_json::from_str::<f64>(json) {
        Some((number + 0.0).to_string())
    } else {
        serde_json::from_str::<String>(json).ok().map(|text| Id::text(&text).to_string())
    }
}

impl fmt::Display for Id {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0 {
            Spelling::Count(count) => count.fmt(f),
            Spelling::Json(json) => f.write_str(json),
        }
    }
}
