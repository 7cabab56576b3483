//! Frames that are too long, too deep or too wide, while the bot's memory is capped.

use super::*;

#[test]
fn an_endless_frame_ends_its_agent_and_no_other() {
    let host = Host::capped(r#"write; printf '"content":"'; tr '\0' a < /dev/zero"#, 160);
    host.say("owner", "hi");
    let others = processes_in(host.home.path());
    host.run(&["chat", MISBEHAVE]).failed_with("the agent sent a frame larger than 64 MiB");
    eventually("only its processes end", || processes_in(host.home.path()) == others);
    assert_eq!(host.say("operator", "hi"), "hello");
}

#[test]
fn a_reply_nested_a_million_deep_fails_its_turn_and_the_session_goes_on() {
    let host = Host::capped(r#"answer "{\"_meta\":$(nest 1000000)}"; continue"#, 64);
    host.say("operator", "hi");
    let processes = processes_in(host.home.path());
    host.run(&["chat", MISBEHAVE]).failed_with("nested more than 127 deep");
    assert_eq!(host.say("operator", "hi"), "hello");
    assert_eq!(processes_in(host.home.path()), processes);
}

/// As a tree, each of these 3 MB would take 250.
#[test]
fn a_frame_of_many_small_values_takes_the_bot_little_memory() {
    let fault = r#"wide() { printf '"_meta":['; yes '{"":0},' | head -n 400000 | tr -d '\n'; echo "0]$1"; }
        update plan; wide '}}}'
        printf '{"id":"a","method":"_ask","params":{"sessionId":"s",'; wide '}}'; read -r answer
        say wide; printf '{"id":%s,"result":{' "$id"; wide '}}'; continue"#;
    assert_eq!(Host::capped(fault, 64).say("owner", MISBEHAVE), "wide");
}

#[test]
fn an_agents_long_error_is_not_posted_whole() {
    let fault =
        r#"echo "{\"id\":$id,\"error\":{\"code\":1,\"message\":\"$(fill 2000000 a)\"}}"; continue"#;
    let ran = Host::capped(fault, 64).run(&["chat", MISBEHAVE]);
    assert!(!ran.ok && (2000..2200).contains(&ran.err.len()), "{}", ran.err.len());
}
