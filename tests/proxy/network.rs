//! An owner's ways to a server: its own, the host's, and one behind a company's proxy.

use std::io::Read;
use std::net::TcpListener;
use std::sync::{Arc, mpsc};

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use rustls::{ServerConfig, ServerConnection, StreamOwned, pki_types::PrivateKeyDer};

use super::sandbox::{backends, with};
use super::*;
use crate::registry::Registry;
use crate::support::{has_backend, has_program};

#[test]
fn a_call_to_loopback_reaches_the_sandboxes_own_server_unless_it_is_listed() {
    if !(has_backend("bubblewrap") && has_program("curl") && has_program("node")) {
        return;
    }
    let (listed, unlisted) = (Registry::start(), Registry::start());
    for allow in [json!([]), json!([format!("127.0.0.1:{}", listed.port)])] {
        let place = with("bubblewrap", json!({"mode": "all", "network": {"allow": allow}}));
        let mut client = place.probe(&[]);
        let mut call = |port: u16, flag: &str| {
            let curl = format!("curl -s {flag} http://127.0.0.1:{port}/");
            client.attempt(&format!(
                "self run node -e \"http.createServer((_, r) => r.end('OWN')).listen({port}, \
                 '127.0.0.1', () => child_process.exec('{curl}', (_, out) => \
                 process.stdout.write(out, () => process.exit())))\""
            ))
        };
        for flag in ["", "--proxytunnel"] {
            let said = call(unlisted.port, flag);
            assert!(said.contains("OWN"), "{allow} {flag}: {said}");
            assert_eq!(unlisted.heard(), [""; 0]);
            // A listed port is taken, as it is on the host.
            assert_eq!(call(listed.port, flag).contains("OWN"), allow == json!([]));
        }
    }
}

#[test]
fn an_editor_is_asked_about_a_new_host_only_under_the_preset_or_the_key() {
    let registry = Registry::start();
    let allow = [format!("127.0.0.1:{}", registry.port)];
    let fetch = format!("self run curl -s --noproxy '' http://localhost:{}/", registry.port);
    for backend in backends().filter(|_| has_program("curl")) {
        for (preset, ask, role, is_asked) in [
            ("dev", None, "owner", true),
            ("none", Some(true), "owner", true),
            ("dev", Some(false), "owner", false),
            ("none", None, "owner", false),
            ("dev", Some(true), "guest", false),
        ] {
            let network = json!({"allow": allow, "ask": ask});
            let place = with(backend, json!({"mode": "all", "preset": preset, "network": network}));
            let mut client = place.probe(&["--role", role]);
            client.begin(&fetch);
            while let Some(frame) = Some(client.next()).filter(|it| it["result"].is_null()) {
                if let Some(id) = frame.get("id") {
                    assert_eq!(registry.heard(), [""; 0]);
                    let allow = json!({"outcome": {"outcome": "selected", "optionId": "allow"}});
                    let answer = json!({"jsonrpc": "2.0", "id": id, "result": allow});
                    writeln!(client.proxy.stdin.as_ref().unwrap(), "{answer}").unwrap();
                }
            }
            assert_eq!(!registry.heard().is_empty(), is_asked, "{preset} {ask:?} {role} {backend}");
        }
    }
}

fn head(stream: &mut impl Read) -> String {
    let lines = BufReader::new(stream).lines().map_while(Result::ok);
    lines.take_while(|line| !line.is_empty()).collect::<Vec<_>>().join("\n")
}

