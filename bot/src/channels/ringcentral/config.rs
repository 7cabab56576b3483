//! The `ringcentral` section, with its credentials nested or flat.

use std::collections::BTreeMap;
use std::io;
use std::num::NonZeroUsize;

use reqwest::Url;
use ringclaw_proxy::Home;
use ringclaw_proxy::config::edit::{self, Unwritten, setting};
use ringclaw_proxy::config::{Document, Problem};
use secrecy::{ExposeSecret, SecretString};
use serde::Deserialize;

pub(super) const SECTION: &str = "ringcentral";
pub(super) const DEFAULT_SERVER: &str = "https://platform.ringcentral.com";
const DEFAULT_SUMMARY_MESSAGES: u32 = 200;

#[derive(Debug)]
pub struct RingCentral {
    pub bot: Option<BotCredentials>,
    pub private_app: Option<PrivateApp>,
    pub chat_ids: Vec<String>,
    pub source_user_ids: Vec<Person>,
    pub chat_user_allow: BTreeMap<String, Vec<Person>>,
    pub group_mention_only: bool,
    pub(crate) session_per_thread: bool,
    pub allow_group_mention_authorize: bool,
    pub(crate) quote_others: bool,
    pub(crate) daily_posts: usize,
    pub group_summary_group_id: Option<String>,
    pub group_summary_message_limit: u32,
}

#[derive(Debug)]
pub struct BotCredentials {
    pub server_url: Url,
    pub token: SecretString,
}

#[derive(Debug)]
pub struct PrivateApp {
    pub server_url: Url,
    pub client_id: String,
    pub client_secret: SecretString,
    pub jwt: SecretString,
}

