use super::*;

/// Samples are put together from this, so that no scanner takes this file for a leak.
const RANDOM: &str = "q7Rw2ZkP9vLm4XcT8bNd3HsJ6yFg5AeU1oKi0MhVq7Rw2ZkP9vLm4XcT8bNd3HsJ";

#[test]
fn a_name_or_a_folder_makes_a_secret_but_not_of_source() {
    let secret = "kubeconfig a/.docker/config.json secrets/db.txt .dev.vars.prod .HTPASSWD \
        release.keystore a/.kube/cache/x .config/gh/hosts.yml secrets.prod.yaml db-password \
        api_key.txt .vault-token .netrc.bak tls.key id_rsa .envs/.production/.django credentials";
    let ordinary = "tokenizer.py password_reset.html reset_password.txt credentials/mod.rs \
        secrets/__init__.py secrets.py tokens.json tokenizer.json .docker/Dockerfile id_rsa.go \
        docs/secrets.md password_policy.json secrets/Cargo.toml kubeconfig.go .kubernetes/a.yml";
    for (paths, expected) in [(secret, true), (ordinary, false)] {
        for path in paths.split_whitespace() {
            assert_eq!(is_secret(path.as_bytes(), b"text"), expected, "{path}");
        }
    }
}

#[test]
fn content_makes_a_secret_but_a_mention_or_a_dummy_does_not() {
    let pem =
        |label, end| format!("-----BEGIN {label}-----{end}{RANDOM}{end}-----END {label}-----");
    let random = |length| RANDOM.get(..length).unwrap();
    let url = |password| format!("url = 'postgres://app:{password}@db.internal/x'");
    for secret in [
        pem("OPENSSH PRIVATE KEY", "\r\n"),
        format!("{{\"key\": \"{}\"}}", pem("PRIVATE KEY", "\\n")),
        format!("\"a\\nghp_{}\"", random(36)),
        format!("id=AKIA{}", random(16).to_uppercase()),
        format!("Bearer eyJ{}.eyJ{RANDOM}.{RANDOM}", random(20)),
        url("hunter2"),
        url("pa$$w@rd9"),
    ] {
        let wide = [0xff, 0xfe].into_iter().chain(secret.bytes().flat_map(|it| [it, 0]));
        assert!(holds_secret(secret.as_bytes()) && holds_secret(&Vec::from_iter(wide)), "{secret}");
    }
    let dummies = ["${PASSWORD}", "$PW", "%s", "<password>", "my_password123", "app", "****", ""];
    let mentions = [
        format!("if s.starts_with(\"-----BEGIN PRIVATE KEY-----\") {}", pem("CERTIFICATE", "\n")),
        format!("ghp_ ghp_{} AKIAIOSFODNN7EXAMPLE", "x".repeat(36)),
        "sk-proj-is-the-prefix-of-the-keys-of-a-project http://host:8080/a@b".into(),
    ];
    for ordinary in dummies.map(url).into_iter().chain(mentions) {
        assert!(!holds_secret(ordinary.as_bytes()), "{ordinary}");
    }
    let (certificate, key) = (pem("CERTIFICATE", "\n"), pem("EC PRIVATE KEY", "\n"));
    assert!(
        !is_secret(b"ca.pem", certificate.as_bytes()) && !is_secret(b"id_rsa.pub", b"ssh-rsa A")
    );
    assert!(is_secret(b"ca.pem", (certificate + &key).as_bytes()));
    assert!(holds_secret(&rcgen::KeyPair::generate().unwrap().serialize_der()));
}

#[test]
fn a_name_in_another_case_runs_unasked_too() {
    let runs = |path: &str| crate::unasked().runs(path.as_bytes()).is_some();
    for path in [".VSCode/tasks.json", ".GitHub/Workflows/ci.yml", ".git/HOOKS/pre-push"] {
        assert!(runs(path) && !Unasked::is_bookkeeping(path.as_bytes()), "{path}");
    }
    assert!(!runs("VSCode/tasks.json") && Unasked::is_bookkeeping(b".git/HEAD"));
}
