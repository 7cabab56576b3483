//! A chat's messages over a period, for a summary.

use std::collections::HashMap;
use std::sync::atomic::{AtomicUsize, Ordering};

use reqwest::Method;

use super::posts::{POSTS, Posted};
use super::rate::Group;
use super::{Error, Rest};
use crate::channels::{Excerpt, History, Kind, Said};

/// The most authors whose names are looked up, at one call each. The rest are shown by id.
const MAX_NAMES: usize = 30;

impl Rest {
    pub(super) async fn history(&self, excerpt: Excerpt) -> Result<History, Error> {
        let Excerpt { kind, id, since, until, limit } = excerpt;
        let chat = match kind {
            Kind::Chat => id,
            Kind::Person => self.direct_chat(&id).await?.id,
        };
        let wanted = |post: &Posted| {
            post.creation_time.is_some_and(|at| at >= since && until.is_none_or(|end| at < end))
                && post.text.as_ref().is_some_and(|text| !text.is_empty())
        };
        // Posts come newest first. One past the limit shows that there are more.
        let found = AtomicUsize::new(0);
        let far_enough = |post: &Posted| {
            post.creation_time.is_some_and(|at| at < since)
                || (wanted(post) && found.fetch_add(1, Ordering::Relaxed) >= limit)
        };
        let call = self.call(Method::GET, Group::Medium, POSTS, &[&chat]);
        let mut posts = self.pages(call, far_enough).await?;
        posts.retain(wanted);
        let cut = posts.len() > limit;
        posts.truncate(limit);

        let (mut names, mut messages) = (HashMap::new(), Vec::new());
        for Posted { creator_id, creation_time, text, .. } in posts {
            let id = creator_id.unwrap_or_default();
            if !id.is_empty() && names.len() < MAX_NAMES && !names.contains_key(&id) {
                let name = self.profile(&id).await.ok().and_then(|profile| profile.name);
                names.insert(id.clone(), name);
            }
            let author = names.get(&id).cloned().flatten().unwrap_or(id);
            messages.extend(creation_time.zip(text).map(|(time, text)| Said {
                time,
                author,
                text,
            }));
        }
        messages.reverse();
        Ok(History { messages, cut })
    }
}
