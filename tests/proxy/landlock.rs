//! Where Landlock needs help to be the boundary that bubblewrap is.

use std::collections::BTreeSet;
use std::io::Read;
use std::net::TcpListener;
use std::os::unix::fs::symlink;

use super::sandbox::with;
use super::*;
use crate::support::{has_backend, has_program};

/// What the callers of a server have said.
fn heard(server: &TcpListener) -> BTreeSet<String> {
    server.set_nonblocking(true).unwrap();
    let said = std::iter::from_fn(|| server.accept().ok()).map(|(mut caller, _)| {
        let mut word = String::new();
        _ = caller.read_to_string(&mut word);
        word
    });
    said.collect()
}

#[test]
fn under_landlock_the_gateways_port_leads_to_no_other_address() {
    for is_confined in [true, false] {
        if !has_backend("landlock") || !has_program("python3") {
            return;
        }
        // A port that is free at one address may be taken at the other.
        let pair = || {
            let first = TcpListener::bind("127.0.0.1:0").ok()?;
            let port = first.local_addr().ok()?.port();
            Some((port, first, TcpListener::bind(("127.0.0.2", port)).ok()?))
        };
        let mut pairs = std::iter::repeat_with(pair).take(100).flatten();
        let (port, gateway, other) = pairs.next().unwrap();
        let (own, _, second) = pairs.next().unwrap();
        let mounts = json!([{"source": "/", "target": "/", "access": "read"}]);
        let bounds = json!({"mounts": mounts, "gateway_port": port, "own_port": own}).to_string();
        let mut command = Command::new(if is_confined { PROXY } else { "env" });
        command.args(is_confined.then_some(["--warden", &bounds]).into_iter().flatten());
        command.args(["--", "python3", "-c", include_str!("addresses.py")]);
        let worked = stdout(command.args([port.to_string(), own.to_string()]));

        let allowed = "gateway mapped-gateway own-server own-server-again";
        let denied = "other mapped-other second-port fast-open server-elsewhere server-with-no-address route";
        let expected = [allowed, if is_confined { "" } else { denied }, "undumpable"].join(" ");
        assert_eq!(Vec::from_iter(worked.lines()), Vec::from_iter(expected.split_whitespace()));
        assert!(heard(&gateway).is_superset(&["gateway", "undumpable"].map(Into::into).into()));
        let elsewhere = [heard(&other), heard(&second)].map(|words| words.len());
        assert_eq!(elsewhere, if is_confined { [0, 0] } else { [4, 1] });
    }
}

#[test]
fn auto_does_not_leave_a_repository_to_landlock() {
    let repositories = [
        ("init work", "work/.git", false),
        ("init work/deep/inner", "work/deep/inner/.git", false),
        ("init --bare work/bare", "work/bare", false),
        ("init work", "work/.git", true),
    ];
    for (init, git, is_above) in repositories.into_iter().filter(|_| has_backend("landlock")) {
        for (backend, flags, runs) in [
            ("auto", "--allow-write", false),
            ("landlock", "--allow-write", true),
            ("auto", "", true),
        ] {
            let place = with(backend, json!({"mode": "all", "workspaceAccess": "rw"}));
            stdout(Command::new("git").args(init.split(' ')).current_dir(place.path("")));
            fs::create_dir_all(place.path("work/below")).unwrap();
            let script = format!("echo > {}/planted; true", place.name(git));
            let status = without_bubblewrap(&place, flags, &script)
                .current_dir(place.path(if is_above { "work/below" } else { "work" }))
                .status();
            let log = place.read("log");
            assert_eq!(status.unwrap().success(), runs, "{init} {backend} {flags}: {log}");
            assert_eq!(place.path(git).join("planted").exists(), backend == "landlock", "{log}");
            let fixes = ["bubblewrap failed", r#"Access to "branch""#, r#"backend to "landlock""#];
            assert_eq!(fixes.map(|fix| log.contains(fix)), [!runs; 3], "{log}");
        }
    }
}

#[test]
fn auto_leaves_a_plain_folder_to_landlock() {
    if has_backend("landlock") {
        let place = with("auto", json!({"mode": "all", "workspaceAccess": "rw"}));
        without_bubblewrap(&place, "--allow-write", "echo > made").status().unwrap();
        assert!(place.path("work/made").exists() && place.read("log").contains("landlock"));
    }
}

/// A proxy for which nothing works but Landlock.
fn without_bubblewrap(place: &Place, flags: &str, script: &str) -> Command {
    fs::create_dir(place.path("bin")).unwrap();
    for program in ["bwrap", "docker", "podman"] {
        symlink("/bin/false", place.path("bin").join(program)).unwrap();
    }
    place.command(&Vec::from_iter(flags.split_whitespace()), &["/bin/sh", "-c", script])
}
