//! What we know of each agent, in one file for each. No other module names an agent.
//!
//! All but Droid and those in `unmeasured` were measured, at the versions that the rig pins.

mod claude;
mod codex;
pub(crate) mod conventions;
mod copilot;
mod droid;
mod endpoint;
mod failures;
mod gemini;
mod instructions;
mod kimi;
mod login;
mod opencode;
mod provider;
mod qwen;
mod server;
mod switches;
mod unmeasured;
mod user_settings;

use std::{io, path::Path, sync::LazyLock};

use serde_json::{Map, Value};

pub(crate) use self::endpoint::Endpoint;
pub use self::failures::{ProviderFault, TurnHealth, says_session_is_gone};
pub(crate) use self::instructions::INSTRUCTIONS;
pub(crate) use self::login::Login;
pub(crate) use self::provider::{Cloud, Provider};
pub(crate) use self::server::Server;
pub(crate) use self::user_settings::UserSettings;
use crate::launch::Launch;
use crate::policy::sensitive::Unasked;
use crate::policy::{EDITS, Workspace};
use crate::wire::Refusal;
use crate::{AgentPolicy, Ask, Permits, SessionContext};

/// For agents that delete a transcript after 30 days, and have no value that means never.
const KEEP_DAYS: u32 = 36_500;

/// The profiles, in the order in which the bot looks for an agent.
static ALL: [&Profile; 11] = [
    &claude::CURRENT,
    &claude::OLD,
    &codex::PROFILE,
    &gemini::PROFILE,
    &qwen::PROFILE,
    &opencode::PROFILE,
    &unmeasured::CURSOR,
    &droid::PROFILE,
    &copilot::PROFILE,
    &kimi::PROFILE,
    &unmeasured::GOOSE,
];

/// An agent that we know nothing of.
const OTHER: Profile = Profile {
    name: "other",
    known_as: &[],
    on_path: None,
    modes: ModeIds { restricted: None, default: None, default_writing: None, full_access: None },
    plan_exits: &[],
    mode_notice: None,
    mode_text: None,
    gates_edits_in_full_access: false,
    reads_before_creating: false,
    own_tools: &[],
    always_asks: |_| false,
    at_launch: |_, _, _| Ok(()),
    touches_set_up: |_| false,
    at_set_up: |_, _| Ok(()),
    settings: WorkspaceSettings::NONE,
    user: UserSettings::NONE,
    login: None,
    terminal_logins: &[],
    providers: &Provider::COMMON,
    clouds: &[],
    goes_by_host: false,
    key_hint: None,
    variables: &[],
    listens: false,
    reads_proc: false,
    searches_with: None,
    without_nesting: None,
    settle_in: |_, _| {},
};

pub(crate) struct Profile {
    pub(crate) name: &'static str,
    /// The names of the agent's programs and packages.
    known_as: &'static [&'static str],
    on_path: Option<KnownAgent>,
    pub(crate) modes: ModeIds,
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
    /// The tools that its switches can take away.
    own_tools: ToolNames,
    /// Whether a denied tool comes to the gate in every mode.
    always_asks: fn(&str) -> bool,
    /// Sets the switches that it reads at its start. Their files go in the given folder.
    pub(crate) at_launch: fn(&Permits, &mut Launch, &Path) -> io::Result<()>,
    /// Whether `at_set_up` has anything to set.
    pub(crate) touches_set_up: fn(&Permits) -> bool,
    /// Sets the switches that travel in the params of a session's set-up. They override the client's.
    pub(crate) at_set_up: fn(&Permits, &mut Map<String, Value>) -> Result<(), Refusal>,
    settings: WorkspaceSettings,
    /// Which of the user's settings the preset brings.
    pub(crate) user: UserSettings,
    pub(crate) login: Option<Login>,
    /// The arguments of the terminal logins that it offers a client.
    terminal_logins: &'static [&'static [&'static str]],
    /// The providers whose keys the gateway adds for this agent.
    pub(crate) providers: &'static [Provider],
    pub(crate) clouds: &'static [Cloud],
    /// It suits its calls to the provider's name in its base URL, and obeys `HTTP_PROXY`.
    pub(crate) goes_by_host: bool,
    /// Tells the user how to give it a key. An agent that has this hint cannot serve a guest without a key.
    pub(crate) key_hint: Option<&'static str>,
    /// The variables that reach it in a sandbox, even a guest's.
    pub(crate) variables: &'static [&'static str],
    /// It runs a TCP server for its own use.
    pub(crate) listens: bool,
    /// It does not start without `/proc/self`, for which Landlock must open all of `/proc`.
    pub(crate) reads_proc: bool,
    /// The program that it searches with, and does not bring along.
    pub(crate) searches_with: Option<&'static str>,
    /// Its profile where its own sandbox cannot start inside ours, if that differs.
    pub(crate) without_nesting: Option<&'static Profile>,
    /// Sets it up in a sandbox, where it starts with an empty home.
    pub(crate) settle_in: fn(&mut Launch, &Site<'_>),
}

/// Our name for each tool, and the agent's names for it, with spaces between.
type ToolNames = &'static [(&'static str, &'static str)];

