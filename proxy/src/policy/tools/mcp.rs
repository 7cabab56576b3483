//! MCP servers, whose tools are named `PREFIX__TOOL`.

use super::{Decision, Tools, UNNAMED};

/// The longest prefix, in characters.
const MAX_PREFIX: usize = 30;

/// What stands for a server in the names of its tools.
pub(crate) fn server_prefix(name: &str) -> String {
    let name = name.trim();
    let safe = |c: char| if c.is_ascii_alphanumeric() || c == '_' { c } else { '-' };
    let lead = if name.starts_with(|c: char| c.is_ascii_alphabetic()) { "" } else { "mcp-" };
    let prefix: String = lead.chars().chain(name.chars().map(safe)).take(MAX_PREFIX).collect();
    // Else `mail__*` would match the tools of `mail__admin` and of `mail_`.
    let prefix = prefix.to_ascii_lowercase().replace("__", "--");
    prefix.strip_suffix('_').map(|rest| format!("{rest}-")).unwrap_or(prefix)
}

impl Tools {
    /// Whether any MCP tool could be denied.
    pub(crate) fn restricts_mcp(&self) -> bool {
        let entries = self.0.iter().filter(|layer| layer.denies).flat_map(|layer| &layer.entries);
        let mut globs = entries.flat_map(|entry| &entry.globs);
        globs.any(|glob| glob.contains("__") || glob.contains('*'))
            || !self.decide(&format!("{UNNAMED}__{UNNAMED}")).allowed
    }

    /// Allows a server if any of its tools could be allowed. We never see its list of tools, so we try
    /// names made from the policy's entries.
    pub(crate) fn server(&self, prefix: &str) -> Decision {
        let decide = |tool: &str| self.decide(&format!("{prefix}__{tool}"));
        let any = Decision { tool: format!("{prefix}__*"), ..decide(UNNAMED) };
        if any.allowed {
            return any;
        }
        let entries = self.0.iter().filter(|layer| !layer.denies).flat_map(|layer| &layer.entries);
        let tools = entries.flat_map(|entry| &entry.globs).filter_map(|glob| {
            let tool = glob.split_once("__").map(|(_, tool)| tool);
            tool.or_else(|| glob.get(glob.find('*')?..))
        });
        tools.map(decide).find(|decision| decision.allowed).unwrap_or(any)
    }
}
