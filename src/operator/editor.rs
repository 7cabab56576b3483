//! `ringclaw editor`: a client's settings for each agent that is here, behind the proxy.

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::path::Path;

use clap::{Parser, ValueEnum};
use ringclaw::program::{self, Outcome};
use ringclaw_bot::Config;
use ringclaw_proxy::Home;
use serde_json::{Map, Value, json};

use super::{print_json, sibling};

#[derive(clap::Args)]
pub(crate) struct Arguments {
    #[arg(value_enum, ignore_case = true)]
    client: Client,
    /// Let the agents edit files
    #[arg(long)]
    allow_write: bool,
    /// Let the editor start a grant of this length, such as 30m
    #[arg(long, value_name = "DURATION")]
    allow_grant: Option<String>,
    /// Run the agents in the sandbox
    #[arg(long)]
    sandbox: bool,
}

#[derive(Clone, Copy, ValueEnum)]
enum Client {
    Zed,
    Jetbrains,
    /// With the CodeCompanion plugin
    #[value(alias = "nvim")]
    Neovim,
    Acpx,
}

/// One agent behind the proxy.
struct Entry {
    name: String,
    proxy: String,
    args: Vec<String>,
}

pub(crate) fn run(
    Arguments { client, allow_write, allow_grant, sandbox }: Arguments,
) -> Outcome<()> {
    let home = Home::locate()?;
    let proxy = sibling("ringclaw-proxy")?;
    let switches = [("--sandbox", sandbox), ("--allow-write", allow_write)];
    let mut flags: Vec<_> = switches.iter().filter(|it| it.1).map(|it| it.0.to_owned()).collect();
    flags.extend(allow_grant.map(|length| format!("--allow-grant={length}")));
    // Check the flags with the proxy's own parser, so that a wrong one fails here and not in an
    // editor's log.
    let trial = ["ringclaw-proxy"].into_iter().chain(flags.iter().map(String::as_str));
    ringclaw::arguments::Proxy::parse_from(trial.chain(["--", "agent"]));
    let mut entries = Vec::new();
    for found in ringclaw_bot::installed(&Config::load(&home)?.agents)? {
        let mut args = flags.clone();
        args.extend(found.has_command.then(|| format!("--agent={}", found.name)));
        args.extend(["--".into(), text(&found.program)?].into_iter().chain(found.args));
        entries.push(Entry { name: found.name, proxy: text(&proxy)?, args });
    }
    let mut env = BTreeMap::new();
    if std::env::var_os("RINGCLAW_HOME").is_some() {
        env.insert("RINGCLAW_HOME", text(home.path())?);
    }
    let place = match client {
        Client::Zed | Client::Jetbrains => {
            // An editor that is started from a desktop may have a `PATH` without Node and the
            // toolchains.
            env.extend(std::env::var("PATH").map(|path| ("PATH", path)));
            let is_zed = matches!(client, Client::Zed);
            print_json(&agent_servers(&entries, &env, is_zed))?;
            if is_zed { "Zed's settings.json" } else { "~/.jetbrains/acp.json" }
        }
        Client::Neovim => {
            write!(io::stdout(), "{}", code_companion(&entries, &env))?;
            "your setup of CodeCompanion, which must be newer than 19.22"
        }
        Client::Acpx => {
            let agent =
                |it: &Entry| (format!("ringclaw-{}", it.name), json!({"argv": it.line(&env)}));
            print_json(&json!({"agents": entries.iter().map(agent).collect::<Map<_, _>>()}))?;
            "~/.acpx/config.json"
        }
    };
    let more = if allow_write { "" } else { "; with --allow-write, the agents could edit files" };
    program::complain("ringclaw", &format!("merge this into {place}{more}"));
    Ok(())
}

fn text(path: &Path) -> Outcome<String> {
    let refused = || format!("{} is not UTF-8, which settings must be: rename it", path.display());
    Ok(path.to_str().ok_or_else(refused)?.into())
}

impl Entry {
    fn title(&self) -> String {
        format!("{} (RingClaw)", self.name)
    }

    /// Returns the whole command as one list of words, for a client that takes it so.
    fn line(&self, env: &BTreeMap<&str, String>) -> Vec<String> {
        let program = (!env.is_empty()).then(|| "/usr/bin/env".into());
        let variables = env.iter().map(|(name, value)| format!("{name}={value}"));
        let proxy = [&self.proxy].into_iter().chain(&self.args).cloned();
        program.into_iter().chain(variables).chain(proxy).collect()
    }
}

fn agent_servers(entries: &[Entry], env: &BTreeMap<&str, String>, has_type: bool) -> Value {
    let server = |entry: &Entry| {
        let fields =
            [("command", json!(entry.proxy)), ("args", json!(entry.args)), ("env", json!(env))];
        let kind = has_type.then(|| ("type", json!("custom")));
        (entry.title(), Value::from_iter(fields.into_iter().chain(kind)))
    };
    json!({"agent_servers": entries.iter().map(server).collect::<Map<_, _>>()})
}

const ADAPTER: &str = r#"local function behind_ringclaw(name, title, command)
  return function()
    local function yes() return true end
    return {
      type = "acp",
      name = name,
      formatted_name = title,
      commands = { default = command },
      roles = { llm = "assistant", user = "user" },
      defaults = { mcpServers = {}, timeout = 60000 },
      parameters = {
        protocolVersion = 1,
        clientInfo = { name = "CodeCompanion.nvim", version = "1.0.0" },
        clientCapabilities = { fs = { readTextFile = true, writeTextFile = true } },
      },
      handlers = {
        lifecycle = { setup = yes, auth = yes },
        request = { build_messages = require("codecompanion.adapters.acp.helpers").build_messages },
      },
    }
  end
end
"#;

fn code_companion(entries: &[Entry], env: &BTreeMap<&str, String>) -> String {
    let adapter = |entry: &Entry| {
        let (name, title) = (lua(&format!("ringclaw_{}", entry.name)), lua(&entry.title()));
        let words: Vec<_> = entry.line(env).iter().map(|word| lua(word)).collect();
        format!("      [{name}] = behind_ringclaw({name}, {title}, {{ {} }}),\n", words.join(", "))
    };
    let all: String = entries.iter().map(adapter).collect();
    let adapters = format!("  adapters = {{\n    acp = {{\n{all}    }},\n  }},\n");
    format!("{ADAPTER}\nrequire(\"codecompanion\").setup({{\n{adapters}}})\n")
}

/// Quotes the text as a Lua string, in printable ASCII.
fn lua(text: &str) -> String {
    let escaped = text.bytes().map(|byte| match byte {
        b' '..=b'~' if !b"\"\\".contains(&byte) => char::from(byte).to_string(),
        _ => format!("\\{byte:03}"),
    });
    format!("\"{}\"", escaped.collect::<String>())
}
