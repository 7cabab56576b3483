//! The checks of a `tools` block that its types cannot make.

use super::{Document, Problem};
use crate::policy::tools::{Entry, LOCAL, Written};

/// The most entries in one list.
const MAX_ENTRIES: usize = 1024;

/// `path` leads to the block. With no `services`, a channel of any name is accepted.
pub(super) fn check(
    block: &Written,
    services: &[String],
    document: &Document,
    path: &[&str],
) -> Result<(), Problem> {
    let at = |steps: &[&'static str]| [path, steps].concat();
    let has_entries =
        |list: &Option<Vec<Entry>>| list.iter().flatten().any(|entry| !entry.globs.is_empty());
    let inside = &block.sandbox.tools;
    for (list, path) in [
        (&block.allow, at(&["allow"])),
        (&block.also_allow, at(&["alsoAllow"])),
        (&block.deny, at(&["deny"])),
        (&inside.allow, at(&["sandbox", "tools", "allow"])),
        (&inside.also_allow, at(&["sandbox", "tools", "alsoAllow"])),
        (&inside.deny, at(&["sandbox", "tools", "deny"])),
    ] {
        if list.iter().flatten().count() > MAX_ENTRIES {
            return Err(document.problem(&path, format!("more than {MAX_ENTRIES} entries")));
        } else if path.ends_with(&["allow"]) && list.is_some() && !has_entries(list) {
            let message = "an empty list restricts nothing; to block every tool, deny \"*\"";
            document.warn(&path, message);
        }
    }
    if has_entries(&block.allow) && has_entries(&block.also_allow) {
        let message = "cannot go with allow: move these entries into allow, or use a profile";
        return Err(document.problem(&at(&["alsoAllow"]), message));
    }
    for (provider, own) in &block.by_provider {
        let path = [path, &["byProvider", provider]].concat();
        let twins = block.by_provider.keys().filter(|other| other.eq_ignore_ascii_case(provider));
        if twins.count() > 1 {
            return Err(document.problem(&path, "set twice; keep one"));
        } else if !own.by_provider.is_empty()
            || own.sandbox != Default::default()
            || own.elevated != Default::default()
        {
            let message = "the keys here are profile, allow, alsoAllow, deny";
            return Err(document.problem(&path, message));
        }
        check(own, services, document, &path)?;
    }
    let known = || services.iter().map(String::as_str).chain([LOCAL]);
    let channels = || block.elevated.allow_from.iter().flat_map(|channels| channels.keys());
    for channel in channels() {
        let path = [path, &["elevated", "allowFrom", channel]].concat();
        if channels().filter(|other| other.eq_ignore_ascii_case(channel)).count() > 1 {
            return Err(document.problem(&path, "set twice; keep one"));
        } else if !services.is_empty() && !known().any(|name| name.eq_ignore_ascii_case(channel)) {
            let known = known().collect::<Vec<_>>().join(", ");
            return Err(document.problem(&path, format!("unknown key; the keys here are {known}")));
        }
    }
    Ok(())
}
