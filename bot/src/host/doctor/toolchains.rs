//! Runs each of the user's toolchains on the host and in the sandbox, and compares the two.

use std::path::PathBuf;
use std::process::Stdio;
use std::time::Duration;
use std::{env, fs};

use futures_util::future::join_all;
use ringclaw_proxy::explain::{Case, Sandbox};
use ringclaw_proxy::programs;
use ringclaw_proxy::secrets::{Secrets, in_variables};
use tokio::process::Command;
use tokio::time::timeout;

use super::Finding;
use crate::host::visit::Visit;

/// How long one program may take to tell its version, and how long the sandbox may take in all.
const VERSION_LIMIT: Duration = Duration::from_secs(40);
const VISIT_LIMIT: Duration = Duration::from_secs(120);
/// The most of a program's complaint that is quoted, in characters.
const MAX_QUOTE: usize = 200;
const MAX_BROWSERS: usize = 6;

const TOOLS: &str = "node npm pnpm yarn bun deno python3 uv poetry cargo rustc go java mvn gradle \
    ruby bundle php composer dotnet swift zig cc make cmake";
/// Where a downloaded browser has its program.
const BROWSERS: &str = "chrome-linux/chrome chrome-linux64/chrome chrome-linux/headless_shell \
    chrome-headless-shell-linux64/chrome-headless-shell firefox/firefox";

/// Takes a time limit, and then a program and its argument for each tool. It runs them side by
/// side, outside the project and in it, and prints one short line for each run.
const SCRIPT: &str = r#"limit=$1 number=0; shift
try() {
    said=$(cd "$1" && timeout "$limit" "$2" "$3" 2>&1 </dev/null); status=$?
    printf '%s\t%s\t%s\n' "$4" "$status" "$(printf %s "$said" | head -c 2000 | tr '\n' '\r')"
}
while [ $# -gt 0 ]; do
    { try ~ "$1" "$2" "$number outside"; try . "$1" "$2" "$number project"; } &
    number=$((number + 1)); shift 2
done
wait"#;

struct Tool {
    name: String,
    on_host: PathBuf,
    /// The word that starts it in the sandbox.
    inside: String,
}

/// A version, or what the program said in its place.
type Answer = Result<String, String>;

/// Gives nothing unless the session has a sandbox with the preset.
pub(super) async fn compare(agent: &str, case: &Case<'_>, sandbox: &Sandbox) -> Vec<Finding> {
    if sandbox.toolchain_variables.is_empty() || sandbox.obstacle.is_some() {
        return Vec::new();
    }
    // The project's own programs are never run on the host.
    let ours = programs::safe_path(None);
    let folders = env::split_paths(&ours).filter(|folder| !folder.starts_with(case.workspace));
    let path = env::join_paths(folders).unwrap_or_default().to_string_lossy().into_owned();
    let tools = find(&path, sandbox);
    if tools.is_empty() {
        return Vec::new();
    }
    let on_host = join_all(tools.iter().map(|tool| run_on_host(tool, &path)));
    let (on_host, inside) = tokio::join!(on_host, run_inside(agent, case, &tools));
    let secrets = Secrets::new(in_variables([case.policy]));
    let inside = match inside {
        Ok(inside) => inside,
        Err(why) => {
            let text = format!("none could be tried in the sandbox: {}", secrets.remove(&why));
            return vec![Finding::warning("toolchains", text, "try `ringclaw sandbox run`")];
        }
    };
    let (mut same, mut findings) = (Vec::new(), Vec::new());
    for (number, (tool, on_host)) in tools.iter().zip(on_host).enumerate() {
        let [outside, in_project] =
            ["outside", "project"].map(|place| answer_of(&inside, &format!("{number} {place}")));
        let (text, fix) = match (on_host, outside, in_project) {
            (Ok(host), Err(_), Err(why)) => (
                format!("{host} on the host, and fails in the sandbox: {why}"),
                fix(tool, case, sandbox),
            ),
            (Ok(host), Ok(other), _) if host != other => (
                format!("{host} on the host, and {other} in the sandbox"),
                fix(tool, case, sandbox),
            ),
            (Ok(_), Ok(_), Err(why)) => (
                format!("fails in the project's folder in the sandbox: {why}"),
                "install the version that the project asks for, on the host".into(),
            ),
            (_, _, Ok(version)) => {
                same.push(format!("{} {version}", tool.name));
                continue;
            }
            // It does not work on the host either.
            (Err(_), _, Err(_)) => continue,
        };
        findings.push(Finding::warning(&tool.name, secrets.remove(&text), fix));
    }
    let same = (!same.is_empty()).then(|| format!("these run in the sandbox: {}", same.join(", ")));
    same.map(|text| Finding::good("toolchains", text)).into_iter().chain(findings).collect()
}

fn find(path: &str, sandbox: &Sandbox) -> Vec<Tool> {
    let programs = TOOLS.split_whitespace().filter_map(|name| {
        let on_host = programs::find(name, Some(path)).ok()?;
        Some(Tool { name: name.into(), on_host, inside: name.into() })
    });
    let shown = sandbox.workspace_mounts.iter().filter(|mount| mount.source == "toolchain");
    let browsers = shown.filter_map(|mount| {
        let mut files = BROWSERS.split_whitespace().map(|it| mount.host_root.join(it));
        let on_host = files.find(|file| file.is_file())?;
        let name = on_host.file_name()?.to_str()?.into();
        Some(Tool { name, inside: on_host.to_str()?.into(), on_host })
    });
    programs.chain(browsers.take(MAX_BROWSERS)).collect()
}

impl Tool {
    fn argument(&self) -> &'static str {
        match self.name.as_str() {
            "go" | "zig" => "version",
            "java" => "-version",
            _ => "--version",
        }
    }
}

