//! What a new config means for the sessions that are open.

use std::sync::Arc;

use futures_util::future::BoxFuture;
use ringclaw_proxy::{Project, Role};

use super::Sessions;
use crate::agents::AgentSpec;
use crate::fleet::{Monitor, SessionSpec};

/// What a session's worker is told of the latest reload.
#[derive(Clone)]
pub(super) enum Reloaded {
    /// The agent for its next turn.
    Runs(Arc<AgentSpec>),
    /// Why it was ended.
    Ended(String),
}

impl Sessions {
    /// Gives each session the agent that `renewed` finds for it, or else ends it for that reason.
    /// Work goes on unless it loses something. Each future waits for one agent to exit.
    pub(crate) fn reload(
        &mut self,
        renewed: impl Fn(&SessionSpec) -> Result<Arc<AgentSpec>, &'static str>,
    ) -> Vec<BoxFuture<'static, ()>> {
        self.shared.ahead.discard_if(|spec| renewed(spec).is_err());
        let mut ending = Vec::new();
        for (id, open) in &mut self.open {
            let agent = match renewed(&open.spec) {
                Ok(agent) if agent == open.spec.agent => continue,
                Ok(agent) => loss(&open.spec, &agent).map_or(Ok(agent), Err),
                Err(why) => Err(why.into()),
            };
            let is_working =
                open.busy() || open.monitor.borrow().as_ref().is_some_and(Monitor::has_work);
            match agent {
                Ok(agent) if is_working => {
                    open.spec.agent = Arc::clone(&agent);
                    open.reloaded.send_replace(Reloaded::Runs(agent));
                }
                Ok(_) => ending.push(*id),
                Err(why) => {
                    open.reloaded.send_replace(Reloaded::Ended(why));
                    ending.push(*id);
                }
            }
        }
        self.end_if(|spec| ending.contains(&spec.session.id))
    }
}

/// Says what the session would lose with the `new` agent, in words that hold no path.
fn loss(spec: &SessionSpec, new: &Arc<AgentSpec>) -> Option<String> {
    let (old, renewed) = (&spec.agent, SessionSpec { agent: Arc::clone(new), ..spec.clone() });
    let keeps_project = match (&old.project, &new.project) {
        (Some(old), Some(new)) => shows_alike(old, new, spec.role()),
        (None, Some(new)) => new.hide.is_empty() || spec.role() == Role::Guest,
        (old, None) => old.is_none(),
    };
    // We cannot know what an argument allows, so any change of the command counts.
    if old.command() != new.command() {
        Some("the agent's command has changed".into())
    } else if old.workspace != new.workspace {
        Some("this chat has another folder now".into())
    } else if !keeps_project {
        Some("what this chat is shown of its project has changed".into())
    } else {
        let setting = renewed.permits().loss_since(&spec.permits(), &old.workspace)?;
        Some(format!("a change to {setting} takes something from this session"))
    }
}

fn shows_alike(old: &Project, new: &Project, role: Role) -> bool {
    (&old.path, &old.hide, &old.show) == (&new.path, &new.hide, &new.show)
        && (role == Role::Owner || old.reference == new.reference)
}
