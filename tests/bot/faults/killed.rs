//! A process that dies in the middle of a turn, and of a frame.

use super::*;

#[test]
fn a_killed_agent_keeper_or_proxy_fails_one_turn_and_none_of_its_actions_is_done() {
    let fault = r#"say 'ACTION:NOTE title=Plan chatid=Group\nEND_ACTION\n'
        update agent_message_chunk; printf '"content":'; touch begun
        until [ -e go ]; do sleep 0.01; done; echo '{}}}}'"#;
    let victims =
        [Some("sh -c"), Some("ringclaw-proxy --keeper"), Some("ringclaw-proxy --policy"), None];
    let host = Host::capped(fault, 64);
    host.say("owner", "hi");
    let others = processes_in(host.home.path());
    let histories = || {
        let list: serde_json::Value = serde_json::from_str(&host.read("sessions.json")).unwrap();
        let ids = list["sessions"].as_array().unwrap().iter().map(|session| &session["acp_id"]);
        ids.filter(|id| id.is_string()).cloned().collect::<Vec<_>>()
    };
    let stored = histories();
    assert_eq!(stored.len(), 1);
    for victim in victims {
        let turn = host.spawn(&["chat", MISBEHAVE]);
        eventually("the frame begins", || fs::remove_file(host.path("workspace/begun")).is_ok());
        let Some(victim) = victim else {
            fs::write(host.path("workspace/go"), "").unwrap();
            assert!(finish(turn).ok && host.audited("action").len() == 1);
            continue;
        };
        let is_victim = |(pid, command): &(Pid, String)| {
            let (program, rest) = command.split_once(' ').unwrap_or_default();
            let program = program.rsplit('/').next().unwrap();
            !others.contains_key(pid) && format!("{program} {rest}").starts_with(victim)
        };
        // A shell that is about to run a command looks like its parent, and may be gone by now.
        for (pid, _) in processes_in(host.home.path()).into_iter().filter(is_victim) {
            _ = kill(pid, Signal::SIGKILL);
        }
        let ran = finish(turn);
        assert!(!ran.ok && ran.err.contains("The agent ended unexpectedly"), "{victim}: {ran:?}");
        eventually("only its processes end", || processes_in(host.home.path()) == others);
        assert!(host.audited("action").is_empty() && histories() == stored);
        assert_eq!(host.say("owner", "hi"), "hello");
    }
}
