//! Keeps secrets out of posts and logs.

use std::io;
use std::sync::{Mutex, MutexGuard};

use serde_json::Value;

use crate::AgentPolicy;
use crate::policy::ProjectSettings;
use crate::policy::sensitive::holds_secret;

/// A shorter value would match ordinary words.
const MIN_LENGTH: usize = 8;
/// A secret of only letters or only digits may be part of an ordinary word, unless it is this long.
const MIN_UNIQUE: usize = 20;
/// A variable is secret if a word of its name has one of these endings, apart from a plural's S or a number.
const ENDINGS: [&str; 8] =
    ["AUTHORIZATION", "KEY", "TOKEN", "SECRET", "PASSWORD", "PASSWD", "PASSPHRASE", "CREDENTIAL"];
/// These are too short to look for within a word, so they count only as whole words.
const WORDS: [&str; 7] = ["AUTH", "COOKIE", "DSN", "HEADER", "JWT", "PASS", "PAT"];

pub struct Secrets(Mutex<Vec<String>>);

impl Secrets {
    pub fn new(values: impl IntoIterator<Item = String>) -> Self {
        let secrets = Self(Mutex::default());
        secrets.learn(values);
        secrets
    }

    fn known(&self) -> MutexGuard<'_, Vec<String>> {
        crate::lock(&self.0)
    }

    /// Adds secrets. None is ever forgotten.
    pub fn learn(&self, values: impl IntoIterator<Item = String>) {
        let mut known = self.known();
        known.extend(values.into_iter().filter(|value| value.len() >= MIN_LENGTH));
        // The longest is replaced first, since one secret may hold another.
        known.sort_by(|a, b| (b.len(), b).cmp(&(a.len(), a)));
        known.dedup();
    }

    pub fn remove(&self, text: &str) -> String {
        self.known().iter().fold(text.to_owned(), |text, secret| without(&text, secret))
    }

    pub fn remove_within(&self, value: &mut Value) {
        match value {
            Value::String(text) => *text = self.remove(text),
            Value::Array(items) => items.iter_mut().for_each(|item| self.remove_within(item)),
            Value::Object(map) => map.values_mut().for_each(|item| self.remove_within(item)),
            Value::Null | Value::Bool(_) | Value::Number(_) => {}
        }
    }
}

fn without(text: &str, secret: &str) -> String {
    let kinds: [fn(char) -> bool; 2] = [|it| it.is_alphabetic() || it == '_', char::is_numeric];
    let kind =
        kinds.into_iter().find(|&kind| secret.len() < MIN_UNIQUE && secret.chars().all(kind));
    let (mut kept, mut rest) = (String::new(), 0);
    for (at, _) in text.match_indices(secret) {
        let end = at + secret.len();
        let [before, after] = [text.get(..at), text.get(end..)].map(Option::unwrap_or_default);
        let follows_escape = ["\\n", "\\r", "\\t"].iter().any(|it| before.ends_with(it));
        if !kind
            .is_some_and(|it| (before.ends_with(it) && !follows_escape) || after.starts_with(it))
        {
            kept.extend([before.get(rest..).unwrap_or_default(), "[secret]"]);
            rest = end;
        }
    }
    kept + text.get(rest..).unwrap_or_default()
}

/// The secrets among our own variables, and among those that the config gives these agents.
pub fn in_variables<'a>(agents: impl IntoIterator<Item = &'a AgentPolicy>) -> Vec<String> {
    let inherited = std::env::vars_os()
        .filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)));
    among(inherited).into_iter().chain(agents.into_iter().flat_map(given_to)).collect()
}

/// The secrets among the variables that the config gives one agent, in its folder.
pub fn given_to(agent: &AgentPolicy) -> Vec<String> {
    let own = among(agent.env.clone().into_iter().chain(agent.sandbox.container.env.clone()));
    [own, in_projects(&agent.projects)].concat()
}

pub(crate) fn in_projects(projects: &[ProjectSettings]) -> Vec<String> {
    among(projects.iter().flat_map(|project| project.env.clone()))
}

pub(crate) fn among(variables: impl Iterator<Item = (String, String)>) -> Vec<String> {
    let secrets = variables.filter(|(name, value)| is_secret(name, value));
    secrets.flat_map(|(_, value)| forms_of(&value)).collect()
}

/// A secret, and each part of it that is secret by itself.
pub(crate) fn forms_of(secret: &str) -> Vec<String> {
    let secret = secret.trim();
    let mut forms = vec![secret.to_owned()];
    let after_scheme = secret.split_once(' ').filter(|(scheme, _)| {
        ["bearer", "basic", "token"].iter().any(|it| scheme.eq_ignore_ascii_case(it))
    });
    forms.extend(after_scheme.map(|(_, token)| token.trim().into()));
    if let Some(password) = password_in(secret) {
        let as_query = password.replace('+', "%2B").replace('&', "%26").replace('=', "%3D");
        forms.extend(url::form_urlencoded::parse(as_query.as_bytes()).map(|it| it.0.into()));
        forms.push(password);
    }
    // A diff, a quotation or JSON changes what lies between a key's lines, so each line counts.
    let lines = secret.lines().flat_map(|line| line.split("\\n")).map(str::trim);
    for line in lines.filter(|line| *line != secret) {
        let least = if line.contains('"') { MIN_UNIQUE } else { MIN_LENGTH };
        let parts =
            line.split('"').filter(|part| part.len() >= least && !part.starts_with("-----"));
        forms.extend(parts.map(Into::into));
    }
    forms
}

