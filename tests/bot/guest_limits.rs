//! A guest's cost. Each load is bounded, and passes a small limit but not the default.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use serde_json::{Value, json};

use super::{Host, eventually, finish};

/// A bash function that makes one model call, and prints the reply's status line.
const CALL: &str = r#"call() { u=${ANTHROPIC_BASE_URL#http://}; u=${u%%/*}; exec 3<>/dev/tcp/127.0.0.1/${u#*:}; printf "POST /anthropic/v1/messages HTTP/1.1\r\nx-api-key: $ANTHROPIC_API_KEY\r\nconnection: close\r\ncontent-length: 2\r\n\r\n{}" >&3; grep -a ^HTTP <&3; }"#;

/// A bot with one limit set, and the count of calls to its model, each of which costs 100 tokens.
fn host(backend: &str, key: &str, limit: Value) -> (Host, Arc<AtomicUsize>) {
    let (model, calls) = (TcpListener::bind("127.0.0.1:0").unwrap(), Arc::new(AtomicUsize::new(0)));
    let (base, heard) = (format!("http://{}", model.local_addr().unwrap()), Arc::clone(&calls));
    std::thread::spawn(move || {
        for mut stream in model.incoming().flatten() {
            BufReader::new(&stream).read_until(b'}', &mut Vec::new()).unwrap();
            heard.fetch_add(1, SeqCst);
            let usage = json!({"usage": {"input_tokens": 90, "output_tokens": 10}});
            _ = write!(stream, "HTTP/1.1 200 OK\r\nconnection: close\r\n\r\n{usage}");
        }
    });
    let env = json!({"ANTHROPIC_API_KEY": "sk-a-dummy-key-for-tests", "ANTHROPIC_BASE_URL": base});
    let mut host = Host::new(json!({"sandbox": {"backend": backend}, "env": env}));
    host.set(key, limit);
    host.start();
    (host, calls)
}

fn calling(script: &str) -> String {
    format!("self run bash -c '{CALL}; {script}'")
}

#[test]
fn a_guest_who_takes_too_much_of_the_machine_is_stopped_and_can_go_on() {
    let cases = [
        ("guest_memory_mb", json!(60), "(head -c 90M /dev/zero; sleep 2) | tail -c 90M | wc -c"),
        ("guest_processes", json!(40), "for n in $(seq 50); do sleep 2 & done; wait"),
        ("guest_disk_mb", json!(2), "head -c 3M /dev/urandom > big; sleep 2"),
        ("guest_disk_mb", json!(2), "exec 3> big; rm big; head -c 3M /dev/urandom >&3; sleep 2"),
        ("guest_turn_timeout", json!("1s"), "sleep 2"),
    ];
    for backend in crate::support::native_backends() {
        let (twin, _) = host(backend, "guest_turns_per_hour", json!(30));
        for (key, limit, load) in cases.clone() {
            let (host, _) = host(backend, key, limit);
            let step = format!("self run {load}; echo finished-$((1+1))");
            let unlimited = twin.spawn(&["chat", "--as", "guest", &step]);
            let turn = host.spawn(&["chat", "--as", "guest", &format!("{step}; sleep 20")]);
            assert_eq!(host.say("operator", "hello"), "hello");
            finish(turn).failed_with(key);
            assert!(!host.say("guest", "self run test -e big && echo $((6*7))").contains("42"));
            assert!(finish(unlimited).out.contains("finished-2"), "{key} on {backend}");
        }
    }
}

#[test]
fn a_guests_turn_has_so_many_model_calls() {
    for backend in crate::support::native_backends() {
        let (host, calls) = host(backend, "guest_calls_per_turn", json!(3));
        (0..2).for_each(|_| drop(host.say("guest", &calling("call; call; call"))));
        assert_eq!(calls.load(SeqCst), 6);
        let step = calling("call; call; call; call; call");
        host.run(&["chat", "--as", "guest", &step]).failed_with("3 model calls");
        assert_eq!(calls.load(SeqCst), 9);
    }
}

#[test]
fn a_guests_leftover_process_gets_no_model_call_between_turns() {
    for backend in crate::support::native_backends() {
        let (host, calls) = host(backend, "guest_calls_per_turn", json!(9));
        let wait = "for n in $(seq 400); do [ -e go ] && break; sleep 0.05; done";
        host.say("guest", &calling(&format!("call; ({wait}; call > late) >/dev/null 2>&1 &")));
        let homes = std::fs::read_dir(host.path("sandboxes")).unwrap().flatten();
        let scratch = homes.map(|it| it.path().join("scratch")).find(|it| it.exists()).unwrap();
        std::fs::write(scratch.join("go"), "").unwrap();
        let late = || std::fs::read_to_string(scratch.join("late")).unwrap_or_default();
        eventually("the late call is answered", || late().contains("HTTP"));
        assert_eq!((late().contains("403"), calls.load(SeqCst)), (true, 1));
    }
}

#[test]
fn a_guests_tokens_are_counted_and_capped_over_chats_and_restarts() {
    for backend in crate::support::native_backends() {
        let (mut host, calls) = host(backend, "guest_tokens_per_day", json!(250));
        assert_eq!(host.json("usage"), json!([]));
        host.say("guest", &calling("call; call"));
        let again = ["chat", "--as", "guest", "--group", &calling("call; call")];
        host.run(&again).failed_with("your 250 tokens");
        host.signal(nix::sys::signal::Signal::SIGTERM);
        host.start();
        host.run(&again).failed_with("your 250 tokens");
        assert_eq!(calls.load(SeqCst), 3);
        let usage = host.json("usage");
        let day = usage[0]["day"].as_str().unwrap();
        assert_eq!(
            usage,
            json!([{"day": day, "person": "local:guest", "turns": 2, "tokens": 300}])
        );

        std::fs::write(host.path(&format!("usage/{day}.json")), r#"{"version":2}"#).unwrap();
        host.run(&["usage"]).failed_with("version 2");
        host.run(&again).failed_with("cannot be kept");
        assert_eq!(host.say("operator", "hello"), "hello");
    }
}
