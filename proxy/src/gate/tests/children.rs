//! Subagents.

use super::*;

impl Bench {
    fn announce(&mut self, parent: &str, child: &str) {
        self.update(parent, json!({"sessionUpdate": "subagent_update", "sessionId": child}));
        self.one(Client);
    }

    /// Checks that the agent is told to cancel `child`, and gives the one frame that follows.
    #[track_caller]
    fn cancelled_child_and_then(&mut self) -> Value {
        let [cancel, next] = self.frames(Agent).try_into().unwrap();
        assert_eq!(cancel["method"], "session/cancel");
        assert_eq!(cancel["params"], json!({"sessionId": "child"}));
        next
    }

    /// Whether the client is asked when a session wants a file.
    fn may_read(&mut self, session: &str) -> bool {
        self.call(
            Agent,
            "r",
            "fs/read_text_file",
            json!({"sessionId": session, "path": "/work/a"}),
        );
        let is_asked = !self.frames(Client).is_empty();
        self.reply(Client, "r", json!({"content": ""}));
        self.clear();
        is_asked
    }
}

#[test]
fn a_subagent_is_judged_as_its_parent_in_either_spelling() {
    for (role, is_heard) in [(Owner, true), (Guest, false)] {
        let mut bench = Bench::claude(role, json!({}));
        assert!(!bench.may_read("child"));
        bench.announce("s", "child");
        let draft = json!({"sessionUpdate": "subagent_spawned", "subagentSessionId": "grandchild"});
        bench.update("child", draft);
        bench.clear();
        for child in ["child", "grandchild"] {
            assert_eq!(bench.may_read(child), is_heard);
            bench.call(
                Agent,
                child,
                "session/request_permission",
                question(child, "execute", YES_OR_NO),
            );
            assert_eq!(bench.frames(Client).len(), usize::from(is_heard));
            bench.reply(Client, child, selected("yes"));
            assert_eq!(bench.one(Agent)["result"], selected(if is_heard { "yes" } else { "no" }));
        }
    }
}

#[test]
fn a_subagent_writes_only_if_its_parent_may() {
    for allow_write in [false, true] {
        let mut bench = Bench::claude(Owner, json!({"allow_write": allow_write}));
        bench.announce("s", "child");
        let write = json!({"sessionId": "child", "path": "/work/a", "content": ""});
        bench.call(Agent, 1, "fs/write_text_file", write);
        assert_eq!(bench.frames(Client).len(), usize::from(allow_write));
    }
}

#[test]
fn no_announcement_gives_a_guest_an_owners_standing() {
    let mut bench = Bench::controlled(Owner, json!({"allow_unsandboxed_guests": true}));
    bench.open("owner", CLAUDE_MODES);
    bench.open("guest", CLAUDE_MODES);
    bench.assign("guest", Guest);
    bench.confirm();
    bench.clear();
    bench.announce("guest", "child");
    for name in ["guest", "child", "own"] {
        bench.announce("owner", name);
    }
    bench.announce("nobody", "stray");
    let heard = ["guest", "child", "stray", "own"].map(|session| bench.may_read(session));
    assert_eq!(heard, [false, false, false, true]);
}

#[test]
fn a_revoke_ends_a_subagents_commands_and_a_close_ends_its_standing() {
    let mut bench = Bench::controlled(Owner, json!({}));
    bench.open("s", CLAUDE_MODES);
    bench.grant(HOUR);
    bench.confirm();
    bench.clear();
    bench.announce("s", "child");
    bench.call(Agent, 1, "terminal/create", json!({"sessionId": "child", "command": "sleep"}));
    bench.reply(Client, 1, json!({"terminalId": "t"}));
    bench.clear();

    bench.revoke();
    let kill = bench.one(Client);
    assert_eq!(kill["method"], "terminal/kill");
    assert_eq!(kill["params"], json!({"sessionId": "child", "terminalId": "t"}));
    let request = bench.cancelled_child_and_then();
    bench.reply(Agent, request["id"].clone(), json!({}));
    bench.clear();
    assert!(bench.may_read("child"));

    bench.call(Client, 2, "session/close", json!({"sessionId": "s"}));
    bench.reply(Agent, 2, json!({}));
    bench.clear();
    bench.open("s", CLAUDE_MODES);
    assert!(!bench.may_read("child"));
}

#[test]
fn a_subagent_that_moves_above_the_ceiling_is_cancelled_and_can_cost_its_parent_the_session() {
    let mut bench = Bench::claude(Owner, json!({}));
    bench.announce("s", "child");
    bench.move_itself("child", "plan");
    bench.none(Agent);
    assert_eq!(bench.gate.sessions["s"].mode.current(), Some("default"));

    bench.move_itself("child", "bypassPermissions");
    let request = bench.cancelled_child_and_then();
    assert_eq!(request["params"], json!({"sessionId": "s", "modeId": "default"}));
    bench.fail(Agent, request["id"].clone(), -32603);
    bench.clear();
    assert!(!bench.may_read("child"));
}
