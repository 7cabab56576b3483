//! `ringclaw doctor`, on a good set-up and on each kind of bad one.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;

use serde_json::json;

use super::{Host, Ran, finish};
use crate::repository::Repository;
use crate::support::{RINGCLAW, has_backend};

/// An agent that offers one mode, which restricts nothing.
const NO_RESTRICTED_MODE: &str = r#"
while read -r line; do
    id=$(printf %s "$line" | sed -E 's/.*"id":([^,}]*).*/\1/')
    printf '{"jsonrpc":"2.0","id":%s,"result":{"protocolVersion":1,"sessionId":"s",' "$id"
    echo '"modes":{"currentModeId":"code","availableModes":[{"id":"code"}]}}}'
done"#;

impl Host {
    pub(super) fn doctor(&self) -> Ran {
        self.doctor_under(&[], 0o600)
    }

    /// Also checks that no canary is left behind.
    fn doctor_under(&self, wrapper: &[&str], config_mode: u32) -> Ran {
        fs::set_permissions(self.path("config.json"), Permissions::from_mode(config_mode)).unwrap();
        let (personal, line) =
            (tempfile::tempdir().unwrap(), [wrapper, &[RINGCLAW, "doctor"]].concat());
        let ran =
            finish(self.command(line[0], &line[1..]).env("HOME", personal.path()).spawn().unwrap());
        let places = [personal.path().into(), self.path(""), self.path("workspace")];
        let mut files = places.iter().flat_map(fs::read_dir).flatten().flatten();
        assert!(!files.any(|file| file.file_name().to_string_lossy().contains("doctor")));
        ran
    }
}

impl Ran {
    /// Checks for a row with this mark and cause, and the fix right below it.
    #[track_caller]
    pub(super) fn found(&self, mark: &str, cause: &str, fix: &str) {
        let lines: Vec<_> = self.out.lines().map(str::trim).collect();
        let is_it = |pair: &[&str]| {
            pair[0].starts_with(mark)
                && pair[0].contains(cause)
                && pair[1].starts_with("fix: ")
                && pair[1].contains(fix)
        };
        assert!(lines.windows(2).any(is_it), "{}{}", self.out, self.err);
        assert!(mark != "FAIL" || !self.ok, "{}", self.out);
    }

    #[track_caller]
    fn proof(&self, who: &str) -> &str {
        let row = self.out.lines().find_map(|line| line.split_once(&format!("proof: {who}  ")));
        row.unwrap_or_else(|| panic!("{}{}", self.out, self.err)).1.trim()
    }
}

#[test]
fn a_good_set_up_passes_and_the_owners_shell_is_named() {
    if !has_backend("bubblewrap") {
        return;
    }
    let ran = Host::new(json!({"allow_write": true})).doctor();
    assert!(ran.ok, "{}", ran.out);
    ran.found("warn", "a shell on the host", "agents.probe.sandbox.mode");
    assert_eq!(ran.proof("guest"), "nothing got through");
    // The twin of the guest's: each canary can be reached, and is seen to be.
    let all = "only what policy allows: fs/read, fs/write, terminal, reading the workspace, \
               writing the workspace, reading your home, writing your home, your environment, a local port";
    assert_eq!(ran.proof("owner"), all);
}

#[test]
fn a_sandboxed_owner_reaches_what_explain_says() {
    for backend in crate::support::backends() {
        let sandbox = json!({"mode": "non-main", "backend": backend, "workspaceAccess": "ro"});
        let ran = Host::new(json!({"sandbox": sandbox})).doctor();
        assert!(ran.ok, "{}", ran.out);
        assert_eq!(ran.proof("guest"), "nothing got through");
        let allowed = "only what policy allows: fs/read, terminal, reading the workspace";
        assert_eq!(ran.proof("owner in a team"), allowed);
    }
}

#[test]
fn what_a_writable_workspace_leaves_open_is_named_and_a_branch_shuts_it() {
    for backend in crate::support::backends() {
        let sandbox = json!({"mode": "all", "backend": backend, "workspaceAccess": "rw"});
        let host = Host::new(json!({"allow_write": true, "sandbox": sandbox}));
        let repository = Repository::new(&host.path("workspace"));
        let before = repository.fingerprint();
        let ran = host.doctor();
        let open: &[_] = match backend {
            "bubblewrap" => &["only after its turn", "until the next prompt", "cannot check out"],
            "landlock" => &["delete your history", "cannot keep editors'"],
            _ => &["only after its turn", "that are there at its start"],
        };
        open.iter().for_each(|gap| ran.found("warn", gap, "workspaceAccess to \"branch\""));
        assert!(ran.ok && ran.proof("owner").contains("writing the workspace"), "{}", ran.out);

        host.set("agents.probe.sandbox.workspaceAccess", json!("branch"));
        let ran = host.doctor();
        assert!(ran.ok && !open.iter().any(|gap| ran.out.contains(gap)), "{}", ran.out);
        assert_eq!(ran.proof("owner"), "only what policy allows: terminal");
        assert_eq!(repository.fingerprint(), before);
        assert_eq!(repository.sh("git for-each-ref --format='%(refname)'"), "refs/heads/main");
        let kept = fs::read_dir(host.path("branches")).into_iter().flatten().flatten();
        assert_eq!(kept.filter(|entry| entry.path().is_dir()).count(), 0);

        if backend == "landlock" {
            let bind = format!("{0}:{0}:rw", host.path("workspace").display());
            host.set("agents.probe.sandbox.binds", json!([bind]));
            host.doctor().found("FAIL", "writing the workspace", "binds");
        }
    }
}

