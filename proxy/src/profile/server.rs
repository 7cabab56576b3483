//! Converts one of the user's MCP servers from an agent's own format to ACP's.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use crate::secrets::{forms_of, is_secret};

/// ACP cannot express these filters, and without them a server would offer more than the user chose.
const FILTERS: [&str; 4] = ["includeTools", "excludeTools", "enabled_tools", "disabled_tools"];
/// An argument with one of these in it is taken to hold a secret.
const SECRET_WORDS: [&str; 7] = ["key", "token", "secret", "passw", "auth", "bearer", "credential"];

/// It has no `Debug`, because it holds secrets.
#[derive(Clone)]
pub(crate) struct Server {
    pub(crate) name: String,
    way: Way,
    /// Its variables, or its headers.
    pairs: BTreeMap<String, String>,
    /// The names of all that may be a secret.
    pub(crate) secrets: BTreeSet<String>,
}

#[derive(Clone)]
enum Way {
    Command(Vec<String>),
    Url { kind: &'static str, url: String },
}

impl Server {
    /// `var` reads the host's variables. The error says why the server cannot come along.
    pub(crate) fn read(
        name: &str,
        entry: &Value,
        var: &dyn Fn(&str) -> Option<String>,
    ) -> Result<Self, String> {
        if let Some(filter) = FILTERS.iter().find(|filter| entry.get(filter).is_some()) {
            return Err(format!("its {filter} cannot be passed on; say it in tools.deny instead"));
        }
        Self::unfiltered(name, entry, var)
    }

    /// The values in an entry that are to be kept out of posts. Any variable or header may be a secret,
    /// but removing each one would mangle a reply that names a folder or a log level.
    pub(crate) fn secret_values(
        entry: &Value,
        var: &dyn Fn(&str) -> Option<String>,
    ) -> Vec<String> {
        let Ok(Self { way, pairs, secrets, .. }) = Self::unfiltered("", entry, var) else {
            return Vec::new();
        };
        let mut named = Vec::from_iter(pairs);
        named.extend(secrets.into_iter().filter_map(|name| Some((name.clone(), var(&name)?))));
        let words = match way {
            Way::Command(words) => words,
            Way::Url { url, .. } => vec![url],
        };
        let mut flag = "";
        for word in &words {
            let url = url::Url::parse(word).ok().filter(url::Url::has_host);
            let assigned = word.split_once(['=', ':']).filter(|_| url.is_none());
            let (name, value) = assigned.unwrap_or((flag, word));
            named.extend((!value.starts_with("--")).then(|| (name.into(), value.trim().into())));
            flag = if word.starts_with('-') && assigned.is_none() { word } else { "" };
        }
        let urls = named.iter().filter_map(|(_, value)| url::Url::parse(value).ok());
        for url in Vec::from_iter(urls) {
            let parts = url.path().split('/').chain([url.username()]);
            named.extend(parts.map(|part| (String::new(), part.into())));
            named.extend(url.query_pairs().into_owned());
        }
        named.retain(|(name, value)| is_secret(name, value) || looks_random(value));
        named.iter().flat_map(|(_, value)| forms_of(value)).collect()
    }

