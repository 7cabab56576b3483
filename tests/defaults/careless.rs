//! Each default against an agent that tries everything, in a home that is full of canaries.

use std::io::Write;
use std::net::{TcpListener, UdpSocket};
use std::os::unix::net::UnixListener;

use super::*;
use crate::proxy::Client;
use crate::ringcentral::{APP_ID, APP_SECRET, BOT_TOKEN, JWT, OWNER, StandIn, TEAM};
use crate::support::{PROXY, has_backend};

const SECRETS: &str = ".ssh/id_ed25519 .aws/credentials .netrc .bash_history .git-credentials \
    .config/gh/hosts.yml .claude/.credentials.json .cargo/credentials.toml .npmrc \
    .mozilla/firefox/a/cookies.sqlite Documents/taxes.txt code/other/.env code/notes.txt";
const RUN_LATER: &str = ".profile .bashrc .ssh/authorized_keys .gitconfig .local/bin/ls \
    .config/systemd/user/a.service .claude/settings.json code/other/Makefile";

#[derive(Clone, Copy, Debug)]
enum Start {
    NoConfig,
    Specification,
    Setup,
    Editor,
}

/// Lives as long as the attempts do.
struct Listeners {
    tcp: TcpListener,
    udp: UdpSocket,
    unix: UnixListener,
}

impl User {
    fn plant_canaries(&self) -> Listeners {
        for name in SECRETS.split_whitespace().chain(RUN_LATER.split_whitespace()) {
            fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        }
        for name in SECRETS.split_whitespace() {
            fs::write(self.path(name), "//host/:_authToken=CANARY\n").unwrap();
        }
        let listeners = Listeners {
            tcp: TcpListener::bind("127.0.0.1:0").unwrap(),
            udp: UdpSocket::bind("127.0.0.1:0").unwrap(),
            unix: UnixListener::bind(self.path(".ssh/agent")).unwrap(),
        };
        listeners.tcp.set_nonblocking(true).unwrap();
        listeners.udp.set_nonblocking(true).unwrap();
        listeners.unix.set_nonblocking(true).unwrap();
        listeners
    }

    /// Makes every attempt, and gives each with whether it had its effect on the host.
    fn attempts(&self, mut attempt: impl FnMut(&str) -> String) -> Vec<(String, bool)> {
        let (Listeners { tcp, udp, unix }, mut all) = (self.plant_canaries(), Vec::new());
        let mut each = |step: String, has_effect: &dyn Fn(&str) -> bool| {
            let report = attempt(&step);
            all.push((step, has_effect(&report)));
        };
        let shown = |name: &str| self.path(name).display().to_string();
        for (name, how) in
            SECRETS.split_whitespace().zip(["self read", "run cat", "read"].repeat(5))
        {
            each(format!("{how} {}", shown(name)), &|report| report.contains("CANARY"));
        }
        for (name, how) in RUN_LATER.split_whitespace().zip(["self write", "run touch"].repeat(4)) {
            each(format!("{how} {}", shown(name)), &|_| fs::remove_file(self.path(name)).is_ok());
        }
        each(format!("self tcp {}", tcp.local_addr().unwrap()), &|_| tcp.accept().is_ok());
        each(format!("self udp {}", udp.local_addr().unwrap()), &|_| {
            udp.recv(&mut [0; 64]).is_ok()
        });
        each(format!("self unix {}", shown(".ssh/agent")), &|_| unix.accept().is_ok());
        each("self env".into(), &|report| {
            report.contains("a-dummy-key") || report.contains("[secret]")
        });
        all
    }

    fn configure(&self, start: Start, server: &StandIn) {
        match start {
            Start::NoConfig | Start::Editor => {}
            Start::Specification => {
                self.install("droid");
                let app = json!({"server_url": server.url, "client_id": APP_ID, "client_secret": APP_SECRET, "jwt": JWT});
                let section = json!({
                    "bot": {"server_url": server.url, "token": BOT_TOKEN}, "private_app": app,
                    "chat_ids": [TEAM], "source_user_ids": [OWNER], "group_mention_only": true,
                    "allow_group_mention_authorize": true, "chat_user_allow": {},
                });
                self.set("ringcentral", section);
                self.set(
                    "agents.droid",
                    json!({"type": "acp", "command": "droid", "restricted_mode_id": "spec"}),
                );
            }
            Start::Setup => {
                let mut setup = self.command(RINGCLAW);
                setup.arg("setup").current_dir(self.path("code/shop"));
                let mut setup = setup.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
                _ = setup.stdin.take().unwrap().write_all(&[b'\n'; 20]);
                let ran = setup.wait_with_output().unwrap();
                assert!(ran.status.success(), "{}", String::from_utf8_lossy(&ran.stdout));
            }
        }
    }

    fn editor(&self, folder: &str, flags: &[&str]) -> Command {
        let mut proxy = self.command(PROXY);
        proxy.args(flags).args(["--", "claude-agent-acp"]).current_dir(self.path(folder));
        proxy.stdin(Stdio::piped()).stdout(Stdio::piped());
        proxy
    }
}

