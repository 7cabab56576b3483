//! The systemd unit's command, with as few variables as systemd gives it.

use std::os::unix::fs::symlink;
use std::process::{Child, Stdio};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::json;

use super::*;
use crate::support::{READY, eventually, has_backend, is_running};

const NODE: &str = "versions/node/v22.0.0";

/// `ExecStart`, read as systemd reads it.
fn exec_start(user: &User) -> Command {
    let unit = include_str!("../../scripts/ringclaw.service").replace("\\\n", " ");
    let line = unit.lines().find_map(|line| line.strip_prefix("ExecStart=")).unwrap();
    let (program, script) = line.strip_suffix('\'').unwrap().split_once(" -c '").unwrap();
    assert!(!script.replace("$$", "").contains(['$', '%', '\\', '\'']), "systemd would change it");
    let mut command = user.command(program);
    command.args(["-c", &script.replace("$$", "$")]).stdin(Stdio::null());
    command
}

/// A user with RingClaw in `bin`, and an agent that npm installed under nvm in the folder `nvm`.
fn installed(bin: &str, nvm: &str, backend: &str) -> User {
    let user = User::new();
    // The stand-in for node is a shell, so no other node can run the agent.
    let script = r#"
        mkdir -p .ringclaw "$1" "$2/$NODE/bin" "$2/$NODE/lib/node_modules/agent"
        echo 'PATH=$NVM_DIR/'"$NODE"'/bin:$PATH' >"$2/nvm.sh"
        cd "$2/$NODE"
        cp /bin/sh bin/node
        ln -s ../lib/node_modules/agent/index.js bin/agent
        cd lib/node_modules/agent
        cp "$RINGCLAW" .
        printf '%s\n' '#!/usr/bin/env node' 'exec "$(dirname "$(realpath "$0")")/ringclaw" probe-agent' >index.js
        chmod +x index.js
    "#;
    let mut install = user.command("sh");
    stdout(
        install
            .args(["-ec", script, "sh", bin, nvm])
            .envs([("NODE", NODE), ("RINGCLAW", RINGCLAW)]),
    );
    symlink(BOT, user.path(bin).join("ringclaw-bot")).unwrap();
    let agent = json!({"command": "agent", "sandbox": {"mode": "off", "backend": backend}});
    let config = json!({"api_addr": 0, "agents": {"agent": agent}});
    fs::write(user.path(".ringclaw/config.json"), config.to_string()).unwrap();
    user
}

/// Ends the bot if the test fails.
struct Service(Child);

impl Drop for Service {
    fn drop(&mut self) {
        _ = self.0.kill();
        _ = self.0.wait();
    }
}

#[test]
fn the_unit_finds_an_agent_of_nvms_for_an_owner_and_in_each_sandbox() {
    for (bin, nvm, backend) in
        [(".cargo/bin", ".nvm", "bubblewrap"), (".local/bin", ".config/nvm", "landlock")]
    {
        let user = installed(bin, nvm, backend);
        let log = fs::File::create(user.path("log")).unwrap();
        let mut bot = Service(exec_start(&user).stderr(log).spawn().unwrap());
        eventually("the bot is ready", || {
            let log = fs::read_to_string(user.path("log")).unwrap();
            assert!(bot.0.try_wait().unwrap().is_none(), "{log}");
            log.contains(READY)
        });
        let say = |who, text| stdout(user.command(RINGCLAW).args(["chat", "--as", who, text]));
        let agent = say("owner", "pid").replace("pid:", "");
        assert!(is_running(&agent));
        if has_backend(backend) {
            assert_eq!(say("guest", "mode"), "mode: plan\n");
            assert!(say("guest", "/status").contains(backend));
        }

        // systemd signals the process that it started, and restarts it only after a failure.
        kill(Pid::from_raw(bot.0.id().cast_signed()), Signal::SIGTERM).unwrap();
        assert!(bot.0.wait().unwrap().success() && !is_running(&agent));
    }
}

#[test]
fn without_nvms_script_that_agent_is_not_found_and_the_unit_fails() {
    let user = installed(".cargo/bin", ".nvm", "auto");
    fs::remove_file(user.path(".nvm/nvm.sh")).unwrap();
    let ran = exec_start(&user).output().unwrap();
    let said = String::from_utf8_lossy(&ran.stderr);
    assert!(!ran.status.success() && said.contains("cannot find \"agent\""), "{said}");
}
