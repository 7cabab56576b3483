//! The ways to full access that are not called so: other names, config options and slash commands.

use super::*;

fn all_powers() -> Value {
    json!({"full_access": true})
}

impl Bench {
    /// Whether a request of the client's reaches the agent, which then accepts it.
    fn reaches_agent(&mut self, method: &str, mut params: Value) -> bool {
        params["sessionId"] = "s".into();
        self.call(Client, 1, method, params);
        let passed = !self.frames(Agent).is_empty();
        if passed {
            self.reply(Agent, 1, json!({}));
        } else {
            self.refused(Client, -32003);
        }
        self.clear();
        passed
    }

    /// An agent in its default mode, with one more config option.
    fn with_option(policy: Value, is_controlled: bool, option: &Value) -> Self {
        let mut bench = Self::new("x", Owner, policy);
        bench.gate.rules.controlled = is_controlled;
        bench.initialize();
        bench.call(Client, "new", "session/new", json!({"cwd": "/work", "mcpServers": []}));
        bench.clear();
        let mut opened = advert("s", "default plan full-access");
        opened["configOptions"] = json!([option]);
        bench.reply(Agent, "new", opened);
        if is_controlled {
            bench.assign("s", Owner);
        }
        bench
    }

    /// Has the agent answer our request to turn `allow_all` off, and report this value.
    #[track_caller]
    fn lower(&mut self, reported: &str) {
        let request = self.one(Agent);
        assert_eq!(
            request["params"],
            json!({"sessionId": "s", "configId": "allow_all", "value": "off"})
        );
        self.reply(Agent, request["id"].clone(), json!({"configOptions": [allow_all(reported)]}));
    }
}

fn select(id: &str, category: &str, values: &str, current: &str) -> Value {
    let options =
        Vec::from_iter(values.split(' ').map(|value| json!({"value": value, "name": value})));
    json!({"id": id, "name": id, "type": "select", "category": category, "currentValue": current, "options": options})
}

fn allow_all(current: &str) -> Value {
    select("allow_all", "permissions", "on off", current)
}

#[test]
fn each_mode_needs_what_it_gives() {
    let copilot = ["agent", "plan", "autopilot"]
        .map(|it| format!("https://agentclientprotocol.com/protocol/session-modes#{it}"));
    // Each row has the modes that need nothing, then `allow_write`, and then full access.
    for (program, plain, writing, full) in [
        ("goose", "approve chat", "smart_approve", "auto"),
        ("droid", "normal spec", "auto-low auto-medium", "auto-high"),
        ("cursor-agent", "agent plan ask", "", ""),
        ("kimi", "default plan", "", "auto yolo"),
        ("copilot", &copilot[..2].join(" "), "", &copilot[2]),
        ("x", "approve chat", "smart_approve", "auto"),
        ("x", "normal ask", "edits", "auto-approve autoApprove allow_all Autopilot auto-high"),
    ] {
        let all = [full, writing, plain].join(" ");
        let policies = [json!({}), json!({"allow_write": true}), all_powers()];
        for (policy, open) in
            policies.into_iter().zip([[plain, ""], [plain, writing], [plain, full]])
        {
            let mut bench = Bench::new(program, Owner, policy.clone());
            bench.initialize();
            bench.start("s", &all);
            let first = bench.confirm();
            assert!(
                policy == all_powers() || plain.starts_with(&first),
                "{program} opens in {first}"
            );
            bench.clear();
            for mode in all.split_whitespace() {
                let is_open = open.iter().flat_map(|it| it.split(' ')).any(|it| it == mode);
                let passes = bench.reaches_agent("session/set_mode", json!({"modeId": mode}));
                assert_eq!(passes, is_open, "{program} {mode} {policy}");
            }
        }
    }
}

