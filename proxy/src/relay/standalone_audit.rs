//! The socket and the audit log of a proxy that was started by hand, and so has no bot to report to.

use std::io;

use tokio::sync::mpsc;

use crate::Home;
use crate::audit::{AuditFile, Event, Kind, Recorder, Subject, clip};
use crate::control::oversight::{Call, Endpoint, Report};
use crate::secrets::Secrets;

/// A proxy that `ringclaw status` can find, and whose agent has yet to start.
pub(super) struct Announced {
    endpoint: Option<Endpoint>,
    file: AuditFile,
    secrets: Secrets,
}

pub(super) struct StandaloneAudit {
    pub(super) calls: Option<mpsc::Receiver<Call>>,
    pub(super) recorder: Recorder,
    _endpoint: Option<Endpoint>,
}

impl Announced {
    /// Call it before a sandbox is planned, which can hide only a home that exists.
    pub(super) fn new(home: &Home, secrets: Vec<String>, nonce: u32) -> Self {
        let endpoint = Endpoint::open(home, nonce).inspect_err(|error| {
            tracing::warn!(
                "cannot write in {} ({error}), so `ringclaw status` and `ringclaw revoke` do not reach this proxy; fix that, or set RINGCLAW_HOME",
                home.path().display()
            );
        });
        let secrets = Secrets::new(secrets);
        Self { endpoint: endpoint.ok(), file: AuditFile::of(home), secrets }
    }

    pub(super) fn begin(self, about: Report) -> io::Result<StandaloneAudit> {
        let Self { mut endpoint, file, secrets } = self;
        let recorder = Recorder::start(file, secrets)?;
        let kind = Kind::ProxyStarted { agent: clip(&about.agent), folder: clip(&about.folder) };
        recorder.record(Event { subject: Subject::default(), kind });
        let calls = endpoint.as_mut().map(|endpoint| endpoint.serve(about));
        Ok(StandaloneAudit { calls, recorder, _endpoint: endpoint })
    }
}

impl StandaloneAudit {
    /// Removes the proxy's socket, and writes the last events.
    pub(super) async fn close(self) {
        let Self { recorder, _endpoint: endpoint, .. } = self;
        drop(endpoint);
        recorder.record(Event { subject: Subject::default(), kind: Kind::ProxyStopped });
        recorder.close().await;
    }
}
