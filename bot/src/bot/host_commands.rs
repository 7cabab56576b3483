//! At the level `ask`, each command that would run on the host is a challenge.

use std::sync::Arc;

use ringclaw_proxy::control::{ControlClient, Controller};
use tokio::sync::OwnedSemaphorePermit;

use super::access::{Request, how_to_resolve};
use super::{Actor, Bot};
use crate::approvals::Outcome;
use crate::channels::Post;
use crate::elevation::Holder;
use crate::lock;

/// Host commands among the challenges that wait, so that no agent can crowd out the rest.
pub(super) const MAX_ASKED: usize = 8;

/// A proxy's question. Dropping it is a no, so no way out leaves the agent waiting.
pub(crate) struct Question {
    controller: Arc<Controller>,
    request: Option<u64>,
}

pub(super) struct HostCommand {
    actor: Actor,
    question: Question,
    _place: OwnedSemaphorePermit,
}

impl Question {
    pub(crate) fn new(controller: Arc<Controller>, request: u64) -> Self {
        Self { controller, request: Some(request) }
    }

    /// Says whether the command still waited.
    async fn allow(mut self) -> bool {
        let Some(request) = self.request.take() else { return false };
        self.controller.decide(request, true).await.is_ok()
    }
}

impl Drop for Question {
    fn drop(&mut self) {
        if let (Some(request), Ok(runtime)) = (self.request, tokio::runtime::Handle::try_current())
        {
            let controller = Arc::clone(&self.controller);
            runtime.spawn(async move { controller.decide(request, false).await });
        }
    }
}

impl Actor {
    pub(crate) async fn ask_host(self, question: Question, command: String, cwd: String) {
        if let Err(why) = self.challenge_command(question, &command, &cwd).await {
            self.tell(Post::failure(format!("Host command not run: {why}."))).await;
        }
    }

    async fn challenge_command(
        &self,
        question: Question,
        command: &str,
        cwd: &str,
    ) -> Result<(), String> {
        let (Self { bot, holder, .. }, operator) = (self, self.approver()?);
        let _place = {
            let access = lock(&bot.access);
            // The question may have been on its way when the elevation ended.
            access.elevations.lift(holder).ok_or("the elevation has ended")?;
            let full = |_| format!("{MAX_ASKED} host commands already wait for approval");
            Arc::clone(&access.host_commands).try_acquire_owned().map_err(full)?
        };
        // Quoted, so that no line break, escape or invisible character can disguise what runs.
        let [command, cwd] =
            [command, cwd].map(|text| format!("{:?}", bot.launcher.secrets.remove(text)));
        let request = Request::HostCommand(HostCommand { actor: self.clone(), question, _place });
        let issued =
            bot.issue(format!("run on the host, in {cwd}: {command}"), &holder.key.sender, request);
        let id = issued.map_err(|post| post.text.trim_end_matches('.').to_owned())?.id;
        let prompt = format!(
            "Pending approval (challenge `{id}`).\n\
             Action: Run a command on the host\n\
             Requester: {}, in {}\n\
             ```\nDirectory: {cwd}\nCommand: {command}\n```\n\
             Effect: it runs once, outside the sandbox. `ringclaw approval show {id}` prints it \
             with no formatting.\n\n{}",
            holder.key.sender,
            holder.session_key,
            how_to_resolve(&id),
        );
        self.show_challenge(&operator, &id, prompt).await?;
        if operator != holder.key.chat {
            self.tell(Post::plain("A host command waits for the operator's approval.")).await;
        }
        Ok(())
    }
}

impl HostCommand {
    /// The agent hears of a denial, and says so in its reply.
    pub(super) async fn conclude(self, outcome: Outcome) {
        if outcome == Outcome::Approved && !self.question.allow().await {
            let text = "The approved host command did not run: the agent no longer waited for it.";
            self.actor.tell(Post::failure(text)).await;
        }
    }
}

impl Bot {
    pub(super) fn withdraw_commands(&self, whose: impl Fn(&Holder) -> bool) {
        self.withdraw_if(
            |request| matches!(request, Request::HostCommand(asked) if whose(&asked.actor.holder)),
        );
    }
}