#[test]
fn an_option_that_approves_everything_needs_full_access() {
    let flag = json!({"id": "autoApprove", "type": "boolean", "currentValue": false});
    for (option, id, guarded, raised) in [
        (allow_all("off"), "allow_all", json!("off"), json!("on")),
        (allow_all("off"), "ALLOW_ALL", json!("off"), json!(true)),
        (
            select("approval", "permissions", "never ask", "ask"),
            "approval",
            json!("ask"),
            json!("never"),
        ),
        (flag, "autoApprove", json!(false), json!(true)),
        (select("tone", "style", "a b", "a"), "yolo", json!("off"), json!("on")),
    ] {
        for (policy, is_open) in [(json!({"allow_write": true}), false), (all_powers(), true)] {
            let mut bench = Bench::with_option(policy, false, &option);
            bench.confirm();
            bench.clear();
            let mut sets = |id: &str, value: &Value| {
                bench.reaches_agent(
                    "session/set_config_option",
                    json!({"configId": id, "value": value}),
                )
            };
            assert!(sets(id, &guarded) && sets("tone", &json!("b")));
            assert_eq!(sets(id, &raised), is_open, "{option}");
        }
    }
}

#[test]
fn such_an_option_is_turned_off_before_a_prompt_passes() {
    for (reported, goes_on) in [("off", true), ("on", false)] {
        let mut bench = Bench::with_option(json!({}), false, &allow_all("on"));
        bench.lower(reported);
        if goes_on {
            bench.confirm();
            bench.clear();
            bench.update("s", json!({"sessionUpdate": "config_option_update", "configOptions": [allow_all("on")]}));
            bench.prompt(1, "s");
            bench.lower("off");
            let request = bench.one(Agent);
            bench.reply(Agent, request["id"].clone(), json!({}));
            assert_eq!(bench.one(Agent)["method"], "session/prompt");
        } else {
            assert!(bench.refused(Client, -32003).contains("allow_all"));
        }
    }
}

#[test]
fn a_revoke_waits_until_such_an_option_is_off() {
    let mut bench = Bench::with_option(json!({}), true, &allow_all("off"));
    bench.confirm();
    bench.grant(HOUR);
    assert_eq!(bench.confirm(), "full-access");
    bench.clear();
    assert!(bench.reaches_agent(
        "session/set_config_option",
        json!({"configId": "allow_all", "value": "on"})
    ));
    let mut revoked = bench.revoke();
    assert_eq!(bench.confirm(), "default");
    assert!(revoked.try_recv().is_err());
    bench.lower("off");
    bench.confirm();
    assert_eq!(revoked.try_recv().unwrap().unwrap().demoted, ["s"]);
}

#[test]
fn no_slash_command_leads_round_the_policy() {
    let (no_exec, asking) = (json!({"tools": {"deny": ["exec"]}}), json!({"ask": "commands"}));
    let passes = |policy: &Value, texts: &[&str]| {
        let prompt = Vec::from_iter(texts.iter().map(|text| json!({"type": "text", "text": text})));
        let policy = match policy.get("tools") {
            Some(_) => serde_json::to_value(crate::policy::tools::tests::policy(policy)).unwrap(),
            None => policy.clone(),
        };
        Bench::claude(Owner, policy).reaches_agent("session/prompt", json!({"prompt": prompt}))
    };
    for texts in [
        &["/plugin install a@b"][..],
        &["\u{feff}\n /Plugins\tinstall a"],
        &["[RingClaw: a note]", "/marketplace add a"],
        &["/plu", "gin install a"],
        &["/remote-control"],
        &["/every 1m /allow-all"],
    ] {
        assert_eq!(
            [&no_exec, &asking, &json!({})].map(|it| passes(it, texts)),
            [false, false, true]
        );
    }
    for text in
        ["/allow-all", "/Allow-All on", "/yolo", "/permissions allow-all", "/autopilot off we go"]
    {
        assert_eq!(
            [json!({"allow_write": true}), all_powers()].map(|it| passes(&it, &[text])),
            [false, true]
        );
    }
    for text in ["/allow-all off", "/plugin/main.rs is broken", "what does /plugin do?", "/compact"]
    {
        assert!(passes(&no_exec, &[text]), "{text}");
    }
}

#[test]
fn a_question_about_options_gets_the_switches_of_a_set_up() {
    let params = json!({"cwd": "/work", "mcpServers": []});
    let sent = ["session/new", "session/options"].map(|method| {
        let mut bench = Bench::claude(Owner, json!({"ask": "commands"}));
        bench.call(Client, 1, method, params.clone());
        bench.one(Agent)["params"].take()
    });
    assert!(sent[0] == sent[1] && sent[1].to_string().contains("Bash"), "{sent:?}");
    let mut guest = Bench::claude(Guest, json!({}));
    guest.call(Client, 1, "session/options", params);
    guest.refused(Client, -32001);
}
