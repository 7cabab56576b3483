//! Who gets an agent when there are too few.

use serde_json::json;

use super::{Host, eventually, finish, is_running};

const WAITS: &str = "Every agent is in use. Your message waits its turn.\n";

fn pool_of(size: usize) -> Host {
    let mut host = Host::remembering("load");
    host.set("max_agents", json!(size));
    host.start();
    host
}

fn await_turns(host: &Host, count: usize) {
    eventually("the turns begin", || host.audited("turn").len() == count);
}

#[test]
fn the_longest_idle_agent_gives_way_and_its_conversation_comes_back() {
    for (size, gives_way) in [(2, true), (3, false)] {
        let host = pool_of(size);
        let (first, second) = (host.ask("owner", "pid"), host.ask("operator", "pid"));
        assert_eq!(host.ok(&["chat", "--group", "hello"]), "hello");
        assert_eq!((is_running(&first), is_running(&second)), (!gives_way, true));
        assert_eq!(host.say("owner", "history"), "history: done: pid");
    }
}

#[test]
fn with_every_agent_busy_a_message_waits_its_turn_and_can_be_stopped() {
    let host = pool_of(2);
    let turns = ["operator", "owner"].map(|who| host.spawn(&["chat", "--as", who, "hang"]));
    await_turns(&host, 2);
    let stopped = host.queue(&["chat", "--group", "--as", "owner", "self write stopped"], WAITS);
    let waiting = host.queue(&["chat", "--group", "self write waited"], WAITS);
    host.ok(&["chat", "--group", "--as", "owner", "/stop"]);
    finish(stopped).failed_with("before it reached the agent");
    assert!(!host.path("workspace/waited").exists());

    host.say("owner", "/stop");
    assert!(finish(waiting).ok && host.path("workspace/waited").exists());
    assert!(!host.path("workspace/stopped").exists());
    host.say("operator", "/stop");
    assert!(turns.into_iter().all(|turn| !finish(turn).ok));
}

#[test]
fn the_last_place_goes_to_an_owner_and_not_to_a_guest() {
    let host = pool_of(2);
    let turn = host.spawn(&["chat", "--as", "guest", "hang"]);
    await_turns(&host, 1);
    let waiting = host.queue(&["chat", "--as", "guest", "--group", "hello"], WAITS);
    let owners = host.ask("owner", "pid");
    await_turns(&host, 2);

    host.say("guest", "/stop");
    assert_eq!((finish(turn).ok, finish(waiting).out.as_str()), (false, "hello"));
    assert!(is_running(&owners));
}

#[test]
fn an_agent_that_is_idle_for_half_an_hour_is_ended_and_comes_back() {
    let host = Host::remembering("load");
    let clock = host.start_with_clock();
    let agent = host.ask("owner", "pid");
    for _ in 0..2 {
        clock.pass(29);
        assert_eq!(host.ask("owner", "pid"), agent);
    }
    clock.pass(30);
    eventually("the conversation is put away", || host.json("status")["sessions"] == json!([]));
    assert!(!is_running(&agent));
    assert_eq!(host.say("owner", "history"), "history: done: pid; pid; pid");
}