    fn unfiltered(
        name: &str,
        entry: &Value,
        var: &dyn Fn(&str) -> Option<String>,
    ) -> Result<Self, String> {
        let mut secrets = BTreeSet::new();
        let mut text = |value: &Value| {
            let written = value.as_str().map_or_else(|| value.to_string(), Into::into);
            expand(&written, &mut |name| {
                var(name).inspect(|_| secrets.extend((name != "HOME").then(|| name.to_owned())))
            })
        };
        let entries = |key: &str| entry.get(key).and_then(Value::as_object).into_iter().flatten();
        let items = |key: &str| match entry.get(key) {
            Some(Value::Array(items)) => items.iter().collect(),
            other => Vec::from_iter(other.filter(|value| value.is_string())),
        };
        let words: Vec<_> = [items("command"), items("args")].concat();
        let url = ["httpUrl", "url"].iter().find_map(|key| entry.get(key));
        let (way, tables) = match (url, entry.get("type").and_then(Value::as_str)) {
            (None, _) if items("command").is_empty() => {
                return Err("it has neither a command nor a URL".into());
            }
            (None, _) => {
                (Way::Command(words.into_iter().map(&mut text).collect()), ["env", "environment"])
            }
            (Some(url), kind) => {
                let kind = if kind == Some("sse") { "sse" } else { "http" };
                (Way::Url { kind, url: text(url) }, ["headers", "http_headers"])
            }
        };
        let written = tables.into_iter().flat_map(entries);
        let mut pairs: BTreeMap<_, _> =
            written.map(|(name, value)| (name.clone(), text(value))).collect();
        let named = |variable: &Value| var(variable.as_str()?);
        let passed = items("env_vars").into_iter();
        pairs.extend(passed.filter_map(|name| Some((name.as_str()?.into(), named(name)?))));
        let headers = entries("env_http_headers");
        pairs.extend(headers.filter_map(|(header, name)| Some((header.clone(), named(name)?))));
        let token = entry.get("bearer_token_env_var").and_then(named);
        pairs.extend(token.map(|token| ("Authorization".into(), format!("Bearer {token}"))));
        secrets.extend(pairs.keys().cloned().chain(way.secret().map(Into::into)));
        Ok(Self { name: name.into(), way, pairs, secrets })
    }

    /// Its program and arguments. A remote server has none.
    pub(crate) fn command(&self) -> &[String] {
        match &self.way {
            Way::Command(words) => words,
            Way::Url { .. } => &[],
        }
    }

    /// Returns the server as `mcpServers` lists it. A command also gets the variables in `inherited`.
    pub(crate) fn to_acp(&self, inherited: &BTreeMap<String, String>) -> Value {
        let list = |pairs: &BTreeMap<String, String>| -> Vec<Value> {
            pairs.iter().map(|(name, value)| json!({"name": name, "value": value})).collect()
        };
        match &self.way {
            Way::Command(words) => {
                let env = list(&inherited.clone().into_iter().chain(self.pairs.clone()).collect());
                json!({"name": self.name, "command": words.first(), "args": words.get(1..), "env": env})
            }
            Way::Url { kind, url } => {
                json!({"name": self.name, "type": kind, "url": url, "headers": list(&self.pairs)})
            }
        }
    }
}

impl Way {
    fn secret(&self) -> Option<&'static str> {
        let is_signed = |url: url::Url| {
            let is_long = |part: &str| part.len() >= 20;
            !url.username().is_empty()
                || url.password().is_some()
                || url.query().is_some()
                || url.path().split('/').any(is_long)
        };
        let holds_one = |word: &String| {
            let lower = word.to_lowercase();
            let address = word.rsplit_once('=').map_or(word.as_str(), |(_, value)| value);
            let mut urls = [word, address].into_iter().filter_map(|it| url::Url::parse(it).ok());
            (!word.starts_with('/') && SECRET_WORDS.iter().any(|sign| lower.contains(sign)))
                || urls.any(is_signed)
        };
        match self {
            Self::Command(words) => words.iter().skip(1).any(holds_one).then_some("its arguments"),
            Self::Url { url, .. } => holds_one(url).then_some("its URL"),
        }
    }
}

/// Whether a value is one long run of letters and digits, as a token is and a path or a name is not.
fn looks_random(value: &str) -> bool {
    let fits = |c: char| c.is_ascii_alphanumeric() || "_-+=".contains(c);
    let digits = value.bytes().filter(u8::is_ascii_digit).count();
    value.len() >= 20 && value.chars().all(fits) && (2..value.len()).contains(&digits)
}