/// It runs in `/`, since a project's files can tell a tool to run any program.
async fn run_on_host(tool: &Tool, path: &str) -> Answer {
    let mut command = Command::new(&tool.on_host);
    command.arg(tool.argument()).current_dir("/").env("PWD", "/").env("PATH", path);
    // A check must not install anything.
    command.envs([("COREPACK_ENABLE_NETWORK", "0"), ("RUSTUP_AUTO_INSTALL", "0")]);
    let ran =
        timeout(VERSION_LIMIT, command.stdin(Stdio::null()).kill_on_drop(true).output()).await;
    let ran = ran.map_err(|it| it.to_string())?.map_err(|it| it.to_string())?;
    read(ran.status.success(), &String::from_utf8_lossy(&[ran.stdout, ran.stderr].join(&b'\n')))
}

/// Gives all that [`SCRIPT`] printed.
async fn run_inside(agent: &str, case: &Case<'_>, tools: &[Tool]) -> Result<String, String> {
    let limit = VERSION_LIMIT.as_secs().to_string();
    let pairs = tools.iter().flat_map(|tool| [&tool.inside, tool.argument()]);
    let command = ["sh", "-c", SCRIPT, "sh", &limit].into_iter().chain(pairs).map(Into::into);
    let visit = Visit {
        agent: Some(agent.into()),
        command: command.collect(),
        is_trial: true,
        ..Visit::default()
    };
    let mut proxy = Command::from(visit.command(case.proxy).map_err(|it| it.to_string())?);
    proxy.env("RINGCLAW_HOME", case.home.path()).stdin(Stdio::null()).kill_on_drop(true);
    let ran = timeout(VISIT_LIMIT, proxy.output()).await;
    let ran = ran.map_err(|_| format!("no answer in {} s", VISIT_LIMIT.as_secs()))?;
    let ran = ran.map_err(|it| it.to_string())?;
    let errors = String::from_utf8_lossy(&ran.stderr);
    match ran.status.success() {
        true => Ok(String::from_utf8_lossy(&ran.stdout).into()),
        false => Err(errors.trim().lines().last().unwrap_or("it ended without a word").into()),
    }
}

fn answer_of(printed: &str, run: &str) -> Answer {
    let mut lines = printed.split('\n').filter_map(|it| it.strip_prefix(run)?.strip_prefix('\t'));
    match lines.find_map(|line| line.split_once('\t')) {
        // These are the statuses that `timeout` gives.
        Some(("124", _)) | None => Err(format!("no answer in {} s", VERSION_LIMIT.as_secs())),
        Some(("127", said)) if said.starts_with("timeout:") => Err("it is not found".into()),
        Some((status, said)) => read(status == "0", said),
    }
}

fn read(has_worked: bool, said: &str) -> Answer {
    let is_aside =
        |line: &str| line.starts_with("Picked up ") || line.to_lowercase().contains("warn");
    let mut lines =
        said.split(['\n', '\r']).map(str::trim).filter(|it| !it.is_empty() && !is_aside(it));
    if !has_worked {
        // Node and Python begin with where it happened.
        let cause = lines.clone().find(|line| line.contains("Error:")).or_else(|| lines.next());
        return Err(cause.unwrap_or("it said nothing").chars().take(MAX_QUOTE).collect());
    }
    let numbers = lines.flat_map(|line| line.split(|it: char| !it.is_ascii_digit() && it != '.'));
    let mut numbers = numbers.map(|number| number.trim_matches('.')).filter(|it| !it.is_empty());
    let version = numbers.clone().find(|it| it.contains('.')).or_else(|| numbers.next());
    Ok(version.unwrap_or("(no version)").into())
}

fn fix(tool: &Tool, case: &Case<'_>, sandbox: &Sandbox) -> String {
    if sandbox.image.is_some() {
        return "build an image that has it, with `ringclaw sandbox image --base IMAGE`".into();
    }
    let read_paths = case.policy.key("sandbox.readPaths");
    let saved = case.policy.env.get("PATH").filter(|_| tool.name == tool.inside);
    if saved.is_some_and(|saved| {
        programs::find(&tool.name, Some(saved)).ok().as_ref() != Some(&tool.on_host)
    }) {
        return "run `ringclaw setup` in this shell, and give the agent your PATH".into();
    }
    let real = fs::canonicalize(&tool.on_host).unwrap_or_else(|_| tool.on_host.clone());
    match sandbox.reach(&real) {
        None => {
            format!("add {}, and the files that it needs, to {read_paths}", tool.on_host.display())
        }
        Some(_) => format!(
            "add the files that it lacks to {read_paths}, or its variables to {}",
            case.policy.key("env")
        ),
    }
}