/// The ways in which the config can name someone.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Person {
    Id(String),
    /// An email address in lower case.
    Email(String),
    /// A phone number in E.164 form.
    Phone(String),
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Written {
    bot: WrittenBot,
    private_app: WrittenApp,
    server_url: Option<String>,
    bot_token: Option<String>,
    client_id: Option<String>,
    client_secret: Option<String>,
    jwt_token: Option<String>,
    chat_ids: Vec<String>,
    source_user_ids: Vec<String>,
    chat_user_allow: BTreeMap<String, Vec<String>>,
    group_mention_only: Option<bool>,
    bot_mention_only: Option<bool>,
    session_per_thread: bool,
    allow_group_mention_authorize: bool,
    quote_others: bool,
    daily_posts: Option<NonZeroUsize>,
    group_summary_group_id: Option<String>,
    group_summary_message_limit: u32,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct WrittenBot {
    server_url: Option<String>,
    token: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct WrittenApp {
    server_url: Option<String>,
    client_id: Option<String>,
    client_secret: Option<String>,
    jwt: Option<String>,
}

impl RingCentral {
    /// The channel's name in session keys and tool policy.
    pub(crate) const CHANNEL: &str = SECTION;

    pub(crate) fn take(document: &mut Document) -> Result<Option<Self>, Problem> {
        let written: Option<Written> = document.take(SECTION)?;
        written.map(|written| Section(document).resolve(&written)).transpose()
    }

    /// Where the bot signs in, and with what.
    pub(crate) fn account(&self) -> impl Iterator<Item = &str> {
        let bot = self.bot.iter().map(|bot| bot.server_url.as_str());
        let app = self.private_app.iter().flat_map(|app| [app.server_url.as_str(), &app.client_id]);
        bot.chain(app).chain(self.secrets())
    }

    pub(crate) fn secrets(&self) -> impl Iterator<Item = &str> {
        let bot = self.bot.iter().map(|bot| &bot.token);
        let app = self.private_app.iter().flat_map(|app| [&app.client_secret, &app.jwt]);
        bot.chain(app).map(ExposeSecret::expose_secret)
    }
}

/// Lists `who`, an id or an email, under `chat_user_allow` for that chat.
pub(crate) fn allow_guest(home: &Home, chat: &str, who: &str) -> Result<(), Unwritten> {
    let person = Person::parse(who).ok_or(io::Error::other("that is not an id or an email"))?;
    let read = |mut document| RingCentral::take(&mut document);
    edit::edit(home, read, |settings, section| {
        let listed = section.as_ref().and_then(|section| section.chat_user_allow.get(chat));
        if !listed.is_some_and(|people| people.contains(&person)) {
            settings.section(SECTION).section("chat_user_allow").push(chat, who);
        }
    })
}

/// Checks the section, and reports each problem with its line.
struct Section<'a>(&'a Document);

/// A key's path within the section, and its value.
type Spelling<'a> = (&'a [&'a str], &'a Option<String>);

impl Section<'_> {
    fn resolve(&self, written: &Written) -> Result<RingCentral, Problem> {
        let guests = written.chat_user_allow.iter().map(|(chat, people)| {
            let path = ["chat_user_allow", chat];
            (self.chat(&path, chat), self.people(&path, people))
        });
        let summary_group = setting(written.group_summary_group_id.clone());
        Ok(RingCentral {
            bot: self.bot(written)?,
            private_app: self.private_app(written)?,
            chat_ids: written.chat_ids.iter().map(|id| self.chat(&["chat_ids"], id)).collect(),
            source_user_ids: self.people(&["source_user_ids"], &written.source_user_ids),
            chat_user_allow: guests.collect(),
            group_mention_only: written.group_mention_only.or(written.bot_mention_only)
                != Some(false),
            session_per_thread: written.session_per_thread,
            allow_group_mention_authorize: written.allow_group_mention_authorize,
            quote_others: written.quote_others,
            daily_posts: written.daily_posts.map_or(super::day::DAILY_POSTS, NonZeroUsize::get),
            group_summary_group_id: summary_group
                .map(|id| self.chat(&["group_summary_group_id"], &id)),
            group_summary_message_limit: match written.group_summary_message_limit {
                0 => DEFAULT_SUMMARY_MESSAGES,
                limit => limit,
            },
        })
    }

    fn bot(&self, written: &Written) -> Result<Option<BotCredentials>, Problem> {
        let server_url = self.server(&["bot", "server_url"], &written.bot.server_url, written)?;
        let token = (["bot", "token"].as_slice(), &written.bot.token);
        let token = self.either(token, (&["bot_token"], &written.bot_token))?;
        Ok(token.map(|token| BotCredentials { server_url, token: token.into() }))
    }

    fn private_app(&self, written: &Written) -> Result<Option<PrivateApp>, Problem> {
        let app = &written.private_app;
        let server_url = self.server(&["private_app", "server_url"], &app.server_url, written)?;
        let part = |key, nested, flat_key, flat| {
            self.either((&["private_app", key], nested), (&[flat_key], flat))
        };
        let id = part("client_id", &app.client_id, "client_id", &written.client_id)?;
        let secret =
            part("client_secret", &app.client_secret, "client_secret", &written.client_secret)?;
        let missing = match (id, secret, part("jwt", &app.jwt, "jwt_token", &written.jwt_token)?) {
            (None, None, None) => return Ok(None),
            (Some(client_id), Some(secret), Some(jwt)) => {
                let (client_secret, jwt) = (secret.into(), jwt.into());
                return Ok(Some(PrivateApp { server_url, client_id, client_secret, jwt }));
            }
            (None, ..) => "client_id",
            (_, None, _) => "client_secret",
            (.., None) => "jwt (or jwt_token)",
        };
        Err(self.problem(&["private_app"], &format!("the Private App also needs {missing}")))
    }

    /// Reads a credential that may be nested or flat. An error never shows its value.
    fn either(&self, nested: Spelling<'_>, flat: Spelling<'_>) -> Result<Option<String>, Problem> {
        match (setting(nested.1.clone()), setting(flat.1.clone())) {
            (Some(one), Some(other)) if one != other => {
                let message = format!("differs from {SECTION}.{}; keep one", nested.0.join("."));
                Err(self.problem(flat.0, &message))
            }
            (one, other) => Ok(one.or(other)),
        }
    }

    fn server(&self, path: &[&str], own: &Option<String>, all: &Written) -> Result<Url, Problem> {
        let (path, url) = match setting(own.clone()) {
            Some(url) => (path, Some(url)),
            None => (["server_url"].as_slice(), setting(all.server_url.clone())),
        };
        let url = server_url(url.as_deref().unwrap_or(DEFAULT_SERVER));
        url.ok_or_else(|| self.problem(path, &format!("expected an address like {DEFAULT_SERVER}")))
    }

    fn chat(&self, path: &[&str], id: &str) -> String {
        if !is_number(id.trim()) {
            self.warn(path, &format!("{id:?} is not a numeric chat id, so it matches no chat"));
        }
        id.trim().to_owned()
    }

    fn people(&self, path: &[&str], written: &[String]) -> Vec<Person> {
        let person = |text: &String| {
            let person = Person::parse(text);
            if person.is_none() {
                let forms = "a numeric id, an email, or a phone number like \"+15551234567\"";
                self.warn(path, &format!("{text:?} admits nobody; write one of: {forms}"));
            }
            person
        };
        written.iter().filter_map(person).collect()
    }

    fn problem(&self, path: &[&str], message: &str) -> Problem {
        self.0.problem(&[&[SECTION], path].concat(), message)
    }

    fn warn(&self, path: &[&str], message: &str) {
        self.0.warn(&[&[SECTION], path].concat(), message);
    }
}

