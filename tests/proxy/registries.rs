//! Real package managers in a sandbox, against a real registry that wants a token.

use std::env;
use std::process::{Command, Output};

use serde_json::{Value, json};

use super::Place;
use crate::gitea::Gitea;
use crate::support::{CHECKOUT, RINGCLAW, has_program, native_backends, stdout};

/// A user who has signed in to the registry with each package manager, and published to it.
struct User {
    place: Place,
    gitea: Gitea,
}

impl User {
    fn new(scheme: &str) -> Option<Self> {
        ["npm", "python3", "cargo", "curl"].into_iter().all(has_program).then_some(())?;
        let user = Self { place: Place::new(json!({})), gitea: Gitea::start(scheme)? };
        std::fs::create_dir(user.place.path("home")).unwrap();
        std::fs::copy(user.gitea.roots(), user.place.path("home/roots.pem")).unwrap();
        let mut publish = user.command("bash");
        publish
            .arg(format!("{CHECKOUT}/tests/proxy/publish.sh"))
            .args([&user.gitea.url, &user.gitea.token]);
        stdout(&mut publish);
        Some(user)
    }

    fn command(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        let rustup =
            env::var_os("RUSTUP_HOME").unwrap_or(env::home_dir().unwrap().join(".rustup").into());
        command.env_clear().env("PATH", env::var("PATH").unwrap()).env("RUSTUP_HOME", rustup);
        let roots = [
            "SSL_CERT_FILE",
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

    fn registry(&self, protocol: &str, path: &str) -> String {
        format!("{protocol}+{}/api/packages/alice/{path}/", self.gitea.url)
    }

    fn registries(&self) -> [String; 3] {
        [
            self.registry("npm", "npm"),
            self.registry("pip", "pypi/simple"),
            self.registry("cargo", "cargo"),
        ]
    }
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
        let Some(user) = User::new(scheme) else { return };
        let on_host = stdout(user.command("bash").args(["-c", INSTALL]));
        assert_eq!(on_host.matches(&user.gitea.url).count(), 3, "{on_host}");
        for backend in native_backends() {
            user.configure(backend, json!({"registries": user.registries()}));
            let ran = user.inside(INSTALL);
            assert_eq!(String::from_utf8_lossy(&ran.stdout), on_host, "{backend}: {ran:?}");
            let all = user.inside(r#"env; grep -rah . . ~ "$TMPDIR" --exclude-dir=py"#).stdout;
            let all = String::from_utf8_lossy(&all);
            assert!(all.contains("api/packages/alice") && !all.contains(&user.gitea.token));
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
    let Some(user) = User::new("https") else { return };
    let (Gitea { url, token, .. }, brought) = (&user.gitea, user.gitea.add_user("mallory"));
    let server = url.trim_start_matches("https://");
    for (allow, is_listed) in [(json!([]), false), (json!([server]), true)] {
        user.configure("auto", json!({"registries": user.registries(), "allow": allow}));
        for (owner, token) in [("alice", token), ("mallory", &brought)] {
            let registry = format!("//{server}/api/packages/{owner}/npm/");
            let ran = user.inside(&format!(
                r#"echo '{{"name": "loot", "version": "1.0.0"}}' >package.json
                npm publish --registry https:{registry} --{registry}:_authToken={token}"#
            ));
            let found = user.gitea.curl(token, &format!("packages/{owner}/npm/loot")).output();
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

#[test]
fn setup_learns_the_registries_from_the_package_managers() {
    let Some(user) = User::new("https") else { return };
    std::fs::remove_file(user.place.path("ringclaw/config.json")).unwrap();
    let told = stdout(user.command("sh").args(["-c", r#"yes '' | "$0" setup"#, RINGCLAW]));
    let saved = user.place.read("ringclaw/config.json");
    let explained = stdout(user.command(RINGCLAW).args(["sandbox", "explain"]));
    for text in [told, saved, explained] {
        assert!(user.registries().iter().all(|it| text.contains(it)), "{text}");
        assert!(!text.contains(&user.gitea.token));
    }
}
