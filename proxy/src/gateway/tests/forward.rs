use super::*;

/// Sends `inner` through a tunnel, or returns the refusal.
async fn tunnel(gateway: &Running, target: &str, inner: &str) -> String {
    let mut stream = gateway.open(&format!("CONNECT {target} HTTP/1.1\r\n\r\n")).await;
    let reply = receive(&mut stream).await;
    if status(&reply) != "200" {
        return reply;
    }
    stream.write_all(inner.as_bytes()).await.unwrap();
    rest(stream).await
}

#[tokio::test]
async fn only_an_owner_reaches_only_what_is_listed() {
    let origin = Origin::start(OK).await;
    let address = &*format!("127.0.0.1:{}", origin.port);
    let name = &*format!("localhost:{}", origin.port);
    for (role, allow, target, passes) in [
        (Role::Owner, &[address][..], address, true),
        (Role::Guest, &[address], address, false),
        (Role::Owner, &[], address, false),
        (Role::Owner, &["127.0.0.1"], address, false),
        (Role::Owner, &[name], name, true),
        (Role::Owner, &[name], address, true),
        (Role::Owner, &[address], name, false),
        (Role::Owner, &[name, address], name, true),
    ] {
        let mut gateway = Running::start(role, &origin.url(), allow).await;
        let plain = gateway.ask(&format!("GET http://{target}/"), "", "").await;
        let tunnelled = tunnel(&gateway, target, &request("GET /", "", "")).await;
        for reply in [plain, tunnelled] {
            assert_eq!(status(&reply), if passes { "200" } else { "403" }, "{allow:?} {reply}");
        }
        assert_eq!(origin.heard().len(), if passes { 2 } else { 0 });
        let denials: Vec<_> = gateway.denials().into_iter().map(|(to, _, key)| (to, key)).collect();
        let key = (role == Role::Owner).then(|| "sandbox.network.allow".to_owned());
        assert_eq!(denials, Vec::from_iter((!passes).then(|| (target.to_owned(), key))));
    }
}

#[tokio::test]
async fn plain_http_gets_the_checked_host_and_no_key() {
    let origin = Origin::start(OK).await;
    let address = format!("127.0.0.1:{}", origin.port);
    let gateway = Running::start(Role::Owner, &origin.url(), &[&address]).await;
    let headers = format!("{SIGNED}host: other.test\r\nproxy-authorization: Basic other\r\n");
    gateway.ask(&format!("POST http://{address}/anthropic/v1/messages?a"), &headers, "hi").await;
    let heard = origin.heard().concat();
    assert!(heard.starts_with("POST /anthropic/v1/messages?a ") && heard.ends_with("hi"));
    assert!(heard.contains(&format!("host: {address}\r\n")), "{heard}");
    assert!(!heard.contains(KEY) && !heard.contains("other"), "{heard}");
}

#[tokio::test]
async fn a_model_call_sent_by_way_of_the_proxy_is_checked_and_signed() {
    let origin = Origin::start(OK).await;
    let gateway = Running::start(Role::Guest, &origin.url(), &[]).await;
    let own = format!("127.0.0.1:{}", gateway.port);
    for (body, signed) in [("{}", 2), (r#"{"web_search_options":{}}"#, 0)] {
        gateway.ask(&format!("POST http://{own}/anthropic/v1/messages"), SIGNED, body).await;
        tunnel(&gateway, &own, &request(MESSAGES, SIGNED, body)).await;
        assert_eq!(origin.heard().concat().matches(KEY).count(), signed);
    }
}

#[tokio::test]
async fn an_approval_opens_no_private_address_and_its_end_closes_the_tunnel() {
    let (listener, port) = listen().await;
    let address = format!("127.0.0.1:{port}");
    let mut gateway = Running::start(Role::Owner, "http://127.0.0.1:1", &[ASKS]).await;
    for target in [&address, &format!("localhost:{port}")] {
        let reply = tunnel(&gateway, target, "").await;
        assert!(reply.starts_with("HTTP/1.1 403 RingClaw: the sandbox may not reach"), "{reply}");
        assert!(gateway.questions.is_empty());
    }

    // Under this list the name is worth a question, but it leads to an address that is not listed.
    let other = format!("[::1]:{port}");
    for (listed, reaches) in [(&other, false), (&address, true)] {
        gateway = Running::start(Role::Owner, "http://127.0.0.1:1", &[ASKS, listed]).await;
        let mut agent = gateway.open(&format!("CONNECT localhost:{port} HTTP/1.1\r\n\r\n")).await;
        let lease = tokio_util::sync::CancellationToken::new();
        gateway.questions.recv().await.unwrap().reply.send(Ok(lease.clone())).unwrap();
        assert_eq!(status(&receive(&mut agent).await) == "200", reaches);
        if reaches {
            let (mut server, _) = listener.accept().await.unwrap();
            agent.write_u8(7).await.unwrap();
            assert_eq!(server.read_u8().await.unwrap(), 7);
            lease.cancel();
            assert_eq!((rest(agent).await, rest(server).await), (String::new(), String::new()));
        }
    }
}
