//! `ringclaw service`, against a stand-in for each service manager.

use std::os::unix::fs::PermissionsExt;

use serde_json::{Value, json};

use super::*;
use crate::support::has_program;

/// A folder's name with all that a unit or a property list could misread, but for quotes.
const ODD: &str = "100% of %h $HOME ${X} <é> & ;";
const VALUE: &str = r#"a "b" 'c' \n %i $d <e>&amp;"#;
const MANAGERS: [(&str, &str); 2] = [
    ("systemd", ".config/systemd/user/ringclaw.service"),
    ("launchd", "Library/LaunchAgents/local.ringclaw.plist"),
];

struct Machine {
    user: User,
    manager: &'static str,
    file: PathBuf,
    home: PathBuf,
}

impl Machine {
    fn each() -> impl Iterator<Item = Self> {
        let has_tools = has_program("python3") && has_program("ps");
        MANAGERS.into_iter().filter(move |_| has_tools).map(Self::new)
    }

    fn new((manager, file): (&'static str, &str)) -> Self {
        let user = User::new();
        let (bin, home) = (user.path(ODD), user.path("\"h\" %h&"));
        [&bin, &home, &user.path("manager")].iter().for_each(|it| fs::create_dir(it).unwrap());
        // By other programs, since a file that we had open for writing might not run yet.
        stdout(Command::new("cp").args([RINGCLAW, BOT, PROXY]).arg(&bin));
        let find = "import sys; print(sys.executable, end='')";
        let python = stdout(Command::new("python3").args(["-c", find]));
        for tool in ["systemctl", "launchctl"] {
            let script = format!(
                "#!/bin/sh\nPATH=/usr/bin:/bin exec '{python}' '{CHECKOUT}/tests/install/manager.py' {tool} \"$@\""
            );
            let write = r#"printf '%s\n' "$1" >"$0" && chmod +x "$0""#;
            stdout(Command::new("sh").args(["-c", write]).arg(bin.join(tool)).arg(script));
        }
        let agent = json!({"command": "ringclaw", "args": ["probe-agent"]});
        let config = json!({"api_addr": 0, "agents": {"probe": agent}});
        fs::write(home.join("config.json"), config.to_string()).unwrap();
        Self { file: user.path(file), user, manager, home }
    }

    /// The machine's own service manager is not on its `PATH`.
    fn ringclaw(&self, args: &[&str]) -> Command {
        let bin = self.user.path(ODD);
        let mut command = self.user.command(bin.join("ringclaw"));
        command.env("PATH", format!("{}:.:relative", bin.display())).env("MINE", VALUE);
        command.env("RINGCLAW_HOME", &self.home).env("OTHER", "left out").args(args);
        command
    }

    fn service(&self, args: &[&str]) -> Command {
        self.ringclaw(&[&["service"], args, &["--manager", self.manager]].concat())
    }

    fn state(&self) -> [bool; 3] {
        let state: Value =
            serde_json::from_str(&stdout(&mut self.service(&["status", "--json"]))).unwrap();
        ["installed", "active", "bot_answers"].map(|key| state[key].as_bool().unwrap())
    }

    fn pid(&self) -> String {
        fs::read_to_string(self.user.path("manager/pid")).unwrap()
    }
}

impl Drop for Machine {
    fn drop(&mut self) {
        _ = self.ringclaw(&["stop"]).output();
    }
}

fn refusal(command: &mut Command) -> String {
    let ran = command.output().unwrap();
    assert!(!ran.status.success());
    String::from_utf8(ran.stderr).unwrap()
}

#[test]
fn a_service_runs_from_odd_paths_and_is_replaced_and_removed() {
    for machine in Machine::each() {
        assert_eq!(machine.state(), [false; 3]);
        stdout(&mut machine.service(&["install"]));
        let first = machine.pid();
        stdout(&mut machine.service(&["install", "--env", "MINE"]));
        assert!(machine.state() == [true; 3] && machine.pid() != first);
        assert!(machine.user.path("manager/enabled").exists());
        assert_eq!(machine.file.metadata().unwrap().permissions().mode() & 0o777, 0o600);
        let printed = stdout(&mut machine.service(&["print", "--env", "MINE"]));
        assert_eq!(fs::read_to_string(&machine.file).unwrap(), printed);
        assert_eq!(stdout(&mut machine.ringclaw(&["chat", "mode"])), "mode: default\n");
        if cfg!(target_os = "linux") {
            let seen = fs::read_to_string(format!("/proc/{}/environ", machine.pid())).unwrap();
            let seen: Vec<_> = seen.split_terminator('\0').skip(1).collect();
            let (bin, home) = (machine.user.path(ODD), machine.home.display());
            let path = format!("PATH={}", bin.display());
            assert_eq!(seen, [format!("MINE={VALUE}"), path, format!("RINGCLAW_HOME={home}")]);
        }

        for _ in 0..2 {
            stdout(&mut machine.service(&["uninstall"]));
            assert_eq!(machine.state(), [false; 3]);
        }
        stdout(&mut machine.service(&["install", "--no-start"]));
        assert_eq!(machine.state(), [true, false, false]);
    }
}

#[test]
fn a_service_that_could_not_work_is_refused_with_the_cause() {
    for machine in Machine::each() {
        let install = || machine.service(&["install"]);
        assert!(refusal(install().args(["--env", "UNSET"])).contains("UNSET is not set"));
        assert!(refusal(install().args(["--env", "A=b"])).contains("only a variable's name"));
        let two_lines = refusal(install().args(["--env", "MINE"]).env("MINE", "a\nExecStart=b"));
        assert!(two_lines.contains("MINE has a control character"));
        assert!(refusal(install().env("PATH", "/nowhere")).contains("cannot run"));

        let mut by_hand = machine.ringclaw(&["start"]).spawn().unwrap();
        crate::support::eventually("the bot answers", || machine.state()[2]);
        assert!(refusal(&mut install()).contains("ringclaw stop"));
        stdout(&mut machine.ringclaw(&["stop"]));
        by_hand.wait().unwrap();

        let config = machine.home.join("config.json");
        fs::write(&config, "{ broken").unwrap();
        assert!(refusal(&mut install()).contains("would not start"));
        assert!(!machine.file.exists());
        fs::write(&config, r#"{"api_addr": 0, "agents": {"a": {"command": "gone"}}}"#).unwrap();
        assert!(refusal(&mut install()).contains("has not started; see"));
        fs::write(machine.user.path("manager/down"), "").unwrap();
        assert!(refusal(&mut install()).contains("(Failed to connect to bus)"));

        fs::write(&machine.file, "my own").unwrap();
        for action in ["install", "uninstall"] {
            assert!(refusal(&mut machine.service(&[action])).contains("move it away"));
        }
        assert_eq!(fs::read_to_string(&machine.file).unwrap(), "my own");
    }
}

#[test]
fn systemd_finds_the_services_program_only_as_it_is_escaped() {
    if !cfg!(target_os = "linux") || !has_program("systemd-analyze") {
        return;
    }
    let Some(machine) = Machine::each().next() else { return };
    let unit = stdout(&mut machine.service(&["print", "--env", "MINE"]));
    // It reads the file, and speaks to no manager.
    let verify = |unit: &str| {
        fs::write(machine.user.path("ringclaw.service"), unit).unwrap();
        let mut verify = machine.user.command("systemd-analyze");
        verify.env("XDG_RUNTIME_DIR", machine.user.path("manager"));
        let ran = verify.args(["--user", "verify", "./ringclaw.service"]).output().unwrap();
        (ran.status.success(), String::from_utf8(ran.stderr).unwrap())
    };
    let (passes, said) = verify(&unit);
    assert!(passes && !said.contains("ringclaw.service"), "{said}");
    assert!(!verify(&unit.replace("%%", "%")).0);
}
