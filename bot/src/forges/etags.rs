//! Answers that GitHub can confirm as unchanged, which costs none of its rate limit.

use std::collections::VecDeque;
use std::sync::Mutex;

use reqwest::header::HeaderValue;
use url::Url;

use super::reply::Reply;
use crate::lock;

const MAX_ANSWERS: usize = 1024;
/// For all of them together, in bytes.
const MAX_SIZE: usize = 16 << 20;

/// The one that was used last comes last.
#[derive(Default)]
pub(super) struct Etags(Mutex<VecDeque<(Url, Tagged)>>);

#[derive(Clone)]
pub(super) struct Tagged {
    pub(super) tag: HeaderValue,
    pub(super) reply: Reply,
}

impl Etags {
    pub(super) fn get(&self, url: &Url) -> Option<Tagged> {
        lock(&self.0).iter().find(|(known, _)| known == url).map(|(_, tagged)| tagged.clone())
    }

    pub(super) fn keep(&self, url: Url, tagged: Tagged) {
        let mut kept = lock(&self.0);
        kept.retain(|(known, _)| *known != url);
        kept.push_back((url, tagged));
        let mut size: usize = kept.iter().map(|(_, tagged)| tagged.reply.size()).sum();
        while (size > MAX_SIZE || kept.len() > MAX_ANSWERS)
            && let Some((_, oldest)) = kept.pop_front()
        {
            size -= oldest.reply.size();
        }
    }
}
