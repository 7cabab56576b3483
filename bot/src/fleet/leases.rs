//! Carries the grant and each elevation to the proxies of owners, which hold them as leases.
//!
//! Only the authority stores them. A proxy that starts is given what the authority holds then.

use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use futures_util::future::join_all;
use ringclaw_proxy::control::{ControlClient, Controller, Level};
use ringclaw_proxy::{Role, clock};
use tokio::sync::{mpsc, oneshot};
use tokio::time::timeout;
use tokio_util::sync::DropGuard;
use tracing::warn;

use crate::authority::elevations::Elevation;
use crate::authority::{Authority, Lease};
use crate::identity::Session;
use crate::lock;

/// How long a proxy has to confirm: twice what it gives its agent to change mode.
const ANSWER_LIMIT: Duration = Duration::from_secs(10);

/// Changes are queued while the authority is locked, so every proxy hears them in the order in
/// which they were decided. The futures only wait for the answers.
pub(crate) struct Leases {
    authority: Arc<Mutex<Authority>>,
    proxies: Mutex<Vec<Proxy>>,
}

struct Proxy {
    queue: mpsc::UnboundedSender<(Change, oneshot::Sender<Confirmed>)>,
    controller: Weak<Controller>,
    /// The proxy's session and its ACP id, if that session can be elevated.
    session: Option<(Session, String)>,
}

/// A [`Lease`], as one proxy hears it.
enum Change {
    Grant { deadline: Duration },
    EndGrant,
    EndAll,
    Elevate { acp_id: String, elevation: Option<Elevation> },
}

/// What a change did to a proxy's session.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Confirmed {
    Done,
    NoFullAccessMode,
    Demoted,
    /// The proxy did not confirm that it holds no more than it should, so it is ended.
    Dropped,
}

impl Leases {
    pub(crate) fn new(authority: Arc<Mutex<Authority>>) -> Self {
        Self { authority, proxies: Mutex::default() }
    }

    /// Call it with the authority still locked.
    pub(crate) fn apply(&self, lease: &Lease) -> impl Future<Output = Vec<Confirmed>> + use<> {
        let change = |proxy: &Proxy| match lease {
            &Lease::Grant { deadline } => Some(Change::Grant { deadline }),
            Lease::EndGrant => Some(Change::EndGrant),
            Lease::EndAll => Some(Change::EndAll),
            Lease::Elevate(of, elevation) => {
                let (_, id) = proxy.session.as_ref().filter(|(theirs, _)| *theirs == **of)?;
                Some(Change::Elevate { acp_id: id.clone(), elevation: *elevation })
            }
        };
        let proxies = lock(&self.proxies);
        answers(proxies.iter().filter_map(|proxy| Some(proxy.send(change(proxy)?))).collect())
    }

    /// Adds a proxy, which is ended by cancelling `end`. The future waits until it holds any grant
    /// that is in force.
    pub(super) fn enrol(
        &self,
        role: Role,
        controller: Arc<Controller>,
        end: DropGuard,
    ) -> impl Future<Output = Vec<Confirmed>> + use<> {
        let (queue, changes) = mpsc::unbounded_channel();
        let proxy = Proxy { queue, controller: Arc::downgrade(&controller), session: None };
        tokio::spawn(async move {
            deliver(&controller, changes).await;
            drop(end);
        });
        if role != Role::Owner {
            return answers(Vec::new());
        }
        let (authority, now) = (lock(&self.authority), clock::now());
        let grant = authority.grant_left(now).map(|left| Change::Grant { deadline: now + left });
        let sent = grant.map(|grant| proxy.send(grant));
        let mut proxies = lock(&self.proxies);
        proxies.retain(|proxy| !proxy.queue.is_closed());
        proxies.push(proxy);
        answers(Vec::from_iter(sent))
    }

