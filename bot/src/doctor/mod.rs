//! Checks a set-up, and proves its policy. It needs no running bot.

mod agents;
mod files;
mod proof;
mod remote;
mod subject;
mod trial;

use std::fmt::Display;
use std::fs::DirBuilder;
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::Path;

use ringclaw_proxy::{Home, explain};

pub use self::subject::Question;
use self::subject::Subject;
use crate::Config;
use crate::roster::Recipe;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Verdict {
    Note,
    Good,
    Warning,
    Problem,
}

pub struct Finding {
    pub verdict: Verdict,
    pub label: String,
    pub text: String,
    /// Every warning and problem has one.
    pub fix: Option<String>,
}

impl Finding {
    pub fn note(label: &str, text: impl Display) -> Self {
        Self { verdict: Verdict::Note, label: label.into(), text: text.to_string(), fix: None }
    }

    pub fn good(label: &str, text: impl Display) -> Self {
        Self { verdict: Verdict::Good, ..Self::note(label, text) }
    }

    pub fn warning(label: &str, text: impl Display, fix: impl Display) -> Self {
        Self { verdict: Verdict::Warning, fix: Some(fix.to_string()), ..Self::note(label, text) }
    }

    pub fn problem(label: &str, text: impl Display, fix: impl Display) -> Self {
        Self { verdict: Verdict::Problem, ..Self::warning(label, text, fix) }
    }

    /// Most of our errors read `CAUSE; FIX`.
    fn failure(label: &str, error: impl Display, otherwise: &str) -> Self {
        let text = error.to_string();
        let (cause, fix) = text.split_once("; ").unwrap_or((&text, otherwise));
        Self::problem(label, cause, fix)
    }
}

/// Hands each section to `show` as soon as it is known.
///
/// `proxy` is `ringclaw-proxy`, and `probe` is `ringclaw`.
pub async fn examine(
    home: &Home,
    proxy: &Path,
    probe: &Path,
    show: &mut dyn FnMut(&str, &[Finding]) -> io::Result<()>,
) -> io::Result<()> {
    let config = match Config::load(home) {
        Ok(config) => config,
        Err(why) => return show("Files", &[Finding::failure("config", why, "correct that line")]),
    };
    let mut files = files::check(home, &config);
    if let Err(error) = DirBuilder::new().recursive(true).mode(0o700).create(home.workspace()) {
        let text = format!("cannot write in {}: {error}", home.path().display());
        files.push(Finding::problem("home", text, "fix that, or set RINGCLAW_HOME"));
    }
    if !proxy.is_file() {
        let fix = "install RingClaw's three programs in one folder";
        files.push(Finding::problem("proxy", format!("cannot find {}", proxy.display()), fix));
        return show("Files", &files);
    }
    show("Files", &files)?;
    let backends = explain::backends(proxy).map(|(name, tried)| match tried {
        Ok(()) => Finding::good(&name, "works"),
        Err(broken) => Finding::warning(&name, broken.cause, broken.fix),
    });
    show("Sandbox backends", &backends)?;
    show("RingCentral", &remote::check(config.ringcentral.as_ref()).await)?;

    let others = config.agents.iter().map(|agent| Some(agent.name.as_str()));
    let mut seen = Vec::new();
    for name in [config.default_agent.as_deref()].into_iter().chain(others) {
        let recipe = Recipe::new(home, &config, name).and_then(Recipe::usable);
        let subject = recipe.map(Subject::of).map_err(|why| why.to_string());
        // The default agent is most often one of the others.
        let identity = subject.as_ref().map_or_else(Clone::clone, |subject| subject.name.clone());
        if seen.contains(&identity) {
            continue;
        }
        seen.push(identity);
        match subject {
            Ok(subject) => {
                let findings = agents::check(&subject, home, proxy, probe).await;
                show(&format!("Agent {}", subject.name), &findings)?;
            }
            Err(why) => {
                let title = name.map_or("Default agent".into(), |name| format!("Agent {name}"));
                show(&title, &[Finding::failure("program", why, "correct its entry")])?;
            }
        }
    }
    Ok(())
}
