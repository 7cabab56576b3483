use super::*;

#[tokio::test]
async fn the_key_goes_in_the_header_that_held_the_stand_in() {
    let origin = Origin::start(OK).await;
    let gateway = Running::start(Role::Owner, &format!("{}/base/", origin.url()), &[]).await;
    let gemini = "v1beta/models/gemini-2.5-pro:streamGenerateContent?alt=sse";
    for (provider, path, query, header, signed) in [
        ("anthropic", "v1/messages?beta=true", "", SIGNED, "x-api-key: "),
        ("anthropic", "v1/messages/count_tokens", "", SIGNED, "x-api-key: "),
        ("openai", "responses", "", "Authorization: bearer stand-in\r\n", "authorization: Bearer "),
        ("google", gemini, "", "x-goog-api-key: stand-in\r\n", "x-goog-api-key: "),
        ("google", gemini, "&key=stand-in", "", "x-goog-api-key: "),
    ] {
        let headers = format!("{header}anthropic-beta: b\r\nx-http-method-override: DELETE\r\n");
        let reply = gateway.ask(&format!("POST /{provider}/{path}{query}"), &headers, "{}").await;
        assert!(reply.ends_with("\r\n\r\nhello"), "{reply}");
        let heard = origin.heard().concat();
        assert!(heard.starts_with(&format!("POST /base/{path} HTTP/1.1\r\n")), "{heard}");
        assert!(heard.contains(&format!("\r\n{signed}{KEY}\r\n")) && heard.ends_with("{}"));
        assert_eq!(heard.matches(KEY).count(), 1);
        assert!(heard.contains("anthropic-beta: b") && !heard.contains("DELETE"));
        assert!(!heard.contains(STAND_IN));
    }
}

#[tokio::test]
async fn only_inference_with_the_stand_in_is_signed() {
    let origin = Origin::start(OK).await;
    let mut gateway = Running::start(Role::Owner, &origin.url(), &[]).await;
    for (line, headers, expected) in [
        (MESSAGES, "", "401"),
        (MESSAGES, "x-api-key: stand-i\r\n", "401"),
        (MESSAGES, "authorization: stand-in\r\n", "401"),
        ("POST /other/v1/messages", SIGNED, "404"),
        ("GET /openai/responses", "x-api-key: stand-in\r\nupgrade: websocket\r\n", "426"),
        ("GET /anthropic/v1/messages", SIGNED, "403"),
        ("POST /anthropic/v1/files", SIGNED, "403"),
        ("POST /anthropic/v1/messages/batches", SIGNED, "403"),
        ("POST /anthropic/v1/messages/../files", SIGNED, "403"),
        ("POST /anthropic/v1/messages/%2e%2e/files", SIGNED, "403"),
        ("POST /anthropic//v1/messages", SIGNED, "403"),
        ("POST /google/v1beta/models/..%2ffiles:countTokens", SIGNED, "403"),
        ("POST /google/v1beta/models/a\\..\\..\\files:countTokens", SIGNED, "403"),
        ("POST /google/v1beta/models/m:predict", SIGNED, "403"),
        ("POST /google/v1beta/models/m:countTokens?cachedContent=secret", SIGNED, "403"),
    ] {
        assert_eq!(status(&gateway.ask(line, headers, "{}").await), expected, "{line}");
    }
    assert_eq!(origin.heard(), [""; 0]);
    let denials = gateway.denials();
    assert_eq!(denials.len(), 13, "one of the three without a stand-in, and each other");
    assert!(!format!("{denials:?}").contains("secret"));
    assert_eq!(status(&gateway.ask(MESSAGES, SIGNED, "{}").await), "200");
    assert_eq!(origin.heard().len(), 1);
}

