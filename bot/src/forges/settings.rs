//! The config's `forges` section.

use std::collections::BTreeMap;

use ringclaw_proxy::config::edit::setting;
use ringclaw_proxy::config::{Document, Problem};
use serde::Deserialize;
use url::Url;

use super::remote::Remote;

const SECTION: &str = "forges";
/// The longest token, in bytes.
pub(super) const MAX_TOKEN: usize = 8 << 10;

/// `forges` in the config.
#[derive(Default)]
pub(crate) struct Settings(BTreeMap<Place, Entry>);

/// A host in lower case, and perhaps a port.
type Place = (String, Option<u16>);

/// It has no `Debug`, since it holds a token.
#[derive(Clone, Default, PartialEq, Eq)]
pub(super) struct Entry {
    pub(super) kind: Option<Kind>,
    /// The forge's front page.
    pub(super) url: Option<Url>,
    pub(super) token: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Kind {
    GitHub,
    GitLab,
    Gitea,
    Forgejo,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Written {
    kind: Option<Kind>,
    url: Option<String>,
    token: Option<String>,
}

impl Settings {
    pub(crate) fn take(document: &mut Document) -> Result<Self, Problem> {
        let mut entries = BTreeMap::new();
        for (host, written) in document.take::<BTreeMap<String, Written>>(SECTION)? {
            // Such a key may be a whole address with a login, so it is not repeated.
            let place = place(&host).ok_or_else(|| {
                document.problem(&[SECTION], "each key is a host, such as git.example.com:3000")
            })?;
            let problem = |key, message| document.problem(&[SECTION, &host, key], message);
            let url = setting(written.url).map(|url| {
                let advice = "expected an address such as https://git.example.com, with no login";
                front_page(&url).ok_or_else(|| problem("url", advice))
            });
            let token = setting(written.token);
            if token.as_deref().is_some_and(|token| !is_token(token)) {
                return Err(problem("token", "expected the token alone, with no space in it"));
            }
            let entry = Entry { kind: written.kind, url: url.transpose()?, token };
            if entries.insert(place, entry).is_some() {
                return Err(document.problem(&[SECTION, &host], "set twice; keep one"));
            }
        }
        Ok(Self(entries))
    }

    pub(crate) fn secrets(&self) -> impl Iterator<Item = &str> {
        self.0.values().filter_map(|entry| entry.token.as_deref())
    }

    /// The entry that names the remote's port, or else the one that names none.
    pub(super) fn of(&self, remote: &Remote) -> Entry {
        let at = |port| self.0.get(&(remote.host.clone(), port));
        at(Some(remote.port)).or_else(|| at(None)).cloned().unwrap_or_default()
    }
}

fn place(key: &str) -> Option<Place> {
    // This scheme has no usual port, so any that is written is kept.
    let url = Url::parse(&format!("forge://{key}")).ok().filter(|_| !key.contains(['/', '@']))?;
    let host = url::Host::parse(url.host_str()?).ok()?;
    (url.query().is_none() && url.fragment().is_none()).then(|| (host.to_string(), url.port()))
}

/// People also write the address of the API, which lies under the front page.
fn front_page(written: &str) -> Option<Url> {
    let written = written.trim_end_matches('/');
    let front = ["/api/v1", "/api/v3", "/api/v4"].iter().find_map(|api| written.strip_suffix(api));
    Url::parse(front.unwrap_or(written)).ok().filter(|url| {
        matches!(url.scheme(), "http" | "https")
            && url.username().is_empty()
            && [url.password(), url.query(), url.fragment()] == [None; 3]
    })
}

pub(super) fn is_token(token: &str) -> bool {
    (1..=MAX_TOKEN).contains(&token.len()) && token.bytes().all(|byte| byte.is_ascii_graphic())
}
