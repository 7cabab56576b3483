//! All agents without an entry once shared a sandbox home, which one of them now inherits.

use std::fs;
use std::os::unix::fs::symlink;

use ringclaw_proxy::Home;
use ringclaw_proxy::config::known_agents;

use crate::Config;

/// The names of the shared homes, for each value of `sandbox.scope` that had one.
const SHARED: [&str; 2] = ["agent.default", "session.agent+default+main"];

/// The heir gets a link, since an agent's history holds the paths that its home had.
pub(super) fn link_heir(home: &Home, config: &Config) {
    let all = home.sandboxes();
    for old in SHARED.into_iter().filter(|old| all.join(old).is_dir()) {
        let mut entries = fs::read_dir(&all).into_iter().flatten().flatten();
        if entries.any(|entry| entry.path().read_link().is_ok_and(|to| to.as_os_str() == old)) {
            continue;
        }
        // Version 0.1 wrote the heir's name there at its first start.
        let named = fs::read_to_string(all.join(old).join("owner")).ok();
        let name = named.map(|name| name.replace(':', "+")).filter(|name| !name.contains('/'));
        if let Some(name) = name.or_else(|| Some(old.replace("default", heir(config)?))) {
            // This fails if the heir has a home of its own, which it then keeps.
            _ = symlink(old, all.join(name));
        }
    }
}

/// Of the agents with no entry, this gives the default one, else the first on `PATH`.
fn heir(config: &Config) -> Option<&'static str> {
    let is_default =
        |name: &str| config.default_agent.iter().any(|it| it.eq_ignore_ascii_case(name));
    let chosen = known_agents().filter(|known| is_default(known.name));
    let on_path =
        known_agents().filter(|known| ringclaw_proxy::programs::find(known.program, None).is_ok());
    let has_no_entry =
        |name: &&str| config.agents.find(name).is_some_and(|it| it.policy.agent.is_none());
    chosen.chain(on_path).map(|known| known.name).find(has_no_entry)
}