impl Person {
    pub(super) fn parse(text: &str) -> Option<Self> {
        let text = text.trim();
        if let Some(number) = text.strip_prefix('+') {
            let digits = number.replace(|c: char| c.is_whitespace() || "-.()".contains(c), "");
            return is_number(&digits).then(|| Self::Phone(format!("+{digits}")));
        }
        if let Some((name, domain)) = text.split_once('@') {
            let stray = |c: char| c.is_whitespace() || "@,;<>".contains(c);
            let whole = [name, domain].iter().all(|part| !part.is_empty() && !part.contains(stray));
            return whole.then(|| Self::Email(text.to_lowercase()));
        }
        is_number(text).then(|| Self::Id(text.to_owned()))
    }
}

/// Tokens go to this address, so plain HTTP is accepted only for this machine.
pub(super) fn server_url(text: &str) -> Option<Url> {
    Url::parse(text).ok().filter(|url| match url.scheme() {
        "http" => matches!(url.host_str(), Some("localhost" | "127.0.0.1" | "[::1]")),
        scheme => scheme == "https",
    })
}

fn is_number(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Config;
    use crate::config::tests::read;

    fn section(body: &str) -> Result<RingCentral, String> {
        read(&format!("{{ringcentral: {{{body}}}}}")).map(|config| config.ringcentral.unwrap())
    }

    #[test]
    fn nested_and_flat_credentials_mean_the_same() {
        let nested = "bot: {token: 't'}, private_app: {client_id: 7, client_secret: 's', jwt: 'j'}";
        let flat = "bot_token: ' t ', client_id: '7', client_secret: 's', jwt_token: 'j'";
        for section in [section(nested).unwrap(), section(flat).unwrap()] {
            assert_eq!(section.secrets().collect::<Vec<_>>(), ["t", "s", "j"]);
            assert_eq!(section.private_app.unwrap().client_id, "7");
        }
    }

    #[test]
    fn a_whole_config_loads_with_no_warning_in_either_style() {
        let nested = r#""bot": {"server_url": "https://example.com", "token": "<token>"},
            "private_app": {"server_url": "https://example.com", "client_id": "...",
                            "client_secret": "...", "jwt": "..."}"#;
        let flat = r#""server_url": "https://example.com", "bot_token": "<token>",
            "client_id": "...", "client_secret": "...", "jwt_token": "...""#;
        for credentials in [nested, flat] {
            let config = read(&format!(
                r#"{{"agents": {{"droid": {{"type": "acp", "command": "droid", "restricted_mode_id": "spec"}}}},
                    "ringcentral": {{{credentials}, "chat_ids": ["8"], "group_mention_only": true,
                    "source_user_ids": ["a@example.com"], "chat_user_allow": {{"8": ["3"]}},
                    "allow_group_mention_authorize": true}}}}"#
            ));
            let Config { ringcentral, warnings, .. } = config.unwrap();
            let section = ringcentral.unwrap();
            assert!(warnings.is_empty() && section.allow_group_mention_authorize);
            assert_eq!(section.private_app.unwrap().server_url.as_str(), "https://example.com/");
            assert_eq!(section.chat_user_allow["8"], [Person::Id("3".into())]);
        }
    }

    #[test]
    fn doubtful_credentials_are_refused_without_being_shown() {
        let cases = [
            ("bot: {token: 'hush-1'}, bot_token: 'hush-2'", "differs from ringcentral.bot.token"),
            ("client_id: 1, jwt_token: 'hush'", "also needs client_secret"),
            ("bot_token: 'hush', server_url: 'http://example.com'", "ringcentral.server_url"),
        ];
        for (body, cause) in cases {
            let error = section(body).unwrap_err();
            assert!(error.contains(cause) && !error.contains("hush"), "{error}");
        }
    }

    #[test]
    fn people_are_named_exactly_or_not_at_all() {
        let text = "{ringcentral: {source_user_ids: \
                    [42, ' A@Example.com', '+1 (555) 123-4567', 'Some Name', '1, 2', 'a@b, c@d']}}";
        let config = read(text).unwrap();
        let people = [
            Person::Id("42".into()),
            Person::Email("a@example.com".into()),
            Person::Phone("+15551234567".into()),
        ];
        assert_eq!(config.ringcentral.unwrap().source_user_ids, people);
        assert_eq!(config.warnings.len(), 3);
    }

    #[test]
    fn a_mention_is_needed_unless_switched_off_under_either_name() {
        assert!(section("").unwrap().group_mention_only);
        assert!(!section("bot_mention_only: false").unwrap().group_mention_only);
        assert!(!section("group_mention_only: false").unwrap().group_mention_only);
    }
}
