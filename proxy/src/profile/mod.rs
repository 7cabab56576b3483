//! What we know of each agent. Nothing particular to one agent lives anywhere else.

mod inside;
mod known;
mod own_tools;
mod switches;
mod withhold;

use std::path::Path;

pub(crate) use inside::Site;
pub(crate) use switches::{Restraint, Switches};

use crate::gateway::Provider;
use crate::launch::Launch;

pub(crate) struct Profile {
    pub(crate) name: &'static str,
    /// Its programs and packages.
    known_as: &'static [&'static str],
    pub(crate) restricted: Option<&'static str>,
    pub(crate) default: Option<&'static str>,
    /// The default mode with `allow_write`, where that is another.
    pub(crate) default_writing: Option<&'static str>,
    pub(crate) full_access: Option<&'static str>,
    /// The mode that each option for leaving plan mode leads to.
    pub(crate) plan_exits: &'static [(&'static str, &'static str)],
    /// A notification of its own that reports a new mode in `currentModeId`.
    pub(crate) mode_notice: Option<&'static str>,
    /// How a message chunk starts that reports a new mode.
    pub(crate) mode_text: Option<&'static str>,
    /// Whether its own edits still come to us under full access.
    pub(crate) gates_edits_in_full_access: bool,
    /// It reads a file before creating it, and gives up on any error.
    pub(crate) reads_before_creating: bool,
    pub(crate) switches: Switches,
    /// Whose keys the gateway adds for it.
    pub(crate) providers: &'static [Provider],
    /// How to give it a key. With one here, it cannot serve a guest without.
    pub(crate) key_hint: Option<&'static str>,
    /// The variables that reach it in a sandbox, even a guest's.
    pub(crate) variables: &'static [&'static str],
    /// It runs a TCP server for its own use.
    pub(crate) listens: bool,
    /// It does not start without `/proc/self`, for which Landlock must open all of `/proc`.
    pub(crate) reads_proc: bool,
    /// Its profile under Landlock, where that differs.
    pub(crate) under_landlock: Option<&'static Profile>,
    /// Sets it up in a sandbox.
    pub(crate) settle_in: fn(&mut Launch, &Site<'_>),
}

/// Programs that run the program or package named after them.
const LAUNCHERS: &[&str] = &[
    "env", "node", "bun", "deno", "npx", "bunx", "pnpx", "npm", "pnpm", "yarn", "exec", "dlx", "x",
    "run",
];

impl Profile {
    /// The profile of the agent that a command line starts.
    pub(crate) fn of(command: &[String]) -> &'static Self {
        let is_setting = |word: &str| word.starts_with('-') || word.contains('=');
        let mut words = command.iter().map(String::as_str);
        let agent = words.find(|word| !is_setting(word) && !LAUNCHERS.contains(&program(word)));
        let names = agent.map(|word| [program(word), package(word)]).unwrap_or_default();
        let matches = |profile: &&Self| profile.known_as.iter().any(|name| names.contains(name));
        known::ALL.iter().find(matches).unwrap_or(&known::OTHER)
    }
}

fn program(word: &str) -> &str {
    Path::new(word).file_name().and_then(|name| name.to_str()).unwrap_or(word)
}

/// The npm package in `NAME@VERSION`, or the one that holds a script in `node_modules`.
fn package(word: &str) -> &str {
    let (name, marks) = match word.rsplit_once("node_modules/") {
        Some((_, inside)) => (inside, '/'),
        None => (word.trim_start_matches("npm:"), '@'),
    };
    // A scoped name has one of either mark in itself.
    let end = name.match_indices(marks).nth(name.starts_with('@').into());
    end.and_then(|(end, _)| name.get(..end)).unwrap_or(name)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_profile_matches_the_program_or_package_and_no_other_part_of_a_path() {
        for (command, name) in [
            ("claude-agent-acp", "claude"),
            ("/usr/local/bin/claude-code-acp", "claude-old"),
            ("npx -y @agentclientprotocol/claude-agent-acp@0.101.0", "claude"),
            ("npx --yes @zed-industries/codex-acp@latest", "codex"),
            ("pnpm dlx opencode-ai@1 acp", "opencode"),
            ("env A=b node /x/node_modules/@google/gemini-cli/dist/index.js --acp", "gemini"),
            ("node /x/node_modules/.bin/qwen --acp", "qwen"),
            ("droid exec --output-format acp", "droid"),
            ("/home/gemini/bin/agent", "other"),
            ("gemini/run.sh", "other"),
            ("my-agent --model gemini", "other"),
            ("not-claude-agent-acp", "other"),
            ("npx", "other"),
        ] {
            let words: Vec<String> = command.split(' ').map(Into::into).collect();
            assert_eq!(Profile::of(&words).name, name, "{command}");
        }
    }
}
