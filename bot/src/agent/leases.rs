//! Carries the grant to the proxies of owners, each of which holds it as a lease.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures_util::future::{BoxFuture, join_all};
use ringclaw_proxy::control::{ControlClient, Controller, Granted};
use ringclaw_proxy::{Role, clock};
use tokio::sync::{mpsc, oneshot};
use tokio::time::timeout;

use crate::lock;

/// Twice what a proxy gives its agent to change mode.
const ANSWER_LIMIT: Duration = Duration::from_secs(10);

/// Orders are queued before a method returns, so every proxy hears them in the order of the calls.
/// The futures only wait for the answers.
#[derive(Default)]
pub(crate) struct Leases(Mutex<State>);

#[derive(Default)]
struct State {
    deadline: Option<Duration>,
    proxies: Vec<(Role, mpsc::UnboundedSender<Order>)>,
}

type Answers<T> = BoxFuture<'static, Vec<T>>;

enum Order {
    Grant(Duration, oneshot::Sender<Granted>),
    Revoke(oneshot::Sender<Demotion>),
}

/// What a revoke did to a proxy's session.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Demotion {
    Needless,
    Demoted,
    Dropped,
}

/// Gives one proxy its orders.
pub(super) struct Keeper {
    controller: Arc<Controller>,
    orders: mpsc::UnboundedReceiver<Order>,
}

impl Leases {
    pub(crate) fn grant(&self, deadline: Duration) -> Answers<Granted> {
        self.order(Some(deadline), |done| Order::Grant(deadline, done))
    }

    pub(crate) fn revoke(&self) -> Answers<Demotion> {
        self.order(None, Order::Revoke)
    }

    /// Adds a proxy. The future waits until it has any grant that is in force.
    pub(super) fn enrol(
        &self,
        role: Role,
        controller: Arc<Controller>,
    ) -> (Keeper, impl Future<Output = ()> + use<>) {
        let (queue, orders) = mpsc::unbounded_channel();
        let (done, leased) = oneshot::channel();
        let mut state = lock(&self.0);
        if let (Role::Owner, Some(deadline)) = (role, state.deadline) {
            let _ = queue.send(Order::Grant(deadline, done));
        }
        state.proxies.retain(|(_, queue)| !queue.is_closed());
        state.proxies.push((role, queue));
        (Keeper { controller, orders }, async { drop(leased.await) })
    }

    fn order<T: Send + 'static>(
        &self,
        deadline: Option<Duration>,
        order: impl Fn(oneshot::Sender<T>) -> Order,
    ) -> Answers<T> {
        let mut state = lock(&self.0);
        state.deadline = deadline;
        let owners = state.proxies.iter().filter(|(role, _)| *role == Role::Owner);
        let answers = join_all(owners.map(|(_, queue)| {
            let (done, answer) = oneshot::channel();
            // A proxy that has gone has no lease, and gives no answer.
            let _ = queue.send(order(done));
            answer
        }));
        Box::pin(async { answers.await.into_iter().flatten().collect() })
    }
}

impl Keeper {
    /// Returns when the proxy has gone, or its session could not be demoted.
    pub(super) async fn run(mut self) {
        let mut waiting = None;
        loop {
            let order = match waiting.take() {
                Some(order) => order,
                None => tokio::select! {
                    Some(order) = self.orders.recv() => order,
                    _ = self.controller.on_disconnect() => return,
                },
            };
            match order {
                // An agent that is slow to be raised must not hold up the next order.
                Order::Grant(deadline, done) => tokio::select! {
                    granted = grant(&self.controller, deadline) => drop(done.send(granted)),
                    Some(order) = self.orders.recv() => waiting = Some(order),
                },
                Order::Revoke(done) => {
                    let demotion = revoke(&self.controller).await;
                    let _ = done.send(demotion);
                    if demotion == Demotion::Dropped {
                        return;
                    }
                }
            }
        }
    }
}

async fn grant(controller: &Controller, deadline: Duration) -> Granted {
    let ttl_ms = deadline.saturating_sub(clock::now()).as_millis().try_into().unwrap_or(0);
    let granted = timeout(ANSWER_LIMIT, controller.grant(ttl_ms)).await.ok().and_then(Result::ok);
    granted.unwrap_or_else(|| {
        tracing::warn!("a proxy did not confirm the grant");
        Granted::default()
    })
}

async fn revoke(controller: &Controller) -> Demotion {
    match timeout(ANSWER_LIMIT, controller.revoke()).await {
        Ok(Ok(revoked)) if !revoked.dropped.is_empty() => Demotion::Dropped,
        Ok(Ok(revoked)) if !revoked.demoted.is_empty() => Demotion::Demoted,
        Ok(Ok(_)) => Demotion::Needless,
        _ => {
            tracing::warn!("a proxy did not confirm the revoke; ending it");
            Demotion::Dropped
        }
    }
}
