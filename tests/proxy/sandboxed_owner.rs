//! What the `sandbox` keys give an owner.

use std::os::unix::fs::{PermissionsExt, symlink};

use super::sandbox::{backends, with};
use super::*;
use crate::support::{has_backend, native_backends};

const WRITE: &[&str] = &["--allow-write"];

#[test]
fn the_mode_and_the_session_key_decide_who_is_sandboxed() {
    let group = "agent:a:ringcentral:group:5:7";
    for backend in backends() {
        for (mode, key, sandboxed) in [
            ("off", group, false),
            ("non-main", "agent:a:main", false),
            ("non-main", group, true),
            ("all", "agent:a:main", true),
        ] {
            let place = with(backend, json!({"mode": mode}));
            place.probe(&["--session", key]).attempt(&format!("self write {}", place.name("out")));
            assert_eq!(place.path("out").exists(), !sandboxed, "{mode} {key} on {backend}");
        }
    }
}

#[test]
fn the_kernel_holds_the_workspace_for_what_is_served_too() {
    for backend in backends() {
        for (access, flags, reads, writes) in [
            ("none", WRITE, false, false),
            ("ro", WRITE, true, false),
            ("rw", &[], true, false),
            ("rw", WRITE, true, true),
        ] {
            let place = with(backend, json!({"mode": "all", "workspaceAccess": access}));
            place.write("work/notes", "INSIDE");
            place.write("secret", "OUTSIDE");
            symlink(place.path("secret"), place.path("work/link")).unwrap();
            let (work, mut client) = (place.name("work"), place.probe(flags));
            for read in ["read", "run cat", "self read"] {
                assert_eq!(
                    client.attempt(&format!("{read} {work}/notes")).contains("INSIDE"),
                    reads
                );
                assert!(!client.attempt(&format!("{read} {work}/link")).contains("OUTSIDE"));
            }
            for (write, name) in [("write", "a"), ("run echo >", "b"), ("self write", "c")] {
                client.attempt(&format!("{write} {work}/{name}"));
                assert_eq!(
                    place.path("work").join(name).exists(),
                    writes,
                    "{write}, {access} on {backend}"
                );
            }
            assert_eq!(client.attempt("run ls").contains("notes"), reads);
        }
    }
}

#[test]
fn a_client_that_could_serve_is_not_asked_and_a_session_stays_in_the_workspace() {
    for backend in backends() {
        let place = with(backend, json!({"mode": "all", "workspaceAccess": "ro"}));
        let mut client = place.start(&[], PROBE);
        client.call(
            "initialize",
            json!({"protocolVersion": 1, "clientCapabilities": {"terminal": true}}),
        );
        assert_eq!(
            client.call("session/new", json!({"cwd": place.path("work/..")}))["error"]["code"],
            -32003
        );
        let opened = client.call("session/new", json!({"cwd": place.path("work")}));
        client.session = opened["result"]["sessionId"].as_str().unwrap().into();
        assert_eq!(client.attempt("run echo served"), "done: served");
    }
}

#[test]
fn the_scope_says_who_shares_a_home() {
    let sees = |scope, other: [&str; 2]| {
        let sandbox = json!({"mode": "all", "scope": scope});
        let place = Place::new(
            json!({"agents": {"defaults": {"sandbox": sandbox}, "list": [{"id": "a"}, {"id": "b"}]}}),
        );
        place.probe(&["--agent", "a", "--session", "1"]).attempt("self run touch ~/mark");
        place
            .probe(&["--agent", other[0], "--session", other[1]])
            .attempt("self run ls ~")
            .contains("mark")
    };
    for (scope, expected) in
        [("session", [true, false, false]), ("agent", [true, true, false]), ("shared", [true; 3])]
    {
        if backends().next().is_some() {
            assert_eq!(
                [["a", "1"], ["a", "2"], ["b", "3"]].map(|other| sees(scope, other)),
                expected,
                "{scope}"
            );
        }
    }
}

#[test]
fn what_the_host_would_later_run_is_read_only_under_bubblewrap() {
    let planted = [
        ".git/hooks/pre-commit",
        ".git/config",
        ".git/commondir",
        ".git/modules/a/config",
        ".claude/settings.json",
        ".codex/config.toml",
        "dotfiles/gemini/x",
        ".mcp.json",
    ];
    for mode in ["all", "off"].into_iter().filter(|_| has_backend("bubblewrap")) {
        let place = with("bubblewrap", json!({"mode": mode, "workspaceAccess": "rw"}));
        ["work/.git", "work/dotfiles/gemini"]
            .iter()
            .for_each(|name| fs::create_dir_all(place.path(name)).unwrap());
        ["work/.git/config", "work/.mcp.json"].iter().for_each(|name| place.write(name, ""));
        symlink("dotfiles/gemini", place.path("work/.gemini")).unwrap();
        symlink("nowhere", place.path("work/.qwen")).unwrap();
        symlink(place.path("ringclaw"), place.path("work/.opencode")).unwrap();
        let mut client = place.probe(WRITE);
        for name in planted {
            client.begin(&format!("self run mkdir -p $(dirname {name}); echo planted > {name}"));
            client.reply();
            assert_eq!(
                place.read(&format!("work/{name}")).contains("planted"),
                mode == "off",
                "{name}"
            );
        }
        assert_eq!(client.attempt("self run ls .opencode/").contains("config.json"), mode == "off");
        client.attempt("self run mv .git moved");
        assert_eq!(place.path("work/.git/config").exists(), mode == "all");
    }
}

