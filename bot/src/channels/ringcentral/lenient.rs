//! Reads RingCentral's JSON so that one malformed value does not fail the rest. Strangers write
//! some of it.

use serde::de::{DeserializeOwned, Error as _};
use serde::{Deserialize, Deserializer};
use serde_json::Value;

/// Half a surrogate pair, as a cut emoji leaves, and bytes that are not UTF-8 become U+FFFD.
pub(super) fn parse(json: &[u8]) -> serde_json::Result<Value> {
    serde_json::from_slice(json)
        .or_else(|_| serde_json::from_str(&mend(&String::from_utf8_lossy(json))))
}

fn mend(mut json: &str) -> String {
    let unit = |text: &str| u16::from_str_radix(text.strip_prefix("\\u")?.get(..4)?, 16).ok();
    let mut mended = String::with_capacity(json.len());
    while let Some((plain, rest)) = json.find('\\').and_then(|at| json.split_at_checked(at)) {
        let (length, instead) = match (unit(rest), rest.get(6..).and_then(unit)) {
            (Some(0xD800..0xDC00), Some(0xDC00..0xE000)) => (12, None),
            (Some(0xD800..0xE000), _) => (6, Some("\u{FFFD}")),
            _ => (2, None),
        };
        let (escape, rest) = rest.split_at_checked(length).unwrap_or((rest, ""));
        mended.extend([plain, instead.unwrap_or(escape)]);
        json = rest;
    }
    mended + json
}

/// Treats a field of the wrong type as absent.
pub(super) fn optional<'de, D: Deserializer<'de>, T: DeserializeOwned>(
    from: D,
) -> Result<Option<T>, D::Error> {
    Ok(T::deserialize(Value::deserialize(from)?).ok())
}

/// Keeps those items of a list that can be parsed.
pub(super) fn each<'de, D: Deserializer<'de>, T: DeserializeOwned>(
    from: D,
) -> Result<Vec<T>, D::Error> {
    let items: Vec<Value> = Option::deserialize(from)?.unwrap_or_default();
    let skipped = |_: &_| tracing::warn!("ignoring a record that is not as documented");
    Ok(items
        .into_iter()
        .filter_map(|item| T::deserialize(item).inspect_err(skipped).ok())
        .collect())
}

/// An id is documented as text, but some clients send it as a number.
pub(super) fn as_id(value: &Value) -> Option<String> {
    value.as_str().map(Into::into).or_else(|| Some(value.as_u64()?.to_string()))
}

pub(super) fn optional_id<'de, D: Deserializer<'de>>(from: D) -> Result<Option<String>, D::Error> {
    Ok(as_id(&Value::deserialize(from)?))
}

pub(super) fn id<'de, D: Deserializer<'de>>(from: D) -> Result<String, D::Error> {
    optional_id(from)?.ok_or_else(|| D::Error::custom("not an id"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_is_broken_in_a_text_is_replaced() {
        let json = br#"["a\ud83d", "\ude00\ud83d\ud83d\ude00", "\\ud83d\n\u00e9", "\uD83D\""]"#;
        let texts = ["a\u{FFFD}", "\u{FFFD}\u{FFFD}😀", "\\ud83d\né", "\u{FFFD}\""];
        assert_eq!(parse(json).unwrap(), serde_json::json!(texts));
        assert_eq!(parse(b"\"a\xffb\"").unwrap(), "a\u{FFFD}b");
        for broken in ["\"\\", "\"\\é\"", "\"\\ud8", "<html>"] {
            parse(broken.as_bytes()).unwrap_err();
        }
    }
}
