//! The layers that a tool must pass. A denial names the first that fails.

use serde::Serialize;

use super::names::Entry;
use super::settings::{Lists, Settings, Written};

const SANDBOX_ALLOW: &str = "exec process read write edit apply_patch image group:sessions";
/// The sandbox's default lists allow these, which never run in the sandbox or are an agent's own bookkeeping.
const LEFT_ALONE: &str = "message cron host_exec update_plan";
/// The preset brings the user's skills and MCP servers. A fetch goes through the gateway, as `curl` does.
const PRESET_ALLOW: &str = "skill group:plugins web_fetch";
const SANDBOX_DENY: &str = "browser canvas nodes gateway";

#[derive(Clone)]
pub(super) struct Layer {
    /// If true, a tool that matches is denied. Otherwise a tool that does not match is.
    pub(super) denies: bool,
    pub(super) entries: Vec<Entry>,
    pub(super) key: String,
    /// Where adding a tool lets it through, if that is another key.
    pub(super) widen: Option<String>,
}

/// The sandbox's lists as they apply, with groups expanded.
#[derive(Serialize)]
pub struct SandboxLists {
    pub allow: Vec<String>,
    pub deny: Vec<String>,
    pub sources: Sources,
}

#[derive(Serialize)]
pub struct Sources {
    pub allow: Source,
    pub deny: Source,
}

#[derive(Serialize)]
pub struct Source {
    /// `agent`, `global` or `default`.
    pub source: &'static str,
    pub key: String,
}

impl Layer {
    fn new(denies: bool, key: String, entries: Option<&Vec<Entry>>) -> Self {
        let entries = entries.into_iter().flatten().filter(|entry| !entry.globs.is_empty());
        Self { denies, entries: entries.cloned().collect(), key, widen: None }
    }
}

impl Settings {
    /// Returns the layers that restrict anything.
    pub(super) fn layers(&self, sandboxed: bool, has_preset: bool) -> Vec<Layer> {
        let plain: Vec<_> = self.blocks().map(|(key, block)| (key.to_owned(), block)).collect();
        let by_provider: Vec<_> =
            self.blocks().filter_map(|(key, block)| self.for_provider(key, block)).collect();
        let mut layers: Vec<_> = profile(&plain).into_iter().chain(profile(&by_provider)).collect();
        for (key, block) in plain {
            let provider = self.for_provider(&key, block);
            for (key, block) in [(key, block)].into_iter().chain(provider) {
                layers.push(Layer::new(true, format!("{key}.deny"), block.deny.as_ref()));
                layers.push(Layer::new(false, format!("{key}.allow"), block.allow.as_ref()));
            }
        }
        if sandboxed {
            layers.extend(self.sandbox_layers(has_preset).0);
        }
        layers.retain(|layer| !layer.entries.is_empty());
        layers
    }

    /// The deny list and the allow list. Each is the agent's, else the global one, else ours.
    fn sandbox_layers(&self, has_preset: bool) -> ([Layer; 2], Sources) {
        let choose = |name: &str, list: fn(&Lists) -> Option<&Vec<Entry>>| {
            let set =
                |(key, block): (_, &Written)| Some((key, list(&block.sandbox.tools)?.clone()));
            let (key, entries) = self.blocks().rev().find_map(set).unzip();
            let source =
                key.map_or("default", |key| if key == "tools" { "global" } else { "agent" });
            let key = format!("{}.sandbox.tools.{name}", key.unwrap_or("tools"));
            (entries, Source { source, key })
        };
        let (allow, allow_source) = choose("allow", |lists| lists.allow.as_ref());
        let (also, also_source) = choose("alsoAllow", |lists| lists.also_allow.as_ref());
        let (deny, deny_source) = choose("deny", |lists| lists.deny.as_ref());

        let deny = deny.unwrap_or_else(|| {
            let named = || allow.iter().chain(&also).flatten();
            // OpenClaw has a tool for each chat service.
            let mut deny = Entry::list(&format!("{SANDBOX_DENY} {}", self.services.join(" ")));
            deny.retain(|tool| !named().any(|entry| entry.covers(&tool.written)));
            deny
        });
        let brought = if has_preset { PRESET_ALLOW } else { "" };
        let allow =
            allow.unwrap_or_else(|| [SANDBOX_ALLOW, LEFT_ALONE, brought].map(Entry::list).concat());
        let mut allow = Layer::new(false, allow_source.key.clone(), Some(&allow));
        if !allow.entries.is_empty() {
            allow.entries.extend(also.into_iter().flatten());
            if !deny.iter().chain(&allow.entries).any(|entry| entry.covers("image")) {
                allow.entries.extend(Entry::list("image"));
            }
        }
        allow.widen = Some(also_source.key.clone());
        let mut deny = Layer::new(true, deny_source.key.clone(), Some(&deny));
        deny.widen = (deny_source.source == "default").then_some(also_source.key);
        ([deny, allow], Sources { allow: allow_source, deny: deny_source })
    }

    pub(crate) fn sandbox_lists(&self, has_preset: bool) -> SandboxLists {
        let (layers, sources) = self.sandbox_layers(has_preset);
        let [deny, allow] =
            layers.map(|layer| layer.entries.into_iter().flat_map(|entry| entry.globs).collect());
        SandboxLists { allow, deny, sources }
    }
}

/// The most specific profile, widened by the most specific `alsoAllow`.
fn profile(blocks: &[(String, &Written)]) -> Option<Layer> {
    let specific = || blocks.iter().rev();
    let (key, profile) = specific().find_map(|(key, block)| Some((key, block.profile?)))?;
    let also = specific().find_map(|(key, block)| Some((key, block.also_allow.clone()?)));
    let (also_key, also) = also.unwrap_or((key, Vec::new()));
    Some(Layer {
        denies: false,
        entries: [profile.tools(), also].concat(),
        key: format!("{key}.profile"),
        widen: Some(format!("{also_key}.alsoAllow")),
    })
}
