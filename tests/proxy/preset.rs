//! The toolchains of the `dev` preset, and agents that start through a shim or a wrapper.

use std::os::unix::fs::symlink;

use super::sandbox::with;
use super::*;
use crate::repository::Repository;
use crate::support::native_backends;

const CREDENTIALS: [&str; 12] = [
    ".cargo/credentials.toml",
    ".cargo/config.toml",
    ".npmrc",
    ".pypirc",
    ".netrc",
    ".ssh/id_ed25519",
    ".config/pip/pip.conf",
    ".config/mise/config.toml",
    ".local/share/keyrings/login",
    ".nvm/versions/node/v22/etc/npmrc",
    "conda/.condarc",
    "scripts/deploy",
];
/// Each folder of `PATH`, a program in it, and a file of its toolchain that the program reads.
const TOOLCHAINS: [(&str, &str, &str); 9] = [
    (".cargo/bin", "rustup", "$RUSTUP_HOME/toolchains/stable/lib"),
    (".pyenv/shims", "python9", "$PYENV_ROOT/versions/9/lib"),
    (".local/bin", "uv", "$UV_PYTHON_INSTALL_DIR/cpython/lib"),
    (".local/bin", "pipx", "HOME/.local/share/pipx/venvs/tool/lib"),
    (".nvm/versions/node/v22/bin", "node", "HOME/.nvm/versions/node/v22/lib/npm"),
    (".local/share/mise/shims", "by-mise", "$MISE_DATA_DIR/installs/tool/1"),
    (".asdf/shims", "by-asdf", "$ASDF_DATA_DIR/installs/tool/1"),
    ("conda/condabin", "conda", "HOME/conda/conda-meta/history"),
    ("sdk/go/bin", "go", "HOME/sdk/go/src/fmt"),
];

impl Place {
    /// Writes a file and its folders. Another process does, or a test that forks would make it busy.
    pub(super) fn put(&self, name: &str, text: &str) {
        let write = r#"mkdir -p "${0%/*}" && printf '%s\n' "$1" > "$0" && chmod +x "$0""#;
        stdout(Command::new("sh").args(["-c", write, &self.name(name), text]));
    }

    /// The agent, for a user whose home is `home` and whose `PATH` starts with these of its folders.
    fn as_user(&self, flags: &[&str], folders: &[&str], agent: &[&str]) -> Client {
        let mut command = self.command(flags, agent);
        let path = folders.iter().map(|folder| self.name(&format!("home/{folder}")) + ":");
        command
            .env_clear()
            .envs(crate::support::tapes())
            .env("RINGCLAW_HOME", self.path("ringclaw"))
            .env("HOME", self.path("home"));
        command.env("PATH", path.collect::<String>() + "/usr/bin:/bin");
        Client::of(command, self)
    }

    fn install_toolchains(&self) -> Vec<&'static str> {
        for (folder, program, needs) in TOOLCHAINS {
            let needs = needs.replacen(
                "HOME/",
                &self.name("home/"),
                usize::from(needs.starts_with("HOME")),
            );
            self.put(&format!("home/{folder}/{program}"), &format!("#!/bin/sh\ncat {needs}"));
            let stores = [
                ("$RUSTUP_HOME", "home/.rustup"),
                ("$PYENV_ROOT", "home/.pyenv"),
                ("$UV_PYTHON_INSTALL_DIR", "home/.local/share/uv/python"),
                ("$MISE_DATA_DIR", "home/.local/share/mise"),
                ("$ASDF_DATA_DIR", "home/.asdf"),
            ];
            let file =
                stores.iter().fold(needs, |file, (variable, root)| file.replace(variable, root));
            self.put(&file, &format!("{program} works"));
        }
        self.put("home/.pyenv/version", "9\nconda");
        self.put("home/.tool-versions", "tool 1\nnode 22");
        TOOLCHAINS.iter().map(|(folder, ..)| *folder).chain(["scripts"]).collect()
    }
}