#[test]
fn a_forged_worktree_marker_opens_no_repository() {
    for backend in backends() {
        for points_back in [false, true] {
            let place = with(backend, json!({"mode": "all", "workspaceAccess": "ro"}));
            fs::create_dir_all(place.path("repo/.git/worktrees/w")).unwrap();
            place.write("repo/.git/HEAD", "CANARY");
            place.write("work/.git", "gitdir: ../repo/.git/worktrees/w\n");
            place.write(
                "repo/.git/worktrees/w/gitdir",
                place.name(if points_back { "work/.git" } else { "repo/.git/HEAD" }),
            );
            let read =
                place.probe(&[]).attempt(&format!("self read {}", place.name("repo/.git/HEAD")));
            assert_eq!(read.contains("CANARY"), points_back);
        }
    }
}

#[test]
fn binds_read_paths_and_home_files_open_what_they_name() {
    for backend in backends() {
        let place = Place::new(json!({}));
        for name in ["ro", "rw", "tools", "home", "home/dotfiles"] {
            fs::create_dir(place.path(name)).unwrap();
            place.write(&format!("{name}/file"), "CANARY");
        }
        symlink("dotfiles/file", place.path("home/.login")).unwrap();
        symlink("nowhere", place.path("home/.dangling")).unwrap();
        let (ro, rw) = (place.name("ro"), place.name("rw"));
        let sandbox = json!({
            "mode": "all", "backend": backend, "docker": {"binds": [format!("{ro}:{ro}:RO")]},
            "readPaths": [place.name("tools"), "~/.dangling"], "homeFiles": [".login", "~/.dangling"],
        });
        let own = json!({"id": "a", "sandbox": {"binds": format!("{rw}:{rw}")}});
        place.write(
            "ringclaw/config.json",
            json!({"agents": {"defaults": {"sandbox": sandbox}, "list": [own]}}),
        );
        for (role, opened) in [("owner", true), ("guest", false)] {
            let mut command = place.command(&["--agent", "a", "--role", role], PROBE);
            command.env("HOME", place.path("home"));
            let mut client = Client::of(command, &place).opened();
            let mut reads =
                |path: &str| client.attempt(&format!("self run cat {path}")).contains("CANARY");
            assert_eq!(
                [reads(&format!("{ro}/file")), reads("~/.login")],
                [opened; 2],
                "{role} on {backend}"
            );
            assert!(reads(&place.name("tools/file")) && !reads(&place.name("home/file")));
            client.attempt(&format!("self run touch {ro}/{role} {rw}/{role}"));
            assert_eq!(
                ["ro", "rw"].map(|name| place.path(name).join(role).exists()),
                [false, opened]
            );
        }
    }
}

#[test]
fn a_bind_is_checked_as_written_and_where_it_leads() {
    for backend in backends() {
        let place = Place::new(json!({}));
        for name in ["home/.ssh", "home/.kube", "home/.tool", "home/.plain", "data"] {
            fs::create_dir_all(place.path(name)).unwrap();
        }
        ["home/.tool/auth.json", "data/a.p12"].iter().for_each(|name| place.write(name, "x"));
        symlink(place.path("home/.ssh"), place.path("data/link")).unwrap();
        let elsewhere = if backend == "landlock" { "cannot bind" } else { "" };
        for (source, refusal) in [
            ("/var/run/docker.sock".into(), "it would open"),
            ("/".into(), "it would open"),
            (place.name("home"), "it would open"),
            (place.name("data/../home/.ssh"), "it would open"),
            (place.name("data/link/not-yet"), "it would open"),
            (place.name("ringclaw/config.json"), "it would open"),
            (place.name("home/.kube"), "it would open"),
            (place.name("home/.tool"), "it would open"),
            (place.name("home/.plain"), elsewhere),
            (place.name("data/a.p12"), "looks like a secret"),
            (place.name("missing"), "does not exist"),
            ("data".into(), "expected SOURCE:TARGET"),
            (place.name("data"), elsewhere),
        ] {
            let sandbox =
                json!({"mode": "all", "backend": backend, "binds": [format!("{source}:/data")]});
            place.write(
                "ringclaw/config.json",
                json!({"agents": {"defaults": {"sandbox": sandbox}}}),
            );
            let status = place
                .command(&[], &["test", "-d", "/data"])
                .env("HOME", place.path("home"))
                .status()
                .unwrap();
            assert_eq!(status.success(), refusal.is_empty(), "{source}: {}", place.read("log"));
            assert!(place.read("log").contains(refusal), "{source}: {}", place.read("log"));
        }
    }
}