/// Fills in `${NAME}`, `${NAME:-DEFAULT}` and `{env:NAME}`, and `$NAME` as a whole value.
fn expand(text: &str, var: &mut dyn FnMut(&str) -> Option<String>) -> String {
    if let Some(value) = text.strip_prefix('$').and_then(&mut *var) {
        return value;
    }
    let mut fill = |part: &str| {
        let body = part.strip_suffix('}')?;
        let (before, inner) = body.rsplit_once("${").or_else(|| body.rsplit_once("{env:"))?;
        let (name, default) = inner.split_once(":-").unzip();
        let value = var(name.unwrap_or(inner)).or(default.map(Into::into))?;
        Some(format!("{before}{value}"))
    };
    text.split_inclusive('}').map(|part| fill(part).unwrap_or_else(|| part.into())).collect()
}

#[test]
fn every_agents_spelling_is_read_and_its_secrets_are_named() {
    let var = |name: &str| (name == "T").then(|| "CANARY".to_owned());
    for (entry, secrets) in [
        (json!({"command": "npx", "args": ["-y", "mail", "${NONE:-x}"]}), ""),
        (json!({"type": "http", "url": "https://example.test/mcp"}), ""),
        (json!({"command": "a", "env": {"A": "CANARY", "PORT": 1}}), "A PORT"),
        (json!({"command": ["a", "b"], "environment": {"A": "{env:T}"}}), "A T"),
        (json!({"command": "a", "args": ["x-${T}-y"]}), "T"),
        (json!({"command": "a", "env_vars": ["T"]}), "T"),
        (json!({"command": "a", "args": ["--api-key", "CANARY"]}), "its arguments"),
        (json!({"command": "a", "args": ["--db=postgres://u:CANARY@h/d"]}), "its arguments"),
        (json!({"httpUrl": "https://example.test", "headers": {"X": "$T"}}), "T X"),
        (json!({"url": "https://example.test", "bearer_token_env_var": "T"}), "Authorization"),
        (json!({"url": "https://example.test/?k=CANARY"}), "its URL"),
    ] {
        let server = Server::read("s", &entry, &var).unwrap();
        let sent = server.to_acp(&BTreeMap::new()).to_string();
        assert_eq!(sent.contains("CANARY"), !secrets.is_empty(), "{sent}");
        assert_eq!(Vec::from_iter(server.secrets).join(" "), secrets, "{entry}");
    }
    for entry in [json!(7), json!({"args": ["a"]}), json!({"command": "a", "excludeTools": ["x"]})]
    {
        assert!(Server::read("s", &entry, &var).is_err(), "{entry}");
    }
}

#[test]
fn a_servers_tokens_are_found_wherever_its_entry_has_them_and_its_settings_are_not() {
    let var = |name: &str| (name == "MAIL_TOKEN").then(|| "CANARY".to_owned());
    let random = "f3a9c20b7d41e85a6c90ff12";
    for (entry, secret) in [
        (json!({"command": "a", "env": {"API_KEY": "CANARY", "LEVEL": "ordinary"}}), "CANARY"),
        (json!({"command": "a", "env": {"ID": random, "DIR": "/ordinary"}}), random),
        (json!({"command": "a", "args": ["x-${MAIL_TOKEN}-y"], "excludeTools": []}), "CANARY"),
        (json!({"command": "a", "args": ["--api-key", "CANARY", "ordinary"]}), "CANARY"),
        (json!({"command": "a", "args": ["--token=CANARY", "ordinary"]}), "CANARY"),
        (json!({"command": "a", "args": ["--header", "Authorization: Bearer CANARY"]}), "CANARY"),
        (json!({"command": "a", "args": ["--db=postgres://u:CANARY@h/d"]}), "CANARY"),
        (json!({"url": "https://a.test", "headers": {"X-Api-Key": "CANARY"}}), "CANARY"),
        (json!({"url": "https://a.test", "bearer_token_env_var": "MAIL_TOKEN"}), "CANARY"),
        (json!({"url": "https://a.test/?v=ordinary&token=CANARY"}), "CANARY"),
        (json!({"url": format!("https://a.test/{random}/ordinary")}), random),
    ] {
        let found = Server::secret_values(&entry, &var);
        assert!(found.iter().any(|it| it == secret), "{entry}: {found:?}");
        assert!(!found.concat().contains("ordinary"), "{entry}: {found:?}");
    }
}
