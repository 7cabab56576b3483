//! `/model`, `/mode` and `/plan`, which wait in a session's queue like a message.

use std::sync::Arc;

use crate::acp::Choices;
use crate::fleet::{AgentError, RunningAgent, SessionSpec};
use crate::session_list::{PLAN_MODES, SessionList};

/// The most choices that a post lists.
const MAX_SHOWN: usize = 40;

/// A change of model or mode. Without a name, it shows the choices.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Steer {
    Model(Option<String>),
    Mode(Option<String>),
    Plan,
}

#[derive(Debug, thiserror::Error)]
pub(super) enum NotSteered {
    #[error("The agent has no such {what}. {offered}")]
    Unknown { what: &'static str, offered: String },
    #[error(
        "That model is not used here, because tools.byProvider gives it another tool policy. The \
         operator can add an agent whose `model` it is."
    )]
    OtherPolicy,
    #[error("This agent has no mode for planning. Ask it for a plan in words.")]
    NoPlanMode,
    #[error(transparent)]
    Agent(#[from] AgentError),
}

pub(super) struct Steering {
    list: Arc<SessionList>,
}

impl Steering {
    pub(super) fn new(list: Arc<SessionList>) -> Self {
        Self { list }
    }

    /// Makes the change, and returns the answer for the sender.
    pub(super) async fn steer(
        &self,
        steer: &Steer,
        running: &RunningAgent,
        spec: &SessionSpec,
    ) -> Result<String, NotSteered> {
        let facts = running.monitor().facts();
        let mode = match steer {
            Steer::Model(None) => {
                return Ok(show("Model", facts.models.current.as_deref(), &facts.models));
            }
            Steer::Model(Some(typed)) => {
                let model = pick("model", typed, &facts.models)?;
                spec.agent
                    .keeps_policy_with(Some(model))
                    .then_some(())
                    .ok_or(NotSteered::OtherPolicy)?;
                running.set_model(model).await?;
                let unsaved = self
                    .list
                    .keep(&spec.session, |it| it.choices.model = Some(model.into()))
                    .warning()
                    .await;
                return Ok(format!("The model is now `{model}`.{unsaved}"));
            }
            Steer::Mode(None) => {
                return Ok(show("Mode", mode_of(running).await.as_deref(), &facts.modes));
            }
            Steer::Mode(Some(typed)) => pick("mode", typed, &facts.modes)?,
            Steer::Plan => PLAN_MODES
                .iter()
                .find_map(|id| facts.modes.find(id))
                .ok_or(NotSteered::NoPlanMode)?,
        };
        running.set_mode(mode).await?;
        let unsaved =
            self.list.keep(&spec.session, |it| it.choices.mode = Some(mode.into())).warning().await;
        Ok(format!("The mode is now `{mode}`.{unsaved}"))
    }

    /// Forgets the chosen mode if a turn, a grant or its end has moved the session to another.
    pub(super) async fn follow(&self, running: &RunningAgent, spec: &SessionSpec) {
        if let Some(chosen) = self.list.choices(spec.session.id).mode
            && mode_of(running).await.is_some_and(|now| now != chosen)
        {
            self.list.keep(&spec.session, |it| it.choices.mode = None).warning().await;
        }
    }

    /// Reapplies the choices to an agent that has just started. Returns a notice for each that no
    /// longer holds.
    pub(super) async fn restore(
        &self,
        running: &RunningAgent,
        spec: &SessionSpec,
    ) -> Result<Vec<String>, AgentError> {
        let (chosen, mut notices) = (self.list.choices(spec.session.id), Vec::new());
        let lost = |what, id| {
            format!("The {what} `{id}` can no longer be used, so the agent has its usual one.")
        };
        if let Some(id) = chosen.model
            && !self.reapply(Steer::Model(Some(id.clone())), running, spec).await?
        {
            self.list.keep(&spec.session, |it| it.choices.model = None).warning().await;
            notices.push(lost("model", id));
        }
        if let Some(id) = chosen.mode
            && !self.reapply(Steer::Mode(Some(id.clone())), running, spec).await?
        {
            self.list.keep(&spec.session, |it| it.choices.mode = None).warning().await;
            // The sender counts on nothing being changed.
            if PLAN_MODES.contains(&&*id) {
                return Err(AgentError::PlanModeLost(id));
            }
            notices.push(lost("mode", id));
        }
        Ok(notices)
    }

    /// Whether the agent takes the choice. An agent that fails keeps it for its next start.
    async fn reapply(
        &self,
        steer: Steer,
        running: &RunningAgent,
        spec: &SessionSpec,
    ) -> Result<bool, AgentError> {
        match self.steer(&steer, running, spec).await {
            Err(NotSteered::Agent(error)) if !matches!(error, AgentError::Refused { .. }) => {
                Err(error)
            }
            steered => Ok(steered.is_ok()),
        }
    }
}

async fn mode_of(running: &RunningAgent) -> Option<String> {
    running.monitor().status().await?.mode
}

/// Finds the choice that a name means. If the agent lists no choices, it judges the name itself.
fn pick<'a>(
    what: &'static str,
    typed: &'a str,
    choices: &'a Choices,
) -> Result<&'a str, NotSteered> {
    let found = choices.find(typed).or(choices.offered.is_empty().then_some(typed));
    found.ok_or_else(|| NotSteered::Unknown { what, offered: offered(choices) })
}

fn show(what: &str, current: Option<&str>, choices: &Choices) -> String {
    let current = current.map_or("the agent's own".into(), |id| format!("`{}`", id.escape_debug()));
    format!("{what}: {current}\n{}", offered(choices))
}

fn offered(Choices { offered, .. }: &Choices) -> String {
    let ids: Vec<_> = offered.iter().take(MAX_SHOWN).map(|(id, _)| format!("`{id}`")).collect();
    match offered.len() - ids.len() {
        _ if ids.is_empty() => "The agent lists no others.".into(),
        0 => format!("It offers {}.", ids.join(", ")),
        more => format!("It offers {}, and {more} more.", ids.join(", ")),
    }
}
