//! What the service runs, whichever manager runs it.

use std::collections::BTreeMap;
use std::env;
use std::ffi::OsStr;

use ringclaw::program::Outcome;
use ringclaw_proxy::Home;

use crate::operator::sibling;

/// Every field is UTF-8 with no control character.
pub(super) struct Job {
    pub(super) program: String,
    pub(super) variables: BTreeMap<String, String>,
}

impl Job {
    /// `names` lists the further variables of our environment that the service gets.
    pub(super) fn new(home: &Home, names: &[String]) -> Outcome<Self> {
        let bot = sibling("ringclaw-bot")?;
        sibling("ringclaw-proxy")?;
        let mut values = BTreeMap::new();
        for name in names {
            if name.is_empty() || !name.bytes().all(|it| it.is_ascii_alphanumeric() || it == b'_') {
                return Err("--env takes only a variable's name: export the value first".into());
            }
            let unset = || format!("{name} is not set: export it, or leave out --env {name}");
            values.insert(name.as_str(), env::var_os(name).ok_or_else(unset)?);
        }
        if let Some(path) = env::var_os("PATH") {
            // A relative folder would be looked for in a workspace, where an agent can write.
            let whole = env::split_paths(&path).filter(|folder| folder.is_absolute());
            values.insert("PATH", env::join_paths(whole)?);
        }
        values.insert("RINGCLAW_HOME", home.path().into());
        let variable = |(name, value): (&str, _)| Ok((name.into(), text(name, value)?));
        let variables = values.into_iter().map(variable).collect::<Outcome<_>>()?;
        Ok(Self { program: text("the path of ringclaw-bot", bot)?, variables })
    }
}

pub(super) fn text(what: &str, value: impl AsRef<OsStr>) -> Outcome<String> {
    let plain = value.as_ref().to_str().filter(|text| !text.contains(char::is_control));
    let refused = || format!("{what} has a control character or is not UTF-8: change it");
    Ok(plain.ok_or_else(refused)?.into())
}
