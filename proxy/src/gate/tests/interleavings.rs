//! Any order of events, against a model that shares no code with the gate.

use std::collections::HashMap;

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use super::*;

const MODES: [&str; 4] = ["auto", "plan", "default", "bypassPermissions"];
const SESSIONS: [&str; 2] = ["a", "b"];

#[derive(Clone, Debug)]
enum Step {
    SetUp { session: &'static str, load: bool },
    Assign(&'static str, Role),
    Grant(u64),
    Revoke,
    Disconnect,
    Wait(u64),
    Prompt(&'static str),
    Cancel(&'static str),
    Choose(&'static str, &'static str),
    AgentAsks(&'static str, &'static str),
    AgentMoves(&'static str, &'static str),
    AgentAnswers { which: usize, accepts: bool },
    ClientAnswers { which: usize, option: usize },
}

fn step() -> impl Strategy<Value = Step> {
    let session = || prop::sample::select(&SESSIONS[..]);
    let mode = || prop::sample::select(&MODES[..]);
    let method = prop::sample::select(
        &[
            "fs/read_text_file",
            "fs/write_text_file",
            "terminal/create",
            "session/request_permission",
        ][..],
    );
    prop_oneof![
        3 => (session(), any::<bool>()).prop_map(|(session, load)| Step::SetUp { session, load }),
        4 => (session(), prop::bool::weighted(0.8)).prop_map(|(s, owner)| Step::Assign(s, if owner { Owner } else { Guest })),
        3 => (1..20_000_u64).prop_map(Step::Grant),
        2 => Just(Step::Revoke),
        1 => Just(Step::Disconnect),
        2 => (0..4000_u64).prop_map(Step::Wait),
        4 => session().prop_map(Step::Prompt),
        1 => session().prop_map(Step::Cancel),
        2 => (session(), mode()).prop_map(|(s, mode)| Step::Choose(s, mode)),
        4 => (session(), method).prop_map(|(s, method)| Step::AgentAsks(s, method)),
        1 => (session(), mode()).prop_map(|(s, mode)| Step::AgentMoves(s, mode)),
        16 => (0..8_usize, prop::bool::weighted(0.93)).prop_map(|(which, accepts)| Step::AgentAnswers { which, accepts }),
        3 => (0..8_usize, 0..4_usize).prop_map(|(which, option)| Step::ClientAnswers { which, option }),
    ]
}

#[derive(Default)]
struct Model {
    roles: HashMap<String, Role>,
    grant_ends: Duration,
    /// The mode that each session is truly in.
    modes: HashMap<String, String>,
    /// Sessions whose mode has been set since their set-up.
    confirmed: HashMap<String, bool>,
    at_agent: Vec<Value>,
    at_client: Vec<Value>,
    /// For each request: its session, and the answers it has had.
    asked: HashMap<u64, (&'static str, u32)>,
    assigns: Vec<Pending<Assigned>>,
    grants: Vec<Pending<Granted>>,
    /// Each with the number of grants before it.
    revokes: Vec<(Pending<Revoked>, usize)>,
    prompts_passed: u32,
}

impl Model {
    fn permits(&self, session: &str, mode: &str, now: Duration) -> bool {
        match self.roles.get(session) {
            None => false,
            Some(Guest) => mode == "plan",
            Some(Owner) => {
                mode == "plan" || mode == "default" || (mode == MODES[3] && now < self.grant_ends)
            }
        }
    }

    fn ask(
        &mut self,
        bench: &mut Bench,
        from: Peer,
        session: &'static str,
        method: &str,
        mut params: Value,
    ) {
        let id = self.asked.len() as u64;
        self.asked.insert(id, (session, 0));
        params["sessionId"] = session.into();
        bench.call(from, id, method, params);
    }

    fn take(&mut self, bench: &mut Bench, step: Step) {
        match step {
            Step::SetUp { session, load } => {
                self.ask(
                    bench,
                    Client,
                    session,
                    if load { "session/load" } else { "session/new" },
                    json!({}),
                );
            }
            Step::Assign(session, role) => {
                let before = self.roles.get(session).copied();
                let known = bench.gate.sessions.contains_key(session);
                self.assigns.push(bench.assign(session, role));
                if known {
                    self.roles
                        .insert(session.into(), before.map_or(role, |before| before.min(role)));
                }
            }
            Step::Grant(ms) => {
                self.grant_ends = bench.now + Duration::from_millis(ms);
                self.grants.push(bench.grant(Duration::from_millis(ms)));
            }
            Step::Revoke => {
                self.grant_ends = Duration::ZERO;
                self.revokes.push((bench.revoke(), self.grants.len()));
            }
            Step::Disconnect => {
                self.grant_ends = Duration::ZERO;
                bench.gate.end_grant();
            }
            Step::Wait(ms) => bench.wait(Duration::from_millis(ms)),
            Step::Prompt(session) => {
                self.ask(bench, Client, session, "session/prompt", json!({"prompt": []}))
            }
            Step::Cancel(session) => bench.send(
                Client,
                json!({"method": "session/cancel", "params": {"sessionId": session}}),
            ),
            Step::Choose(session, mode) => {
                self.ask(bench, Client, session, "session/set_mode", json!({"modeId": mode}))
            }
            Step::AgentAsks(session, method) => {
                let mut params = question(session, "switch_mode", PLAN_EXITS);
                params["path"] = "/work/a".into();
                self.ask(bench, Agent, session, method, params);
            }
            Step::AgentMoves(session, mode) => {
                self.modes.insert(session.into(), mode.into());
                bench.move_itself(session, mode);
            }
            Step::AgentAnswers { which, accepts } if !self.at_agent.is_empty() => {
                let request = self.at_agent.remove(which % self.at_agent.len());
                self.agent_answers(bench, &request, accepts);
            }
            Step::ClientAnswers { which, option } if !self.at_client.is_empty() => {
                let request = self.at_client.remove(which % self.at_client.len());
                let is_question = request["method"] == "session/request_permission";
                let result = if is_question {
                    selected(PLAN_EXITS[option].0)
                } else {
                    json!({"terminalId": "t"})
                };
                bench.reply(Client, request["id"].clone(), result);
            }
            Step::AgentAnswers { .. } | Step::ClientAnswers { .. } => {}
        }
        // A load that failed leaves no session, and so no role.
        self.roles.retain(|session, _| bench.gate.sessions.contains_key(session));
        self.check(bench);
    }

    fn agent_answers(&mut self, bench: &mut Bench, request: &Value, accepts: bool) {
        let (id, method) = (request["id"].clone(), request["method"].as_str().unwrap());
        let session = id.as_u64().map_or_else(
            || request["params"]["sessionId"].as_str().unwrap(),
            |id| self.asked[&id].0,
        );
        match method {
            _ if !accepts => bench.fail(Agent, id, -32603),
            // A real agent gives each new session an id of its own.
            "session/new" if bench.gate.sessions.contains_key(session) => {
                bench.reply(Agent, id, advert(session, ""))
            }
            "session/new" | "session/load" => {
                self.modes.insert(session.into(), MODES[0].into());
                self.confirmed.insert(session.into(), false);
                bench.reply(Agent, id, advert(session, &MODES.join(" ")));
            }
            "session/set_mode" => {
                self.modes
                    .insert(session.into(), request["params"]["modeId"].as_str().unwrap().into());
                self.confirmed.insert(session.into(), true);
                bench.reply(Agent, id, json!({}));
            }
            _ => bench.reply(Agent, id, json!({})),
        }
    }

    fn check(&mut self, bench: &mut Bench) {
        for frame in bench.frames(Agent) {
            let session = frame["params"]["sessionId"].as_str().unwrap_or_default();
            match frame["method"].as_str() {
                Some("session/prompt") => {
                    assert!(self.confirmed[session], "a prompt passed before the mode was set");
                    assert!(
                        self.permits(session, &self.modes[session], bench.now),
                        "a prompt passed in {}",
                        self.modes[session]
                    );
                    self.prompts_passed += 1;
                }
                Some("session/set_mode") => {
                    assert!(
                        self.permits(
                            session,
                            frame["params"]["modeId"].as_str().unwrap(),
                            bench.now
                        ),
                        "{frame}"
                    );
                }
                Some(_) => {}
                None => self.agent_is_answered(&frame, bench.now),
            }
            if frame.get("method").and(frame.get("id")).is_some() {
                self.at_agent.push(frame);
            }
        }
        for frame in bench.frames(Client) {
            let session = frame["params"]["sessionId"].as_str().unwrap_or_default();
            match frame["method"].as_str() {
                None => drop(self.answered(&frame)),
                Some("session/update" | "terminal/kill") => {}
                Some(method) => {
                    assert_eq!(self.roles.get(session), Some(&Owner), "{frame}");
                    assert_ne!(method, "fs/write_text_file");
                    self.at_client.push(frame);
                }
            }
        }
        bench.none(Keeper);
        self.revokes.retain_mut(|(pending, grants)| {
            let granted = self.grants.len() > *grants;
            let Ok(revoked) = pending.try_recv() else { return true };
            let is_low = |session: &String| {
                granted || self.modes.get(session).is_none_or(|mode| mode != MODES[3])
            };
            assert!(
                revoked.unwrap().demoted.iter().all(is_low),
                "a demoted session has full access"
            );
            false
        });
    }

    fn agent_is_answered(&mut self, frame: &Value, now: Duration) {
        let session = self.answered(frame);
        let mode = match frame["result"]["outcome"]["optionId"].as_str() {
            Some("exit-plan-bypass") => MODES[3],
            Some("exit-plan-auto") => "auto",
            Some("exit-plan-default") => "default",
            _ => return,
        };
        assert!(self.permits(session, mode, now), "an answer led to {mode}");
        self.modes.insert(session.into(), mode.into());
    }

    fn answered(&mut self, frame: &Value) -> &'static str {
        let (session, answers) = self.asked.get_mut(&frame["id"].as_u64().unwrap()).unwrap();
        *answers += 1;
        session
    }
}

/// Runs the steps, lets every peer answer what it owes, and gives the prompts that passed.
fn run(steps: Vec<Step>) -> u32 {
    let mut bench = Bench::controlled(Owner, json!({"allow_unsandboxed_guests": true}));
    let mut model = Model::default();
    steps.into_iter().for_each(|step| model.take(&mut bench, step));
    while !(model.at_agent.is_empty() && model.at_client.is_empty()) {
        model.take(&mut bench, Step::AgentAnswers { which: 0, accepts: true });
        model.take(&mut bench, Step::ClientAnswers { which: 0, option: 3 });
    }
    assert!(model.asked.values().all(|(_, answers)| *answers == 1), "{:?}", model.asked);
    assert!(model.assigns.iter_mut().all(|pending| pending.try_recv().is_ok()));
    assert!(model.grants.iter_mut().all(|pending| pending.try_recv().is_ok()));
    assert!(model.revokes.is_empty());
    model.prompts_passed
}

#[test]
fn nothing_passes_above_the_ceiling_and_every_request_gets_one_answer() {
    let config = Config {
        cases: 1500,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    };
    let passed = std::cell::Cell::new(0);
    proptest!(config, |(steps in prop::collection::vec(step(), 0..120))| passed.set(passed.get() + run(steps)));
    assert!(passed.get() > 1000, "only {} prompts passed, which proves little", passed.get());
}
