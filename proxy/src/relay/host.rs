//! A second keeper, outside the sandbox, which runs an elevated session's commands.

use std::{io, path::PathBuf, sync::Arc};

use futures_util::future::OptionFuture;
use tokio::net::UnixStream;
use tokio::net::unix::{OwnedReadHalf, OwnedWriteHalf};
use tokio::sync::mpsc;

use super::write;
use crate::audit::Kind;
use crate::gate::{Gate, HostExec, Peer};
use crate::launch::Launch;
use crate::wire::{Inbox, Outbox};
use crate::{Home, Permits, sandbox};

pub(super) struct HostKeeper {
    permits: Arc<Permits>,
    home: Home,
    /// The folder of the session's branch, in which its commands run.
    branch: Option<PathBuf>,
    calls: mpsc::Receiver<HostExec>,
    events: mpsc::Sender<Kind>,
    /// Started by the first command.
    answers: Option<Inbox<OwnedReadHalf>>,
    requests: Option<OwnedWriteHalf>,
}

/// What [`HostKeeper::next`] waited for.
pub(super) enum News {
    Call(HostExec),
    Answers,
    Written,
}

impl HostKeeper {
    pub(super) fn new(
        permits: Arc<Permits>,
        home: Home,
        branch: Option<PathBuf>,
        calls: mpsc::Receiver<HostExec>,
        events: mpsc::Sender<Kind>,
    ) -> Self {
        Self { permits, home, branch, calls, events, answers: None, requests: None }
    }

    /// Cancel safe.
    pub(super) async fn next(&mut self, outbox: &mut Outbox, may_read: bool) -> Option<News> {
        tokio::select! {
            () = write(&mut self.requests, outbox), if !outbox.unwritten().is_empty() => Some(News::Written),
            Some(()) = OptionFuture::from(self.answers.as_mut().map(Inbox::fill)), if may_read => Some(News::Answers),
            call = self.calls.recv() => call.map(News::Call),
        }
    }

    pub(super) fn hear(&mut self, news: News, gate: &mut Gate) {
        match (news, &mut self.answers) {
            (News::Call(call), _) => gate.host_exec(call),
            (News::Answers, Some(answers)) => {
                let heard = answers.lines(|line| gate.receive(Peer::Host, line));
                answers.trim();
                if heard.is_err() || !answers.open {
                    gate.end_host_commands("the process that runs host commands has ended");
                }
            }
            _ => {}
        }
    }

    /// Ends or starts the keeper, as the gate's output requires.
    pub(super) fn follow(&mut self, gate: &mut Gate) {
        if std::mem::take(&mut gate.out.hang_up_host) {
            (self.answers, self.requests) = (None, None);
        }
        if self.answers.is_none()
            && !gate.out.host.unwritten().is_empty()
            && let Err(error) = self.start()
        {
            gate.end_host_commands(&format!("cannot run commands on the host: {error}"));
        }
    }

    fn start(&mut self) -> io::Result<()> {
        let (keeper, events) = sandbox::on_host(
            &self.permits,
            &self.home,
            self.branch.as_deref(),
            &Launch::default(),
        )?;
        // How the agent itself is confined has not changed.
        let warnings = events.into_iter().filter(|event| !matches!(event, Kind::Confined { .. }));
        warnings.for_each(|event| _ = self.events.try_send(event));
        keeper.socket.set_nonblocking(true)?;
        let (answers, requests) = UnixStream::from_std(keeper.socket)?.into_split();
        (self.answers, self.requests) = (Some(Inbox::new(answers)), Some(requests));
        Ok(())
    }
}