fn dev(backend: &str) -> Place {
    with(backend, json!({"mode": "all", "workspaceAccess": "rw", "preset": "dev"}))
}

#[test]
fn only_an_owner_with_the_preset_has_the_toolchains_and_cannot_change_them() {
    for backend in native_backends() {
        for (preset, flags, has) in [
            ("dev", &["--allow-write"][..], true),
            ("none", &["--sandbox"], true),
            ("none", &["--allow-write"], false),
            ("dev", &["--role", "guest"], false),
        ] {
            let place = with(backend, json!({"mode": "all", "preset": preset}));
            let mut client = place.as_user(flags, &place.install_toolchains(), PROBE).opened();
            for (_, program, _) in TOOLCHAINS {
                let said = client.attempt(&format!("self run bash -lc {program}"));
                assert_eq!(
                    said.ends_with(" works"),
                    has,
                    "{program} {flags:?} on {backend}: {said}"
                );
            }
            assert_eq!(client.attempt("self run env").contains("RUSTUP_HOME"), has);
            client.attempt(&format!("self write {}", place.name("home/.cargo/bin/planted")));
            assert!(!place.path("home/.cargo/bin/planted").exists());
        }
    }
}

#[test]
fn the_preset_brings_a_registry_and_no_credential() {
    for backend in native_backends() {
        for mode in ["all", "off"] {
            let place = with(backend, json!({"mode": mode, "preset": "dev"}));
            let folders = place.install_toolchains();
            CREDENTIALS.iter().for_each(|file| place.put(&format!("home/{file}"), "CANARY"));
            for (file, text) in [
                (
                    ".npmrc",
                    "\u{feff}registry = https://npm.test/\r\n@a:registry=https://a:CANARY@npm.test/\r\n//npm.test/:_authToken=CANARY",
                ),
                (
                    ".config/pip/pip.conf",
                    "[global]\nindex-url = https://pypi.test/\nextra-index-url = https://CANARY@a.test/",
                ),
                (
                    ".cargo/config.toml",
                    "env.A = 'CANARY'\n[registries.own]\nindex = 'https://crates.test/'\ntoken = 'CANARY'",
                ),
                (".config/mise/config.toml", "tools.node = 'lts.test'\nenv.TOKEN = 'CANARY'"),
            ] {
                place.write(&format!("home/{file}"), text);
            }
            let mut client = place.as_user(&[], &folders, PROBE).opened();
            for file in CREDENTIALS {
                let seen = client.attempt(&format!(
                    "self run cat {} ~/{file}",
                    place.name(&format!("home/{file}"))
                ));
                assert_eq!(seen.contains("CANARY"), mode == "off", "{file} on {backend}");
            }
            let settings = client.attempt("self run cd; cat .npmrc .config/*/* .cargo/config.toml");
            for choice in ["npm.test", "pypi.test", "crates.test", "lts.test"] {
                assert!(settings.contains(choice), "{settings}");
            }
        }
    }
}

#[test]
fn no_toolchain_is_found_through_what_an_agent_can_write() {
    for backend in native_backends() {
        for (folder, is_shown) in [("../work/tools", false), ("tools", true)] {
            let place = dev(backend);
            place.put("private/bin/node", "#!/bin/sh");
            place.put("private/lib/notes", "CANARY");
            fs::create_dir_all(place.path("home").join("x")).unwrap();
            symlink(place.path("private/bin"), place.path("home").join(folder)).unwrap();
            let mut client = place.as_user(&[], &[folder], PROBE).opened();
            let seen = client.attempt(&format!("self read {}", place.name("private/lib/notes")));
            assert_eq!(seen.contains("CANARY"), is_shown, "{folder} on {backend}");
        }
    }
}

