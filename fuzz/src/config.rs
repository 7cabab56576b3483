//! `config.json`: any bytes give a config that holds together, or an error that names the file.
#![no_main]

use std::fs;
use std::sync::LazyLock;

use ringclaw_bot::Config;
use ringclaw_proxy::{AgentPolicy, Home};
use tempfile::TempDir;

static FOLDER: LazyLock<TempDir> = LazyLock::new(|| TempDir::new().unwrap());

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Some(policies) = load(bytes) else { return };
    for policy in &policies {
        // This is how the bot hands it to a proxy.
        let handed: AgentPolicy =
            serde_json::from_slice(&serde_json::to_vec(policy).unwrap()).unwrap();
        assert!(handed == *policy);
        let text = String::from_utf8_lossy(bytes).to_lowercase();
        assert!(!policy.full_access || text.contains("full_access_ack") || text.contains('\\'));
    }
    if !bytes.starts_with("\u{feff}".as_bytes()) {
        let dressed = ["\u{feff}// A comment.\r\n".as_bytes(), bytes, b"\r\n"].concat();
        assert!(load(&dressed) == Some(policies));
    }
});

fn load(bytes: &[u8]) -> Option<Vec<AgentPolicy>> {
    let home = Home::at(FOLDER.path());
    fs::write(home.config(), bytes).unwrap();
    let loaded = Config::load(&home);
    let problems = loaded.as_ref().map_or_else(std::slice::from_ref, |config| &config.warnings);
    assert!(problems.iter().all(|problem| problem.to_string().contains("config.json")));
    let config = loaded.ok()?;
    assert!(config.api_addr.ip().is_loopback());
    Some(config.agents.iter().map(|agent| agent.policy.clone()).collect())
}
