//! Carries the grant and each elevation to the proxies of owners, which hold them as leases.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use futures_util::future::{BoxFuture, join_all};
use ringclaw_proxy::control::{ControlClient, Controller, Granted, Level};
use ringclaw_proxy::{Role, clock};
use tokio::sync::{mpsc, oneshot};
use tokio::time::timeout;

use crate::elevation::{Holder, Lift};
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
    lifts: HashMap<Holder, Lift>,
    proxies: Vec<Proxy>,
}

struct Proxy {
    role: Role,
    queue: mpsc::UnboundedSender<Order>,
    controller: Weak<Controller>,
    /// Whose session it has, and its id, if that can be elevated.
    seat: Option<(Holder, String)>,
}

type Answers<T> = BoxFuture<'static, Vec<T>>;

enum Order {
    Grant(Duration, oneshot::Sender<Granted>),
    Revoke(oneshot::Sender<Demotion>),
    Elevate(String, Option<Lift>, oneshot::Sender<()>),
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
        let answers = self.order(None, Order::Revoke);
        // A proxy's revoke ends its elevation too, which the grant's mere expiry must not.
        drop(lock(&self.0).send_lifts(|_, lift| lift.is_some()));
        answers
    }

    /// Sets the level of this holder's proxy, and of any that starts for it later.
    pub(crate) fn elevate(&self, holder: &Holder, lift: Option<Lift>) -> Answers<()> {
        let mut state = lock(&self.0);
        state.lifts.remove(holder);
        state.lifts.extend(lift.map(|lift| (holder.clone(), lift)));
        state.send_lifts(|other, _| other == holder)
    }

    /// Names a proxy's session. The future waits until it has any elevation that is in force.
    pub(super) fn seat(
        &self,
        controller: &Arc<Controller>,
        holder: &Holder,
        id: &str,
    ) -> Answers<()> {
        let mut state = lock(&self.0);
        let theirs = |proxy: &&mut Proxy| proxy.controller.as_ptr() == Arc::as_ptr(controller);
        if let Some(proxy) = state.proxies.iter_mut().find(theirs) {
            proxy.seat = Some((holder.clone(), id.into()));
        }
        state.send_lifts(|other, lift| other == holder && lift.is_some())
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
        state.proxies.retain(|proxy| !proxy.queue.is_closed());
        state.proxies.push(Proxy {
            role,
            queue,
            controller: Arc::downgrade(&controller),
            seat: None,
        });
        (Keeper { controller, orders }, async { drop(leased.await) })
    }

    fn order<T: Send + 'static>(
        &self,
        deadline: Option<Duration>,
        order: impl Fn(oneshot::Sender<T>) -> Order,
    ) -> Answers<T> {
        let mut state = lock(&self.0);
        state.deadline = deadline;
        let owners = state.proxies.iter().filter(|proxy| proxy.role == Role::Owner);
        let answers = join_all(owners.map(|Proxy { queue, .. }| {
            let (done, answer) = oneshot::channel();
            // A proxy that has gone has no lease, and gives no answer.
            let _ = queue.send(order(done));
            answer
        }));
        Box::pin(async { answers.await.into_iter().flatten().collect() })
    }
}

impl State {
    fn send_lifts(&self, due: impl Fn(&Holder, Option<Lift>) -> bool) -> Answers<()> {
        let answers = join_all(self.proxies.iter().filter_map(|Proxy { queue, seat, .. }| {
            let (holder, id) = seat.as_ref()?;
            let (lift, (done, answer)) = (self.lifts.get(holder).copied(), oneshot::channel());
            due(holder, lift)
                .then(|| queue.send(Order::Elevate(id.clone(), lift, done)))
                .map(|_| answer)
        }));
        Box::pin(async { answers.await.into_iter().flatten().collect() })
    }
}

impl Keeper {
    /// Returns when the proxy has gone, or its session could not be demoted or set to its level.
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
                Order::Elevate(id, lift, done) => {
                    if !elevate(&self.controller, id, lift).await {
                        tracing::warn!("a proxy did not confirm its level of elevation; ending it");
                        return;
                    }
                    let _ = done.send(());
                }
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

fn millis_until(deadline: Duration) -> u64 {
    deadline.saturating_sub(clock::now()).as_millis().try_into().unwrap_or(0)
}

async fn elevate(controller: &Controller, id: String, lift: Option<Lift>) -> bool {
    let level = lift.map_or(Level::Off, |lift| lift.level);
    let ttl_ms = lift.filter(|_| level == Level::Full).map(|lift| millis_until(lift.deadline));
    matches!(timeout(ANSWER_LIMIT, controller.elevate(id, level, ttl_ms)).await, Ok(Ok(())))
}

async fn grant(controller: &Controller, deadline: Duration) -> Granted {
    let ttl_ms = millis_until(deadline);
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