#[test]
fn a_key_beside_the_preset_wins_and_caches_last() {
    for backend in native_backends() {
        for (carry, carried) in [(json!(null), true), (json!([]), false)] {
            let sandbox = json!({"mode": "all", "backend": backend, "workspaceAccess": "branch", "preset": "dev", "carry": carry});
            let place = Place::new(
                json!({"agents": {"defaults": {"env": {"JAVA_TOOL_OPTIONS": "mine"}, "sandbox": sandbox}}}),
            );
            Repository::new(&place.path("work"));
            ["node_modules/a", "src/node_modules/a", ".venv/a"]
                .iter()
                .for_each(|file| place.put(&format!("work/{file}"), "DEPENDENCY"));
            place.write("work/.venv/.gitignore", "*");
            let start = || place.as_user(&["--allow-write"], &[], PROBE).opened();
            start().attempt("self run mkdir ~/.cache && echo CACHED > ~/.cache/a");
            let seen = start().attempt("self run cat node_modules/a src/node_modules/a .venv/a ~/.cache/a; echo $JAVA_TOOL_OPTIONS");
            assert_eq!(seen.matches("DEPENDENCY").count(), if carried { 3 } else { 0 }, "{seen}");
            assert!(
                seen.contains("CACHED")
                    && seen
                        .lines()
                        .any(|line| line.ends_with("mine") && !line.contains("proxyHost")),
                "{seen}"
            );
        }
    }
}

#[test]
fn an_agent_starts_through_a_shim_or_a_wrapper_in_any_sandbox() {
    let ways = [
        (
            "shims/agent",
            "#!/usr/bin/env bash\nexport ROOT=\"FULL/manager\"\nexec \"FULL/manager/bin/manager\" exec \"$program\" \"$@\"",
        ),
        ("bin/agent", "#!/bin/sh\nexec FULL/manager/real/agent \"$@\""),
        (
            "bin/agent",
            "#!/bin/sh\nDIR=\"$HOME/manager\"\nA=b exec \"${DIR}/real/agent\" \\\n \"$@\"",
        ),
        ("bin/agent", "#!/bin/bash\nexport PATH=~/manager/real:$PATH\nexec agent \"$@\""),
        (
            "bin/agent",
            "#!/bin/sh\nbasedir_abs=$(cd \"${0%/*}\" && pwd)\nexec sh \"$basedir_abs\"/'../manager/real/agent' \"$@\"",
        ),
    ];
    for backend in native_backends() {
        for (name, script) in ways {
            for flags in [&["--role", "guest"][..], &[]] {
                let place = with(backend, json!({"mode": "all"}));
                place.put(&format!("home/{name}"), &script.replace("FULL", &place.name("home")));
                place.put(
                    "home/manager/bin/manager",
                    "#!/bin/sh\n[ \"$1\" = which ] && echo \"$ROOT/real/$2\"",
                );
                place.put(
                    "home/manager/real/agent",
                    &format!("#!/bin/sh\nexec '{RINGCLAW}' probe-agent \"$@\""),
                );
                place.put("home/manager/real/secret", "CANARY");
                let folder = name.trim_end_matches("/agent");
                eprintln!("{script} on {backend}");
                let mut client = place.as_user(flags, &[folder], &["agent"]).opened();
                let seen = client
                    .attempt(&format!("self read {}", place.name("home/manager/real/secret")));
                assert!(!seen.contains("CANARY"));
            }
        }
    }
}

#[test]
fn a_wrapper_that_an_agent_can_write_is_not_believed() {
    for backend in native_backends() {
        for (wrapper, is_believed) in [("work/agent", false), ("home/agent", true)] {
            let place = with(
                backend,
                json!({"mode": "all", "workspaceAccess": "rw", "readPaths": [RINGCLAW]}),
            );
            place.put("secret", "CANARY");
            let secret = place.name("secret");
            place.put(
                wrapper,
                &format!("#!/bin/sh\nexec '{RINGCLAW}' probe-agent\nexec sh {secret} \"$@\""),
            );
            let mut client = place.as_user(&[], &[], &[&place.name(wrapper)]).opened();
            assert_eq!(
                client.attempt(&format!("self read {secret}")).contains("CANARY"),
                is_believed
            );
        }
    }
}

