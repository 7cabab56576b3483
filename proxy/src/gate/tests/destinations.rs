use tokio_util::sync::CancellationToken;

use super::*;
use crate::gate::NewDestination;

type Connection = oneshot::Receiver<Result<CancellationToken, String>>;

impl Bench {
    fn connect(&mut self, host: &str) -> Connection {
        let (reply, connection) = oneshot::channel();
        self.gate.new_destination(NewDestination { host: host.into(), reply });
        connection
    }

    fn questions(&mut self) -> Vec<u64> {
        let asked = |event| match event {
            Kind::NetworkAsked { request, .. } => Some(request),
            _ => None,
        };
        self.events().into_iter().filter_map(asked).collect()
    }
}

fn refusal(mut connection: Connection) -> String {
    connection.try_recv().unwrap().unwrap_err()
}

#[test]
fn an_editor_is_asked_once_for_a_host_and_the_approval_outlasts_the_connection() {
    let mut bench = Bench::claude(Owner, json!({}));
    let (gives_up, mut waits) = (bench.connect("a.test"), bench.connect("a.test"));
    let question = bench.one(Client);
    assert_eq!(question["params"]["toolCall"]["rawInput"]["host"], "a.test");
    drop(gives_up);
    bench.reply(Agent, question["id"].clone(), selected("allow"));
    assert!(waits.try_recv().is_err(), "the agent cannot answer for the user");
    bench.reply(Client, question["id"].clone(), selected("allow"));
    assert!(waits.try_recv().unwrap().is_ok());
    assert!(bench.connect("a.test").try_recv().unwrap().is_ok());
    assert!(bench.connect("a.test:22").try_recv().is_err());
    bench.none(Agent);
}

#[test]
fn any_other_answer_refuses_a_host_until_the_next_turn() {
    let cancelled = json!({"outcome": {"outcome": "cancelled", "optionId": "allow"}});
    for answer in [Some(selected("deny")), Some(cancelled), Some(json!(7)), None] {
        let mut bench = Bench::claude(Owner, json!({}));
        let (connection, id) = (bench.connect("a.test"), bench.one(Client)["id"].take());
        match answer {
            Some(answer) => bench.reply(Client, id.clone(), answer),
            None => bench.wait(Duration::from_secs(330)),
        }
        bench.reply(Client, id, selected("allow"));
        for connection in [connection, bench.connect("a.test")] {
            assert!(refusal(connection).starts_with("a.test was not approved"));
        }
        assert_eq!(bench.questions().len(), 1);
        bench.prompt(1, "s");
        bench.connect("a.test");
        assert_eq!(bench.questions().len(), 1);
    }
}

#[test]
fn a_controller_alone_is_asked_and_takes_its_approvals_with_it() {
    let ends: [fn(&mut Bench); 3] = [
        |bench| assert!(bench.revoke().try_recv().is_ok()),
        |bench| bench.gate.lose_controller(),
        |bench| drop(bench.assign("s", Guest)),
    ];
    for (end, asks_again) in ends.into_iter().zip([1, 0, 0]) {
        let mut bench = Bench::controlled(Owner, json!({"allow_unsandboxed_guests": true}));
        bench.open("s", CLAUDE_MODES);
        let (mut approved, waits) = (bench.connect("a.test"), bench.connect("b.test"));
        bench.none(Client);
        let request = bench.questions()[0];
        bench.ask(|reply| Command::Decide { request, allow: true, reply });
        let lease = approved.try_recv().unwrap().unwrap();
        assert!(!lease.is_cancelled());
        end(&mut bench);
        assert!(lease.is_cancelled() && refusal(waits).starts_with("b.test was not approved"));
        assert!(!matches!(bench.connect("a.test").try_recv(), Ok(Ok(_))));
        assert_eq!(bench.questions().len(), asks_again);
    }
}

#[test]
fn a_flood_of_hosts_is_refused_at_once_and_fills_no_log() {
    let mut bench = Bench::claude(Owner, json!({}));
    let mut all: Vec<_> = (0..1000).map(|n| bench.connect(&format!("{n}.test"))).collect();
    assert_eq!((bench.frames(Client).len(), bench.events().len()), (8, 8 + 33));
    all.extend((0..1000).map(|_| bench.connect("0.test")));
    assert_eq!(all.iter_mut().filter_map(|it| it.try_recv().err()).count(), 128);
}