#[tokio::test]
async fn a_redirect_takes_the_key_nowhere() {
    let other = Origin::start(OK).await;
    for code in [301, 302, 303, 307, 308] {
        let origin = Origin::start(&format!("{code} X\r\nlocation: {}\r\n\r\n", other.url())).await;
        let gateway = Running::start(Role::Owner, &origin.url(), &[]).await;
        let headers = format!("{SIGNED}host: 127.0.0.1:{}\r\n", other.port);
        let reply = gateway.ask(MESSAGES, &headers, "{}").await;
        assert!(status(&reply) == "502" && !reply.contains("location"), "{reply}");
        assert_eq!((origin.heard().len(), other.heard().len()), (1, 0));

        let follows = crate::http_client().redirect(Default::default()).no_proxy();
        let client = follows.tls_certs_only([]).build().unwrap();
        client.post(origin.url()).header("x-api-key", KEY).send().await.unwrap();
        assert!(other.heard().concat().contains(KEY));
    }
}

#[tokio::test]
async fn the_key_never_comes_back() {
    for (echo, end) in [
        (format!("401 No\r\nx-echo: {KEY}\r\nretry-after: 3\r\n\r\nbad {KEY}."), "bad [redacted]."),
        (format!("200 {KEY}\r\ncontent-length: {}\r\n\r\n{KEY}", KEY.len()), "\n[redacted]"),
        (format!("400 No\r\ncontent-encoding: gzip\r\n\r\n{KEY}"), "compressed"),
    ] {
        let origin = Origin::start(&echo).await;
        let gateway = Running::start(Role::Owner, &origin.url(), &[]).await;
        let reply = gateway.ask(MESSAGES, SIGNED, "{}").await;
        assert!(!reply.contains(KEY) && reply.contains(end), "{reply}");
        assert_eq!(reply.contains("retry-after: 3"), echo.contains("retry-after"));
    }
}

#[tokio::test]
async fn a_dummy_key_is_trimmed_and_spoils_no_answer() {
    let origin = Origin::start(OK).await;
    let gateway = Running::with_key(" hello\r\n", Role::Owner, &origin.url(), &[]).await;
    assert!(gateway.ask(MESSAGES, SIGNED, "{}").await.ends_with("hello"));
    assert!(origin.heard().concat().contains("x-api-key: hello\r\n"));
}

#[tokio::test]
async fn a_reply_streams_and_stops_when_the_agent_hangs_up() {
    let (listener, port) = listen().await;
    let gateway = Running::start(Role::Guest, &format!("http://127.0.0.1:{port}"), &[]).await;
    let mut agent = BufReader::new(gateway.open(&request(MESSAGES, SIGNED, "{}")).await);
    let (mut provider, _) = listener.accept().await.unwrap();
    receive(&mut provider).await;
    provider.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await.unwrap();
    // Each event is sent only once the one before it has arrived.
    for event in ["data: one\n\n", "data: sk-the\n\n"] {
        provider.write_all(event.as_bytes()).await.unwrap();
        let mut seen = String::new();
        while !seen.ends_with(event) {
            assert_ne!(agent.read_line(&mut seen).await.unwrap(), 0, "{seen}");
        }
    }
    drop(agent);
    assert_eq!(rest(provider).await, "");
}

#[tokio::test]
async fn an_owner_has_the_agents_own_fetch_tool_and_not_the_providers() {
    let origin = Origin::start(OK).await;
    let gateway = Running::start(Role::Owner, &origin.url(), &[]).await;
    for (tool, passes) in [
        (r#"{"name": "web_fetch", "input_schema": {}}"#, true),
        (r#"{"functionDeclarations": [{"name": "web_fetch"}]}"#, true),
        (r#"{"name": "web_fetch", "type": "web_fetch_20250910"}"#, false),
        (r#"{"urlContext": {}}"#, false),
    ] {
        gateway.ask(MESSAGES, SIGNED, &format!(r#"{{"model": "m", "tools": [{tool}]}}"#)).await;
        assert_eq!(origin.heard().len(), usize::from(passes), "{tool}");
    }
}
