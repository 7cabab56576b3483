//! The names of tools, and the entries that match them.

use serde::{Deserialize, Serialize};

/// The longest entry, in bytes.
const MAX_ENTRY: usize = 256;

const GROUPS: &[(&str, &str)] = &[
    ("runtime", "exec process code_execution"),
    ("fs", "read write edit apply_patch"),
    (
        "sessions",
        "sessions_list sessions_history sessions_send sessions_spawn sessions_yield subagents session_status",
    ),
    ("memory", "memory_search memory_get"),
    ("web", "web_search x_search web_fetch"),
    ("ui", "browser canvas"),
    ("automation", "heartbeat_respond cron gateway"),
    ("messaging", "message"),
    ("nodes", "nodes computer"),
    ("agents", "agents_list get_goal create_goal update_goal update_plan skill_workshop"),
    ("media", "image image_generate music_generate video_generate tts"),
];
const NOT_OPENCLAW: &str = "read write edit apply_patch exec process canvas";
/// Matches every MCP tool.
const ANY_MCP: &str = "bundle-mcp";

pub(crate) fn grouped_tools() -> impl Iterator<Item = &'static str> {
    GROUPS.iter().flat_map(|(_, tools)| tools.split(' '))
}

fn group(name: &str) -> Option<Vec<&'static str>> {
    let is_openclaw = |tool: &&str| !NOT_OPENCLAW.split(' ').any(|other| other == *tool);
    match name {
        "openclaw" => Some(grouped_tools().filter(is_openclaw).collect()),
        "plugins" => Some(vec![ANY_MCP]),
        _ => GROUPS.iter().find(|group| group.0 == name).map(|group| group.1.split(' ').collect()),
    }
}

pub(crate) fn canonical(name: &str) -> String {
    let name = name.trim().to_lowercase();
    match name.as_str() {
        "bash" => "exec".into(),
        "webfetch" => "web_fetch".into(),
        "websearch" => "web_search".into(),
        "apply-patch" => "apply_patch".into(),
        "ringclaw__host_exec" => "host_exec".into(),
        _ => name,
    }
}

/// Rewrites an MCP tool that is written as Claude shows it, or by its server's own name, so that the
/// entry can match.
fn as_we_name_servers(entry: &str) -> String {
    let bare = entry.strip_prefix("mcp__").filter(|rest| rest.contains("__")).unwrap_or(entry);
    match bare.split_once("__") {
        Some(("mcp", "*")) => "*__*".into(),
        Some((server, tool)) if !server.contains(['*', ',', ' ']) => {
            format!("{}__{tool}", super::server_prefix(server))
        }
        _ => bare.into(),
    }
}

/// One entry of a list: a name, a glob or a group.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub(crate) struct Entry {
    pub(super) written: String,
    pub(crate) globs: Vec<String>,
}

impl TryFrom<String> for Entry {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let name = canonical(&as_we_name_servers(text.trim()));
        let globs = match name.strip_prefix("group:") {
            _ if name.len() > MAX_ENTRY => return Err(format!("longer than {MAX_ENTRY} bytes")),
            _ if name.contains([',', ' ', '“', '”', '‘', '’']) => {
                return Err("expected one tool in each entry, in straight quotes".into());
            }
            Some(name) => group(name).ok_or_else(|| {
                let known: Vec<_> = GROUPS.iter().map(|group| group.0).collect();
                format!("unknown group; the groups are {}, openclaw, plugins", known.join(", "))
            })?,
            None if name.is_empty() => Vec::new(),
            None => vec![name.as_str()],
        };
        Ok(Self { written: text.trim().into(), globs: globs.into_iter().map(Into::into).collect() })
    }
}

impl From<Entry> for String {
    fn from(entry: Entry) -> Self {
        entry.written
    }
}

impl Entry {
    /// One of our own lists, whose entries are set apart by spaces.
    pub(super) fn list(words: &str) -> Vec<Self> {
        words.split_whitespace().filter_map(|word| word.to_owned().try_into().ok()).collect()
    }

    /// An entry for `write` also covers `apply_patch`, and one for `exec` covers `host_exec`.
    pub(super) fn covers(&self, tool: &str) -> bool {
        self.globs.iter().any(|glob| match tool {
            _ if glob == ANY_MCP && tool.contains("__") => true,
            "apply_patch" if matches(glob, "write") => true,
            "host_exec" if matches(glob, "exec") => true,
            _ => matches(glob, tool),
        })
    }
}

/// `*` is the only wildcard, and the whole name must match.
fn matches(glob: &str, name: &str) -> bool {
    let Some((head, rest)) = glob.split_once('*') else { return glob == name };
    let (middle, tail) = rest.rsplit_once('*').unwrap_or(("", rest));
    let between = name.strip_prefix(head).and_then(|name| name.strip_suffix(tail));
    between
        .and_then(|name| {
            middle.split('*').try_fold(name, |name, part| Some(name.split_once(part)?.1))
        })
        .is_some()
}

#[test]
fn an_entry_may_be_spelt_as_an_agent_or_a_server_spells_it() {
    for (entry, tool) in [
        ("WebFetch", "web_fetch"),
        ("mcp__github__*", "github__push"),
        ("my.db__*", "my-db__q"),
        ("mcp__*", "a__b"),
    ] {
        let entry = Entry::try_from(entry.to_owned()).unwrap();
        assert!(entry.covers(tool) && !entry.covers("read"), "{tool}");
    }
}