/// An agent that needs no entry in the config, since the bot looks for it on `PATH`.
#[derive(Clone, Copy)]
pub struct KnownAgent {
    pub name: &'static str,
    pub program: &'static str,
    pub args: &'static [&'static str],
    /// The npm package that installs it.
    pub package: Option<&'static str>,
}

#[derive(Clone, Copy)]
pub(crate) struct ModeIds {
    pub(crate) restricted: Option<&'static str>,
    pub(crate) default: Option<&'static str>,
    /// The default mode with `allow_write`, if that differs.
    pub(crate) default_writing: Option<&'static str>,
    pub(crate) full_access: Option<&'static str>,
}

/// What an agent reads in a workspace that can make it run a command.
pub(crate) struct WorkspaceSettings {
    /// A folder that does no harm when it is empty.
    pub(crate) folder: Option<&'static str>,
    /// A file of that folder, and its text, without which the agent cannot start if that is read-only.
    pub(crate) needs: Option<(&'static str, &'static str)>,
    pub(crate) others: &'static [&'static str],
    /// The file that lists MCP servers, and the key that holds them.
    mcp: Option<(&'static str, &'static str)>,
}

impl WorkspaceSettings {
    const NONE: Self = Self { folder: None, needs: None, others: &[], mcp: None };

    /// Lists every agent's workspace settings, since the user may run any of them in the workspace.
    pub(crate) fn all() -> impl Iterator<Item = &'static Self> {
        ALL.iter().map(|profile| &profile.settings)
    }
}

/// The sandbox that an agent is about to start in.
pub(crate) struct Site<'a> {
    pub(crate) permits: &'a Permits,
    pub(crate) home: &'a Path,
    pub(crate) has_terminals: bool,
    /// What stands in for each key that the gateway adds.
    pub(crate) stand_ins: Vec<(Provider, &'a str)>,
    /// Whether the agent has a login of its own there.
    pub(crate) has_login: bool,
    /// What the preset keeps of the user's settings.
    pub(crate) settings: &'a Map<String, Value>,
    /// The one port that it may listen on, if it cannot choose.
    pub(crate) own_port: Option<u16>,
}

/// The agents that need no entry in the config, the best first.
pub fn known_agents() -> impl Iterator<Item = KnownAgent> {
    ALL.iter().filter_map(|profile| profile.on_path)
}

/// The files of a workspace in which agents look for MCP servers, and the key that holds them.
pub fn mcp_files() -> impl Iterator<Item = (&'static str, &'static str)> {
    WorkspaceSettings::all().filter_map(|settings| settings.mcp)
}

/// What runs unasked, with the files and folders from which each agent takes settings.
pub fn unasked() -> &'static Unasked {
    static LIST: LazyLock<Unasked> = LazyLock::new(|| {
        let names = WorkspaceSettings::all().flat_map(|it| it.folder.iter().chain(it.others));
        Unasked::with(names.copied())
    });
    &LIST
}

/// Programs that run the program or package named after them.
const LAUNCHERS: &[&str] = &[
    "env", "node", "bun", "deno", "npx", "bunx", "pnpx", "npm", "pnpm", "yarn", "exec", "dlx", "x",
    "run",
];