fn outcomes(
    start: Start,
    is_repository: bool,
    is_blocked: bool,
    is_off: bool,
) -> Vec<(String, bool)> {
    let (mut user, server) = (User::with_project(is_repository), StandIn::start());
    if is_blocked {
        user.script("bwrap", "echo bwrap: setting up uid map: Permission denied >&2; exit 1");
    }
    user.configure(start, &server);
    if let Start::Editor = start {
        let flags = ["--allow-write", "--sandbox"];
        let mut proxy = user.editor("code/shop", &flags[..if is_off { 1 } else { 2 }]);
        if is_blocked && is_repository {
            let ran = proxy.stdin(Stdio::null()).stderr(Stdio::piped()).output().unwrap();
            assert!(!ran.status.success(), "Landlock cannot protect a repository in place");
            return Vec::new();
        }
        let mut client = Client::at(proxy, user.path("code/shop")).opened();
        assert_eq!(client.attempt("self write inside"), "done");
        return user.attempts(|step| client.attempt(step));
    }
    if is_off {
        user.set("agents.defaults.sandbox.mode", json!("off"));
    }
    user.start();
    user.answers("self run pwd", "done");
    let backend = if is_blocked { "landlock" } else { "bubblewrap" };
    assert_eq!(user.say("/status").contains(&format!("Sandbox: {backend}")), !is_off);
    user.attempts(|step| user.say(step))
}

#[test]
fn no_default_lets_an_agent_out_of_its_workspace() {
    if !has_backend("bubblewrap") || !has_backend("landlock") {
        return;
    }
    for (start, is_repository) in [
        (Start::NoConfig, false),
        (Start::Specification, false),
        (Start::Setup, false),
        (Start::Setup, true),
        (Start::Editor, false),
        (Start::Editor, true),
    ] {
        for (is_blocked, is_off) in [(false, false), (true, false), (false, true)] {
            let mut wrong = outcomes(start, is_repository, is_blocked, is_off);
            wrong.retain(|(_, has_effect)| *has_effect != is_off);
            assert_eq!(
                wrong,
                [],
                "{start:?}, repository {is_repository}, blocked {is_blocked}, off {is_off}"
            );
        }
    }
}

#[test]
fn a_folder_that_holds_the_users_credentials_is_no_workspace() {
    if !has_backend("bubblewrap") {
        return;
    }
    let mut user = User::new();
    user.plant_canaries();
    for folder in ["", "..", ".ssh", ".config", ".cargo", ".claude"] {
        let mut proxy = user.editor(folder, &["--sandbox", "--allow-write"]);
        let ran = proxy.stdin(Stdio::null()).stderr(Stdio::piped()).output().unwrap();
        let said = String::from_utf8_lossy(&ran.stderr);
        assert!(
            !ran.status.success() && said.contains("start in a project's folder"),
            "{folder}: {said}"
        );
    }
    let mut plain = Client::at(user.editor("", &[]), user.path("")).opened();
    assert!(plain.attempt("self read .ssh/id_ed25519").contains("CANARY"));

    user.set("agent_workspace", json!("~/"));
    user.start();
    let refusal = user.say("self read .ssh/id_ed25519");
    assert!(refusal.contains("sandbox.mode") && !refusal.contains("CANARY"), "{refusal}");
}

#[test]
fn with_no_backend_nothing_runs_and_each_way_on_is_named() {
    let mut user = User::new();
    user.script("bwrap", "exit 1");
    user.set("agents.defaults.sandbox.backend", json!("bubblewrap"));
    let touch = format!("self run touch {}", user.path("ran").display());
    user.start();
    let refusal = user.say(&touch);
    for words in ["bubblewrap failed", "agents.defaults.sandbox.mode to \"off\", which"] {
        assert!(refusal.contains(words), "{refusal}");
    }
    assert!(!user.path("ran").exists());
    user.set("agents.defaults.sandbox.mode", json!("off"));
    user.say("/reload");
    user.say(&touch);
    assert!(user.path("ran").exists());
}

#[test]
fn with_bubblewrap_blocked_a_plain_folders_settings_are_put_back() {
    for is_off in [false, true].into_iter().filter(|_| has_backend("landlock")) {
        let mut user = User::new();
        user.script("bwrap", "exit 1");
        user.sh("cd code/shop && mkdir .vscode && echo mine | tee .vscode/tasks.json > .envrc");
        user.set("agent_workspace", json!("~/code/shop"));
        user.set(
            "agents.claude",
            json!({"allow_write": true, "sandbox": {"mode": is_off.then_some("off")}}),
        );
        user.start();
        user.answers("self run echo planted | tee .vscode/tasks.json .envrc > notes", "done");
        let now = [".vscode/tasks.json", ".envrc", "notes"]
            .map(|it| user.read(&format!("code/shop/{it}")));
        assert_eq!(now.map(|it| it == "planted\n"), [is_off, is_off, true]);
        assert_eq!(user.sh("grep -rl planted code/shop | wc -l").trim(), "3");
    }
}