/// `N` random bytes, in hexadecimal.
pub fn random<const N: usize>() -> io::Result<String> {
    Ok(random_bytes::<N>()?.iter().map(|byte| format!("{byte:02x}")).collect())
}

pub fn random_bytes<const N: usize>() -> io::Result<[u8; N]> {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes).map(|()| bytes).map_err(io::Error::other)
}

/// Whether an environment variable looks like a secret.
pub(crate) fn is_secret(name: &str, value: &str) -> bool {
    let (name, value) = (name.to_uppercase(), value.trim());
    let says_so = |word: &str| WORDS.contains(&word) || ENDINGS.iter().any(|it| word.ends_with(it));
    let mut words = name.split(['_', '-']).map(|word| word.trim_end_matches(char::is_numeric));
    let is_named = words.any(|word| says_so(word) || word.strip_suffix('S').is_some_and(says_so));
    // These are no secrets: a switch, a count of tokens, or where the SSH agent listens.
    let is_setting = ["", "0", "1", "true", "false"].contains(&value)
        || (name.contains("TOKENS") && value.parse::<u32>().is_ok())
        || name.ends_with("_SOCK");
    (is_named && !is_setting) || password_in(value).is_some() || holds_secret(value.as_bytes())
}

fn password_in(url: &str) -> Option<String> {
    url::Url::parse(url).ok()?.password().map(Into::into)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn knowing(name: &str, value: &str) -> Secrets {
        Secrets::new(among([(name.into(), value.into())].into_iter()))
    }

    #[test]
    fn a_password_that_is_a_word_goes_only_where_it_stands_alone() {
        let known = knowing("DATABASE_URL", "postgresql://app:postgres@db/shop");
        assert_eq!(known.remove("postgresql and pgpostgres"), "postgresql and pgpostgres");
        assert_eq!(known.remove(r"app:postgres@db a\npostgres"), r"app:[secret]@db a\n[secret]");
        assert_eq!(known.remove("postgresql://app:postgres@db/shop"), "[secret]");
        let known = knowing("DATABASE_URL", "mysql://app:p%40ss+word1@db/shop");
        assert_eq!(known.remove("-pp@ss+word1x"), "-p[secret]x");
    }

    #[test]
    fn a_key_of_several_lines_goes_however_its_lines_are_set_out() {
        let body = ["MIIEvQIBADANBgkqhkiG9w0BAQEFAASCBKcwggSjAgEAAoIB", "c2Vjb25kIGxpbmU="];
        let key = ["-----BEGIN PRIVATE KEY-----", body[0], body[1], "-----END PRIVATE KEY-----"];
        let in_json = format!("{{\n\"key\": \"{}\"\n}}", key.join("\\n"));
        for value in [key.join("\n"), key.join("\r\n"), key.join("\\n"), in_json] {
            for between in ["\n", "\n+", "\r\n    ", "\\n", " "] {
                let shown = knowing("DEPLOY", &value).remove(&key.join(between));
                assert!(!body.iter().any(|line| shown.contains(line)), "{shown}");
            }
            assert_eq!(knowing("DEPLOY", &value).remove(key[0]), key[0]);
        }
    }

    #[test]
    fn each_variable_that_explain_warns_of_is_also_kept_out_of_posts() {
        let secrets = [
            "RC_JWT",
            "gpg_passphrase",
            "GH_PAT",
            "DB_PASS",
            "APIKEYS",
            "API_KEY2",
            "X_CUSTOM_HEADERS",
        ];
        let settings = ["SSH_AUTH_SOCK", "KEYCLOAK_REALM", "GIT_AUTHOR_NAME", "COMPAT"];
        let value = |name: &str| format!("the value of {name}");
        let mut policy = AgentPolicy::default();
        policy.env.extend(secrets.iter().chain(&settings).map(|&name| (name.into(), value(name))));
        policy.env.insert("DATABASE".into(), "postgres://me:long-word@db/x".into());
        policy.env.insert("PASTED_TOKEN".into(), " with-a-line-end\n".into());

        let known = Secrets::new(in_variables([&policy]));
        for name in secrets {
            assert_eq!(known.remove(&value(name)), "[secret]");
        }
        assert_eq!(known.remove("with-a-line-end"), "[secret]");
        for name in settings {
            assert_eq!(known.remove(&value(name)), value(name));
        }
        assert_eq!(known.remove("postgres://me:long-word@db/x, long-word"), "[secret], [secret]");
    }
}
