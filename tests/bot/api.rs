//! The guard in front of the loopback API.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::os::unix::fs::PermissionsExt;

use nix::sys::signal::Signal;
use serde_json::{Value, json};

use super::Host;

impl Host {
    fn address(&self) -> String {
        let endpoint: Value = serde_json::from_str(&self.read("run/api.json")).unwrap();
        endpoint["address"].as_str().unwrap().into()
    }

    /// The status code of one request.
    fn http(&self, request: &str, host: &str, token: Option<&str>) -> u16 {
        let token = token.map(|token| format!("X-RingClaw-Token: {token}\r\n")).unwrap_or_default();
        let mut stream = TcpStream::connect(self.address()).unwrap();
        write!(stream, "{request} HTTP/1.1\r\nHost: {host}\r\n{token}Connection: close\r\n\r\n")
            .unwrap();
        let mut response = String::new();
        stream.read_to_string(&mut response).unwrap();
        response.split(' ').nth(1).unwrap().parse().unwrap()
    }
}

#[test]
fn an_approval_needs_the_token_and_a_loopback_host() {
    let host = Host::running(json!({}));
    let approve = format!("POST /api/approvals/{}", host.challenge("1h"));
    let token = host.read("api_token");
    for wrong in [None, Some(""), token.get(1..), Some(&"0".repeat(token.len()))] {
        assert_eq!(host.http(&approve, "localhost", wrong), 401);
    }
    for name in ["example.com", "localhost.example.com", "127.0.0.1.example.com", ""] {
        assert_eq!(host.http(&approve, name, Some(&token)), 403, "{name}");
    }
    assert!(host.json("status")["grant"].is_null());

    assert_eq!(host.http(&approve, &host.address(), Some(&token)), 200);
    assert!(host.json("status")["grant"].is_object());
    assert_eq!(host.http(&approve, "[::1]:1", Some(&token)), 404);
}

#[test]
fn only_health_is_open() {
    let host = Host::running(json!({}));
    assert_eq!(host.http("GET /health", "localhost", None), 200);
    let routes = ["approvals", "status", "revoke", "chat", "chat/unread", "chat/next", "other"];
    for route in routes {
        for method in ["GET", "POST"] {
            assert_eq!(host.http(&format!("{method} /api/{route}"), "localhost", None), 401);
        }
    }
    for (name, mode) in [("api_token", 0o600), ("audit.jsonl", 0o600), ("run", 0o700)] {
        assert_eq!(host.path(name).metadata().unwrap().permissions().mode() & 0o777, mode);
    }
}

#[test]
fn the_token_is_not_sent_to_whatever_takes_a_dead_bots_port() {
    let mut host = Host::running(json!({}));
    host.signal(Signal::SIGKILL);
    let squatter = TcpListener::bind("127.0.0.1:0").unwrap();
    let endpoint = json!({"version": 1, "address": squatter.local_addr().unwrap()});
    std::fs::write(host.path("run/api.json"), endpoint.to_string()).unwrap();
    host.run(&["status"]).failed_with("no bot is running");
    squatter.set_nonblocking(true).unwrap();
    assert!(squatter.accept().is_err());

    // The lock is the guard: with it held, as by a live bot, the same command does connect.
    let held = std::fs::File::open(host.path("run/api.json")).unwrap();
    held.lock().unwrap();
    let status = host.spawn(&["status"]);
    super::eventually("the command connects", || squatter.accept().is_ok());
    super::finish(status).failed_with("stopped answering");
}
