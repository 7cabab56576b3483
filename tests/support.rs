//! What the end-to-end tests share.
#![cfg(test)]

use std::fs;
use std::io::Write;
use std::process::Command;
use std::sync::LazyLock;
use std::time::{Duration, Instant};

pub(crate) const CHECKOUT: &str = env!("CARGO_MANIFEST_DIR");
pub(crate) const RINGCLAW: &str = env!("CARGO_BIN_EXE_ringclaw");
pub(crate) const BOT: &str = env!("CARGO_BIN_EXE_ringclaw-bot");
pub(crate) const PROXY: &str = env!("CARGO_BIN_EXE_ringclaw-proxy");

/// What the bot logs once it has started. One word would not do: a refusal says "already".
pub(crate) const READY: &str = "ready; talk with";

/// What a test that clears the environment puts back, so that `tests/schema` sees its frames.
pub(crate) fn tapes() -> impl Iterator<Item = (std::ffi::OsString, std::ffi::OsString)> {
    std::env::vars_os().filter(|(name, _)| name == "RINGCLAW_TEST_TAPES")
}

/// Waits for another process. The limit only keeps a failure from hanging.
#[track_caller]
pub(crate) fn eventually(what: &str, mut done: impl FnMut() -> bool) {
    let start = Instant::now();
    while !done() {
        assert!(start.elapsed() < Duration::from_secs(60), "never happened: {what}");
        std::thread::sleep(Duration::from_millis(5));
    }
}

/// A zombie does not count: not every container has an init that reaps it.
pub(crate) fn is_running(pid: &str) -> bool {
    fs::read_to_string(format!("/proc/{}/stat", pid.trim()))
        .is_ok_and(|stat| !stat.contains(") Z "))
}

/// Builds the default image from these very programs, if `scripts/with-engine` has an engine for us.
static HAS_IMAGE: LazyLock<bool> = LazyLock::new(|| {
    std::env::var_os("RINGCLAW_TEST_ENGINE").is_some_and(|_| {
        let home = tempfile::tempdir().unwrap();
        let probe = serde_json::json!({"command": RINGCLAW, "sandbox": {"backend": "podman"}});
        let config = serde_json::json!({"agents": {"probe": probe}});
        fs::write(home.path().join("config.json"), config.to_string()).unwrap();
        let build = ["sandbox", "image", "--agent", "probe", "--base", "ringclaw-test-base"];
        stdout(Command::new(RINGCLAW).args(build).env("RINGCLAW_HOME", home.path()))
            .contains("Built")
    })
});

/// The backends that run the host's own programs.
pub(crate) fn native_backends() -> impl Iterator<Item = &'static str> {
    ["bubblewrap", "landlock"].into_iter().filter(|backend| has_backend(backend))
}

pub(crate) fn engines() -> impl Iterator<Item = &'static str> {
    ["docker", "podman"].into_iter().filter(|backend| has_backend(backend))
}

pub(crate) fn backends() -> impl Iterator<Item = &'static str> {
    native_backends().chain(engines())
}

/// Whether this machine can run a sandbox backend. If not, that is said aloud, and CI fails.
pub(crate) fn has_backend(backend: &str) -> bool {
    let works = match backend {
        "docker" | "podman" => *HAS_IMAGE,
        "bubblewrap" => {
            let trial = ["--unshare-all", "--ro-bind", "/", "/", "--proc", "/proc", "true"];
            // It fails if a container of another test ends meanwhile.
            (0..5).any(|_| {
                Command::new("bwrap").args(trial).output().is_ok_and(|ran| ran.status.success())
            })
        }
        _ => {
            let bounds = r#"{"mounts": [{"source": "/", "target": "/", "access": "read"}], "gateway_port": 1}"#;
            let ran =
                Command::new(PROXY).args(["--warden", bounds, "--", "true"]).output().unwrap();
            !String::from_utf8_lossy(&ran.stderr).contains("Landlock ABI 4 is not available")
        }
    };
    needs(backend, works)
}

/// The same for any backend, which is what a guest needs.
pub(crate) fn has_sandbox() -> bool {
    has_backend("bubblewrap") || has_backend("landlock")
}

/// The same for a program.
pub(crate) fn has_program(name: &str) -> bool {
    needs(name, Command::new(name).arg("--version").output().is_ok())
}

fn needs(what: &str, works: bool) -> bool {
    assert!(works || std::env::var_os("CI").is_none(), "CI needs {what}");
    if !works {
        // Past the test harness, which would swallow it.
        _ = writeln!(std::io::stderr(), "SKIPPED: a test needs {what}, which this machine lacks");
    }
    works
}

/// What a command that must succeed prints.
#[track_caller]
pub(crate) fn stdout(command: &mut Command) -> String {
    let ran = command.output().unwrap();
    let [out, err] = [&ran.stdout, &ran.stderr].map(|bytes| String::from_utf8_lossy(bytes));
    assert!(ran.status.success(), "{command:?}\n{out}{err}");
    out.into()
}

/// Moves the clock that grants and challenges run on, as a suspend of the machine does.
pub(crate) struct Suspend(tempfile::TempDir);

impl Suspend {
    pub(crate) fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let source = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/suspend.c");
        let mut compile = Command::new("cc");
        compile.args(["-shared", "-fPIC", "-Wall", "-Werror", source, "-o", "suspend.so", "-ldl"]);
        assert!(compile.current_dir(&folder).status().unwrap().success());
        Self(folder)
    }

    /// For the program whose clock it is.
    pub(crate) fn variables(&self) -> [(&'static str, std::path::PathBuf); 4] {
        [
            ("LD_PRELOAD", self.0.path().join("suspend.so")),
            ("SUSPENDED", self.0.path().join("slept")),
            ("ELAPSED", self.0.path().join("elapsed")),
            ("DATED", self.0.path().join("dated")),
        ]
    }

    pub(crate) fn pass(&self, time: Duration) {
        self.lengthen("slept", time);
    }

    /// Moves every clock, the time of day and that of timers too.
    pub(crate) fn pass_awake(&self, time: Duration) {
        self.lengthen("elapsed", time);
    }

    /// Moves only the time of day, and gives how far ahead that now is, in seconds.
    #[cfg(target_os = "linux")]
    pub(crate) fn pass_date(&self, time: Duration) -> u64 {
        self.lengthen("dated", time);
        fs::metadata(self.0.path().join("dated")).unwrap().len()
    }

    fn lengthen(&self, name: &str, time: Duration) {
        let path = self.0.path().join(name);
        let file = fs::File::options().append(true).create(true).open(path).unwrap();
        file.set_len(file.metadata().unwrap().len() + time.as_secs()).unwrap();
    }
}

/// A script that passes for Claude, as far as opening a session goes.
#[cfg(target_os = "linux")]
pub(crate) const AGENT: &str = r#"#!/bin/sh
[ "$1" != --cli ] || { mkdir -p ~/.claude; exec touch ~/.claude/.credentials.json; }
while read -r line; do
    id=$(printf %s "$line" | sed -E 's/.*"id":([^,}]*).*/\1/')
    printf '{"jsonrpc":"2.0","id":%s,"result":{"protocolVersion":1,"sessionId":"s",' "$id"
    case $line in *set_mode*) echo '"_meta":{}}}'; continue;; esac
    echo '"modes":{"currentModeId":"default","availableModes":[{"id":"default"},{"id":"plan"}]}}}'
done"#;
