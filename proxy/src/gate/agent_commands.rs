//! The slash commands with which a prompt would lead an agent round the gate.

use serde::Deserialize;

use super::Gate;
use crate::policy::{Ceiling, ClientTrust};
use crate::profile::conventions::{Bypass, bypass_in};
use crate::wire::{Exact, Frame, Refusal};

/// How much of a prompt's start is searched across its blocks, in characters.
const MAX_START: usize = 256;

#[derive(Default, Deserialize)]
#[serde(default)]
struct Prompt {
    prompt: Vec<Exact<Block>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Block {
    text: Option<String>,
}

impl Gate {
    /// A guest's slash is made inert, so this is only for an owner's prompt.
    pub(super) fn check_commands(&mut self, id: &str, frame: &Frame<'_>) -> Result<(), Refusal> {
        let Some(permits) = self.permits(id).filter(|it| it.client == ClientTrust::AsSent) else {
            return Ok(());
        };
        let Prompt { prompt } = frame.params()?;
        let texts = || prompt.iter().filter_map(|block| block.0.text.as_deref());
        // Some agents read each block by itself, and others join them.
        let letters = texts().flat_map(str::chars).skip_while(|it| it.is_whitespace());
        let joined: String = letters.take(MAX_START).collect();
        let why_not = |(name, bypass)| {
            let why = match bypass {
                Bypass::ApprovesAll if self.ceiling(id) == Some(Ceiling::FullAccess) => {
                    return None;
                }
                Bypass::ApprovesAll => permits.needs_a_grant(),
                Bypass::StartsTurns if permits.confinement.under_bot => {
                    "it starts turns that no chat has sent".into()
                }
                _ if permits.tools.restricts() => {
                    "it would pass by this session's tool policy".into()
                }
                _ if permits.ask().covers("exec") => {
                    format!(
                        "it would run commands unasked, and {} forbids that",
                        permits.key("ask")
                    )
                }
                Bypass::LoadsCode | Bypass::StartsTurns => return None,
            };
            Some(format!("the agent's /{name} is refused: {why}"))
        };
        match texts().chain([joined.as_str()]).filter_map(bypass_in).find_map(why_not) {
            Some(why) => Err(self.deny_by_policy(id, frame, Refusal::policy(why))),
            None => Ok(()),
        }
    }
}
