//! `ringclaw forward`.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::process::Child;

use serde_json::json;

use super::{Host, finish};
use crate::support::{backends, eventually, has_backend, has_program};

/// Sends back each line, on the port 4000 by IPv4 and on 6000 by IPv6. Every image has Perl.
const ECHO: &str = r#"use IO::Socket::IP;
for (["127.0.0.1", 4000], ["::1", 6000]) {
    my $server = IO::Socket::IP->new(LocalHost => $$_[0], LocalPort => $$_[1], Listen => 9) or die;
    next if fork;
    while (my $caller = $server->accept) { next if fork; print $caller $_ while <$caller>; exit }
}"#;

/// A bot whose operator has a session, and that session's number.
fn with_session(sandbox: serde_json::Value) -> (Host, String) {
    let host = Host::running(json!({"sandbox": sandbox}));
    host.say("operator", "mode");
    let number = host.json("sessions")[0]["number"].to_string();
    (host, number)
}

/// Gives the running command, and the host's port.
fn forward(host: &Host, session: &str, port: &str) -> (Child, u16) {
    let (mut command, mut line) =
        (host.spawn(&["forward", session, port, "--on", "0"]), String::new());
    BufReader::new(command.stdout.as_mut().unwrap()).read_line(&mut line).unwrap();
    let shown = line.split(['/', ':']).find_map(|word| word.parse().ok());
    let Some(shown) = shown else { panic!("{:?}", finish(command)) };
    (command, shown)
}

fn echoes(mut stream: &TcpStream) -> bool {
    let mut heard = [0; 5];
    _ = stream.write_all(b"ping\n").and_then(|()| stream.read_exact(&mut heard));
    heard == *b"ping\n"
}

#[test]
fn a_sessions_server_is_shown_until_the_session_ends() {
    for backend in backends().filter(|it| *it != "landlock" && has_program("perl")) {
        let (host, session) = with_session(json!({"mode": "all", "backend": backend}));
        let [(v4, v4_port), (mut v6, v6_port)] =
            ["4000", "6000"].map(|it| forward(&host, &session, it));
        let call = |address: &str, port| TcpStream::connect((address, port)).unwrap();
        assert!(!echoes(&call("127.0.0.1", v4_port)));

        let script = ECHO.replace('\n', " ");
        host.say("operator", &format!("self run perl -e '{script}' >/dev/null 2>&1"));
        let open = [call("127.0.0.1", v4_port), call("::1", v4_port), call("127.0.0.1", v6_port)];
        // Each stays open and carries both ways, as a WebSocket needs.
        assert!(open.iter().chain(&open).all(echoes), "{backend}");

        let sockets = || std::fs::read_dir(host.path("run")).unwrap().count();
        let before = sockets();
        v6.kill().and_then(|()| v6.wait()).unwrap();
        eventually("its socket is removed", || sockets() < before);
        assert!(echoes(&open[0]) && !echoes(&open[2]));

        host.say("operator", "/new");
        let ended = finish(v4);
        assert!(
            !ended.ok && ended.err.contains("Nothing listens") && ended.err.contains("has ended"),
            "{ended:?}"
        );
        assert!(!echoes(&open[0]));
    }
}

#[test]
fn a_forward_that_cannot_be_says_why() {
    if !(has_backend("bubblewrap") && has_backend("landlock")) {
        return;
    }
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let taken = taken.local_addr().map(|at| (at.port().to_string(), taken)).unwrap();
    let network = json!({"allow": ["localhost:4001"]});
    let (mut host, session) =
        with_session(json!({"mode": "all", "backend": "bubblewrap", "network": network}));
    host.say("guest", "mode");
    for (port, why) in [(&*taken.0, "another program"), ("18012", "gateway"), ("4001", "lists it")]
    {
        host.run(&["forward", &session, port]).failed_with(why);
    }
    // One of these is the guest's.
    for other in (1..5).map(|it| it.to_string()).filter(|it| *it != session) {
        host.run(&["forward", &other, "4000"]).failed_with("there is no session");
    }
    host.signal(nix::sys::signal::SIGTERM);
    host.start();
    host.run(&["forward", &session, "4000"]).failed_with("no agent runs");
    for (mode, why) in [("all", "use bubblewrap"), ("off", "on the host already")] {
        let (host, session) = with_session(json!({"mode": mode, "backend": "landlock"}));
        host.run(&["forward", &session, "4000"]).failed_with(why);
    }
}
