//! Commands and writes that need the sender's yes.

use super::*;

fn asking() -> Bench {
    Bench::claude(Owner, json!({"ask": "commands", "allow_write": true}))
}

impl Bench {
    /// Has the agent ask about a call, and the client choose an option.
    fn answer_call(&mut self, kind: &str, input: Value, option: &str) {
        let mut asked = question("s", kind, YES_OR_NO);
        asked["toolCall"]["rawInput"] = input;
        self.call(Agent, "q", "session/request_permission", asked);
        self.reply(Client, "q", selected(option));
        self.clear();
    }

    /// Gives what the client is sent when the agent makes this request.
    fn request(&mut self, method: &str, mut params: Value) -> Value {
        params["sessionId"] = json!("s");
        self.gate.serial += 1;
        self.call(Agent, self.gate.serial, method, params);
        self.one(Client)
    }

    fn runs_unasked(&mut self, params: Value) -> bool {
        self.request("terminal/create", params)["method"] == "terminal/create"
    }
}

#[test]
fn a_command_that_nobody_approved_is_put_to_the_client() {
    let rm = json!({"command": "rm", "args": ["a b"], "env": [{"name": "A", "value": "1"}]});
    assert!(Bench::claude(Owner, json!({"ask": "plans"})).runs_unasked(rm.clone()));
    let mut bench = asking();
    let asked = bench.request("terminal/create", rm.clone());
    assert_eq!(
        asked["params"]["toolCall"]["rawInput"],
        json!({"command": "rm 'a b'", "env": "A=1"})
    );
    bench.reply(Client, asked["id"].clone(), selected("deny"));
    assert!(bench.refused(Agent, Refusal::policy("").code).contains("did not approve"));
    let asked = bench.request("terminal/create", rm);
    bench.reply(Client, asked["id"].clone(), selected("allow"));
    assert_eq!(bench.one(Client)["method"], "terminal/create");
}

#[test]
fn a_yes_covers_that_command_once_and_nothing_like_it() {
    let (mut bench, ls) = (asking(), json!({"command": "ls"}));
    bench.answer_call("execute", ls.clone(), "no");
    // The bot allows these by itself.
    bench.answer_call("edit", ls.clone(), "yes");
    bench.answer_call("read", ls.clone(), "yes");
    assert!(!bench.runs_unasked(ls.clone()));
    bench.answer_call("execute", ls.clone(), "yes");
    for other in [
        json!({"command": "ls; rm a"}),
        json!({"command": "ls", "args": ["/"]}),
        json!({"command": "ls", "cwd": "/etc"}),
        json!({"command": "ls", "env": [{"name": "BASH_ENV", "value": "x"}]}),
    ] {
        assert!(!bench.runs_unasked(other));
    }
    assert!(
        bench.runs_unasked(json!({"command": "ls", "env": [{"name": "CLAUDECODE", "value": "1"}]}))
    );
    assert!(!bench.runs_unasked(ls.clone()));

    bench.prompt("p", "s");
    bench.answer_call("execute", ls.clone(), "yes");
    bench.reply(Agent, "p", json!({"stopReason": "end_turn"}));
    bench.clear();
    assert!(!bench.runs_unasked(ls));
}

#[test]
fn a_restricted_mode_is_marked_and_holds_writes_however_the_session_came_to_it() {
    let mut bench = Bench::controlled(Owner, json!({"allow_write": true}));
    bench.open("s", CLAUDE_MODES);
    for (mode, is_restricted) in [("default", false), ("plan", true)] {
        bench.move_itself("s", mode);
        bench.clear();
        let mut asked = question("s", "execute", YES_OR_NO);
        asked["_meta"] = json!({"ringclaw": {"restricted": false}});
        let asked = bench.request("session/request_permission", asked);
        assert_eq!(asked["params"]["_meta"]["ringclaw"]["restricted"], is_restricted);
        assert_eq!(bench.runs_unasked(json!({"command": "ls"})), !is_restricted);
        let write = bench.request("fs/write_text_file", json!({"path": "/work/a", "content": ""}));
        assert_eq!(write["method"] == "fs/write_text_file", !is_restricted);
    }
}