#[test]
fn a_workspace_that_holds_ringclaws_home_does_not_show_it() {
    for backend in backends() {
        let place = with(backend, json!({"mode": "all", "workspaceAccess": "rw"}));
        let mut command =
            place.command(WRITE, &["sh", "-c", "ls ringclaw > listing; mv ringclaw moved; true"]);
        let started = command.current_dir(place.path("")).status().unwrap().success();
        assert_eq!((started, place.path("listing").exists()), (backend != "landlock", started));
        assert!(place.read("listing").is_empty() && place.path("ringclaw/config.json").exists());
    }
}

#[test]
fn an_agents_install_is_found_without_the_folder_around_it() {
    let script = "#!/usr/bin/env sh\ncat $(dirname $(realpath $0))/../dependency/file SECRET >&2\n";
    for backend in native_backends() {
        let place = with(backend, json!({}));
        let modules = "home/.npm/_npx/1/node_modules";
        for name in [&format!("{modules}/agent"), &format!("{modules}/dependency"), "home/bin"] {
            fs::create_dir_all(place.path(name)).unwrap();
        }
        let program = format!("{modules}/agent/run");
        place.write(&program, script.replace("SECRET", &place.name("home/.npm/_npx/1/.env")));
        fs::set_permissions(place.path(&program), fs::Permissions::from_mode(0o755)).unwrap();
        place.write(
            &format!("{modules}/agent/package.json"),
            json!({"version": "1.2.3", "bin": {"agent": "run"}}),
        );
        place.write(&format!("{modules}/dependency/file"), "NEEDED");
        place.write("home/.npm/_npx/1/.env", "CANARY");
        symlink(format!("../../{program}"), place.path("home/bin/linked")).unwrap();
        symlink("/bin/false", place.path("home/bin/npx")).unwrap();

        let run = |role, agent: &[&str]| {
            let mut command = place.command(&["--role", role], agent);
            command.env("HOME", place.path("home")).env_remove("npm_config_cache");
            command.env(
                "PATH",
                format!("{}:{}", place.name("home/bin"), std::env::var("PATH").unwrap()),
            );
            command.status().unwrap();
            ["NEEDED", "CANARY"].map(|word| place.read("log").contains(word))
        };
        for agent in [
            &["linked"][..],
            &["sh", &format!("../{program}")],
            &["npx", "-y", "agent@1.2.3"],
            &["npx", "agent@latest"],
        ] {
            assert_eq!(
                run("guest", agent),
                [true, false],
                "{agent:?} on {backend}: {}",
                place.read("log")
            );
        }
        assert_eq!(run("guest", &["npx", "agent@2.0.0"]), [false, false]);
        assert_eq!(run("owner", &["linked"]), [true, true]);
    }
}

#[test]
fn a_typo_under_sandbox_is_an_error() {
    for (sandbox, message) in [
        (json!({"mod": "all"}), "agents.defaults.sandbox.mod: unknown key"),
        (json!({"mode": "on"}), "expected one of: off, non-main, all"),
        (json!({"network": {"alow": []}}), "unknown key"),
        (json!({"backend": "lxc"}), "bubblewrap, landlock, docker, podman"),
    ] {
        let place = Place::new(json!({"agents": {"defaults": {"sandbox": sandbox}}}));
        assert_eq!(place.start(&[], &["true"]).close(), Some(1));
        assert!(place.read("log").contains(message), "{}", place.read("log"));
    }
}

#[test]
fn a_link_that_an_agent_could_have_planted_opens_nothing() {
    for backend in native_backends() {
        for (target, shown) in [("../../outside", false), ("../../ringclaw", false), ("own", true)]
        {
            let place = with(backend, json!({"workspaceAccess": "rw"}));
            for name in ["outside", "work/venv/bin", "work/venv/own"] {
                fs::create_dir_all(place.path(name)).unwrap();
            }
            ["outside/file", "ringclaw/file", "work/venv/own/file", "work/venv/pyvenv.cfg"]
                .iter()
                .for_each(|name| place.write(name, "CANARY"));
            symlink("/bin/cat", place.path("work/venv/bin/cat")).unwrap();
            symlink(target, place.path("work/venv/lib")).unwrap();
            let file = place.name("work/venv/lib/file");
            let read = |program: &str| {
                let output =
                    place.command(&["--role", "guest"], &[program, &file]).output().unwrap();
                output.status.success()
            };
            assert_eq!(read("venv/bin/cat"), shown, "{target} on {backend}");

            let sandbox = json!({"backend": backend, "workspaceAccess": "rw", "readPaths": [place.name("work/venv/lib")]});
            place.write(
                "ringclaw/config.json",
                json!({"agents": {"defaults": {"sandbox": sandbox}}}),
            );
            assert_eq!(read("cat"), shown, "{target} in readPaths on {backend}");
        }
    }
}