#[test]
fn a_canary_that_a_guest_reaches_fails() {
    if !has_backend("bubblewrap") {
        return;
    }
    let host = Host::new(json!({}));
    host.set("agents.probe.sandbox.readPaths", json!([host.path("workspace")]));
    host.doctor().found("FAIL", "GOT THROUGH: reading the workspace", "sandbox.readPaths");
}

#[test]
fn blocked_user_namespaces_are_named_and_an_unsandboxed_guest_fails() {
    if !has_backend("bubblewrap") {
        return;
    }
    let blocked = ["bwrap", "--dev-bind", "/", "/", "--unshare-user", "--disable-userns"];
    let host = Host::new(json!({"sandbox": {"backend": "bubblewrap"}}));
    host.set("allow_unsandboxed_guests", json!(true));
    let ran = host.doctor_under(&blocked, 0o600);
    ran.found("", "bubblewrap", "user namespaces");
    ran.found("FAIL", "reading your home", "allow_unsandboxed_guests");
    assert_eq!(
        ran.out.contains("can read RingClaw's tokens"),
        ran.proof("owner").contains("RingClaw's home")
    );

    host.set("allow_unsandboxed_guests", json!(false));
    let ran = host.doctor_under(&blocked, 0o600);
    assert!(ran.ok && ran.proof("guest").starts_with("turned away"), "{}", ran.out);
}

#[test]
fn faults_of_the_config_are_named() {
    let host = Host::new(json!({"full_access": true}));
    host.set("agents.lost.command", json!("/no/such/agent"));
    host.set("heartbeat", json!({}));
    let ran = host.doctor_under(&[], 0o644);
    ran.found("FAIL", "other users can read", "chmod 600");
    ran.found("FAIL", "agents.probe.full_access", "\"full_access_ack\": true");
    ran.found("FAIL", "/no/such/agent", "agents.lost.command");
    ran.found("warn", "heartbeat", "");

    host.configure("{agents: ");
    host.doctor().found("FAIL", "config.json", "");
}

#[test]
fn an_agent_with_no_restricted_mode_is_named() {
    let host = Host::new(json!({"command": "sh", "args": ["-c", NO_RESTRICTED_MODE]}));
    host.doctor().found("warn", "no restricted mode among [\"code\"]", "probe.restricted_mode_id");
    host.set("agents.probe.args", json!(["-c", "exit 1"]));
    host.doctor().found("FAIL", "no session opens", "agents.probe.command");
}

#[test]
fn a_hidden_mcp_server_is_named_until_the_fix_is_made() {
    let host = Host::new(json!({"sandbox": {"mode": "all"}}));
    fs::create_dir(host.path("workspace")).unwrap();
    fs::write(host.path("workspace/.mcp.json"), r#"{"mcpServers": {"My Mail": {"command": "x"}}}"#)
        .unwrap();
    let fix = "\"my-mail__*\" or \"bundle-mcp\" to tools.sandbox.tools.alsoAllow";
    host.doctor().found("warn", "hides the server \"My Mail\"", fix);
    host.set("tools.sandbox.tools.alsoAllow", json!(["my-mail__*"]));
    assert!(!host.doctor().out.contains("My Mail"));
}

#[test]
fn an_agent_that_starts_only_on_the_host_fails_wherever_it_is_confined() {
    if !has_backend("bubblewrap") {
        return;
    }
    let outside = tempfile::NamedTempFile::new().unwrap();
    let script = format!("test -e {} && exec {RINGCLAW} probe-agent", outside.path().display());
    let host = Host::new(json!({"command": "sh", "args": ["-c", script]}));
    let ran = host.doctor();
    assert!(ran.ok && ran.out.contains("a session opens on the host"), "{}", ran.out);
    ran.found("guest", "none is admitted yet; no session opens in bubblewrap", "explain");

    host.set("ringcentral.chat_user_allow.7", json!(["1"]));
    host.set("agents.probe.sandbox.mode", json!("non-main"));
    let ran = host.doctor();
    ran.found("FAIL  guest", "no session opens in bubblewrap", "explain");
    ran.found("FAIL  owner in a team", "no session opens in bubblewrap", "explain");
}
