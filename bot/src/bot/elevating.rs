//! `/elevated` and `/exec`: the gates, and every way that an elevation starts and ends.

use futures_util::future::{BoxFuture, FutureExt, join_all};
use ringclaw_proxy::control::Level;
use ringclaw_proxy::{Policy, Role, clock};

use super::access::{Request, how_to_resolve};
use super::{Actor, Bot, Caller};
use crate::api::ElevationStatus;
use crate::approvals::Outcome;
use crate::audit::Record;
use crate::channels::Post;
use crate::elevation::{self, Exec, Holder, Lift};
use crate::{duration, lock};

/// Why a session cannot be elevated.
#[derive(Debug, thiserror::Error)]
pub(super) enum Barred {
    #[error("only an owner's session can be elevated")]
    Guest,
    #[error("this session is not sandboxed, so its commands already run on the host")]
    Unsandboxed,
    #[error("the config does not admit sender {sender}; the operator can set {keys}")]
    Gates { sender: String, keys: String },
    #[error("it never overrides tool policy: {0}")]
    Tool(String),
}

pub(super) fn gates(
    policy: &Policy,
    Holder { key, session_key, .. }: &Holder,
) -> Result<(), Barred> {
    if key.role != Role::Owner {
        return Err(Barred::Guest);
    } else if !policy.is_sandboxed(key.role, Some(session_key)) {
        return Err(Barred::Unsandboxed);
    }
    let failures = policy.elevation(key.channel, Some(&key.sender)).failures;
    if !failures.is_empty() {
        let keys: Vec<_> = failures.iter().map(|failure| failure.key.as_str()).collect();
        return Err(Barred::Gates { sender: key.sender.clone(), keys: keys.join(" and ") });
    }
    let denial = ["exec", "host_exec"]
        .map(|tool| policy.tool(tool, true))
        .into_iter()
        .find(|tool| !tool.allowed);
    denial.map_or(Ok(()), |denial| Err(Barred::Tool(denial.to_string())))
}

impl Bot {
    pub(super) async fn elevate(
        &self,
        level: Option<Level>,
        caller: &Caller<'_>,
    ) -> Result<String, Post> {
        let holder = caller.holder();
        match level {
            None => {}
            Some(Level::Off) => {
                drop(self.end_elevations(&holder.key.sender, |other| *other == holder).await)
            }
            Some(Level::Ask) => {
                self.check_gates(caller)?;
                self.withdraw_if(|request| matches!(request, Request::Elevation(actor) if actor.holder == holder));
                self.raise(caller.actor(), Level::Ask).await;
            }
            Some(Level::Full) => return self.ask_for_elevation(caller).await,
        }
        Ok(self.describe_elevation(caller).await)
    }

    pub(super) async fn set_exec(&self, change: Exec, caller: &Caller<'_>) -> Result<String, Post> {
        if change != Exec::default() {
            self.check_gates(caller)?;
        }
        let holder = caller.holder();
        let lift = {
            let elevations = &mut lock(&self.access).elevations;
            elevations.change_exec(holder.clone(), change);
            elevations.lift(&holder)
        };
        if lift.is_none() {
            self.withdraw_commands(|other| *other == holder);
        }
        self.launcher.leases.elevate(&holder, lift).await;
        let exec = lock(&self.access).elevations.exec(&holder);
        Ok(format!("Exec: {exec}\nElevated: {}", self.describe_level(caller).await))
    }

