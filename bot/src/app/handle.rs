//! Takes one admitted message to its session, and there to a command or the agent.

use std::sync::Arc;

use ringclaw_proxy::Role;

use super::{App, position_in};
use crate::agents::AgentSpec;
use crate::authority::Event;
use crate::authority::elevations::Exec;
use crate::channels::{
    Admitted, Aim, Channel, Delivery, Enclosed, Message, Outlet, Post, Sighting, Standing, Step,
};
use crate::commands::cron::Run;
use crate::commands::picking::Start;
use crate::commands::session::Stop;
use crate::commands::{self, Command, Invocation, answers, session};
use crate::identity::{Session, Source};
use crate::journal::Cause;
use crate::lock;
use crate::routing::{Position, Target, Unreachable};
use crate::session_list::Thread;

impl App {
    /// Returns once a command has run or a prompt is queued, without waiting for the agent.
    pub(super) async fn handle(
        &self,
        channel: &Arc<dyn Channel>,
        admitted: Admitted,
        job: Option<Run>,
    ) {
        let (Message { chat, sender: id, mut text, mut reply, enclosed, .. }, standing) =
            admitted.into_parts();
        if let Some(arrival) = reply.arrival().filter(|_| standing == Standing::Operator) {
            self.approvals.see(Sighting { post: &arrival.post, text: &text, is_edited: false });
        }
        let thread = reply.thread().filter(|_| lock(channel.trust()).session_per_thread);
        let (typed, catalog) = (text.clone(), self.selection.catalog());
        let source = if job.is_some() { Source::Job } else { Source::Person };
        let (named, read) =
            commands::read_for(&catalog, &mut text, (standing, chat.direct, source));
        let (at, aim) = (position_in(&**channel, chat, id, standing, thread), reply.aim());
        let (Target { agent, session }, obstacle) = match &job {
            Some(run) => (self.usual_for_job(run, &at, named.as_ref()), None),
            None => self.router.route(&at, named.as_ref(), aim.as_ref()),
        };
        // A command that needs no more than the number still gets the session that was meant.
        let (read, obstacle) = match (read, obstacle.as_ref().and_then(Unreachable::session)) {
            (Ok(Some(Command::Stop(Stop::Current))), Some(id)) => {
                (Ok(Some(Command::Stop(Stop::Numbered(id)))), None)
            }
            (Ok(Some(Command::Close(None))), Some(id)) => {
                (Ok(Some(Command::Close(Some(id)))), None)
            }
            (read, _) => (read, obstacle),
        };
        let is_for_work =
            read.as_ref().is_ok_and(|it| it.as_ref().is_none_or(Command::acts_on_work));
        let obstacle = obstacle.filter(|why| match &read {
            Ok(Some(Command::Resume { .. } | Command::Sessions(_))) => false,
            _ if is_for_work || matches!(aim, Some(Aim::Session(_))) => true,
            Ok(Some(Command::Start(_))) => why.session().is_none(),
            Ok(Some(Command::New | Command::Answer((None, _)) | Command::Log(None))) => {
                why.session().is_some()
            }
            _ => false,
        });
        let root = match (aim, &read) {
            // That thread stays its session's, and a reply to the new one's post will reach that.
            (Some(aim), Ok(Some(Command::Start(_))))
                if self.router.by_thread(&at, &aim).is_some() =>
            {
                reply.leave_thread();
                None
            }
            (Some(Aim::Thread { root, .. }), _) => Some(root),
            (_, Ok(command)) if obstacle.is_none() => {
                self.open_thread(command.as_ref(), &session, &mut *reply)
            }
            _ => None,
        };
        let thread = root.map(|root| Thread { chat: at.sender.chat.id.clone(), root });
        let (channel, voice) = (Arc::clone(channel), Arc::new(self.channels.voice(reply)));
        let mut from = Invocation { channel, session, standing, voice, agent, source, at, thread };
        from.voice = Arc::new(from.voice.removing(self.fleet.secrets_of(&from.session_spec())));
        from.voice.note(Step::Admitted(&typed));
        from.voice.note(Step::CausedBy(Some(&from.sender().cause())));

        let (inquiries, list) = (&self.fleet.inquiries, &self.fleet.list);
        // What `/exec` has narrowed for a session holds in whichever chat it goes on.
        let narrowed = list.choices(from.session.id).exec.narrowing();
        if narrowed != Exec::default() {
            drop(self.approvals.apply(Event::ExecChanged(&from.session, narrowed)));
        }
        let overheard = || {
            answers::overhear(&text, named.is_some(), &from, inquiries, list)
                .filter(|_| obstacle.is_none())
        };
        let read = read.map(|command| command.or_else(|| overheard().map(Command::Answer)));
        let drops_attachments = enclosed.has_attachments()
            && matches!(&read, Ok(Some(command)) if command.prompt().is_empty());
        let mut enclosed = if drops_attachments { Enclosed::default() } else { enclosed };
        // A session has heard how its own thread began.
        let is_its_own = |thread| {
            list.in_thread(thread, from.sender()).is_some_and(|it| it.id == from.session.id)
        };
        enclosed.parent.take_if(|_| is_for_work && from.thread.as_ref().is_some_and(is_its_own));
        let post = match read {
            _ if let Some(why) = job.as_ref().and_then(|_| self.bars_job(&from)) => {
                Some(Post::failure(format!("Not run: {why}")))
            }
            _ if let Some(why) = obstacle => {
                // An answer that is sent again must not get another session's request.
                if !matches!(read, Ok(Some(Command::Answer(_)))) {
                    self.router.step_around(&from.at, &why);
                }
                Some(from.refuse(format!("Not run. {why}"), &self.fleet.audit))
            }
            Err(why) => Some(from.refuse(why, &self.fleet.audit)),
            Ok(Some(ref command))
                if let Some(why) = commands::never_runs(command, &catalog, &from) =>
            {
                Some(Post::failure(format!("Not scheduled, since it could never run. {why}")))
            }
            Ok(None) if let Some(post) = answers::remind(&text, &from, inquiries) => Some(post),
            Ok(command) => {
                let has_prompt = command.as_ref().is_none_or(|it| !it.prompt().is_empty());
                if let Some(run) = job.filter(|_| has_prompt && from.sender().role == Role::Owner) {
                    let agent = Arc::clone(&from.agent);
                    from = from
                        .turned_to(self.router.fresh(&from.at, agent, Some(&run.name), |_| {}).0);
                }
                if is_for_work && (has_prompt || list.get(from.session.id).is_some()) {
                    from = self.speaking_for_session(from);
                }
                match command {
                    None => session::prompt(
                        text,
                        enclosed,
                        None,
                        &from,
                        self.performer(&from),
                        &self.sessions,
                    ),
                    Some(command) => {
                        let expected = self.expected_after(&command, &from);
                        let post = self.run(command, enclosed, &from).await;
                        expected.inspect(|session| self.start_ahead_again(session));
                        post
                    }
                }
            }
        };
        let no_attachments =
            "A command takes no attachments. Send them with a message for the agent.";
        let ration = |post| self.approvals.ration(from.sender(), post);
        if let Some(post) = post.and_then(ration) {
            from.voice.say_as(post, Delivery::FirstAnswer).await;
        }
        if drops_attachments && let Some(post) = ration(Post::plain(no_attachments)) {
            from.voice.say(post).await;
        }
        from.voice.note(Step::Handled);
    }

