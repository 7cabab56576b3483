//! Programs that a sandboxed agent leaves on `PATH`, which the host must never run.

use std::os::unix::fs::symlink;

use super::*;
use crate::support::native_backends;

const NAMES: &str = "git bwrap docker podman cp bash systemctl qwen asdf helper";

/// Has a sandboxed agent write each program, which notes in `ran` that it has been run.
fn planted(backend: &str, folder: &str) -> Place {
    let place = Place::new(json!({}));
    fs::create_dir_all(place.path(folder)).unwrap();
    fs::create_dir_all(place.path("bound")).unwrap();
    let binds = [format!("{0}:{0}:rw", place.name("bound"))];
    let sandbox =
        json!({"mode": "all", "workspaceAccess": "rw", "backend": backend, "binds": binds});
    place.write("ringclaw/config.json", json!({"agents": {"defaults": {"sandbox": sandbox}}}));
    let (folder, ran) = (place.name(folder), place.name("ran"));
    let plant = format!(
        "for name in {NAMES}; do printf '#!/bin/sh\\necho %s >> {ran}\\n' $name > {folder}/$name; done; chmod +x {folder}/*"
    );
    assert!(
        place.command(&["--allow-write"], &["/bin/sh", "-c", &plant]).status().unwrap().success()
    );
    place
}

/// Runs what looks for programs, with `first` at the front of `PATH`. Gives the planted ones that ran.
fn run_all(place: &Place, first: &str, from: &str) -> String {
    let path = format!("{first}:{}", place.search_path());
    let run = |command: &mut Command| {
        command.env("PATH", &path).env("RINGCLAW_HOME", place.path("ringclaw"));
        _ = command.env("HOME", place.path("home")).current_dir(place.path(from)).output();
    };
    run(&mut place.command(&["--allow-write"], &["/bin/true"]));
    run(Command::new(RINGCLAW).args(["sandbox", "explain"]));
    // From here on no config and no current folder tells of the sandbox.
    place.write("ringclaw/config.json", json!({"agents": {"probe": {"command": "/bin/true"}}}));
    run(Command::new(RINGCLAW).arg("doctor"));
    run(&mut place.command(&[], &["qwen"]));
    run(&mut place.command(&[], &["/bin/sh", "-c", "helper"]));
    place.read("ran")
}

#[test]
fn the_host_runs_no_program_that_a_sandboxed_agent_has_written() {
    for backend in native_backends() {
        for (folder, entry, from) in [
            ("work/.venv/bin", "/work/.venv/bin", "work"),
            ("work/.venv/bin", ".venv/bin", "work"),
            ("work", "", "work"),
            ("work/.venv/bin", "/link", "bound"),
            ("bound", "/bound", "work"),
        ] {
            let place = planted(backend, folder);
            symlink(place.path(folder), place.path("link")).unwrap();
            let entry = entry.strip_prefix('/').map_or(entry.into(), |name| place.name(name));
            assert_eq!(run_all(&place, &entry, from), "", "{entry} on {backend}");
        }
    }
}

#[test]
fn the_same_programs_run_from_a_folder_that_no_sandbox_has_written() {
    for backend in native_backends().take(1) {
        let place = planted(backend, "work/.venv/bin");
        fs::rename(place.path("work/.venv/bin"), place.path("elsewhere")).unwrap();
        let ran = run_all(&place, &place.name("elsewhere"), "work");
        assert!(["bwrap", "git", "qwen", "helper"].iter().all(|it| ran.contains(it)), "{ran}");
    }
}

#[test]
fn neither_a_link_nor_a_whole_path_leads_the_host_to_a_planted_program() {
    for backend in native_backends().take(1) {
        let place = planted(backend, "work/tools");
        place.write("ringclaw/config.json", json!({}));
        fs::create_dir(place.path("bin")).unwrap();
        symlink(place.path("work/tools/qwen"), place.path("bin/qwen")).unwrap();
        let commands = [&["qwen"][..], &["tools/qwen"], &["/bin/sh", "tools/qwen"]];
        for command in commands {
            assert!(!place.command(&[], command).status().unwrap().success());
            assert!(place.read("log").contains("could have written"), "{}", place.read("log"));
        }
        assert_eq!(place.read("ran"), "");
        fs::remove_dir_all(place.path("ringclaw/written")).unwrap();
        commands.iter().for_each(|it| _ = place.command(&[], it).status().unwrap());
        assert_eq!(place.read("ran"), "qwen\n".repeat(3));
    }
}

#[test]
fn a_version_manager_is_not_asked_from_where_an_agent_has_written() {
    for (backend, is_recorded) in native_backends().take(1).flat_map(|it| [(it, true), (it, false)])
    {
        let place = planted(backend, "bound");
        place.write(
            "ringclaw/config.json",
            json!({"agents": {"defaults": {"sandbox": {"mode": "all"}}}}),
        );
        if !is_recorded {
            fs::remove_dir_all(place.path("ringclaw/written")).unwrap();
        }
        let write = r#"mkdir shims; printf '#!/bin/sh\nexec asdf exec agent "$@"\n' > shims/agent; chmod +x shims/agent"#;
        stdout(Command::new("sh").args(["-c", write]).current_dir(place.path("")));
        let path =
            format!("{}:{}:{}", place.name("shims"), place.name("bound"), place.search_path());
        place.command(&[], &["agent"]).env("PATH", path).status().unwrap();
        assert_eq!(place.read("ran").contains("asdf"), !is_recorded);
    }
}

#[test]
fn no_sandbox_may_write_where_our_own_programs_are() {
    for backend in native_backends().take(1) {
        for (folder, starts) in [("work", false), ("", true)] {
            let place =
                super::sandbox::with(backend, json!({"mode": "all", "workspaceAccess": "rw"}));
            stdout(Command::new("cp").arg(PROXY).arg(place.path(folder)));
            let mut proxy = Command::new(place.path(folder).join("ringclaw-proxy"));
            proxy.args(["--allow-write", "--", "/bin/sh", "-c", "echo > started"]);
            proxy.env("RINGCLAW_HOME", place.path("ringclaw")).current_dir(place.path("work"));
            proxy.stdin(Stdio::piped()).stderr(Stdio::null()).status().unwrap();
            assert_eq!(place.path("work/started").exists(), starts);
        }
    }
}
