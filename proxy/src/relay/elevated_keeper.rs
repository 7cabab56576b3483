//! The elevated keeper, which runs an elevated session's commands outside the sandbox.

use std::{io, sync::Arc};

use tokio::sync::mpsc;

use super::streams::Streams;
use crate::audit::Kind;
use crate::gate::{Gate, HostExec, Peer};
use crate::launch::Launch;
use crate::repository::Layout;
use crate::{Home, Permits, sandbox};

pub(super) struct ElevatedKeeper {
    permits: Arc<Permits>,
    home: Home,
    /// The session's clone, in which its commands run.
    clone: Option<Layout>,
    pub(super) calls: mpsc::Receiver<HostExec>,
    events: mpsc::Sender<Kind>,
    /// These are `None` until the first command starts the keeper.
    streams: Option<Streams>,
}

impl ElevatedKeeper {
    pub(super) fn new(
        permits: Arc<Permits>,
        home: Home,
        clone: Option<Layout>,
        calls: mpsc::Receiver<HostExec>,
        events: mpsc::Sender<Kind>,
    ) -> Self {
        Self { permits, home, clone, calls, events, streams: None }
    }

    pub(super) fn streams(&self) -> Option<&Streams> {
        self.streams.as_ref()
    }

    pub(super) fn hear(&mut self, gate: &mut Gate) {
        let Some(Streams { inbox, .. }) = &mut self.streams else { return };
        inbox.fill_now();
        let heard = inbox.lines(|line| gate.receive(Peer::ElevatedKeeper, line));
        inbox.trim();
        if heard.is_err() || !inbox.open {
            gate.end_host_commands("the process that runs host commands has ended");
        }
    }

    /// Ends, starts or writes to the keeper, as the gate's output requires.
    pub(super) fn follow(&mut self, gate: &mut Gate) {
        if std::mem::take(&mut gate.out.hang_up_elevated) {
            self.streams = None;
        }
        if self.streams.is_none()
            && !gate.out.elevated.unwritten().is_empty()
            && let Err(error) = self.start()
        {
            gate.end_host_commands(&format!("cannot run commands on the host: {error}"));
        }
        self.streams.iter_mut().for_each(|streams| streams.write(&mut gate.out.elevated));
    }

    fn start(&mut self) -> io::Result<()> {
        let (keeper, events) =
            sandbox::on_host(&self.permits, &self.home, self.clone.as_ref(), &Launch::default())?;
        // Only the warnings are reported, since the agent's own confinement has not changed.
        let warnings = events.into_iter().filter(|event| !matches!(event, Kind::Confined { .. }));
        warnings.for_each(|event| _ = self.events.try_send(event));
        self.streams = Some(Streams::of_socket(keeper.socket)?);
        Ok(())
    }
}
