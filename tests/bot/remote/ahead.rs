//! On RingCentral, the agent that is started ahead is for the operator's direct chat.

use super::*;

#[test]
fn the_operators_direct_chat_gets_the_agent_that_was_started_ahead() {
    let office = Office::new();
    office.host.starts_ahead();
    let office = office.started();
    let early = office.host.waiting_agent(1);
    assert_eq!(office.said(DIRECT), [""; 0]);
    assert_ne!(office.host.ask("operator", "pid"), early);
    office.server.world().say(OPERATOR, DIRECT, "pid");
    // A line on the files follows, since this agent keeps its history in the workspace.
    assert_eq!(office.hear(DIRECT, "pid: ").lines().next(), Some(&*format!("pid: {early}")));
}
