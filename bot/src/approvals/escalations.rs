//! Turns a proxy's escalations into challenges. With `/elevated ask`, each host command is a
//! challenge.

use std::sync::Arc;

use tokio::sync::mpsc;

use super::challenge_request::{ChallengeRequest, NotAsked, approver};
use super::{Allowed, Approvals};
use crate::authority::{Challenge, ChallengeKind, Outcome};
use crate::channels::Post;
use crate::fleet::{Escalation, HostCommand, Responder, Topic};
use crate::identity::Session;
use crate::words::code;

impl Approvals {
    pub(crate) async fn hear(
        self: &Arc<Self>,
        mut escalations: mpsc::UnboundedReceiver<Escalation>,
        let_through: impl Fn(Allowed) + Clone + Send + 'static,
    ) {
        while let Some(Escalation { session, topic }) = escalations.recv().await {
            let (approvals, sender) = (Arc::clone(self), session.sender.clone());
            let let_through = let_through.clone();
            tokio::spawn(async move {
                let failure = match topic {
                    Topic::HostCommand(command, responder) => {
                        let asked = approvals.ask_about(session, command, responder).await;
                        asked.err().map(|why| format!("Host command not run: {why}."))
                    }
                    Topic::NewDestination(destination, responder) => {
                        let asked =
                            approvals.ask_about_destination(session, &destination, responder).await;
                        asked
                            .map(|allowed| allowed.map(let_through))
                            .err()
                            .map(|why| format!("Nobody was asked about `{destination}`: {why}."))
                    }
                    Topic::Refused(reason) => {
                        // The agent chose the name, so it must not become markup.
                        let text = format!("A connection was refused: {}", code::span(&reason));
                        return approvals.tell(&sender, Post::plain(text));
                    }
                };
                failure.into_iter().for_each(|text| approvals.tell(&sender, Post::failure(text)));
            });
        }
    }

    async fn ask_about(
        self: &Arc<Self>,
        session: Session,
        HostCommand { command, cwd, in_clone }: HostCommand,
        responder: Responder,
    ) -> Result<(), NotAsked> {
        let Session { sender, key, .. } = &session;
        let channel = self.channels.named(sender.channel).ok_or(NotAsked::NoOperator)?;
        let operator = approver(&*channel, sender)?;
        let [command, cwd] = [command, cwd].map(|text| self.channels.without_secrets(&text));
        let (clone, caution) = match in_clone {
            true => {
                ("the agent's clone ", ", in the agent's clone, whose git settings it controls")
            }
            false => ("", ""),
        };
        // The intent is one line, so quote both, and no line break can disguise what runs.
        let intent = format!("run on the host, in {clone}{cwd:?}: {command:?}");
        let (command, cwd) = (code::visible_block("", &command), code::span(&cwd));
        let kind = ChallengeKind::HostCommand(session.clone());
        let (channels, asker) = (Arc::clone(&self.channels), sender.clone());
        // The agent hears of a denial, and says so in its reply.
        let sequel = move |ended: &Challenge| {
            if ended.status == Outcome::Approved {
                tokio::spawn(async move {
                    if !responder.allow().await {
                        let text = "The approved host command did not run: the agent no longer \
                                    waited for it.";
                        channels.tell(asker.channel, &asker.chat, Post::failure(text));
                    }
                });
            }
        };
        let issued = self.issue(ChallengeRequest { kind, intent, details: None }, sequel)?;
        let description = format!(
            "Action: Run a command on the host\n\
             Requester: {}, in {key}\n\
             Directory: {cwd}\nCommand:\n{command}\n\
             Effect: it runs once, outside the sandbox{caution}. `ringclaw approval show {}` \
             prints it with no formatting.",
            issued.requester(),
            issued.id(),
        );
        issued.show(&self.channels.voice(channel.outlet(&operator)), &description).await?;
        if operator != sender.chat {
            self.tell(sender, Post::plain("A host command waits for the operator's approval."));
        }
        Ok(())
    }
}
