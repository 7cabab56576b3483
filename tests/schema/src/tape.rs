//! One tape: which of its frames are RingClaw's own, and what is wrong with them.

use std::collections::{HashMap, HashSet};
use std::hash::{BuildHasher, RandomState};
use std::io::{self, BufRead, Read};

use serde_json::Value;

use crate::schema::{Flaws, Schema, without_echoes};

#[derive(Default)]
pub struct Findings {
    /// How many of our frames were checked, by method.
    pub checked: HashMap<String, usize>,
    /// One frame for each set of flaws.
    pub invalid: HashMap<Flaws, String>,
}

/// A frame's method and id, as JSON. An edit keeps both.
type Name = (String, String);

#[derive(Default)]
struct Listener {
    hasher: RandomState,
    /// Hashes of the lines that came in. A line that goes out the same was only passed on.
    heard: HashSet<u64>,
    /// The last frame of each name from each peer, as the original of an edited one.
    originals: HashMap<Name, HashMap<String, Vec<u8>>>,
    /// The method of each request, by whether it came in, the peer and the id.
    asked: HashMap<(bool, String, String), String>,
    agent_is_probe: bool,
}

/// Reads what `ringclaw_proxy::Tape` wrote. A process that was killed leaves half a record.
pub fn judge(mut tape: impl BufRead, schema: &Schema, findings: &mut Findings) -> io::Result<()> {
    let mut listener = Listener::default();
    loop {
        let (mut head, mut line) = (String::new(), Vec::new());
        tape.read_line(&mut head)?;
        let Some(head) = head.strip_suffix('\n') else { return Ok(()) };
        let [direction, peer, length] = head.split(' ').collect::<Vec<_>>()[..] else {
            return Err(io::Error::other("this is no tape"));
        };
        let length: u64 = length.parse().map_err(io::Error::other)?;
        if tape.by_ref().take(length).read_to_end(&mut line)? as u64 == length {
            listener.follow(direction == "from", peer, line, schema, findings);
        }
    }
}

impl Listener {
    fn follow(
        &mut self,
        came_in: bool,
        peer: &str,
        line: Vec<u8>,
        schema: &Schema,
        findings: &mut Findings,
    ) {
        let frame = parse(&line);
        let (method, id) = (frame["method"].as_str(), frame["id"].to_string());
        if let Some(method) = method.filter(|_| frame.get("id").is_some()) {
            self.asked.insert((came_in, peer.into(), id.clone()), method.into());
        }
        let asked = self.asked.get(&(!came_in, peer.into(), id.clone())).map(String::as_str);
        let (name, hash) = ((frame["method"].to_string(), id), self.hasher.hash_one(&line));

        // The keeper and the probe agent may be in a sandbox, so they keep no tape themselves.
        self.agent_is_probe |= came_in && frame["result"]["agentInfo"]["name"] == "ringclaw-probe";
        let is_ours = match (came_in, peer) {
            (false, _) => !self.heard.contains(&hash),
            (true, "agent") => self.agent_is_probe && frame.is_object(),
            // A blank line is no frame, and the gate passes over it.
            (true, _) => peer != "client" && !line.is_empty(),
        };
        if is_ours {
            let about = method.or(asked).unwrap_or("no request");
            *findings.checked.entry(about.into()).or_default() += 1;
            let mut flaws = without_echoes(schema.flaws(&frame, asked));
            // We answer for what an edit breaks, and not for what came to us broken.
            let originals = self.originals.get(&name).into_iter().flatten();
            for (_, original) in originals.filter(|(from, _)| !came_in && *from != peer) {
                if !flaws.is_empty() {
                    flaws = &flaws - &schema.flaws(&parse(original), asked);
                }
            }
            if !flaws.is_empty() {
                let shown: String = String::from_utf8_lossy(&line).chars().take(600).collect();
                let way = if came_in { "from" } else { "to" };
                findings
                    .invalid
                    .entry(flaws)
                    .or_insert(format!("{about}, {way} the {peer}: {shown}"));
            }
        }
        if came_in {
            self.heard.insert(hash);
            if frame.is_object() {
                self.originals.entry(name).or_default().insert(peer.into(), line);
            }
        }
    }
}

fn parse(line: &[u8]) -> Value {
    serde_json::from_slice(line).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Whether a tape passes. Each line is a direction, a peer, and a frame's members.
    fn passes(script: &str) -> bool {
        let mut tape = String::new();
        for line in script.lines() {
            let (head, members) = line.trim().split_once(": ").unwrap();
            let frame = format!(r#"{{"jsonrpc":"2.0",{members}}}"#);
            tape += &format!("{head} {}\n{frame}", frame.len());
        }
        let mut findings = Findings::default();
        judge(tape.as_bytes(), &Schema::v1(), &mut findings).unwrap();
        findings.invalid.is_empty()
    }

    /// The tape must pass as it is, and fail with one text in the place of another.
    #[track_caller]
    fn bites(script: &str, right: &str, wrong: &str) {
        assert!(passes(script));
        assert!(!passes(&script.replace(right, wrong)));
    }

    #[test]
    fn a_frame_that_we_make_needs_a_method_of_acp_and_its_params() {
        let ours = r#"to agent: "id":1,"method":"session/set_mode","params":{"sessionId":"s","modeId":"m"}"#;
        bites(ours, "modeId", "mode");
        bites(ours, "set_mode", "setMode");
        bites(ours, r#""id":1,"#, "");
        bites(r#"to client: "id":null,"error":{"code":-32001,"message":"no"}"#, "-32001", r#""x""#);
    }

    #[test]
    fn what_the_crates_parsers_forgive_is_a_flaw() {
        let plan = r#"to client: "method":"session/update","params":{"sessionId":"s","update":{"sessionUpdate":"plan","entries":[{"content":"a","priority":"low","status":"pending"}]}}"#;
        bites(plan, "pending", "waiting");
        let hello = r#"to agent: "id":1,"method":"initialize","params":{"protocolVersion":1,"clientCapabilities":{"terminal":true}}"#;
        bites(hello, "true", r#""yes""#);
        bites(hello, "terminal", "terminals");
        bites(hello, "clientCapabilities", "capabilities");
    }

    #[test]
    fn an_answer_is_judged_by_the_request_that_its_peer_made() {
        let script = r#"from client: "id":1,"method":"session/prompt"
            from agent: "id":1,"method":"fs/read_text_file"
            to client: "id":1,"result":{"stopReason":"cancelled"}"#;
        bites(script, "to client", "to agent");
    }

    #[test]
    fn the_keeper_and_the_probe_agent_are_ours_and_another_agent_is_not() {
        let keeper = r#"to keeper: "id":1,"method":"terminal/output","params":{"sessionId":"s","terminalId":"t"}
            from keeper: "id":1,"result":{"output":"","truncated":false}"#;
        bites(keeper, "false", "null");
        let agent = r#"from client: "id":1,"method":"initialize"
            to agent: "id":1,"method":"initialize"
            from agent: "id":1,"result":{"agentInfo":{"name":"other","version":"1"}}"#;
        bites(agent, "other", "ringclaw-probe");
    }

    #[test]
    fn an_edit_may_keep_a_flaw_and_may_not_add_one() {
        let script = r#"from client: "id":1,"method":"session/new","params":{"cwd":"/a"}
            to agent: "id":1,"method":"session/new","params":{"cwd":"/b"}"#;
        bites(script, r#""/b""#, "7");
    }
}