    /// Ends these elevations and the challenges that they wait for, before it returns. The future
    /// waits until no proxy has them, and gives whom to tell.
    pub(super) fn end_elevations(
        &self,
        by: &str,
        ends: impl Fn(&Holder) -> bool,
    ) -> BoxFuture<'static, Vec<Actor>> {
        self.withdraw_if(
            |request| matches!(request, Request::Elevation(actor) if ends(&actor.holder)),
        );
        self.withdraw_commands(&ends);
        let ended = lock(&self.access).elevations.end_if(ends);
        join_all(ended.into_iter().map(|(holder, actor)| {
            let (conversation, sender_id) = (&holder.session_key, &holder.key.sender);
            self.launcher.audit.record(Record::ElevationEnded { conversation, sender_id, by });
            let lowering = self.launcher.leases.elevate(&holder, None);
            async move {
                lowering.await;
                actor
            }
        }))
        .boxed()
    }

    pub(super) async fn expire_elevations(&self, now: std::time::Duration) {
        let due = lock(&self.access).elevations.due(now);
        for actor in self.end_elevations("expiry", |holder| due.contains(holder)).await {
            actor.tell(Post::plain("Elevation expired. Commands stay in the sandbox.")).await;
        }
    }

    pub(super) async fn conclude_elevation(&self, id: &str, outcome: Outcome, actor: Actor) {
        let text = if outcome == Outcome::Approved {
            self.raise(actor.clone(), Level::Full).await;
            format!("Full elevation approved, for {}.", duration::format(elevation::TTL))
        } else {
            format!("Full elevation not granted: challenge `{id}` {outcome}.")
        };
        actor.tell(Post::plain(text)).await;
    }

    pub(crate) fn elevations(&self) -> Vec<ElevationStatus> {
        let status = |(holder, Lift { level, deadline }): (&Holder, Lift)| ElevationStatus {
            conversation: holder.session_key.clone(),
            sender_id: holder.key.sender.clone(),
            level,
            expires_in: deadline.saturating_sub(clock::now()).as_secs(),
        };
        let mut all: Vec<_> = lock(&self.access).elevations.all().map(status).collect();
        all.sort_by(|a, b| a.conversation.cmp(&b.conversation));
        all
    }

    /// The proxy's own word while there is one, so that this cannot differ from what runs.
    pub(super) async fn describe_level(&self, caller: &Caller<'_>) -> String {
        let snapshot = lock(&self.conversations).get(&caller.key, &caller.identity());
        if let Some(snapshot) = snapshot
            && let Some(status) = snapshot.status().await
        {
            return status.elevated.to_string();
        }
        match lock(&self.access).elevations.lift(&caller.holder()) {
            Some(Lift { level, .. }) => format!("{level}, once your agent starts"),
            None => Level::Off.to_string(),
        }
    }

    async fn describe_elevation(&self, caller: &Caller<'_>) -> String {
        let (level, holder) = (self.describe_level(caller).await, caller.holder());
        let elevations = &lock(&self.access).elevations;
        let effect = match (gates(&caller.recipe.agent.policy, &holder), elevations.lift(&holder)) {
            (Err(barred), _) => format!("It is not available: {barred}."),
            (_, None) => "Commands stay in the sandbox.".into(),
            (_, Some(Lift { level: Level::Full, .. })) => "Host commands run unasked.".into(),
            (_, Some(_)) => "Each host command waits for `ringclaw approval`.".into(),
        };
        let exec = Some(elevations.exec(&holder)).filter(|exec| *exec != Exec::default());
        let exec = exec.map(|exec| format!("\nExec: {exec}")).unwrap_or_default();
        format!("Elevated: {level}\n{effect}{exec}")
    }

    fn check_gates(&self, caller: &Caller<'_>) -> Result<(), Post> {
        gates(&caller.recipe.agent.policy, &caller.holder())
            .map_err(|barred| self.refuse(caller, format!("Elevation is not available: {barred}.")))
    }

    async fn raise(&self, actor: Actor, level: Level) {
        let holder = actor.holder.clone();
        let (conversation, sender_id) = (&holder.session_key, &holder.key.sender);
        self.launcher.audit.record(Record::ElevationStarted { conversation, sender_id, level });
        let lift = {
            let elevations = &mut lock(&self.access).elevations;
            elevations.raise(holder.clone(), level, actor, clock::now());
            elevations.lift(&holder)
        };
        self.alarm.notify_one();
        self.launcher.leases.elevate(&holder, lift).await;
    }

    async fn ask_for_elevation(&self, caller: &Caller<'_>) -> Result<String, Post> {
        self.check_gates(caller)?;
        let (actor, ttl) = (caller.actor(), duration::format(elevation::TTL));
        let Holder { key, session_key, .. } = &caller.holder();
        let refused = |why| Post::failure(format!("Full elevation not requested: {why}."));
        let operator = actor.approver().map_err(refused)?;
        // One at a time for a session, so that an owner cannot crowd out the operator's challenges.
        self.withdraw_if(
            |request| matches!(request, Request::Elevation(other) if other.holder == actor.holder),
        );
        let intent = format!("run any command on the host for {ttl}, from {session_key}");
        let id = self.issue(intent, &key.sender, Request::Elevation(actor.clone()))?.id;
        let prompt = format!(
            "Pending approval (challenge `{id}`).\n\
             Action: Full elevation of {session_key}\n\
             Requester: {}\n\
             Effect: this session's agent runs any command on the host without asking, for {ttl} \
             or until `/elevated off`, `/new`, a revoke or a restart.\n\n{}",
            key.sender,
            how_to_resolve(&id),
        );
        if operator == key.chat {
            if !caller.voice.say(Post::plain(prompt)).await {
                self.withdraw(&id);
            }
        } else {
            actor.show_challenge(&operator, &id, prompt).await.map_err(refused)?;
        }
        Ok("Full elevation waits for approval on the host.".into())
    }
}