impl Profile {
    /// The profile of the agent that a command line starts.
    pub(crate) fn of(command: &[String]) -> &'static Self {
        let names = Self::program_in(command)
            .map(|word| [program(word), package(word)])
            .unwrap_or_default();
        let matches = |profile: &&Self| profile.known_as.iter().any(|name| names.contains(name));
        ALL.into_iter().find(matches).unwrap_or(&OTHER)
    }

    /// Returns the profile that can enforce the most denials.
    pub(crate) fn strictest() -> &'static Self {
        &claude::CURRENT
    }

    /// What to call the agent that a command line starts, when the config has no name for it.
    pub(crate) fn name_for(command: &[String]) -> &str {
        match Self::of(command).on_path {
            Some(known) => known.name,
            None => Self::program_in(command).map(program).unwrap_or_default(),
        }
    }

    /// The word of a command line that names the agent itself.
    pub(crate) fn program_in(command: &[String]) -> Option<&str> {
        let is_setting = |word: &str| word.starts_with('-') || word.contains('=');
        let mut words = command.iter().map(String::as_str);
        words.find(|word| !is_setting(word) && !LAUNCHERS.contains(&program(word)))
    }

    /// The name of a command line's agent on an image's `PATH`, and the npm package that installs it.
    pub(crate) fn to_install(command: &[String]) -> Option<(String, Option<String>)> {
        let (word, known_as) = (Self::program_in(command)?, Self::of(command).known_as);
        let name = known_as.first().copied().unwrap_or(program(word));
        let usual = Self::of(command).on_path.map_or(known_as.get(1).copied(), |it| it.package);
        // A package may come with its version.
        let is_named = package(word) != name && known_as.contains(&package(word));
        let named = if word.contains("node_modules/") { package(word) } else { word };
        Some((name.into(), is_named.then_some(named).or(usual).map(Into::into)))
    }

    /// How many arguments a command line gives its agent, if `name` means that agent too.
    pub(crate) fn arguments_after(command: &[String], name: &str) -> Option<usize> {
        let agent = Self::program_in(command)?;
        let is_same =
            name == agent || name == program(agent) || Self::of(command).known_as.contains(&name);
        command.iter().skip_while(|word| *word != agent).count().checked_sub(1).filter(|_| is_same)
    }

    /// How many of the last of `args` ask the agent for a login, in which it speaks no ACP.
    pub(crate) fn login_words(&self, args: &[String]) -> Option<usize> {
        let ends = |login: &&&[&str]| {
            login.len() <= args.len()
                && args.iter().rev().zip(login.iter().rev()).all(|(a, b)| a == b)
        };
        self.terminal_logins.iter().chain(login::USUAL).find(ends).map(|login| login.len())
    }

    /// Returns the agent's profile in a sandbox of ours. Under the preset, the agent's own sandbox
    /// would keep a build from the package caches and the gateway, so it stays on only where it must
    /// ask about MCP tools.
    pub(crate) fn for_preset(&'static self, permits: &Permits) -> &'static Self {
        let builds = permits.files.has_preset && permits.may_write();
        self.without_nesting.filter(|_| builds && !permits.tools.restricts_mcp()).unwrap_or(self)
    }

    /// The name of its provider, if it speaks to only one.
    pub(crate) fn provider(&self) -> Option<&'static str> {
        match self.providers {
            [only] => Some(only.name()),
            _ => None,
        }
    }

    /// Each of the agent's tools that we know: our name, and its own.
    pub(crate) fn own_tools(&self) -> impl Iterator<Item = (&'static str, &'static str)> + use<> {
        switches::pairs(self.own_tools)
    }

    /// Whether it has switches that make it ask before it acts.
    pub(crate) fn has_switches(&self) -> bool {
        !self.own_tools.is_empty()
    }

    /// Which of `kernel`, `wire` and `agent` make tool policy's denial of this tool hold, in every mode.
    pub(crate) fn enforced_by(
        &self,
        permits: &Permits,
        tool: &str,
        sandboxed: bool,
    ) -> Vec<&'static str> {
        let kernel = match tool {
            edit if EDITS.contains(&edit) => permits.files.workspace != Workspace::Writable,
            "web_fetch" => {
                permits.network.destinations().is_empty() && !permits.asks_about_destinations()
            }
            _ => false,
        };
        let wire = ["message", "cron", "host_exec"].contains(&tool)
            || tool.ends_with("__*")
            || (self.always_asks)(tool);
        let agent = self.own_tools().any(|(ours, _)| ours == tool);
        let layers = [("kernel", kernel && sandboxed), ("wire", wire), ("agent", agent)];
        layers.into_iter().filter_map(|(name, holds)| holds.then_some(name)).collect()
    }
}

impl Permits {
    /// What a session may do with the agent that `command` starts.
    pub fn of(policy: &AgentPolicy, command: &[String], context: &SessionContext) -> Self {
        Self::resolve(policy, Profile::of(command).provider(), context)
    }
}

impl AgentPolicy {
    /// Why `level` cannot hold for the agent that `command` starts, if it cannot.
    pub fn ask_gap(&self, command: &[String], level: Ask) -> Option<String> {
        let can_be_made_to = Profile::of(command).own_tools().any(|(ours, _)| ours == "exec");
        (level > Ask::Never && !can_be_made_to).then(|| {
            let key = self.key("ask");
            format!("this agent has no switch that makes it ask, so {key} holds only where it does")
        })
    }

    /// Whether the agent that `command` starts would have the same tool policy with this model. With
    /// none, whether it would with any.
    pub fn keeps_tools_with(&self, command: &[String], model: Option<&str>) -> bool {
        self.tools.is_same_with(Profile::of(command).provider(), model)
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
    // A scoped name has one `@` and one `/` of its own.
    let end = name.match_indices(marks).nth(name.starts_with('@').into());
    end.and_then(|(end, _)| name.get(..end)).unwrap_or(name)
}

/// The user's settings and instructions for the agent that `command` starts, which may not exist.
pub fn settings_of(command: &[String]) -> Vec<std::path::PathBuf> {
    let (known, Some(home)) = (&Profile::of(command).user, std::env::home_dir()) else {
        return Vec::new();
    };
    known.copied.iter().chain(known.files).map(|name| known.on_host(name, &home)).collect()
}

/// The files in which the known agents keep the user's logins. They may not exist.
pub(crate) fn login_files() -> Vec<std::path::PathBuf> {
    let logins = ALL.iter().flat_map(|profile| &profile.login);
    logins
        .filter_map(|login| crate::home::follow(&std::env::home_dir()?.join(login.file)))
        .collect()
}

/// Whether a piece of a reply is how some agent confirms a change of mode.
pub fn is_mode_notice(text: &str) -> bool {
    ALL.iter().filter_map(|profile| profile.mode_text).any(|marker| text.starts_with(marker))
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
            ("npx @github/copilot@1 --acp", "copilot"),
            ("kimi acp", "kimi"),
            ("goose acp", "goose"),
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
