//! The people and chats that an id, a mention or a name could mean.

use reqwest::StatusCode;

use super::{Error, Rest};
use crate::channels::{Kind, Named, Query};

impl Rest {
    /// Finds the matches. An id or a mention is taken as it is, with no call to check it.
    pub(super) async fn look_up(&self, query: Query<'_>) -> Result<Vec<Named>, Error> {
        if let Some((kind, id)) = identify(query) {
            return Ok(vec![Named { kind, id: id.into(), name: None }]);
        }
        let mut found = match self.people_called(query).await {
            // A bot may be barred from the directory, and still know its teams.
            Err(Error::Refused { status: StatusCode::FORBIDDEN, .. })
                if query.wanted == Kind::Chat =>
            {
                Vec::new()
            }
            people => people?,
        };
        if query.wanted == Kind::Chat {
            let teams = self.chats().await?.into_iter();
            let teams = teams.filter(|team| team.name.iter().any(|name| query.is(name)));
            found.extend(teams.map(|team| Named {
                kind: Kind::Chat,
                id: team.id,
                name: team.name,
            }));
        }
        Ok(found)
    }
}

fn identify(query: Query<'_>) -> Option<(Kind, &str)> {
    let text = query.text.trim();
    let mention = |start, kind| Some((kind, text.strip_prefix(start)?.strip_suffix(')')?));
    let mention = mention("![:Person](", Kind::Person).or(mention("![:Team](", Kind::Chat));
    let (kind, id) = mention.unwrap_or((query.wanted, text));
    ((1..=32).contains(&id.len()) && id.bytes().all(|b| b.is_ascii_digit())).then_some((kind, id))
}
