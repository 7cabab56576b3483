//! Prompts and answers that wait for the turn hooks.

use super::*;
use crate::turn_hooks::Told;

/// Returns a gate in which the prompt `1` is held.
fn waiting() -> Bench {
    let mut bench = Bench::claude(Owner, json!({}));
    bench.gate.rules.has_turn_hooks = true;
    bench.prompt(1, "s");
    bench.none(Agent);
    bench
}

#[test]
fn a_prompt_and_its_answer_each_wait_for_an_errand() {
    let mut bench = waiting();
    bench.gate.errand_done(Ok(Told::default()));
    assert_eq!(bench.one(Agent)["id"], 1);
    bench.reply(Agent, 1, json!({"stopReason": "end_turn"}));
    bench.none(Client);

    bench.gate.errand_done(Ok(Told { sender: vec!["Saved.".into()], agent: Vec::new() }));
    let frames = bench.frames(Client);
    assert_eq!(frames[0]["params"]["update"]["content"]["text"], "\n\nRingClaw: Saved.");
    assert_eq!(frames[1]["id"], 1);
}

#[test]
fn a_prompt_whose_errand_fails_never_reaches_the_agent() {
    let mut bench = waiting();
    bench.gate.errand_done(Err(Refusal::failed("the disk is full")));
    assert_eq!(bench.one(Client)["error"]["message"], "the disk is full");
    bench.none(Agent);
}

#[test]
fn a_cancelled_prompts_errand_does_not_serve_the_next() {
    let mut bench = waiting();
    bench.send(Client, json!({"method": "session/cancel", "params": {"sessionId": "s"}}));
    bench.gate.errand_done(Ok(Told::default()));
    bench.clear();
    bench.prompt(2, "s");
    bench.none(Agent);
    bench.gate.errand_done(Ok(Told::default()));
    assert_eq!(bench.one(Agent)["id"], 2);
}

#[test]
fn a_prompt_that_waited_is_held_to_the_ceiling_of_the_time_it_leaves() {
    let mut bench = waiting();
    bench.move_itself("s", "bypassPermissions");
    bench.gate.errand_done(Ok(Told::default()));
    assert_eq!(bench.confirm(), "default");
    assert_eq!(bench.one(Agent)["id"], 1);
}

#[test]
fn the_agent_hears_a_note_once_and_before_the_prompt() {
    let mut bench = waiting();
    bench.gate.errand_done(Ok(Told { agent: vec!["Note.".into()], sender: Vec::new() }));
    assert_eq!(bench.one(Agent)["params"]["prompt"][0]["text"], "Note.\n\n");
    bench.reply(Agent, 1, json!({"stopReason": "end_turn"}));
    bench.gate.errand_done(Ok(Told::default()));
    bench.prompt(2, "s");
    bench.gate.errand_done(Ok(Told::default()));
    assert!(!bench.one(Agent).to_string().contains("Note."));
}
