use super::super::{model::MAX_BODY, rejection::MAX_REPORTS};
use super::*;

async fn start() -> (Origin, Running) {
    let origin = Origin::start(OK).await;
    let gateway = Running::start(Role::Owner, &origin.url(), &[]).await;
    (origin, gateway)
}

#[tokio::test]
async fn a_connection_too_many_is_refused_until_one_ends() {
    let (_origin, gateway) = start().await;
    let mut open = Vec::new();
    for _ in 0..MAX_CONNECTIONS {
        open.push(gateway.open("").await);
        tokio::task::yield_now().await;
    }
    assert_eq!(status(&rest(gateway.open("").await).await), "503");
    let mut last = open.pop().unwrap();
    last.shutdown().await.unwrap();
    rest(last).await;
    assert_eq!(status(&gateway.ask(MESSAGES, SIGNED, "{}").await), "200");
}

#[tokio::test]
async fn a_large_head_or_body_is_refused() {
    let (origin, gateway) = start().await;
    let head = format!("{MESSAGES} HTTP/1.1\r\n{SIGNED}content-length: {}\r\n\r\n", MAX_BODY + 1);
    assert_eq!(status(&receive(gateway.open(&head).await).await), "413");
    let headers = format!("{SIGNED}x-app: {}\r\n", "a".repeat(2 * MAX_HEAD));
    assert_eq!(status(&gateway.ask(MESSAGES, &headers, "{}").await), "431");
    assert_eq!(origin.heard(), [""; 0]);
}

#[tokio::test(start_paused = true)]
async fn a_request_that_stalls_is_dropped() {
    let (origin, gateway) = start().await;
    let no_body = format!("{MESSAGES} HTTP/1.1\r\n{SIGNED}content-length: 2\r\n\r\n");
    for sent in ["POST /anthropic", &no_body] {
        let began = tokio::time::Instant::now();
        rest(gateway.open(sent).await).await;
        assert!(began.elapsed() >= READ_LIMIT);
    }
    assert_eq!(origin.heard(), [""; 0]);
}

#[tokio::test]
async fn reports_are_bounded_and_say_so() {
    let (_origin, mut gateway) = start().await;
    for number in 0..MAX_REPORTS + 9 {
        gateway.ask(&format!("GET /{number}"), "", "").await;
    }
    let denials = gateway.denials();
    assert_eq!(denials.len(), MAX_REPORTS + 1);
    assert_eq!(denials[MAX_REPORTS].1, "further refusals are not reported");
}
