//! Real package managers in a sandbox, against a real registry that wants a token.

use std::env;
use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::process::{Command, Output};
use std::sync::mpsc;

use serde_json::{Value, json};

use super::{Client, PROBE, Place};
use crate::gitea::Gitea;
use crate::support::{CHECKOUT, RINGCLAW, has_program, native_backends, stdout};

struct User {
    place: Place,
}

impl User {
    fn without_registry() -> Self {
        let user = Self { place: Place::new(json!({})) };
        std::fs::create_dir(user.place.path("home")).unwrap();
        user
    }

    /// One who has signed in to a registry with each package manager, and published to it.
    fn of_gitea(scheme: &str) -> Option<(Self, Gitea)> {
        ["npm", "python3", "cargo", "curl"].into_iter().all(has_program).then_some(())?;
        let (user, gitea) = (Self::without_registry(), Gitea::start(scheme)?);
        std::fs::copy(gitea.roots(), user.place.path("home/roots.pem")).unwrap();
        let script = format!("{CHECKOUT}/tests/proxy/publish.sh");
        stdout(user.command("bash").args([&script, &gitea.url, &gitea.token]));
        Some((user, gitea))
    }

    fn command(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        let rust = std::path::Path::new(env!("CARGO")).with_file_name("");
        command.env_clear().env("PATH", format!("{}:{}", rust.display(), self.place.search_path()));
        for (name, usual) in [("RUSTUP_HOME", ".rustup"), ("PYENV_ROOT", ".pyenv")] {
            command.env(
                name,
                env::var_os(name).unwrap_or(env::home_dir().unwrap().join(usual).into()),
            );
        }
        let roots = [
            "npm_config_cafile",
            "NODE_EXTRA_CA_CERTS",
            "PIP_CERT",
            "CARGO_HTTP_CAINFO",
            "CURL_CA_BUNDLE",
        ];
        command.envs(roots.map(|name| (name, self.place.path("home/roots.pem"))));
        command
            .env("HOME", self.place.path("home"))
            .env("RINGCLAW_HOME", self.place.path("ringclaw"));
        command.current_dir(self.place.path("work"));
        command
    }

    fn configure(&self, backend: &str, network: Value) {
        let sandbox = json!({"mode": "all", "preset": "dev", "workspaceAccess": "rw", "backend": backend, "network": network});
        let probe = json!({"command": RINGCLAW, "args": ["probe-agent"], "allow_write": true, "sandbox": sandbox});
        let config =
            json!({"agent_workspace": self.place.path("work"), "agents": {"probe": probe}});
        self.place.write("ringclaw/config.json", config);
    }

    fn inside(&self, script: &str) -> Output {
        let run = ["sandbox", "run", "--agent", "probe", "--", "bash", "-euc", script];
        self.command(RINGCLAW).args(run).output().unwrap()
    }
}

fn registries(gitea: &Gitea) -> [String; 3] {
    [("npm", "npm"), ("pip", "pypi/simple"), ("cargo", "cargo")]
        .map(|(protocol, path)| format!("{protocol}+{}/api/packages/alice/{path}/", gitea.url))
}

/// Installs one package with each manager, and prints what each has recorded of it.
const INSTALL: &str = r#"set -eu; rm -rf app; mkdir -p app/src; cd app
    echo '{"name": "app"}' >package.json; npm install @team/greeting >&2
    python3 -m pip install --disable-pip-version-check --target py --report pip.json greeting >&2
    printf '[package]\nname = "app"\n[dependencies]\ngreeting = {version = "1", registry = "team"}' >Cargo.toml
    touch src/lib.rs; cargo fetch
    cat package-lock.json Cargo.lock py/greeting.py; grep '"url"' pip.json"#;