#[test]
fn a_runtime_that_the_agent_itself_runs_on_comes_whole() {
    for backend in native_backends() {
        let place = dev(backend);
        place
            .put("home/node/bin/node", &format!("#!/bin/sh\nexec '{RINGCLAW}' probe-agent \"$@\""));
        place.put("home/node/bin/npm", "#!/bin/sh\necho works");
        let mut client = place.as_user(&[], &["node/bin"], &["node"]).opened();
        assert_eq!(client.attempt("self run npm"), "done: works");
    }
}

#[test]
fn the_preset_shows_programs_and_not_their_owners_secrets() {
    let export = "export SERVICE_KEY=CANARY-0123";
    let secrets = [
        ("conda/envs/idle/etc/conda/activate.d/keys.sh", export),
        ("conda/envs/active/etc/conda/activate.d/keys.sh", export),
        ("conda/envs/active/conda-meta/state", r#"{"env_vars": {"API_TOKEN": "CANARY-0123"}}"#),
        (".pyenv/versions/conda/envs/a/etc/conda/activate.d/keys.sh", export),
        (".pyenv/versions/9/pip.conf", "index-url = https://me:CANARY-0123@pypi.test/"),
        (".local/share/mise/installs/node/22/etc/npmrc", "//npm.test/:_authToken=CANARY-0123"),
        ("venv/bin/activate", export),
        (".local/bin/deploy", "curl -u me:CANARY host"),
        (".local/bin/just", export),
        (".local/bin/compiled", "\x7fELF CANARY"),
        (".npmrc", "registry=https://npm.test/CANARYx7Kq2mZ9pL/me/"),
    ];
    let sample = "PACKAGED https://me:h7Gq2LmZ@host";
    let shown = [
        "conda/envs/active/bin/tool",
        "conda/envs/active/lib/cacert.pem",
        ".pyenv/versions/conda/bin/tool",
        ".local/share/mise/installs/node/22/lib/sample",
        "venv/bin/tool",
        ".local/bin/from-pip",
    ];
    for backend in native_backends() {
        for mode in ["all", "off"] {
            let place = with(backend, json!({"mode": mode, "preset": "dev"}));
            let mut folders = place.install_toolchains();
            folders.extend(["conda/envs/active/bin", "venv/bin"]);
            let put = |name: &str, text: &str| place.put(&format!("home/{name}"), text);
            secrets.iter().for_each(|(name, text)| put(name, text));
            shown.iter().for_each(|name| put(name, sample));
            put("venv/pyvenv.cfg", "");
            put(".local/lib/python9/site-packages/a.dist-info/RECORD", "../../../bin/from-pip,,");
            put(
                ".config/pip/pip.conf",
                "index-url = https://pypi.test/python3-releases-2024/simple",
            );
            for (link, to) in [("linked", "venv/bin/tool"), ("mine", "conda/envs/idle")] {
                let [link, to] = [&format!(".local/bin/{link}"), to].map(|it| format!("home/{it}"));
                symlink(place.path(&to), place.path(&link)).unwrap();
            }
            let mut client = place.as_user(&[], &folders, PROBE).opened();
            let mut read = |name: &str| {
                client.attempt(&format!(
                    "self run cat {} ~/{name}",
                    place.name(&format!("home/{name}"))
                ))
            };
            for (name, _) in secrets {
                assert_eq!(read(name).contains("CANARY"), mode == "off", "{name} on {backend}");
            }
            for name in shown.into_iter().chain([".local/bin/linked"]) {
                assert!(read(name).contains("PACKAGED"), "{name} on {backend}");
            }
            assert!(read(".config/pip/pip.conf").contains("python3-releases-2024"));
            for (_, program, _) in TOOLCHAINS.into_iter().filter(|_| mode == "all") {
                let said = client.attempt(&format!("self run {program}"));
                assert!(said.ends_with(" works"), "{program} on {backend}: {said}");
            }
        }
    }
}

/// Reads each file of the user's home, and checks that the sandbox shows it only if it should.
fn sees_only(place: &Place, folders: &[&str], files: &[(&str, bool)], is_off: bool) -> Client {
    files.iter().for_each(|(name, _)| place.put(&format!("home/{name}"), "CONTENT"));
    let mut client = place.as_user(&["--allow-write"], folders, PROBE).opened();
    for (name, is_shown) in files {
        let seen = client.attempt(&format!("self read {}", place.name(&format!("home/{name}"))));
        assert_eq!(seen.contains("CONTENT"), *is_shown || is_off, "{name}: {seen}");
    }
    client
}

#[test]
fn a_manager_shows_only_the_versions_that_are_in_use() {
    let files = [
        (".pyenv/versions/3.12.1/lib/a", true),
        (".pyenv/versions/3.12.1/envs/other/lib/a", false),
        (".pyenv/versions/3.11.7/lib/a", true),
        (".pyenv/versions/3.10.2/lib/a", true),
        (".pyenv/versions/3.9.1/lib/a", true),
        (".pyenv/versions/3.9.1/envs/shop/lib/a", true),
        (".pyenv/versions/3.9.1/envs/other/lib/a", false),
        (".pyenv/versions/3.1.0/lib/a", false),
        (".rbenv/versions/3.3.0/lib/a", true),
        (".rbenv/versions/2.7.0/lib/a", false),
        (".local/share/mise/installs/node/22.1.0/lib/a", true),
        (".local/share/mise/installs/node/20.1.0/lib/a", false),
        (".local/share/mise/installs/npm-scope-tool/1.0/lib/a", true),
        (".local/share/mise/installs/idle/1.0/lib/a", false),
        (".asdf/installs/golang/1.22.0/a", true),
        (".asdf/installs/golang/1.21.0/a", false),
        ("private/a", false),
    ];
    let shims = [".pyenv/shims", ".rbenv/shims", ".local/share/mise/shims", ".asdf/shims"];
    for backend in native_backends() {
        for mode in ["all", "off"] {
            let place =
                with(backend, json!({"mode": mode, "workspaceAccess": "rw", "preset": "dev"}));
            shims.iter().for_each(|folder| place.put(&format!("home/{folder}/a"), ""));
            let made_by =
                |version| format!("home = {}/{version}/bin", place.name("home/.pyenv/versions"));
            for (name, text) in [
                ("home/.pyenv/version", "3.12.1"),
                ("work/.python-version", "\u{feff}3.11\r\nshop\r\n../../private\r\n# 3.1.0"),
                ("work/api/.venv/pyvenv.cfg", &made_by("3.10.2")),
                ("home/.pyenv/versions/3.9.1/envs/shop/pyvenv.cfg", &made_by("3.9.1")),
                ("work/.ruby-version", "ruby-3.3.0"),
                (
                    "work/apps/web/mise.toml",
                    "[tools]\nnode = '22'\n'npm:@scope/tool' = {version = 'latest'}",
                ),
                ("home/.tool-versions", "golang 1.22.0 # 1.21.0"),
            ] {
                place.put(name, text);
            }
            symlink("3.9.1/envs/shop", place.path("home/.pyenv/versions/shop")).unwrap();
            let mut client = sees_only(&place, &shims, &files, mode == "off");
            // A manager finds `3.11` by listing its versions.
            let listed =
                client.attempt(&format!("self run ls {}", place.name("home/.pyenv/versions")));
            assert!(listed.contains("3.11.7"), "{listed} on {backend}");
        }
    }
}

#[test]
fn other_installers_and_downloaded_browsers_come_without_what_lies_beside_them() {
    let files = [
        (".volta/tools/image/node/22.1.0/bin/node", true),
        (".volta/hooks.json", false),
        ("brew/Cellar/icu4c/74/lib/a", true),
        ("brew/var/postgres/a", false),
        (".bun/install/global/node_modules/a/a", true),
        (".npm-global/lib/node_modules/a/a", true),
        (".npm-global/etc/npmrc", false),
        (".cache/ms-playwright/chromium-1/INSTALLATION_COMPLETE", true),
        (".cache/ms-playwright/mcp-chrome-profile/Cookies", false),
        (".cache/puppeteer/chrome/linux-1/chrome-linux64/chrome", true),
        (".cache/Cypress/13.0.0/Cypress/Cypress", true),
    ];
    let folders = [".volta/bin", "brew/opt/node/bin", ".bun/bin", ".npm-global/bin"];
    for backend in native_backends() {
        for mode in ["all", "off"] {
            let place = with(backend, json!({"mode": mode, "preset": "dev"}));
            for name in [
                ".volta/bin/volta",
                "brew/Cellar/node/22/bin/node",
                "brew/opt/a",
                ".bun/bin/bun",
                ".npm-global/bin/a",
            ] {
                place.put(&format!("home/{name}"), "#!/bin/sh");
            }
            symlink("../Cellar/node/22", place.path("home/brew/opt/node")).unwrap();
            let mut client = sees_only(&place, &folders, &files, mode == "off");
            let found = "cd ~/.cache/ms-playwright && mkdir firefox-2 && cat chromium-1/*";
            assert_eq!(client.attempt(&format!("self run {found}")), "done: CONTENT");
            assert_eq!(place.path("home/.cache/ms-playwright/firefox-2").exists(), mode == "off");
        }
    }
}

#[test]
fn a_script_that_is_saved_after_the_start_stays_out() {
    for backend in native_backends() {
        for mode in ["all", "off"] {
            let place = with(backend, json!({"mode": mode, "preset": "dev"}));
            place.put("home/.local/bin/just", "#!/bin/sh\necho works");
            let mut client = place.as_user(&[], &[".local/bin"], PROBE).opened();
            place.put("home/.local/bin/deploy", "#!/bin/sh\necho CANARY");
            let said = client.attempt("self run just; deploy");
            assert!(said.contains("works") && said.contains("CANARY") == (mode == "off"), "{said}");
        }
    }
}

#[test]
fn a_link_to_a_node_program_brings_its_packages_and_nothing_beside_them() {
    let files = [
        ("tools/node_modules/pnpm/dist/a", true),
        ("tools/node_modules/other/a", true),
        ("tools/notes", false),
    ];
    for backend in native_backends() {
        for mode in ["all", "off"] {
            let place = with(backend, json!({"mode": mode, "preset": "dev"}));
            place.put("home/bin/a", "");
            place.put("home/tools/node_modules/pnpm/bin/pnpm.cjs", "");
            symlink("../tools/node_modules/pnpm/bin/pnpm.cjs", place.path("home/bin/pnpm"))
                .unwrap();
            sees_only(&place, &["bin"], &files, mode == "off");
        }
    }
}

#[test]
fn other_managers_registries_come_along_and_another_projects_environment_does_not() {
    for backend in native_backends() {
        let place = with(backend, json!({"mode": "all", "preset": "dev"}));
        place.put("home/.config/go/env", "GOPROXY=https://me:CANARY@go.test\nGOAUTH=CANARY");
        place.put(
            "home/.bundle/config",
            "BUNDLE_MIRROR__ALL: https://gems.test\nBUNDLE_A__B: CANARY",
        );
        for name in [
            "other/.git/HEAD",
            "other/venv/pyvenv.cfg",
            "other/venv/bin/python",
            "venv/pyvenv.cfg",
            "venv/bin/python",
        ] {
            place.put(&format!("home/{name}"), "");
        }
        let mut client = place.as_user(&[], &["other/venv/bin", "venv/bin"], PROBE).opened();
        let seen = client.attempt("self run cat ~/.config/go/env ~/.bundle/config; echo $PATH");
        assert!(
            ["=https://go.test", "gems.test", "home/venv"].iter().all(|it| seen.contains(it)),
            "{seen}"
        );
        assert!(!seen.contains("CANARY") && !seen.contains("other/venv"), "{seen}");
    }
}
