//! Reads the tokens of one call from the provider's reply as it passes, streamed or not.
//!
//! Each count is a number after a known key, and a stream repeats it as a running total, so the
//! largest is the right one. A model's words cannot hold such a key, since JSON escapes their quotes.

use std::collections::HashMap;

use memchr::memmem;

/// The ways to state a call's tokens, each as the keys that add up to them.
const SUMS: [&[&str]; 4] = [
    &["input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens", "output_tokens"],
    &["prompt_tokens", "completion_tokens"],
    &["total_tokens"],
    &["totalTokenCount"],
];
/// Bytes kept from one chunk for the next, which is more than a key and its number take.
const OVERLAP: usize = 128;
/// Anthropic lists a call's steps under this key, and leaves a compaction out of the totals.
const STEPS: &[u8] = b"\"iterations\"";
/// The most bytes that are kept of such a list while its end has not come.
const MAX_STEPS: usize = 64 << 10;
/// This estimates the tokens of a reply that states no count.
const BYTES_PER_TOKEN: u64 = 4;

#[derive(Default)]
pub(crate) struct Tally {
    counts: HashMap<&'static str, u64>,
    /// The sum over all steps.
    of_steps: u64,
    tail: Vec<u8>,
    /// The size of the request and the reply together.
    bytes: u64,
}

impl Tally {
    pub(crate) fn for_request(bytes: usize) -> Self {
        Self { bytes: bytes as u64, ..Self::default() }
    }

    pub(crate) fn read(&mut self, chunk: &[u8]) {
        self.bytes += chunk.len() as u64;
        self.tail.extend(chunk);
        for key in SUMS.into_iter().flatten() {
            let count = self.counts.entry(key).or_default();
            *count = numbers(&self.tail, key).fold(*count, u64::max);
        }
        let mut kept = OVERLAP;
        for rest in memmem::find_iter(&self.tail, STEPS).filter_map(|at| self.tail.get(at..)) {
            let rest = rest.get(..MAX_STEPS).unwrap_or(rest);
            if !rest.get(STEPS.len()..).and_then(value).is_some_and(|it| it.starts_with(b"[")) {
                continue;
            }
            match memchr::memchr(b']', rest).and_then(|end| rest.get(..end)) {
                Some(steps) => {
                    let counts = SUMS[0].iter().flat_map(|key| numbers(steps, key));
                    self.of_steps = self.of_steps.max(counts.fold(0, u64::saturating_add));
                }
                None if rest.len() < MAX_STEPS => kept = kept.max(rest.len()),
                None => {}
            }
        }
        self.tail.drain(..self.tail.len().saturating_sub(kept));
    }

    pub(super) fn total(&self) -> u64 {
        let sum = |keys: &[&str]| {
            keys.iter().filter_map(|key| self.counts.get(key)).copied().fold(0, u64::saturating_add)
        };
        let stated =
            SUMS.into_iter().map(sum).chain([self.of_steps]).max().filter(|&stated| stated > 0);
        stated.unwrap_or(self.bytes.div_ceil(BYTES_PER_TOKEN))
    }
}

/// What follows a key's colon.
fn value(text: &[u8]) -> Option<&[u8]> {
    Some(text.trim_ascii_start().strip_prefix(b":")?.trim_ascii_start())
}

/// Each number that this key has, as in `"key": 12`.
fn numbers(text: &[u8], key: &str) -> impl Iterator<Item = u64> {
    let quoted = format!("\"{key}\"");
    let ends = Vec::from_iter(memmem::find_iter(text, &quoted).map(|at| at + quoted.len()));
    ends.into_iter().filter_map(|end| {
        let digits = value(text.get(end..)?)?.split(|byte| !byte.is_ascii_digit()).next()?;
        str::from_utf8(digits).ok()?.parse().ok()
    })
}

#[test]
fn each_providers_count_is_read_however_the_reply_is_cut() {
    for (reply, tokens) in [
        (r#"{"usage":{"input_tokens":10,"cache_read_input_tokens":200,"output_tokens":3}}"#, 213),
        (
            r#"data: {"message":{"usage":{"input_tokens":10,"cache_creation_input_tokens":5,"output_tokens":1}}}
               data: {"delta":{"text":"\"output_tokens\": 999"}}
               data: {"usage":{"input_tokens":10,"output_tokens":42}}"#,
            57,
        ),
        (
            r#"data: {"response":{"usage":null}}
               data: {"response":{"usage":{"input_tokens":70,"input_tokens_details":{"cached_tokens":60},"output_tokens":7,"total_tokens":77}}}"#,
            77,
        ),
        (r#"{"usage": {"prompt_tokens": 120, "completion_tokens": 5}}"#, 125),
        (
            r#"[{"usageMetadata": {"totalTokenCount": 9}}, {"usageMetadata": {"totalTokenCount" : 31}}]"#,
            31,
        ),
        (
            r#"data: {"usage":{"input_tokens":20,"output_tokens":1,"iterations":null}}
               data: {"usage":{"input_tokens":20,"output_tokens":9,"iterations":[
               {"type":"compaction","input_tokens":90,"cache_read_input_tokens":70,"output_tokens":20},
               {"type":"message","cache_creation":{"ephemeral_5m_input_tokens":0},"input_tokens":20,"output_tokens":9}]}}"#,
            209,
        ),
        ("no count", 102),
    ] {
        for size in 1..=reply.len() {
            let mut tally = Tally::for_request(400);
            reply.as_bytes().chunks(size).for_each(|chunk| tally.read(chunk));
            assert_eq!(tally.total(), tokens, "{reply} in pieces of {size}");
        }
    }
}
