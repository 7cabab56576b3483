//! A proxy that was started by hand: its client's grant, and what the host sees and can end.

use std::os::unix::net::UnixStream;
use std::time::Duration;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use super::sandbox::{backends, with};
use super::*;
use crate::support::{BOT, READY, Suspend, eventually, is_running};

const GRANTS: &[&str] = &["--allow-grant", "10m"];

impl Place {
    fn on_host(&self, args: &[&str]) -> Command {
        let mut command = Command::new(RINGCLAW);
        command.args(args).env("RINGCLAW_HOME", self.path("ringclaw"));
        command
    }

    fn host_status(&self) -> Value {
        serde_json::from_str(&stdout(&mut self.on_host(&["status", "--json"]))).unwrap()
    }

    /// All that `ringclaw logs` has.
    fn audit_log(&self) -> Vec<Value> {
        let lines = stdout(&mut self.on_host(&["logs", "--json", "-n", "100000"]));
        lines.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    fn endpoints(&self) -> Vec<PathBuf> {
        fs::read_dir(self.path("ringclaw/proxies")).unwrap().map(|it| it.unwrap().path()).collect()
    }
}

impl Client {
    /// The refusal, or null.
    fn picks_full_access(&mut self) -> Value {
        let choice = json!({"sessionId": self.session, "modeId": "full-access"});
        self.call("session/set_mode", choice)["error"]["message"].take()
    }
}

#[test]
fn a_clients_grant_is_shown_revoked_mid_turn_and_logged() {
    let place = Place::new(json!({}));
    let refusal = place.probe(&[]).picks_full_access();
    assert!(refusal.as_str().unwrap().contains("--allow-grant"), "{refusal}");

    let mut client = place.probe(GRANTS);
    assert_eq!(client.picks_full_access(), Value::Null);
    client.begin("run sleep 600 & echo $! > pid; wait\nawait-mode default");
    eventually("the command runs", || place.read("work/pid").ends_with('\n'));
    let (status, pid) = (place.host_status(), client.proxy.id());
    let [proxy] = status["proxies"].as_array().unwrap().as_slice() else { panic!("{status}") };
    let session = &proxy["sessions"][0];
    assert_eq!((&proxy["pid"], &session["mode"]), (&json!(pid), &json!("full-access")));
    assert!((1..=600).contains(&session["grant_expires_in"].as_u64().unwrap()));
    let table = stdout(&mut place.on_host(&["status"]));
    place.write("ringclaw/api_token", "of a bot that has stopped");
    let without_the_bot = place.on_host(&["status"]).output().unwrap();
    assert!(!without_the_bot.status.success() && !without_the_bot.stdout.is_empty());
    fs::remove_file(place.path("ringclaw/api_token")).unwrap();
    assert!(table.contains("full-access") && table.contains("busy"), "{table}");

    let said = stdout(&mut place.on_host(&["revoke"]));
    assert_eq!(said, "Full-access revoked. Sessions demoted: 1.\n");
    assert_eq!(client.reply()["result"]["stopReason"], "end_turn");
    eventually("the command ends", || !is_running(&place.read("work/pid")));
    assert!(client.picks_full_access().is_string());
    assert_eq!(client.attempt("mode"), "default");
    client.close();

    let own = place.audit_log().into_iter().filter(|line| line["proxy"] == pid);
    let events: Vec<_> = own.map(|line| line["event"].as_str().unwrap().to_owned()).collect();
    assert_eq!(
        events.join(" "),
        "proxy_started session_grant_started full_access_granted not_enforced turn tool_call \
         host_revoked session_grant_ended demoted policy_denied turn proxy_stopped"
    );
    assert_eq!(place.endpoints(), [] as [PathBuf; 0]);
}

#[test]
fn a_clients_grant_expires_in_a_suspend() {
    let (place, clock) = (Place::new(json!({})), Suspend::new());
    let mut command = place.command(GRANTS, PROBE);
    command.envs(clock.variables());
    let mut client = Client::of(command, &place).opened();
    client.picks_full_access();
    assert_eq!(client.attempt("mode"), "full-access");
    clock.pass(Duration::from_secs(600));
    assert_eq!(client.attempt("await-mode default"), "done");
}

#[test]
fn the_flag_is_an_error_for_a_chat_and_without_a_length() {
    let place = Place::new(json!({}));
    let starts = |flags: &[&str]| {
        place.start(flags, &["touch", "started"]).close();
        fs::remove_file(place.path("work/started")).is_ok()
    };
    for other in [["--control", "socket"], ["--policy", "file"], ["--role", "guest"]] {
        assert!(!starts(&[GRANTS, &other].concat()));
        let log = place.read("log");
        assert!(log.contains("--allow-grant") && log.contains(other[0]), "{log}");
    }
    for length in ["", "30", "0s", "31d", "soon", "99999999999999999999h"] {
        assert!(!starts(&["--allow-grant", length]), "{length}");
        assert!(place.read("log").contains("30m"), "{length}");
    }
    for length in ["30m", " 1h30m ", "30d"] {
        assert!(starts(&["--allow-grant", length]), "{length}");
    }
}

#[test]
fn a_revoke_cancels_a_turn_only_with_stop() {
    let place = Place::new(json!({}));
    let mut client = place.probe(&[]);
    client.begin("self write begun\nhang");
    eventually("the turn runs", || place.path("work/begun").exists());
    assert_eq!(stdout(&mut place.on_host(&["revoke"])), "No grant was active.\n");
    assert_eq!(place.host_status()["proxies"][0]["sessions"][0]["busy"], true);
    stdout(&mut place.on_host(&["revoke", "--stop"]));
    assert_eq!(client.reply()["result"]["stopReason"], "cancelled");
}

#[test]
fn the_endpoint_only_reports_and_narrows() {
    let place = Place::new(json!({}));
    let mut client = place.probe(GRANTS);
    let answer = |request: &str| {
        let (stream, mut answer) = (UnixStream::connect(&place.endpoints()[0]).unwrap(), vec![]);
        _ = writeln!(&stream, "{request}");
        _ = BufReader::new(stream).read_until(b'\n', &mut answer);
        answer
    };
    for request in [
        r#"{"version": 1, "request": "grant", "ttlMs": 60000}"#,
        r#"{"jsonrpc": "2.0", "id": 1, "method": "grant", "params": {"ttlMs": 60000}}"#,
        &"[".repeat(10_000),
    ] {
        assert_eq!(answer(request), b"");
    }
    assert_eq!(client.attempt("mode"), "default");
    assert_ne!(answer(r#"{"version": 1, "request": "status"}"#), b"");
}

#[test]
fn a_sandboxed_agent_reaches_no_endpoint_and_starts_no_grant() {
    for backend in backends() {
        for (mode, reaches) in [("all", false), ("off", true)] {
            let place = with(backend, json!({"mode": mode, "workspaceAccess": "rw"}));
            let mut client = place.probe(&[GRANTS, &["--allow-write"]].concat());
            let endpoint = place.endpoints().remove(0).display().to_string();
            let report = client.attempt(&format!("self unix {endpoint}"));
            assert_eq!(report == "done", reaches, "{backend}: {report}");

            client.begin("switch full-access\nawait-mode default");
            client.reply();
            let left =
                || place.host_status()["proxies"][0]["sessions"][0]["grant_expires_in"].take();
            assert!(left().is_null());
            client.picks_full_access();
            assert!(left().is_u64());
            assert_eq!(client.attempt("mode"), "full-access");

            client.attempt(&format!("self run rm {endpoint}"));
            assert_eq!(place.endpoints().is_empty(), reaches, "{backend}");
        }
    }
}

#[test]
fn a_killed_proxy_leaves_no_entry_and_a_stopped_one_holds_up_no_other() {
    let place = Place::new(json!({}));
    let (killed, stopped, _live) = (place.probe(&[]), place.probe(&[]), place.probe(&[]));
    drop(killed);
    kill(Pid::from_raw(stopped.proxy.id().cast_signed()), Signal::SIGSTOP).unwrap();
    let status = place.host_status();
    let proxies = status["proxies"].as_array().unwrap();
    assert_eq!((proxies.len(), place.endpoints().len()), (2, 2));
    for proxy in proxies {
        assert_eq!(proxy["error"].is_string(), proxy["pid"] == stopped.proxy.id(), "{status}");
    }
}

#[test]
fn a_long_home_works_and_one_that_cannot_be_written_costs_a_warning() {
    let place = Place::new(json!({}));
    // Unlike a folder's mode, this stops root too.
    let unwritable = PathBuf::from("/proc/self/ringclaw");
    for (home, is_seen) in [(place.path(&"long/".repeat(60)), true), (unwritable, false)] {
        let mut command = place.command(&[], PROBE);
        command.env("RINGCLAW_HOME", &home);
        let mut client = Client::of(command, &place).opened();
        assert_eq!(client.attempt("mode"), "default");
        let status = place.on_host(&["status"]).env("RINGCLAW_HOME", &home).output().unwrap();
        assert_eq!(status.status.success(), is_seen);
        assert_eq!(client.close(), Some(0));
        assert_eq!(place.read("log").contains("cannot write in"), !is_seen);
    }
}

#[test]
fn the_bot_and_a_proxy_by_hand_are_each_listed_once_and_share_the_log() {
    let agents = json!({"probe": {"command": RINGCLAW, "args": ["probe-agent"]}});
    let place = Place::new(json!({"api_addr": "127.0.0.1:0", "agents": agents}));
    let mut bot = Command::new(BOT);
    bot.env("RINGCLAW_HOME", place.path("ringclaw")).stdout(Stdio::piped());
    bot.env_remove("RINGCLAW_LOG_LEVEL").stderr(File::create(place.path("bot.log")).unwrap());
    // Ends it with the test.
    let _bot = Client::of(bot, &place);
    eventually("the bot is ready", || place.read("bot.log").contains(READY));
    stdout(&mut place.on_host(&["chat", "mode"]));
    let mut client = place.probe(GRANTS);
    client.picks_full_access();
    client.attempt("mode");

    let status = place.host_status();
    let count = |list: &str| status[list].as_array().unwrap().len();
    assert_eq!((count("sessions"), count("proxies")), (1, 1));
    stdout(&mut place.on_host(&["revoke"]));
    assert_eq!(client.attempt("mode"), "default");
    client.close();
    let turns = place.audit_log().into_iter().filter(|line| line["event"] == "turn");
    assert_eq!(turns.map(|turn| turn["proxy"].is_u64()).collect::<Vec<_>>(), [false, true, true]);
}

#[test]
fn a_flood_is_rationed_beside_another_proxys_events_and_secrets_stay_out() {
    let place = Place::new(json!({}));
    let mut command = place.command(&[], PROBE);
    command.env("MODEL_API_KEY", "CANARY-OF-A-KEY");
    let (mut quiet, mut loud) = (Client::of(command, &place).opened(), place.probe(&[]));
    loud.begin("calls 20000");
    loud.reply();
    quiet.attempt("run true CANARY-OF-A-KEY");
    loud.attempt("mode");
    assert_eq!((quiet.close(), loud.close()), (Some(0), Some(0)));

    let lines = place.audit_log();
    let of = |client: &Client, event: &str| -> Vec<&Value> {
        lines.iter().filter(|it| it["proxy"] == client.proxy.id() && it["event"] == event).collect()
    };
    assert_eq!(of(&quiet, "tool_call")[0]["target"], "true [secret]");
    assert_eq!(of(&loud, "turn").len(), 2);
    let left_out: u64 =
        of(&loud, "events_left_out").iter().map(|note| note["count"].as_u64().unwrap()).sum();
    assert_eq!(left_out + of(&loud, "tool_call").len() as u64, 20_000);
    assert!(place.read("ringclaw/audit.jsonl").len() < 1_100_000);
}
