//! The names of admitted people. They are fetched ahead, so that nothing waits for the directory.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::time::Instant;

use super::posts::Author;
use super::priority::Priority;
use crate::lock;

const MAX_PEOPLE: usize = 4096;
/// How long a name is used before it is fetched again, and how long a failure is.
const NAME_LASTS: Duration = Duration::from_secs(24 * 60 * 60);
const FAILURE_LASTS: Duration = Duration::from_secs(60);

#[derive(Default)]
pub(super) struct KnownNames(Mutex<HashMap<String, Known>>);

#[derive(Default)]
struct Known {
    name: Option<String>,
    /// When to ask again. It is unset while a call is under way.
    due: Option<Instant>,
}

impl KnownNames {
    /// Returns the name as far as it is known, and begins to fetch it if that is due.
    pub(super) fn get(self: &Arc<Self>, id: &str, author: &Arc<Author>) -> Option<String> {
        let mut people = lock(&self.0);
        let is_new = !people.contains_key(id);
        let known = Self::entry(&mut people, id);
        if is_new || known.due.take_if(|due| *due <= Instant::now()).is_some() {
            let (names, author, id) = (Arc::clone(self), Arc::clone(author), id.to_owned());
            tokio::spawn(Priority::Background.over(async move {
                names.note(&id, author.rest.profile(&id).await.ok().and_then(|it| it.name));
            }));
        }
        known.name.clone()
    }

    pub(super) fn note(&self, id: &str, name: Option<String>) {
        let mut people = lock(&self.0);
        let known = Self::entry(&mut people, id);
        known.due = Some(Instant::now() + if name.is_some() { NAME_LASTS } else { FAILURE_LASTS });
        known.name = name.or(known.name.take());
    }

    fn entry<'a>(people: &'a mut HashMap<String, Known>, id: &str) -> &'a mut Known {
        if people.len() >= MAX_PEOPLE && !people.contains_key(id) {
            people.clear();
        }
        people.entry(id.into()).or_default()
    }
}
