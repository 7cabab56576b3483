//! `/cron`, and the running of its jobs, each as a message from its creator.

mod order;
mod schedule;
#[cfg(test)]
pub(crate) mod tests;
mod when;

use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::future::BoxFuture;
use futures_util::stream::FuturesUnordered;
use jiff::{Timestamp, ZonedDateTime};
use ringclaw_proxy::Home;
use tokio::sync::{Mutex, Notify};
use tracing::{info, warn};

pub(crate) use self::order::Order;
use self::schedule::{Due, Job, Origin, Schedule};
use super::invocation::Invocation;
use crate::agents::AgentSelection;
use crate::channels::{Admitted, Channel, Channels, Delivery, Message, Outlet, Post, Step};
use crate::identity::Sender;

/// The longest sleep between checks. Timers stand still while the host sleeps, and its clock can be
/// set.
const LOOK_AGAIN: Duration = Duration::from_secs(30);

/// A job's whole reply when it has nothing to report.
const ALL_IS_WELL: &str = "HEARTBEAT_OK";

pub(crate) struct Scheduler {
    schedule: Arc<Mutex<Schedule>>,
    /// Wakes every channel's loop when a job changes.
    changed: Arc<Notify>,
    channels: Arc<Channels>,
}

/// What a job's run carries besides its message.
pub(crate) struct Run {
    pub(crate) folder: Option<PathBuf>,
}

/// The outlet through which a run posts to its chat. The run lasts until this is dropped.
struct Report {
    name: String,
    chat: Box<dyn Outlet>,
    _running: Option<Arc<()>>,
}

impl Scheduler {
    pub(crate) fn open(home: &Home, channels: Arc<Channels>) -> Self {
        Self { schedule: Arc::new(Schedule::open(home).into()), changed: Arc::default(), channels }
    }

    pub(crate) async fn obey(
        &self,
        order: Order,
        from: &Invocation,
        selection: &AgentSelection,
    ) -> Post {
        if matches!(order, Order::Add { .. } | Order::Run(_) | Order::Enable(_))
            && let Err(why) = selection.use_tool("cron", &from.session)
        {
            return Post::failure(format!("Not scheduled: {why}."));
        }
        let Sender { channel, chat, id: creator, .. } = from.sender().clone();
        let folder = Some(from.agent.workspace.clone());
        let origin = Origin { channel: channel.into(), chat, creator, folder };
        let changed = Arc::clone(&self.changed);
        let answer = self.with_schedule(move |schedule| {
            let answer = schedule.obey(order, origin, &ZonedDateTime::now());
            changed.notify_waiters();
            answer.map_or_else(Post::failure, Post::plain)
        });
        answer.await.unwrap_or_else(Post::failure)
    }

    /// A change waits for the disk, so it is made off the thread that hears a revoke.
    async fn with_schedule<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Schedule) -> T + Send + 'static,
    ) -> Result<T, tokio::task::JoinError> {
        let mut schedule = Arc::clone(&self.schedule).lock_owned().await;
        tokio::task::spawn_blocking(move || work(&mut schedule)).await
    }

    /// Gives `run` the jobs that were added on this channel, each when it is due. Never returns.
    pub(crate) async fn keep<F>(&self, channel: &dyn Channel, run: impl Fn(Admitted, Run) -> F)
    where
        F: Future<Output = ()>,
    {
        let (name, mut starting) = (channel.name(), FuturesUnordered::new());
        loop {
            let changed = self.changed.notified();
            let taken = self.with_schedule(move |it| {
                (it.take_due(name, &ZonedDateTime::now()), it.deadline(name))
            });
            let (due, deadline) = taken.await.unwrap_or_default();
            for (job, due) in due {
                starting.push(async {
                    let folder = job.origin.folder.clone();
                    if let Some(admitted) = self.admit(channel, job, due).await {
                        run(admitted, Run { folder }).await;
                    }
                });
            }
            let left = deadline.map(|at| at.duration_since(Timestamp::now()));
            let pause =
                left.map(|left| Duration::try_from(left).unwrap_or_default().min(LOOK_AGAIN));
            let start_all = async {
                while starting.next().await.is_some() {}
                std::future::pending().await
            };
            tokio::select! {
                () = tokio::time::sleep(pause.unwrap_or_default()), if pause.is_some() => {}
                () = changed => {}
                () = start_all => {}
            }
        }
    }

    /// Turns the job into a message from its creator, if it is to run.
    async fn admit(&self, channel: &dyn Channel, job: Job, due: Due) -> Option<Admitted> {
        let Job { name, prompt: text, origin: Origin { chat, creator: sender, .. }, .. } = job;
        let (_running, skipped) = match due {
            Due::Run(running) => (Some(running), None),
            Due::Skip(why) => (None, Some(why)),
        };
        let reply = Box::new(Report { name: name.clone(), chat: channel.outlet(&chat), _running });
        let message =
            Message { chat, sender, mentions_bot: true, enclosed: Default::default(), text, reply };
        match (channel.admit(message), skipped) {
            (Err(_), _) => {
                warn!(job = name, "job not run: its creator is not admitted in its chat")
            }
            (Ok(admitted), Some(why)) => {
                warn!(job = name, why, "job not run");
                self.channels.voice(admitted.into_parts().0.reply).say(Post::failure(why)).await;
            }
            (Ok(admitted), None) => {
                info!(job = name, "running a job");
                return Some(admitted);
            }
        }
        None
    }
}

impl Report {
    /// Puts the job's name above the post. Returns `None` if there is nothing to report.
    fn titled(&self, post: Post) -> Option<Post> {
        let is_news = post.failure || post.text.trim() != ALL_IS_WELL;
        is_news.then(|| Post { text: format!("Job {:?}:\n{}", self.name, post.text), ..post })
    }
}

impl Outlet for Report {
    fn post(&self, post: Post, delivery: Delivery) -> BoxFuture<'_, io::Result<()>> {
        self.titled(post).map_or(Box::pin(async { Ok(()) }), |post| self.chat.post(post, delivery))
    }

    fn note(&self, step: Step<'_>) {
        self.chat.note(step);
    }

    fn obstacle(&self) -> Option<String> {
        self.chat.obstacle()
    }
}