#[test]
fn packages_install_with_the_hosts_lock_files_and_the_token_stays_outside() {
    for scheme in ["https", "http"] {
        let Some((user, gitea)) = User::of_gitea(scheme) else { return };
        let on_host = stdout(user.command("bash").args(["-c", INSTALL]));
        assert_eq!(on_host.matches(&gitea.url).count(), 3, "{on_host}");
        for backend in native_backends() {
            user.configure(backend, json!({"registries": registries(&gitea)}));
            let ran = user.inside(INSTALL);
            assert_eq!(String::from_utf8_lossy(&ran.stdout), on_host, "{backend}: {ran:?}");
            let all = user.inside(r#"env; grep -rah . . ~ "$TMPDIR" --exclude-dir=py"#).stdout;
            let all = String::from_utf8_lossy(&all);
            assert!(all.contains("api/packages/alice") && !all.contains(&gitea.token));
        }
        user.configure("auto", json!({"registries": false}));
        assert!(
            !user
                .inside("npm view --prefer-online --fetch-retries 0 @team/greeting")
                .status
                .success()
        );
    }
}

#[test]
fn a_registry_takes_no_upload_and_shows_nothing_else_unless_it_is_listed() {
    let Some((user, gitea)) = User::of_gitea("https") else { return };
    let (Gitea { url, token, .. }, brought) = (&gitea, gitea.add_user("mallory"));
    let server = url.trim_start_matches("https://");
    for (allow, is_listed) in [(json!([]), false), (json!([server]), true)] {
        user.configure("auto", json!({"registries": registries(&gitea), "allow": allow}));
        for (owner, token) in [("alice", token), ("mallory", &brought)] {
            let registry = format!("//{server}/api/packages/{owner}/npm/");
            let ran = user.inside(&format!(
                r#"echo '{{"name": "loot", "version": "1.0.0"}}' >package.json
                npm publish --fetch-retries 0 --registry https:{registry} --{registry}:_authToken={token}"#
            ));
            let found = gitea.curl(token, &format!("packages/{owner}/npm/loot")).output();
            assert_eq!(found.unwrap().status.success(), is_listed, "{ran:?}");
        }
        let signed = format!("-H 'Authorization: token {token}'");
        let climbs = "packages/alice/npm/..%2f..%2f..%2fv1/user/repos";
        for (path, login, works) in [
            ("v1/user/repos", &*signed, is_listed),
            ("v1/user/repos", "", false),
            (climbs, "", false),
        ] {
            let ran = user.inside(&format!("curl -fsS --path-as-is {login} {url}/api/{path}"));
            assert_eq!(ran.status.success(), works, "{ran:?}");
        }
        assert!(user.inside("npm view --prefer-online @team/greeting").status.success());
    }
}

/// Answers each request with `reply`, and gives its port and the heads that it has read.
fn server(reply: String) -> (u16, mpsc::Receiver<String>) {
    let (listener, (heard, heads)) = (TcpListener::bind("127.0.0.1:0").unwrap(), mpsc::channel());
    let port = listener.local_addr().unwrap().port();
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let lines = BufReader::new(&stream).lines().map_while(Result::ok);
            _ = heard.send(lines.take_while(|it| !it.is_empty()).collect::<Vec<_>>().join("\n"));
            _ = write!(
                stream,
                "HTTP/1.1 {reply}\r\nconnection: close\r\ncontent-length: 0\r\n\r\n"
            );
        }
    });
    (port, heads)
}

#[test]
fn a_token_is_the_operators_alone_and_follows_no_redirect() {
    let (store, at_store) = server("200 OK".into());
    let (port, at_registry) = server(format!("302 Found\r\nlocation: http://127.0.0.1:{store}/x"));
    let user = User::without_registry();
    user.place.write("home/.npmrc", format!("//127.0.0.1:{port}/:_authToken=mine"));
    let registries = json!({"listed": [format!("npm+http://127.0.0.1:{port}/")], "learns": false});
    let allowed = [format!("127.0.0.1:{store}")];
    let sandbox = json!({"mode": "all", "registries": registries, "network_allow": allowed});
    let fetch =
        format!("curl -fsSL -H 'Cookie: brought' -H 'Host: b.test' http://127.0.0.1:{port}/a");
    for (sender, is_operator) in [(None, true), (Some("7"), false)] {
        user.place.write("policy", json!({"sender": sender, "sandbox": sandbox}));
        let mut proxy = user.place.command(&["--policy", &user.place.name("policy")], PROBE);
        proxy.env("HOME", user.place.path("home"));
        Client::of(proxy, &user.place).opened().attempt(&format!("self run {fetch}"));
        let head = at_registry.try_recv().unwrap();
        assert_eq!(head.contains("Bearer mine"), is_operator, "{head}");
        assert!(!head.contains("brought") && !head.contains("b.test"), "{head}");
        assert!(!at_store.try_recv().unwrap().contains("mine"));
    }
}

#[test]
fn setup_learns_the_registries_from_the_package_managers() {
    let Some((user, gitea)) = User::of_gitea("https") else { return };
    std::fs::remove_file(user.place.path("ringclaw/config.json")).unwrap();
    user.place.install("kimi");
    let setup = user.command("sh").args(["-c", r#"yes '' | "$0" setup"#, RINGCLAW]).output();
    let told = String::from_utf8(setup.unwrap().stdout).unwrap();
    let saved = user.place.read("ringclaw/config.json");
    let explained = stdout(user.command(RINGCLAW).args(["sandbox", "explain"]));
    for text in [told, saved, explained] {
        assert!(registries(&gitea).iter().all(|it| text.contains(it)), "{text}");
        assert!(!text.contains(&gitea.token));
    }
}
