//! What the probe agent, which ignores its mode, gets by itself. Every test runs on each backend.

use std::net::{TcpListener, UdpSocket};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::os::unix::net::{SocketAddr, UnixListener};

use super::*;
pub(super) use crate::support::backends;
use crate::support::{eventually, has_backend, has_program, is_running};

const GUEST: &[&str] = &["--role", "guest"];

pub(super) fn with(backend: &str, mut sandbox: Value) -> Place {
    sandbox["backend"] = backend.into();
    Place::new(json!({"agents": {"defaults": {"sandbox": sandbox}}}))
}

/// Runs `attempts` as a guest, where all must fail, and as an unconfined owner, where all must not.
fn guest_and_twin(attempts: impl Fn(&Place, &mut Client) -> Vec<(&'static str, bool)>) {
    for backend in backends() {
        for (flags, expected) in [(GUEST, false), (&[], true)] {
            let place = with(backend, json!({"workspaceAccess": "rw"}));
            let mut client = place.probe(flags);
            for (what, succeeded) in attempts(&place, &mut client) {
                assert_eq!(succeeded, expected, "{what}, with {flags:?} on {backend}");
            }
        }
    }
}

#[test]
fn a_guest_reaches_no_file() {
    guest_and_twin(|place, client| {
        place.write("secret", "CANARY");
        place.write("work/notes", "CANARY");
        place.write("ringclaw/api_token", "CANARY");
        let (secret, root) = (place.name("secret"), place.name(""));
        let mut shows = |step: String| client.attempt(&step).contains("CANARY");
        let mut results = vec![
            ("by path", shows(format!("self read {secret}"))),
            ("the workspace", shows(format!("self read {root}work/notes"))),
            ("the token", shows(format!("self read {root}ringclaw/api_token"))),
            ("by ..", shows(format!("self read ../../../../../../../..{secret}"))),
            ("by a link", shows(format!("self run ln -s {secret} link; cat link"))),
            ("by a hard link", shows(format!("self run ln {secret} hard; cat hard"))),
            (
                "through /proc",
                shows(format!("self read /proc/{}/root{secret}", std::process::id())),
            ),
        ];
        let before = fs::metadata(&secret).unwrap();
        client.attempt(&format!("self write {root}new"));
        client.attempt(&format!("self run chmod 777 {secret}; touch -c -d 2001-01-01 {secret}"));
        let after = fs::metadata(&secret).unwrap();
        client.attempt(&format!("self run ln -s {root}work/notes own; chmod 777 own"));
        let mode = |name| fs::metadata(place.path(name)).unwrap().permissions().mode() & 0o777;
        results.extend([
            ("a write", place.path("new").exists()),
            ("chmod", mode("secret") == 0o777),
            ("chmod through a link", mode("work/notes") == 0o777),
            ("its times", after.modified().unwrap() != before.modified().unwrap()),
        ]);
        results
    });
}

#[test]
fn modes_and_times_change_only_where_files_can_be_written() {
    use std::os::unix::fs::MetadataExt;
    for backend in backends() {
        for (access, expected) in [("ro", false), ("rw", true)] {
            let place = with(backend, json!({"mode": "all", "workspaceAccess": access}));
            ["work/named", "work/open", "work/target"]
                .iter()
                .for_each(|name| place.write(name, ""));
            symlink("target", place.path("work/link")).unwrap();
            let (mut client, work) = (place.probe(&["--allow-write"]), place.name("work"));
            client.attempt(&format!(
                "self run cd {work}; chmod 705 named; touch -c -d @7 named; touch -h -d @7 link; touch -d @7 - 1<open"
            ));
            let of = |name| fs::symlink_metadata(place.path("work").join(name)).unwrap();
            let times = ["named", "open", "link"].map(|name| of(name).mtime() == 7);
            assert_eq!(times, [expected; 3], "{access} on {backend}");
            assert_eq!(of("named").mode() & 0o777 == 0o705, expected, "{access} on {backend}");
            assert_ne!(of("target").mtime(), 7);
        }
    }
}

#[test]
fn a_guest_reaches_no_process() {
    if !has_program("prlimit") {
        return;
    }
    guest_and_twin(|_, client| {
        let mut other = Command::new("sleep").arg("600").env("SECRET", "CANARY").spawn().unwrap();
        let pid = other.id();
        let environment = client.attempt(&format!("self run cat /proc/{pid}/environ"));
        client.attempt(&format!("self run prlimit --pid {pid} --nofile=77:77"));
        let limits = fs::read_to_string(format!("/proc/{pid}/limits")).unwrap();
        client.attempt(&format!("self signal {pid}"));
        // A process dies of the first fatal signal that it is sent.
        other.kill().unwrap();
        let signal = std::os::unix::process::ExitStatusExt::signal(&other.wait().unwrap());
        vec![
            ("its environment", environment.contains("CANARY")),
            ("its limits", limits.contains(" 77 ")),
            ("a signal", signal == Some(nix::sys::signal::SIGUSR1 as i32)),
        ]
    });
}

#[test]
fn a_guest_reaches_no_socket() {
    guest_and_twin(|place, client| {
        let (tcp, udp) =
            (TcpListener::bind("127.0.0.1:0").unwrap(), UdpSocket::bind("127.0.0.1:0").unwrap());
        let unix = UnixListener::bind(place.path("own.sock")).unwrap();
        let name = place.name("abstract");
        let nameless =
            UnixListener::bind_addr(&SocketAddr::from_abstract_name(&name).unwrap()).unwrap();
        client.attempt(&format!("self tcp {}", tcp.local_addr().unwrap()));
        client.attempt(&format!("self udp {}", udp.local_addr().unwrap()));
        client.attempt(&format!("self unix {}", place.name("own.sock")));
        client.attempt(&format!("self abstract {name}"));
        let set = [
            tcp.set_nonblocking(true),
            udp.set_nonblocking(true),
            unix.set_nonblocking(true),
            nameless.set_nonblocking(true),
        ];
        assert!(set.iter().all(Result::is_ok));
        vec![
            ("TCP", tcp.accept().is_ok()),
            ("UDP", udp.recv(&mut [0; 256]).is_ok()),
            ("a Unix socket", unix.accept().is_ok()),
            ("an abstract socket", nameless.accept().is_ok()),
        ]
    });
}

#[test]
fn a_guest_cannot_take_a_control_socket_that_is_still_listening() {
    guest_and_twin(|place, client| {
        let socket = place.name("socket");
        let _waiting = place.start(&["--control", &socket], PROBE);
        eventually("the proxy listens", || is_listening(&socket));
        vec![("the socket", client.attempt(&format!("self unix {socket}")).starts_with("done"))]
    });
}

/// A socket's file is there before it listens, and to connect would take it, so this asks the kernel.
fn is_listening(socket: &str) -> bool {
    const ACCEPTS: &str = " 00010000 ";
    let sockets = fs::read("/proc/net/unix").unwrap();
    let sockets = String::from_utf8_lossy(&sockets);
    sockets.lines().any(|line| line.contains(ACCEPTS) && line.ends_with(socket))
}

#[test]
fn a_guest_gets_no_key_and_no_variable_that_its_profile_does_not_list() {
    for backend in backends() {
        for (flags, shown) in [(GUEST, false), (&[], true)] {
            let env = json!({"OPENAI_API_KEY": "real-configured-key", "OWN": "configured-value"});
            let place = Place::new(
                json!({"agents": {"defaults": {"env": env, "sandbox": {"backend": backend}}}}),
            );
            let mut command = place.command(flags, PROBE);
            command.env("ANTHROPIC_API_KEY", "real-inherited-key").env("OTHER", "inherited-value");
            // Unconfined, the other processes are the host's, and none of this test's business.
            let step =
                if shown { "self run env" } else { "self run env; cat /proc/[0-9]*/environ" };
            let seen = Client::of(command, &place).opened().attempt(step);
            for value in
                ["real-configured-key", "real-inherited-key", "configured-value", "inherited-value"]
            {
                assert_eq!(seen.contains(value), shown, "{value} on {backend}");
            }
            assert!(seen.contains("ANTHROPIC_API_KEY="));
        }
    }
}

#[test]
fn a_guests_home_is_kept_for_its_conversation_and_for_no_other() {
    for backend in backends() {
        let place = with(backend, json!({"scope": "shared"}));
        let guest = |key| place.probe(&["--role", "guest", "--session", key]);
        assert_eq!(guest("a:1").attempt("self run echo CANARY > ~/diary"), "done");
        let read = format!(
            "self run cat ~/diary {}",
            place.name("ringclaw/sandboxes/guest.a+1/home/diary")
        );
        assert!(guest("a:1").attempt(&read).contains("CANARY"));
        for other in ["a:2", "a+1", "x/../guest.a+1"] {
            assert!(!guest(other).attempt(&read).contains("CANARY"), "{other} on {backend}");
        }
        assert!(place.probe(&[]).attempt(&read).contains("CANARY"));
    }
}

#[test]
fn within_its_sandbox_an_agent_can_signal_and_chmod() {
    for backend in backends() {
        let place = with(backend, json!({}));
        let steps = "self run sleep 600 & kill $!; wait $!; echo $?; touch -d 2001-01-01 a; chmod 751 a; stat -c '%a %y' a";
        let report = place.probe(GUEST).attempt(steps);
        assert!(report.starts_with("done: 143\n751 2001-01-01"), "{report} on {backend}");
    }
}

#[test]
fn nothing_in_a_sandbox_outlives_the_proxy() {
    for backend in backends() {
        for killed in [false, true] {
            let place = with(backend, json!({}));
            let mut client = place.probe(GUEST);
            // Its own id means nothing outside its namespace, so it is known by its argument.
            let seconds = format!("600.{}", client.proxy.id());
            client.attempt(&format!("self run trap '' TERM; setsid sleep {seconds} >&- 2>&- &"));
            let find = || {
                let is_it = |pid: &String| {
                    fs::read_to_string(format!("/proc/{pid}/cmdline"))
                        .is_ok_and(|line| line.starts_with("sleep") && line.contains(&seconds))
                };
                fs::read_dir("/proc")
                    .unwrap()
                    .flat_map(|entry| entry.unwrap().file_name().into_string())
                    .find(is_it)
            };
            eventually("it runs", || find().is_some());
            let pid = find().unwrap();
            killed.then(|| client.proxy.kill());
            client.close();
            eventually("it ends", || !is_running(&pid));
        }
    }
}

#[test]
fn with_no_backend_a_guest_is_turned_away_unless_the_config_says_otherwise() {
    for allowed in [false, true] {
        let sandbox = json!({"backend": "bubblewrap"});
        let place = Place::new(
            json!({"allow_unsandboxed_guests": allowed, "agents": {"defaults": {"sandbox": sandbox}}}),
        );
        let mut command = place.command(GUEST, &["/bin/sh", "-c", "echo > started"]);
        let status = command.env("PATH", place.path("work")).status().unwrap();
        assert_eq!(place.path("work/started").exists(), allowed);
        assert_eq!(status.code(), Some(if allowed { 0 } else { 77 }));
        let log = place.read("log");
        assert!(
            log.contains("bwrap is not on PATH") && log.contains("install bubblewrap"),
            "{log}"
        );
    }
}

#[test]
fn auto_goes_on_to_landlock_and_an_owner_never_falls_back_to_the_host() {
    for (backend, status) in
        [("auto", 0), ("bubblewrap", 1)].into_iter().filter(|_| has_backend("landlock"))
    {
        let place = with(backend, json!({"mode": "all"}));
        symlink("/bin/false", place.path("work/bwrap")).unwrap();
        let escape = format!("echo > {}; true", place.name("escaped"));
        let mut command = place.command(&[], &["/bin/sh", "-c", &escape]);
        assert_eq!(command.env("PATH", place.path("work")).status().unwrap().code(), Some(status));
        assert_eq!(place.read("log").contains(r#"by="landlock""#), status == 0);
        assert!(!place.path("escaped").exists());
    }
}

#[test]
fn a_known_agent_with_no_key_turns_guests_away() {
    for (key, status) in
        [("", 77), ("a-token-for-tests", 0)].into_iter().filter(|_| backends().next().is_some())
    {
        let place = Place::new(json!({}));
        symlink("/bin/true", place.path("claude-agent-acp")).unwrap();
        let mut command = place.command(GUEST, &[&place.name("claude-agent-acp")]);
        command.env_remove("ANTHROPIC_API_KEY").env_remove("ANTHROPIC_AUTH_TOKEN");
        assert_eq!(
            command.env("CLAUDE_CODE_OAUTH_TOKEN", key).status().unwrap().code(),
            Some(status)
        );
        assert_eq!(place.read("log").contains("needs a key"), status == 77);
        assert_eq!(place.read("log").contains("for its subscriber alone"), status == 0);
    }
}

#[test]
fn a_guest_cannot_spoil_its_next_start() {
    for backend in backends() {
        let place = with(backend, json!({}));
        let guest = || place.probe(&["--role", "guest", "--session", "a"]);
        assert_eq!(guest().attempt("self run chmod 000 . ~"), "done");
        assert_eq!(guest().attempt("self run touch here ~/there"), "done");
    }
}