    /// Records a proxy's session. The future waits until the proxy holds any elevation that is in
    /// force.
    pub(super) fn name_session(
        &self,
        controller: &Arc<Controller>,
        session: &Session,
        id: &str,
    ) -> impl Future<Output = Vec<Confirmed>> + use<> {
        let (authority, mut proxies) = (lock(&self.authority), lock(&self.proxies));
        let theirs = |proxy: &&mut Proxy| proxy.controller.as_ptr() == Arc::as_ptr(controller);
        let sent = proxies.iter_mut().find(theirs).and_then(|proxy| {
            proxy.session = Some((session.clone(), id.into()));
            let elevation = Some(authority.elevation(session, clock::now())?);
            Some(proxy.send(Change::Elevate { acp_id: id.into(), elevation }))
        });
        answers(Vec::from_iter(sent))
    }
}

impl Proxy {
    fn send(&self, change: Change) -> oneshot::Receiver<Confirmed> {
        let (done, answer) = oneshot::channel();
        // A proxy that has gone has no lease, and gives no answer.
        let _ = self.queue.send((change, done));
        answer
    }
}

async fn answers(sent: Vec<oneshot::Receiver<Confirmed>>) -> Vec<Confirmed> {
    join_all(sent).await.into_iter().flatten().collect()
}

/// Sends a proxy its changes. Returns when the proxy has gone, or must be ended.
async fn deliver(
    controller: &Controller,
    mut changes: mpsc::UnboundedReceiver<(Change, oneshot::Sender<Confirmed>)>,
) {
    let mut waiting = None;
    loop {
        let (change, done) = match waiting.take() {
            Some(next) => next,
            None => tokio::select! {
                Some(next) = changes.recv() => next,
                _ = controller.on_disconnect() => return,
            },
        };
        let widens = matches!(change, Change::Grant { .. });
        tokio::select! {
            // Poll this change first, so that it is sent before the next can overtake it.
            biased;
            confirmed = make(controller, change) => {
                let _ = done.send(confirmed);
                if confirmed == Confirmed::Dropped {
                    return;
                }
            }
            // An agent that is slow to enter a wider mode must not hold up the next change.
            Some(next) = changes.recv(), if widens => waiting = Some(next),
        }
    }
}

async fn make(controller: &Controller, change: Change) -> Confirmed {
    let revoked = match change {
        Change::Grant { deadline } => return grant(controller, deadline).await,
        Change::Elevate { acp_id, elevation } => {
            return elevate(controller, acp_id, elevation).await;
        }
        Change::EndGrant => timeout(ANSWER_LIMIT, controller.demote()).await,
        Change::EndAll => timeout(ANSWER_LIMIT, controller.revoke()).await,
    };
    match revoked {
        Ok(Ok(revoked)) if !revoked.dropped.is_empty() => Confirmed::Dropped,
        Ok(Ok(revoked)) if !revoked.demoted.is_empty() => Confirmed::Demoted,
        Ok(Ok(_)) => Confirmed::Done,
        _ => {
            warn!("a proxy did not confirm the revoke; ending it");
            Confirmed::Dropped
        }
    }
}

async fn grant(controller: &Controller, deadline: Duration) -> Confirmed {
    match timeout(ANSWER_LIMIT, controller.grant(millis_until(deadline))).await {
        Ok(Ok(granted)) if !granted.unchanged.is_empty() => return Confirmed::NoFullAccessMode,
        Ok(Ok(_)) => {}
        _ => warn!("a proxy did not confirm the grant"),
    }
    Confirmed::Done
}

async fn elevate(controller: &Controller, acp_id: String, to: Option<Elevation>) -> Confirmed {
    let level = to.map_or(Level::Off, |to| to.level);
    let ttl_ms = to.filter(|_| level == Level::Full).map(|to| millis_until(to.deadline));
    if let Ok(Ok(())) = timeout(ANSWER_LIMIT, controller.elevate(acp_id, level, ttl_ms)).await {
        return Confirmed::Done;
    }
    warn!("a proxy did not confirm its level of elevation; ending it");
    Confirmed::Dropped
}

fn millis_until(deadline: Duration) -> u64 {
    deadline.saturating_sub(clock::now()).as_millis().try_into().unwrap_or(0)
}
