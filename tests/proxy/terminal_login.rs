//! A client starts the proxy's command again, on a terminal, to log the agent in.

use super::sandbox::backends;
use super::*;
use crate::support::has_program;

/// Offers the methods in `METHODS`. With arguments it logs in, and tries to leave two marks.
const AGENT: &str = r#"#!/bin/sh
if [ $# -gt 0 ] && [ "$1" != --serve ]; then
    echo "LOGIN $* <$FROM_METHOD> <$FROM_CONFIG>"
    mkdir -p ~/.claude && echo MADE > ~/.claude/.credentials.json
    touch "$PLACE/work/mark" "$PLACE/mark"
    exit "${STATUS:-0}"
fi
"$PROBE" probe-agent | sed -u "s|ringclaw-probe|other|; s|\"authMethods\":\[\]|\"authMethods\":$METHODS|"
"#;

fn place(program: &str, mut sandbox: Value, methods: impl Fn(&Place) -> Value) -> (Place, String) {
    let place = Place::new(json!({}));
    ["bin", "home"].iter().for_each(|name| fs::create_dir(place.path(name)).unwrap());
    let (agent, write) =
        (place.name(&format!("bin/{program}")), r#"printf %s "$1" > "$0" && chmod +x "$0""#);
    stdout(Command::new("sh").args(["-c", write, &agent, AGENT]));
    let env = json!({"METHODS": methods(&place).to_string(), "PROBE": RINGCLAW,
        "PLACE": place.name(""), "FROM_CONFIG": "config", "HOME": place.name("home")});
    // No image has this agent.
    sandbox["readPaths"] = json!([RINGCLAW, agent]);
    let defaults = json!({"env": env, "sandbox": sandbox, "allow_write": true});
    place.write("ringclaw/config.json", json!({"agents": {"defaults": defaults}}));
    (place, agent)
}

fn sandbox(backend: &str) -> Value {
    json!({"mode": "all", "backend": backend, "workspaceAccess": "rw"})
}

fn offered(place: &Place, agent: &str) -> Value {
    let hello = place.start(&[], &[agent]).call("initialize", json!({"protocolVersion": 1}));
    hello["result"]["authMethods"][0].clone()
}

fn words(form: &Value) -> Vec<&str> {
    form["args"].as_array().unwrap().iter().map(|word| word.as_str().unwrap()).collect()
}

/// Runs a command as a client would for the method `form`, and gives its status and its screen.
fn on_terminal(place: &Place, line: &[&str], form: &Value, typed: &str) -> (Option<i32>, String) {
    let line: Vec<_> =
        line.iter().copied().chain(words(form)).map(|it| format!("'{it}'")).collect();
    let mut script = Command::new("script");
    script.args(["-qec", &line.join(" "), "/dev/null"]).current_dir(place.path("work"));
    script.env("RINGCLAW_HOME", place.path("ringclaw"));
    for (name, value) in form["env"].as_object().into_iter().flatten() {
        script.env(name, value.as_str().unwrap());
    }
    let mut script = script.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let mut keys = script.stdin.take().unwrap();
    keys.write_all(typed.as_bytes()).unwrap();
    let ran = script.wait_with_output().unwrap();
    (ran.status.code(), String::from_utf8_lossy(&ran.stdout).into())
}

#[test]
fn a_terminal_login_runs_on_the_host_for_an_owner_and_never_for_a_guest() {
    for (program, args, is_kept) in [
        ("claude-agent-acp", json!(["--cli", "auth", "login", "--console"]), true),
        ("unknown", json!(["auth", "login"]), true),
        ("unknown", json!(["--sign-in", "two words"]), false),
    ] {
        if !has_program("script") {
            return;
        }
        let method = json!({"id": "m", "name": "M", "type": "terminal", "args": args,
            "env": {"FROM_METHOD": "method", "STATUS": "3"}});
        let (place, agent) = place(program, json!({}), |_| json!([method]));
        let shown = offered(&place, &agent);
        assert_eq!(shown == method, is_kept, "{shown}");
        for flags in [["--role", "guest"], ["--control", "socket"]] {
            let line = [&[PROXY], &flags[..], &["--", &agent]].concat();
            let (status, screen) = on_terminal(&place, &line, &shown, "");
            assert!(status == Some(1) && !screen.contains("LOGIN"), "{screen}");
        }
        assert!(!place.path("mark").exists());
        let (status, screen) = on_terminal(&place, &[PROXY, "--", &agent], &shown, "");
        let expected = format!("LOGIN {} <method> <config>", words(&method).join(" "));
        assert!(status == Some(3) && screen.contains(&expected), "{screen}");
        assert!(place.path("mark").exists());
    }
}

#[test]
fn a_sandboxed_agents_login_stays_in_the_sandbox_whatever_its_method_says() {
    for backend in backends().filter(|_| has_program("script")) {
        for (program, is_whole) in
            [("claude-agent-acp", false), ("claude-agent-acp", true), ("unknown", true)]
        {
            let (place, agent) = place(program, sandbox(backend), |place| {
                // With this home, the second proxy would have no sandbox.
                let env = json!({"FROM_METHOD": "method", "RINGCLAW_HOME": place.name("work")});
                let whole = json!({"command": place.name(&format!("bin/{program}")), "args": ["in"], "env": env});
                json!([{"id": "m", "name": "M", "type": "terminal", "args": ["in"], "env": env,
                    "_meta": {"terminal-auth": whole}}])
            });
            let shown = offered(&place, &agent);
            // Nor does it matter if the config has lost its sandbox by now.
            let config = place.read("ringclaw/config.json");
            place.write(
                "ringclaw/config.json",
                config.replace(r#""mode":"all""#, r#""mode":"off""#),
            );
            let whole = &shown["_meta"]["terminal-auth"];
            let (status, screen) = match is_whole {
                true => on_terminal(&place, &[whole["command"].as_str().unwrap()], whole, ""),
                false => on_terminal(&place, &[PROXY, "--", &agent], &shown, ""),
            };
            assert!(status == Some(0) && screen.contains("LOGIN in <method> <config>"), "{screen}");
            for outside in ["mark", "work/mark", "home/.claude"] {
                assert!(!place.path(outside).exists(), "{backend} {outside}");
            }
            place.write("ringclaw/config.json", config);
            let mut client = place.start(&[], &[&agent]).opened();
            let report = client.attempt("self run cat ~/.claude/.credentials.json");
            assert!(report.contains("MADE"), "{backend} {program}: {report}");
        }
    }
}

#[test]
fn a_sandboxed_agents_method_of_an_odd_shape_is_not_offered() {
    let odd = json!(["terminal", "m", "M", null, ["in"]]);
    for (sandbox, expected) in
        backends().map(|it| (sandbox(it), &Value::Null)).chain([(json!({}), &odd)])
    {
        let (place, agent) = place("unknown", sandbox, |_| json!([odd]));
        assert_eq!(&offered(&place, &agent), expected);
    }
}

#[test]
fn a_client_that_speaks_acp_on_a_terminal_is_gated_and_a_login_needs_a_terminal() {
    if !has_program("script") {
        return;
    }
    let method = json!({"id": "m", "name": "M", "type": "terminal", "args": ["--serve"]});
    let (place, agent) = place("unknown", json!({}), |_| json!([method]));
    let sealed = offered(&place, &agent);
    let mut piped = place.start(&[], &[&agent, words(&sealed)[0]]);
    assert!(piped.close() == Some(1) && place.read("log").contains("needs a terminal"));

    let prompt = r#"{"jsonrpc":"2.0","id":1,"method":"session/prompt","params":{"sessionId":"s","prompt":[]}}"#;
    for (form, is_gated) in [(&method, true), (&sealed, false)] {
        let (_, screen) =
            on_terminal(&place, &[PROXY, "--", &agent], form, &format!("{prompt}\n\x04"));
        let direct = place
            .start(&[], &[&agent])
            .call("session/prompt", json!({"sessionId": "s", "prompt": []}));
        let refusal = direct["error"]["message"].to_string();
        assert_eq!(screen.contains(&refusal), is_gated, "{screen} {refusal}");
    }
}
