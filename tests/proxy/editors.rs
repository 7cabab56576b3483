//! What an editor's user had without the proxy: further folders, a list of sessions, and output.

use std::os::unix::fs::PermissionsExt;

use super::sandbox::{backends, with};
use super::*;
use crate::repository::Repository;

/// An agent that says what the test tells it to, and tells the test all else that it hears.
const PUPPET: &[&str] = &[
    "sh",
    "-c",
    r#"while read -r line; do case $line in
        *'"_say"'*) line=${line#*'"params":'}; printf '%s\n' "${line%?}";;
        *) printf '{"jsonrpc":"2.0","method":"_heard","params":{"frame":%s}}\n' "$line";;
    esac; done"#,
];

impl Client {
    fn say(&mut self, mut frame: Value) {
        frame["jsonrpc"] = "2.0".into();
        let order = json!({"jsonrpc": "2.0", "method": "_say", "params": frame});
        writeln!(self.proxy.stdin.as_ref().unwrap(), "{order}").unwrap();
    }

    fn heard(&mut self) -> Value {
        let mut frame = self.next();
        assert_eq!(frame["method"], "_heard", "{frame}");
        frame["params"]["frame"].take()
    }

    /// Has the puppet give `result` for a request. Gives the params that it got, and our result.
    fn exchange(
        &mut self,
        method: &str,
        params: Value,
        result: impl Fn(&Value) -> Value,
    ) -> (Value, Value) {
        self.send(method, params);
        let params = self.heard()["params"].take();
        self.say(json!({"id": 1, "result": result(&params)}));
        (params, self.next()["result"].take())
    }

    /// Opens the session `s`, and gives the params that the puppet got.
    fn open_with(&mut self, further: &[String]) -> Value {
        let params = json!({"cwd": self.cwd, "mcpServers": [], "additionalDirectories": further});
        self.exchange("session/new", params, |_| json!({"sessionId": "s"})).0
    }

    /// The puppet's own request in the session `s`.
    fn ask(&mut self, method: &str, mut params: Value) -> Value {
        params["sessionId"] = "s".into();
        self.say(json!({"id": "own", "method": method, "params": params}));
        self.heard()["result"].take()
    }

    fn show(&mut self, content: Value) -> Value {
        let update =
            json!({"sessionUpdate": "tool_call_update", "toolCallId": "c", "content": content});
        self.say(
            json!({"method": "session/update", "params": {"sessionId": "s", "update": update}}),
        );
        self.shown()
    }

    fn shown(&mut self) -> Value {
        self.next()["params"]["update"]["content"].take()
    }
}

fn text(text: &str) -> Value {
    json!([{"type": "content", "content": {"type": "text", "text": text}}])
}

#[test]
fn a_further_folder_is_readable_or_the_request_names_the_key() {
    for backend in backends() {
        let other = tempfile::tempdir().unwrap();
        fs::write(other.path().join("file"), "CANARY").unwrap();
        let other = [other.path().to_str().unwrap().to_owned()];
        for is_shown in [true, false] {
            let paths = if is_shown { &other[..] } else { &[] };
            let place =
                with(backend, json!({"mode": "all", "workspaceAccess": "ro", "readPaths": paths}));
            let mut client = place.start(&[], PUPPET);
            if is_shown {
                let inside = client.open_with(&other)["additionalDirectories"][0].take();
                let path = format!("{}/file", inside.as_str().unwrap());
                assert_eq!(
                    client.ask("fs/read_text_file", json!({"path": path}))["content"],
                    "CANARY"
                );
            } else {
                let params = json!({"cwd": client.cwd, "additionalDirectories": other});
                let refusal = client.call("session/new", params)["error"]["message"].to_string();
                assert!(refusal.contains("sandbox.readPaths"), "{refusal}");
            }
        }
        let place = with(backend, json!({"mode": "all", "workspaceAccess": "none"}));
        let params =
            json!({"cwd": place.path("work"), "additionalDirectories": [place.path("work")]});
        let refusal = place.start(&[], PUPPET).call("session/new", params).to_string();
        assert!(refusal.contains("sandbox.workspaceAccess"), "{refusal}");
    }
}

#[test]
fn sessions_are_listed_under_the_folder_that_the_client_knows() {
    for backend in backends() {
        for access in ["none", "branch", "ro"] {
            let place = with(backend, json!({"mode": "all", "workspaceAccess": access}));
            Repository::new(&place.path("work"));
            let mut client = place.start(&["--allow-write"], PUPPET);
            let runs_in = client.open_with(&[])["cwd"].take();
            let sessions = |cwd: &Value| json!({"sessions": [{"sessionId": "s", "cwd": cwd}]});
            let known = json!(place.path("work"));
            let (asked, found) =
                client.exchange("session/list", json!({"cwd": known}), |_| sessions(&runs_in));
            assert_eq!(asked["cwd"], runs_in, "{backend} {access}");
            assert_eq!(found, sessions(&known), "{backend} {access}");
            let (_, found) = client.exchange("session/list", json!({}), |_| sessions(&runs_in));
            assert_eq!(found, sessions(&known), "{backend} {access}");
        }
    }
}

#[test]
fn a_tool_call_shows_the_output_of_the_keepers_terminal_as_it_comes() {
    let place = Place::new(json!({}));
    nix::unistd::mkfifo(&place.path("work/next"), nix::sys::stat::Mode::S_IRWXU).unwrap();
    let mut client = place.start(&[], PUPPET);
    client.open_with(&[]);
    let mut terminal = client.ask("terminal/create", json!({"command": "cat next; cat next"}));
    terminal["type"] = "terminal".into();
    assert_eq!(client.show(json!([terminal])), text("```\n\n```"));
    place.write("work/next", "one\n");
    assert_eq!(client.shown(), text("```\none\n```"));

    // The agent's own words now stand there, and later output must not replace them.
    assert_eq!(client.show(text("done")), text("done"));
    place.write("work/next", "```\n");
    client.ask("terminal/wait_for_exit", terminal.clone());
    client.ask("terminal/release", terminal.clone());
    assert_eq!(client.show(json!([terminal])), text("````\none\n```\n````"));

    let for_display = json!([{"type": "terminal", "terminalId": "the-clients-own"}]);
    assert_eq!(client.show(for_display.clone()), for_display);
}

#[test]
fn a_command_that_is_a_files_path_runs_whatever_its_letters() {
    let place = Place::new(json!({}));
    let mut client = place.probe(&[]);
    fs::create_dir(place.path("work/my tools (it's $new)")).unwrap();
    let script = "my tools (it's $new)/build";
    place.write(&format!("work/{script}"), "echo ran >> log");
    fs::set_permissions(place.path("work").join(script), fs::Permissions::from_mode(0o755))
        .unwrap();
    let mut puppet = place.start(&[], PUPPET);
    puppet.open_with(&[]);
    for command in [place.name(&format!("work/{script}")), format!("./{script}")] {
        let terminal = puppet.ask("terminal/create", json!({"command": command}));
        assert_eq!(puppet.ask("terminal/wait_for_exit", terminal)["exitCode"], 0);
    }
    client.attempt("run /bin/echo line >> log");
    assert_eq!(place.read("work/log"), "ran\nran\nline\n");
}
