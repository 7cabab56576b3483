//! `ringclaw sandbox explain`.

use std::collections::BTreeMap;

use ringclaw::program::{self, Outcome};
use ringclaw_bot::host::doctor::{ExplainArguments, Finding};
use ringclaw_proxy::ClosedGate;
use ringclaw_proxy::explain::{
    Caveat, Credential, Explanation, ImportedSettings, McpServer, Mount, Project, Sandbox, Tool,
};
use ringclaw_proxy::{Home, NoElevation};

use super::print_json;
use super::sheet::section;

const NAMES_A_LINE: usize = 4;

pub(super) fn run(question: &ExplainArguments, json: bool) -> Outcome<()> {
    let told = question.answer(&Home::locate()?, &program::proxy()?)?;
    if json {
        return Ok(print_json(&told)?);
    }
    section("Session", &session(&told))?;
    if !told.sandbox.workspace_mounts.is_empty() {
        section("Files", &files(&told.sandbox))?;
    }
    if let Some(shown) = &told.sandbox.project {
        section("Project", &project(shown))?;
    }
    if !told.sandbox.settings_of.is_empty() {
        let of = Finding::note("settings of", told.sandbox.settings_of.join(", "));
        let setup = told.sandbox.setup.iter();
        let setup =
            setup.map(|key| Finding::note("setup", format!("{key} runs before the first turn")));
        section("Project", &Vec::from_iter([of].into_iter().chain(setup)))?;
    }
    let imported_settings = imported_settings(&told.sandbox.imported_settings);
    if !imported_settings.is_empty() {
        section("Your way of working", &imported_settings)?;
    }
    section("Tools", &tools(&told))?;
    section("Elevated mode", &elevation(&told))?;
    let caveats =
        told.caveats.iter().map(|caveat| Finding::warning("open", &caveat.text, &caveat.fix));
    if !told.caveats.is_empty() {
        section("What is not enforced", &caveats.collect::<Vec<_>>())?;
    }
    Ok(())
}

fn session(told: &Explanation) -> Vec<Finding> {
    let Sandbox { reason, backend, image, network, .. } = &told.sandbox;
    let mut rows = vec![Finding::note("key", &told.session_key), Finding::note("role", told.role)];
    if told.sandbox.session_is_sandboxed {
        let destinations = if network.is_empty() { "none".into() } else { network.join(", ") };
        let destinations = destinations
            + if told.sandbox.network_ask { "; any other needs your approval" } else { "" };
        rows.extend([
            Finding::note("sandboxed", format!("yes: {reason}")),
            Finding::note(
                "backend",
                match (backend.as_deref(), image) {
                    (Some(engine), Some(image)) => format!("{engine}, with the image {image}"),
                    (backend, _) => backend.unwrap_or("none").into(),
                },
            ),
            Finding::note("network", destinations),
        ]);
        rows.extend(told.sandbox.registries.iter().flat_map(|listed| match listed.is_empty() {
            true => vec![Finding::note(
                "downloads",
                "from your package managers' registries, which `ringclaw setup` lists",
            )],
            false => listed.iter().map(|it| Finding::note("downloads", it)).collect(),
        }));
        let variables = told.sandbox.env.chunks(NAMES_A_LINE);
        rows.extend(variables.map(|names| Finding::note("env", names.join(", "))));
    } else {
        let shield = if told.sandbox.shield { "hides RingClaw's home" } else { "off" };
        rows.extend([
            Finding::note("sandboxed", format!("no: {reason}")),
            Finding::note("shield", shield),
            Finding::note("network", "the host's"),
        ]);
    }
    rows.push(Finding::note("folder", told.sandbox.runtime_workdir.display()));
    rows.push(match &told.credential {
        Credential::Missing(lack) => Finding::warning("model", &lack.text, &lack.fix),
        credential => Finding::note("model", credential),
    });
    rows.push(Finding::note("modes", &told.modes));
    rows.push(Finding::note("ask", told.ask));
    rows.extend(told.sandbox.obstacle.iter().map(|Caveat { text, fix, .. }| {
        Finding::problem("start", format!("the agent would not start: {text}"), fix)
    }));
    rows
}

fn files(sandbox: &Sandbox) -> Vec<Finding> {
    let row = |mount: &Mount| {
        let access = match mount {
            Mount { hidden: true, .. } => "hidden",
            Mount { writable: true, .. } => "read, write",
            _ => "read",
        };
        let (inside, outside) = (mount.container_root.display(), mount.host_root.display());
        let moved = mount.container_root != mount.host_root && mount.host_root.is_absolute();
        let from = if moved { format!(", from {outside}") } else { String::new() };
        // No clone exists yet, so its folder has no name.
        let text = format!("{inside}  ({}{from})", mount.source);
        Finding::note(access, text.replace("/branches/(new)/", "/branches/<session>/"))
    };
    let own = sandbox.workspace_mounts.iter().filter(|mount| mount.source != "system");
    let system = Finding::note("read", "the system's programs and libraries; --json lists them");
    let written = sandbox.toolchain_files.iter().map(|file| {
        Finding::note("written", format!("~/{}  (toolchain, with no credentials)", file.display()))
    });
    let variables = sandbox.toolchain_variables.chunks(NAMES_A_LINE);
    let variables = variables.map(|names| Finding::note("variables", names.join(", ")));
    let carried = sandbox.carry.iter().map(|folder| {
        Finding::note(
            "copied in",
            format!("{}  (from your checkout, if git ignores it)", folder.display()),
        )
    });
    own.map(row).chain([system]).chain(carried).chain(written).chain(variables).collect()
}