    /// `/start`.
    pub(super) async fn start(
        &self,
        Start { from: name, text }: Start,
        enclosed: Enclosed,
        from: &Invocation,
    ) -> Post {
        let mut text = text;
        let seat = (from.standing, from.sender().chat.direct, from.source);
        let read = text
            .starts_with('/')
            .then(|| commands::read_for(&self.selection.catalog(), &mut text, seat));
        let (steer, text) = match read {
            None | Some((None, Ok(None))) => (None, text),
            Some((None, Ok(Some(Command::Steer(steer, text))))) => (Some(steer), text),
            Some(_) => {
                return Post::failure(
                    "Nothing was started. Only /plan, /model or /mode may follow /start, and an \
                     agent's name goes before it, as in /NAME /start.",
                );
            }
        };
        let (from, words) = match self.picker().start(name, from).await {
            Ok((from, words)) => (self.speaking_for_session(from), words),
            Err(refusal) => return refusal,
        };
        if text.is_empty() && steer.is_none() && !enclosed.has_attachments() {
            return Post::plain(format!("{words} Your next message goes to it."));
        }
        match session::prompt(text, enclosed, steer, &from, self.performer(&from), &self.sessions) {
            Some(refusal) => Post { text: format!("{words} {}", refusal.text), ..refusal },
            None => Post::plain(words),
        }
    }

    /// Has a message that is in no thread answered in its session's own, if that runs beside another.
    fn open_thread(
        &self,
        command: Option<&Command>,
        session: &Session,
        reply: &mut dyn Outlet,
    ) -> Option<String> {
        match command {
            Some(Command::Start(_)) => reply.enter_thread(None),
            None | Some(Command::Steer(..))
                if lock(&self.sessions).activity().runs_beside_another(session) =>
            {
                let record = self.fleet.list.get(session.id);
                reply
                    .enter_thread(record.as_ref().and_then(|it| it.thread_in(&session.sender.chat)))
            }
            _ => None,
        }
    }

    /// Marks what is posted from now on as the session's, and ends what it was allowed in other chats.
    fn speaking_for_session(&self, mut from: Invocation) -> Invocation {
        let (id, sender) = (from.session.id, from.sender().clone());
        if sender.role == Role::Owner {
            from.voice.note(Step::CausedBy(Some(&Cause { session: Some(id), ..sender.cause() })));
            drop(self.approvals.apply(Event::Left { id, goes_on_with: Some(&sender) }));
            // A job's posts have its name.
            if from.source == Source::Person {
                let label = lock(&self.sessions).activity().label(&from.session);
                from.voice = Arc::new(from.voice.labelled(label));
            }
        }
        from
    }

    /// An owner's job runs in the folder that it was made in.
    fn usual_for_job(&self, run: &Run, at: &Position, named: Option<&Arc<AgentSpec>>) -> Target {
        let agent = named.cloned().unwrap_or_else(|| self.selection.default_agent());
        let folder = run.folder.clone().filter(|_| at.sender.role == Role::Owner);
        let folder = folder.or_else(|| self.router.chosen_folder(at).0);
        self.router.usual(at, self.router.placed(at, &agent, folder))
    }

    fn bars_job(&self, from: &Invocation) -> Option<String> {
        if let Err(why) = self.selection.use_tool("cron", &from.session) {
            return Some(format!("{why}."));
        }
        let is_allowed = from.sender().role == Role::Guest
            || from.agent.project.as_ref().is_some_and(|it| it.path == from.session.folder)
            || self.selection.catalog().allows_folder(&from.session.folder, &self.fleet.home);
        let gone = "the folder that it was made in is gone, or no longer allowed. Add that to \
                    agent_allow_workspace_list, or delete the job and add it again.";
        (!is_allowed).then(|| gone.into())
    }
}