/// A proxy that answers for every host itself. Gives its port, its CA and what it is sent.
#[allow(deprecated)]
fn company() -> (u16, String, mpsc::Receiver<String>) {
    let mut params = CertificateParams::default();
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    params.distinguished_name.push(DnType::CommonName, "Company CA");
    let authority = CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap();
    let (key, leaf) = (KeyPair::generate().unwrap(), CertificateParams::new(["a.test".into()]));
    let leaf = leaf.unwrap().signed_by(&key, &authority).unwrap();
    let roots = authority.pem() + &key.serialize_pem();
    // It installs the provider for rustls.
    drop(ringclaw_proxy::http_client());
    let key = PrivateKeyDer::Pkcs8(key.serialize_der().into());
    let tls =
        ServerConfig::builder().with_no_client_auth().with_single_cert(vec![leaf.into()], key);
    let (tls, listener) = (Arc::new(tls.unwrap()), TcpListener::bind("127.0.0.1:0").unwrap());
    let (port, (hear, heard)) = (listener.local_addr().unwrap().port(), mpsc::channel());
    std::thread::spawn(move || {
        const PAGE: &[u8] = b"HTTP/1.1 200 OK\r\ncontent-length: 4\r\n\r\nPAGE";
        for mut stream in listener.incoming().flatten() {
            let request = head(&mut stream);
            _ = hear.send(request.clone());
            if request.starts_with("CONNECT") {
                _ = stream.write_all(b"HTTP/1.1 200 OK\r\n\r\n");
                let mut stream =
                    StreamOwned::new(ServerConnection::new(tls.clone()).unwrap(), stream);
                head(&mut stream);
                _ = stream.write_all(PAGE);
            } else {
                _ = stream.write_all(PAGE);
            }
        }
    });
    (port, roots, heard)
}

#[test]
fn a_listed_host_is_reached_through_the_companys_proxy_with_its_roots() {
    let (port, roots, heard) = company();
    for backend in crate::support::native_backends()
        .filter(|_| has_backend("bubblewrap") && has_program("curl") && has_program("node"))
    {
        for is_trusted in [true, false] {
            let network = json!({"allow": ["a.test", "private.test"]});
            let place = with(backend, json!({"mode": "all", "network": network}));
            place.write("roots.pem", &roots);
            place.write("hosts", "127.0.0.1 localhost private.test\n");
            place.write("nsswitch.conf", "hosts: files dns\n");
            place.write("resolv.conf", "options attempts:0\n");
            // A host with no DNS.
            let mut command = Command::new("bwrap");
            command.args(["--die-with-parent", "--dev-bind", "/", "/"]);
            for file in ["hosts", "nsswitch.conf", "resolv.conf"] {
                command.args(["--ro-bind", &place.name(file), &format!("/etc/{file}")]);
            }
            command.args([PROXY, "--"]).args(PROBE).current_dir(place.path("work")).env_clear();
            command.envs(crate::support::tapes());
            command.env("RINGCLAW_HOME", place.path("ringclaw")).env("PATH", "/usr/bin:/bin");
            let address = format!("http://me:secret@127.0.0.1:{port}");
            command.envs([("HTTPS_PROXY", &address), ("HTTP_PROXY", &address)]);
            command.envs(is_trusted.then(|| ("SSL_CERT_FILE", place.path("roots.pem"))));
            command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null());
            let mut client = Client::of(command, &place).opened();
            let mut run = |line: &str| client.attempt(&format!("self run {line}"));

            assert_eq!(run("curl -s https://a.test/").contains("PAGE"), is_trusted, "{backend}");
            assert!(run("curl -s http://a.test/x?y").contains("PAGE"));
            let fetch = "fetch('https://a.test/').then(it => it.text()).then(console.log)";
            let fetched = run(&format!("node -e \"{fetch}\" 2>&1"));
            assert_eq!(fetched == "done: PAGE", is_trusted, "{backend}: {fetched}");
            assert!(run("curl -s http://b.test/").contains("may not reach"));
            assert!(run("curl -s http://private.test/").contains("not public"));
            let inside = run("env; cat $TMPDIR/*.pem");
            assert!(!inside.contains("secret") && !inside.contains("PRIVATE KEY"), "{inside}");
            let heard: Vec<_> = heard.try_iter().collect();
            let lines: Vec<_> = heard.iter().filter_map(|head| head.lines().next()).collect();
            let tunnel = "CONNECT a.test:443 HTTP/1.1";
            assert_eq!(lines, [tunnel, "GET http://a.test:80/x?y HTTP/1.1", tunnel]);
            assert!(heard.iter().all(|head| head.contains("authorization: Basic bWU6c2VjcmV0")));
        }
    }
}
