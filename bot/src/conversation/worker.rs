//! Runs one conversation's turns, one at a time and in order.

use std::sync::Arc;

use tokio::sync::{mpsc, watch};
use tokio_util::sync::CancellationToken;

use super::{Shared, pace};
use crate::agent::{Failure, Identity, Monitor, Place, Session};
use crate::bot::Actor;
use crate::channels::{Post, Voice};

pub(super) struct Job {
    pub(super) text: String,
    pub(super) stop: Arc<CancellationToken>,
    pub(super) voice: Arc<Voice>,
    /// With none, the reply is only text, whatever blocks it holds.
    pub(super) actor: Option<Actor>,
}

pub(super) struct Worker {
    shared: Arc<Shared>,
    identity: Identity,
    jobs: mpsc::Receiver<Job>,
    monitor: watch::Sender<Option<Monitor>>,
}

/// A running agent, and its place in the pool.
struct Awake {
    session: Session,
    place: Place,
}

impl Worker {
    pub(super) fn new(
        shared: Arc<Shared>,
        identity: Identity,
        jobs: mpsc::Receiver<Job>,
    ) -> (Self, watch::Receiver<Option<Monitor>>) {
        let (monitor, watcher) = watch::channel(None);
        (Self { shared, identity, jobs, monitor }, watcher)
    }

    pub(super) async fn run(mut self) {
        let mut awake = None;
        while let Some(job) = self.next_job(&mut awake).await {
            let turn = async {
                let post = self.turn(&job, &mut awake).await;
                awake.take_if(|_| self.identity.throw_away);
                self.show(awake.as_ref());
                post
            };
            pace::answer(&job.voice, turn).await;
        }
    }

    /// Meanwhile ends the agent, if it is idle for too long or its place is needed.
    async fn next_job(&mut self, awake: &mut Option<Awake>) -> Option<Job> {
        if let Some(Awake { session, place }) = awake {
            tokio::select! {
                // With a message waiting, the place is never on offer.
                biased;
                job = self.jobs.recv() => return job,
                () = place.idle() => session.end().await,
            }
            *awake = None;
            self.show(None);
        }
        self.jobs.recv().await
    }

    async fn turn(&self, job: &Job, awake: &mut Option<Awake>) -> Post {
        let session = match job.stop.run_until_cancelled(self.wake(job, awake)).await {
            Some(Ok(session)) => session,
            Some(Err(failure)) => return Post::failure(self.explain(&failure)),
            None => return Post::failure("Stopped before it reached the agent."),
        };
        let (reply, end) = session.prompt(&job.text, &job.stop).await;
        if self.jobs.is_closed() {
            // Its sender may have lost their trust, so nothing of the reply is posted or acted on.
            return Post::failure("Stopped.");
        }
        match end {
            // After an error that the agent itself gave, the session and its history are still good.
            Ok(_) | Err(Failure::Refused { .. }) => {}
            Err(Failure::LoggedOut) => *awake = None,
            // Its history may be what broke it, and only the operator has /new.
            Err(_) => {
                *awake = None;
                self.bookmark(None);
            }
        }
        let shortfall = match end {
            Ok(end) => match end.stop_reason.as_deref() {
                Some("cancelled") => "Stopped.".into(),
                Some("end_turn") | None if reply.is_empty() => {
                    return Post::plain("The agent finished without a reply.");
                }
                Some("end_turn") | None => {
                    return match &job.actor {
                        Some(actor) => actor.act(&reply, &job.stop).await,
                        None => Post::plain(reply),
                    };
                }
                Some(reason) => format!("The agent stopped early: {reason:?}."),
            },
            Err(failure) => self.explain(&failure),
        };
        Post::failure(format!("{reply}\n\n{shortfall}").trim_start())
    }

    /// The last turn's session, unless it has since died or lost its place.
    async fn wake<'a>(
        &self,
        job: &Job,
        awake: &'a mut Option<Awake>,
    ) -> Result<&'a Session, Failure> {
        if let Some(Awake { session, place }) = awake
            && !(place.reclaim() && session.monitor().status().await.is_some())
        {
            session.end().await;
            *awake = None;
        }
        let ready = match awake.take() {
            Some(ready) => ready,
            None => self.start(&job.voice).await?,
        };
        Ok(&awake.insert(ready).session)
    }

    async fn start(&self, voice: &Voice) -> Result<Awake, Failure> {
        let Shared { launcher, pool, bookmarks } = &*self.shared;
        let place = pool.join(self.identity.role);
        if place.waits() {
            voice.say(Post::plain("Every agent is in use. Your message waits its turn.")).await;
        }
        place.granted().await;
        let earlier = bookmarks.get(&self.identity);
        let session = Session::open(launcher, &self.identity, &place, earlier.as_deref()).await?;
        self.bookmark(Some(session.id()));
        if earlier.is_some_and(|id| id != session.id()) {
            let text = "The earlier session could not be restored, so the agent starts afresh.";
            voice.say(Post::plain(text)).await;
        }
        let awake = Awake { session, place };
        self.show(Some(&awake));
        Ok(awake)
    }

    fn bookmark(&self, session_id: Option<&str>) {
        // Once the conversation has been ended, by /new or the bot's exit, it has no more say.
        if !self.jobs.is_closed() && !self.identity.throw_away {
            self.shared.bookmarks.set(&self.identity, session_id);
        }
    }

    fn show(&self, awake: Option<&Awake>) {
        self.monitor.send_replace(awake.map(|awake| awake.session.monitor()));
    }

    fn explain(&self, failure: &Failure) -> String {
        let error = self.shared.launcher.secrets.remove(&failure.to_string());
        tracing::warn!(conversation = self.identity.key, error, "turn failed");
        failure.explain(self.identity.role)
    }
}
