//! A provider's reply on its way in, with the real key taken out of it.

use bytes::{Bytes, BytesMut};
use futures_util::{Stream, stream};
use http_body_util::{BodyExt, StreamBody};
use hyper::body::Frame;
use hyper::{StatusCode, header};
use memchr::{memmem, memrchr};

use super::{Error, Rejection, Response, events, strip_hop_headers};

/// A shorter key is a local server's dummy key, such as `none`, and a word that a model may
/// well write. It is taken out of errors only.
const MIN_SECRET: usize = 12;
const MASK: &[u8] = b"[redacted]";

pub(super) fn reply(mut reply: reqwest::Response, key: &str) -> Result<Response, Rejection> {
    let (status, mut headers) = (reply.status(), std::mem::take(reply.headers_mut()));
    let failed = |reason| Err(Rejection::new(StatusCode::BAD_GATEWAY, reason));
    if status.is_redirection() {
        return failed("the provider redirects, and the gateway does not follow; fix the base URL");
    }
    if headers.get_all(header::CONTENT_ENCODING).iter().any(|coding| coding != "identity") {
        return failed("the provider compressed its reply, though asked not to");
    }
    strip_hop_headers(&mut headers);
    headers.remove(header::CONTENT_LENGTH);
    headers.remove(header::SET_COOKIE);

    let has_events = events::is_stream(&headers);
    let redactor = Redactor::new((key.len() >= MIN_SECRET || !status.is_success()).then_some(key));
    let clean = headers.iter().filter(|(_, value)| redactor.find(value.as_bytes()).is_none());
    let headers = clean.map(|(name, value)| (name.clone(), value.clone())).collect();
    let body = match has_events {
        true => StreamBody::new(messages(reply, redactor)).boxed_unsync(),
        false => StreamBody::new(text(reply, redactor)).boxed_unsync(),
    };
    let mut response = Response::new(body);
    (*response.status_mut(), *response.headers_mut()) = (status, headers);
    Ok(response)
}

fn text(
    reply: reqwest::Response,
    redactor: Redactor,
) -> impl Stream<Item = Result<Frame<Bytes>, Error>> {
    stream::try_unfold(Some((reply, redactor)), |state| async move {
        let Some((mut reply, mut redactor)) = state else { return Ok(None) };
        Ok(Some(match reply.chunk().await.map_err(reqwest::Error::without_url)? {
            Some(chunk) => (Frame::data(redactor.pass(&chunk)), Some((reply, redactor))),
            None => (Frame::data(redactor.held.into()), None),
        }))
    })
}

/// One frame for each message of a binary stream. A message with the key in it ends the stream.
fn messages(
    reply: reqwest::Response,
    redactor: Redactor,
) -> impl Stream<Item = Result<Frame<Bytes>, Error>> {
    stream::try_unfold(
        (reply, redactor, BytesMut::new()),
        |(mut reply, redactor, mut held)| async move {
            loop {
                if let Some(message) = events::take(&mut held)? {
                    let content = events::content(&message).unwrap_or_default();
                    if redactor.find(&message).or(redactor.find(&content)).is_some() {
                        return Err("the provider's reply holds the key".into());
                    }
                    return Ok(Some((Frame::data(message), (reply, redactor, held))));
                }
                match reply.chunk().await.map_err(reqwest::Error::without_url)? {
                    Some(chunk) => held.extend_from_slice(&chunk),
                    None if held.is_empty() => return Ok(None),
                    None => return Err("the provider's stream of events was cut short".into()),
                }
            }
        },
    )
}

struct Redactor {
    /// The key as it is, and as JSON may escape it.
    spellings: Vec<String>,
    held: Vec<u8>,
}

impl Redactor {
    fn new(key: Option<&str>) -> Self {
        let key = key.filter(|key| !key.is_empty());
        let spellings = key.map(|key| [key.to_owned(), key.replace('/', "\\/")]);
        let mut spellings: Vec<_> = spellings.into_iter().flatten().collect();
        spellings.dedup();
        Self { spellings, held: Vec::new() }
    }

    /// What comes before the first key in `text`, and after it.
    fn find<'a>(&self, text: &'a [u8]) -> Option<(&'a [u8], &'a [u8])> {
        let place = |key: &String| Some((memmem::find(text, key.as_bytes())?, key.len()));
        let (start, length) = self.spellings.iter().filter_map(place).min()?;
        Some((text.get(..start)?, text.get(start + length..)?))
    }

    /// Holds back only the end of an unfinished line, so a whole event never waits. How much is
    /// held does not depend on whether it looks like the key, which would give that away.
    fn pass(&mut self, chunk: &[u8]) -> Bytes {
        self.held.extend_from_slice(chunk);
        let (mut clean, mut rest) = (Vec::with_capacity(self.held.len()), self.held.as_slice());
        while let Some((before, after)) = self.find(rest) {
            clean.extend_from_slice(before);
            clean.extend_from_slice(MASK);
            rest = after;
        }
        let unfinished = rest.len() - memrchr(b'\n', rest).map_or(0, |at| at + 1);
        let longest = self.spellings.iter().map(String::len).max().unwrap_or(0);
        clean.extend_from_slice(rest);
        self.held = clean.split_off(clean.len() - unfinished.min(longest));
        clean.into()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_key_goes_wherever_the_chunks_are_cut() {
        let text = br#"a sk/sk/1sk/1 "sk\/1" sk/"#;
        for size in 1..=text.len() {
            let mut redactor = Redactor::new(Some("sk/1"));
            let mut out: Vec<u8> = text.chunks(size).flat_map(|it| redactor.pass(it)).collect();
            out.extend(redactor.held);
            assert_eq!(out, br#"a sk/[redacted][redacted] "[redacted]" sk/"#, "{size}");
        }
    }
}
