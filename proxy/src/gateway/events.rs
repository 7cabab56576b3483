//! AWS's binary stream of events. Each message has its length first and a checksum last, so it can
//! be passed on or held back, and never changed.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use bytes::{Bytes, BytesMut};
use hyper::header::{CONTENT_TYPE, HeaderMap};
use serde::Deserialize;

const KIND: &[u8] = b"application/vnd.amazon.eventstream";
/// The whole length, that of the headers, and a checksum of the two.
const PRELUDE: usize = 12;
const CHECKSUM: usize = 4;
const MAX_MESSAGE: usize = 25 << 20;

pub(super) fn is_stream(headers: &HeaderMap) -> bool {
    headers.get(CONTENT_TYPE).is_some_and(|kind| kind.as_bytes().starts_with(KIND))
}

/// Takes the first message out of `held`, if all of it has come.
pub(super) fn take(held: &mut BytesMut) -> Result<Option<Bytes>, &'static str> {
    match length_at(held, 0) {
        Some(length) if !(PRELUDE + CHECKSUM..=MAX_MESSAGE).contains(&length) => {
            Err("the provider's stream of events is malformed")
        }
        Some(length) if length <= held.len() => Ok(Some(held.split_to(length).freeze())),
        _ => Ok(None),
    }
}

/// The model's own event, which a message carries in base64.
pub(super) fn content(message: &[u8]) -> Option<Vec<u8>> {
    #[derive(Deserialize)]
    struct Payload {
        bytes: String,
    }
    let start = PRELUDE.checked_add(length_at(message, 4)?)?;
    let payload = message.get(start..message.len().checked_sub(CHECKSUM)?)?;
    STANDARD.decode(serde_json::from_slice::<Payload>(payload).ok()?.bytes).ok()
}

fn length_at(message: &[u8], place: usize) -> Option<usize> {
    u32::from_be_bytes(*message.get(place..)?.first_chunk()?).try_into().ok()
}