fn project(Project { name, commit, shown, hidden, .. }: &Project) -> Vec<Finding> {
    let files = if *shown == 1 { "file" } else { "files" };
    let shown = Finding::note("shown", format!("{shown} {files} of {name}, at commit {commit}"));
    let hidden =
        hidden.iter().map(|it| Finding::note("hidden", format!("{}  ({})", it.path, it.reason)));
    [shown].into_iter().chain(hidden).collect()
}

fn imported_settings(
    ImportedSettings { copied, keys, left_behind, mcp_servers }: &ImportedSettings,
) -> Vec<Finding> {
    let server = |McpServer { name, secrets, withheld, .. }: &McpServer| {
        let text = match withheld {
            Some(why) => format!("{name} is left out: {why}"),
            None if secrets.is_empty() => name.clone(),
            None => {
                format!("{name}: the agent can read {}", secrets.join(", "))
            }
        };
        Finding::note("MCP server", text)
    };
    let copied = copied.iter().map(|path| Finding::note("copied", path.display()));
    let keys = (!keys.is_empty()).then(|| Finding::note("settings", keys.join(", ")));
    let left =
        (!left_behind.is_empty()).then(|| Finding::note("left behind", left_behind.join(", ")));
    copied.chain(keys).chain(left).chain(mcp_servers.iter().map(server)).collect()
}

/// Groups the tools that are allowed, or denied for the same reason, in one row.
fn tools(told: &Explanation) -> Vec<Finding> {
    let mut fates: BTreeMap<_, Vec<String>> = BTreeMap::new();
    for (name, tool) in told.tools.iter().filter(|(_, tool)| tool.exists) {
        let held = !tool.allowed && !tool.enforced_by.is_empty();
        let by = if held { format!(" ({})", enforcers(tool)) } else { String::new() };
        fates.entry((!tool.allowed).then(|| denial(tool))).or_default().push(format!("{name}{by}"));
    }
    let mut rows = Vec::new();
    for (denial, names) in fates {
        let mut label = if denial.is_some() { "denied" } else { "allowed" };
        let (cause, fix) = denial.unzip();
        let per_line = if names.iter().any(|name| name.ends_with(')')) { 2 } else { NAMES_A_LINE };
        let lines = cause.into_iter().chain(names.chunks(per_line).map(|names| names.join(", ")));
        rows.extend(lines.map(|line| Finding::note(std::mem::take(&mut label), line)));
        rows.last_mut().into_iter().for_each(|row| row.fix = fix.clone().flatten());
    }
    rows.push(Finding::note(
        "",
        "(in brackets: what blocks the tool even if the agent does not ask first)",
    ));
    rows
}

fn enforcers(tool: &Tool) -> String {
    let names = tool.enforced_by.iter().map(|&layer| match layer {
        "wire" => "proxy",
        "agent" => "agent's settings",
        "kernel" => "sandbox",
        other => other,
    });
    names.collect::<Vec<_>>().join(", ")
}

/// Returns the cause of a tool's denial, and the fix that lifts it.
fn denial(Tool { key, rule, add_to, .. }: &Tool) -> (String, Option<String>) {
    let Some(key) = key else { return ("to every guest:".into(), None) };
    let add = add_to.as_ref().map(|list| format!("add the tool to {list}"));
    match rule {
        _ if key.ends_with(".allow_write") => (format!("by {key}:"), Some("set it to true".into())),
        Some(rule) if add.is_none() => {
            (format!("by {rule:?} in {key}:"), Some("remove that entry".into()))
        }
        _ => (format!("by {key}:"), add),
    }
}

fn elevation(told: &Explanation) -> Vec<Finding> {
    if let Some(barred) = &told.no_elevation {
        let why = match barred {
            NoElevation::Tool(_) => "host_exec is denied, and elevation never overrides that",
            _ => "it is for a sandboxed owner only",
        };
        return vec![Finding::note("no", why)];
    } else if told.elevated.failures.is_empty() {
        let text = format!(
            "on {}, `/elevated ask` sends approved commands to the host",
            told.elevated.channel
        );
        return vec![Finding::note("yes", text)];
    }
    let shut = |ClosedGate { gate, key }: &ClosedGate| {
        let fix = if *gate == "enabled" { "set it to true" } else { "add the sender's id to it" };
        Finding { fix: Some(fix.into()), ..Finding::note("no", format!("shut by {key}")) }
    };
    told.elevated.failures.iter().map(shut).collect()
}
