//! The requests that a proxy sends to the host while its agent waits.

use std::sync::Weak;

use ringclaw_proxy::control::{ControlClient, Controller};

use crate::identity::Session;

pub(crate) struct Escalation {
    pub(crate) session: Session,
    pub(crate) topic: Topic,
}

pub(crate) enum Topic {
    HostCommand(HostCommand, Responder),
    NewDestination(String, Responder),
    /// A connection was refused for this reason, which the sender is to hear.
    Refused(String),
}

pub(crate) struct HostCommand {
    pub(crate) command: String,
    pub(crate) cwd: String,
    pub(crate) in_clone: bool,
}

/// Answers a proxy's request. Dropping it refuses the request, so the agent is never left waiting.
pub(crate) struct Responder {
    controller: Weak<Controller>,
    request: Option<u64>,
}

impl Responder {
    pub(super) fn new(controller: Weak<Controller>, request: u64) -> Self {
        Self { controller, request: Some(request) }
    }

    /// Allows the request, and returns whether the agent was still waiting.
    pub(crate) async fn allow(mut self) -> bool {
        match self.controller.upgrade().zip(self.request.take()) {
            Some((controller, request)) => controller.decide(request, true).await.is_ok(),
            None => false,
        }
    }
}

impl Drop for Responder {
    fn drop(&mut self) {
        if let Some((controller, request)) = self.controller.upgrade().zip(self.request)
            && let Ok(runtime) = tokio::runtime::Handle::try_current()
        {
            runtime.spawn(async move { controller.decide(request, false).await });
        }
    }
}
