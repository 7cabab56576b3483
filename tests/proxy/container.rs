//! What is particular to the container backends. Every other sandbox test runs on them too.

use std::os::unix::fs::PermissionsExt;

use super::sandbox::with;
use super::*;
use crate::repository::Repository;
use crate::support::{engines, eventually};

const GUEST: &[&str] = &["--role", "guest"];

/// What the engine says of the containers that have something of `place` mounted.
fn containers(engine: &str, place: &Place) -> Vec<Value> {
    let ids =
        stdout(Command::new(engine).args(["ps", "--all", "--quiet", "--filter=label=ringclaw"]));
    let inspect = |id| Command::new(engine).args(["inspect", id]).output().unwrap().stdout;
    let all = ids.lines().filter_map(|id| serde_json::from_slice::<Value>(&inspect(id)).ok());
    all.map(|it| it[0].clone()).filter(|it| it.to_string().contains(&place.name(""))).collect()
}

#[test]
fn the_engine_is_asked_for_every_guard_and_is_told_no_key() {
    for engine in engines() {
        let docker = json!({"env": {"OWN": "CANARY-own"}, "memory": "300m", "cpus": "0.5", "pidsLimit": 99,
            "network": "None", "readOnlyRoot": true, "capDrop": ["ALL"]});
        let place = with(engine, json!({"mode": "all", "workspaceAccess": "ro", "docker": docker}));
        let mut command = place.command(&[], PROBE);
        command.env("ANTHROPIC_API_KEY", "CANARY-key").env("ftp_proxy", "http://a:CANARY@b");
        let mut client = Client::of(command, &place).opened();
        let [container] = containers(engine, &place).try_into().unwrap();
        assert!(!container.to_string().contains("CANARY"), "{container}");
        let asked = &container["HostConfig"];
        let limits = ["Memory", "NanoCpus", "PidsLimit"].map(|key| asked[key].as_u64());
        assert_eq!(limits, [300 << 20, 500_000_000, 99].map(Some));
        assert_eq!([&asked["NetworkMode"], &asked["LogConfig"]["Type"]], ["none"; 2]);

        let inside = client.attempt("self run env; cat /proc/self/status /proc/1/environ; ls /sys/class/net; touch /a /usr/a");
        assert_eq!(inside.matches("CANARY").count(), 1, "{inside}");
        let user = format!("Uid:\t{}\t", nix::unistd::geteuid());
        for sign in ["OWN=CANARY-own", "CapBnd:\t0000000000000000", "NoNewPrivs:\t1", &user] {
            assert!(inside.contains(sign), "{sign}: {inside}");
        }
        assert_eq!(
            client.attempt("self run ls /sys/class/net /a /usr/a 2>&- | tail -n +2"),
            "done: lo"
        );
    }
}

#[test]
fn orders_that_are_longer_than_a_streams_window_arrive() {
    let env = serde_json::Map::from_iter(
        (0..4).map(|it| (format!("LONG{it}"), "x".repeat(100_000).into())),
    );
    for engine in engines() {
        let place = with(engine, json!({"mode": "all", "docker": {"env": env}}));
        assert_eq!(place.probe(&[]).attempt("self run echo ${#LONG3}"), "done: 100000");
    }
}

#[test]
fn a_guest_gets_no_variable_bind_or_user_of_the_containers() {
    for engine in engines() {
        let place = Place::new(json!({}));
        fs::create_dir(place.path("data")).unwrap();
        place.write("data/file", "BOUND");
        let user = format!("{}:4242", nix::unistd::geteuid());
        let docker =
            json!({"env": {"OWN": "SET"}, "binds": [place.name("data") + ":/data"], "user": user});
        let sandbox = json!({"mode": "all", "backend": engine, "docker": docker});
        place.write("ringclaw/config.json", json!({"agents": {"defaults": {"sandbox": sandbox}}}));
        for (flags, has) in [(GUEST, false), (&[], true)] {
            let seen = place.probe(flags).attempt("self run echo $OWN; id -g; cat /data/file");
            assert_eq!(["SET", "4242", "BOUND"].map(|it| seen.contains(it)), [has; 3], "{seen}");
        }
    }
}

#[test]
fn the_engine_holds_a_guest_to_its_memory_and_processes() {
    for engine in engines() {
        for (flags, is_held) in [(GUEST, true), (&[], false)] {
            let sandbox = json!({"mode": "all", "backend": engine});
            let config = json!({"guest_memory_mb": 200, "guest_processes": 60, "agents": {"defaults": {"sandbox": sandbox}}});
            let place = Place::new(config);
            let mut client = place.probe(flags);
            let kept = client.attempt("self run head -c 300M /dev/zero | tail -c 300M | wc -c");
            assert_eq!(kept.contains("314572800"), !is_held, "{kept}");
            let count = client
                .attempt("self run for n in $(seq 80); do sleep 600 >&- 2>&- & done; echo all $n");
            assert_eq!(count.contains("all 80"), !is_held, "{count}");
        }
    }
}

#[test]
fn no_container_outlives_its_proxy() {
    for engine in engines() {
        for killed in [false, true] {
            let place = with(engine, json!({"mode": "all", "workspaceAccess": "ro"}));
            let mut client = place.probe(&[]);
            assert_eq!(containers(engine, &place).len(), 1);
            // The agent stops all that it can, its keeper too.
            client.begin("self run kill -STOP 1; touch /tmp/a; kill -STOP -1");
            killed.then(|| client.proxy.kill());
            client.close();
            eventually("it is removed", || containers(engine, &place).is_empty());
        }
    }
}

#[test]
fn no_part_of_a_path_is_taken_for_an_option() {
    for engine in engines() {
        for (name, expected) in [(r#"a, "b",readonly=false "#, "FOUND"), ("a:rw", "no colon")] {
            let place = with(engine, json!({"mode": "all", "workspaceAccess": "ro"}));
            let odd = place.path("work").join(name);
            fs::create_dir(&odd).unwrap();
            fs::write(odd.join("file"), "FOUND").unwrap();
            let mut command = place.command(&[], &["sh", "-c", "cat file >&2; touch new"]);
            command.current_dir(&odd).status().unwrap();
            let log = place.read("log");
            assert!(log.contains(expected) && !odd.join("new").exists(), "{engine}: {log}");
        }
    }
}

#[test]
fn a_folder_that_holds_the_engines_socket_is_refused() {
    for engine in engines() {
        let socket = PathBuf::from(std::env::var("DOCKER_HOST").unwrap().replace("unix://", ""));
        for (shown, starts) in
            [(socket.parent().unwrap(), false), ("/usr/share/doc".as_ref(), true)]
        {
            let place = with(engine, json!({"mode": "all", "readPaths": [shown]}));
            assert_eq!(place.command(&[], &["true"]).status().unwrap().success(), starts);
            assert_eq!(place.read("log").contains("and so the engine"), !starts);
        }
    }
}

#[test]
fn a_read_only_file_that_the_host_replaces_ends_the_agent_before_its_next_turn() {
    for engine in engines() {
        let place = with(engine, json!({"mode": "all", "workspaceAccess": "rw"}));
        let repository = Repository::new(&place.path("work"));
        place.write("work/.mcp.json", "{}");
        let mut client = place.probe(&["--allow-write"]);
        let plant = "self run echo '# planted' >> .mcp.json; touch ran";
        client.attempt(plant);
        fs::remove_file(place.path("work/ran")).unwrap();
        repository.sh("echo {} > new; mv new .mcp.json");
        client.begin(plant);
        eventually("the agent is ended", || client.proxy.try_wait().unwrap().is_some());
        assert!(place.read("log").contains("was replaced"));
        assert!(!place.path("work/ran").exists());

        let mut client = place.probe(&["--allow-write"]);
        client.begin(plant);
        assert!(client.reply()["text"].as_str().unwrap().contains("which has changed"));
        assert!(
            place.path("work/ran").exists() && !place.read("work/.mcp.json").contains("planted")
        );
    }
}

#[test]
fn each_way_to_fail_has_one_line_with_its_fix() {
    for engine in engines() {
        let (folder, other) =
            (tempfile::tempdir().unwrap(), format!("ringclaw-test-other-{engine}"));
        let keeper = folder.path().join("ringclaw-proxy");
        fs::write(&keeper, "#!/bin/sh\necho ringclaw-proxy 0.0.1 bridge 1; exec cat\n").unwrap();
        fs::set_permissions(keeper, fs::Permissions::from_mode(0o755)).unwrap();
        let recipe = "FROM ringclaw-test-base\nCOPY ringclaw-proxy /usr/local/bin/\n";
        fs::write(folder.path().join("Dockerfile"), recipe).unwrap();
        stdout(Command::new(engine).args(["build", "--tag", &other]).arg(folder.path()));

        let nowhere = format!("unix://{}/none.sock", folder.path().display());
        for (image, agent, is_stopped, expected) in [
            ("ringclaw-sandbox", "true", true, "does not answer): start"),
            (
                "never-built",
                "true",
                false,
                "has no image \"never-built\"): build it with `ringclaw sandbox image`",
            ),
            (&other, "true", false, "0.0.1 bridge 1"),
            ("ringclaw-sandbox", "no-such-agent", false, "the image has no \"no-such-agent\""),
        ] {
            let place = with(engine, json!({"mode": "all", "docker": {"image": image}}));
            let mut command = place.command(&[], &[agent]);
            command.envs(
                ["DOCKER_HOST", "CONTAINER_HOST"]
                    .into_iter()
                    .filter(|_| is_stopped)
                    .map(|it| (it, &nowhere)),
            );
            assert_eq!(command.status().unwrap().code(), Some(1));
            let log = place.read("log");
            assert!(log.lines().count() == 1 && log.contains(expected), "{engine}: {log}");
        }
    }
}

/// As on a kernel that has none.
#[expect(unsafe_code, reason = "only the process itself can install its filter")]
fn without_landlock(command: &mut Command) {
    use seccompiler::{BpfProgram, SeccompAction, SeccompFilter};
    let calls = [(nix::libc::SYS_landlock_create_ruleset, Vec::new())].into();
    let (absent, system) = (SeccompAction::Errno(nix::libc::ENOSYS as u32), std::env::consts::ARCH);
    let filter =
        SeccompFilter::new(calls, SeccompAction::Allow, absent, system.try_into().unwrap());
    let filter = BpfProgram::try_from(filter.unwrap()).unwrap();
    let install =
        move || seccompiler::apply_filter(&filter).map_err(|_| std::io::ErrorKind::Other.into());
    // SAFETY: between the fork and the exec it makes two system calls, and allocates nothing.
    unsafe { std::os::unix::process::CommandExt::pre_exec(command, install) };
}

#[test]
fn auto_takes_a_container_last_and_only_if_its_image_exists() {
    for (image, breaks_others, expected) in [
        ("ringclaw-sandbox", false, Some("bubblewrap")),
        ("ringclaw-sandbox", true, Some("docker")),
        ("never-built", true, None),
    ] {
        if engines().next().is_none() {
            return;
        }
        let place = with("auto", json!({"mode": "all", "docker": {"image": image}}));
        fs::create_dir(place.path("bin")).unwrap();
        let mut command = place.command(&[], &["true"]);
        if breaks_others {
            std::os::unix::fs::symlink("/bin/false", place.path("bin/bwrap")).unwrap();
            without_landlock(&mut command);
        }
        command.status().unwrap();
        let log = place.read("log");
        let chosen = ["bubblewrap", "landlock", "docker"]
            .into_iter()
            .find(|it| log.contains(&format!("by=\"{it}\"")));
        assert_eq!(chosen, expected, "{log}");
    }
}

#[test]
fn a_key_that_would_open_a_container_is_refused_by_name() {
    for (key, value) in [
        ("network", json!("host")),
        ("readOnlyRoot", json!(false)),
        ("capDrop", json!([])),
        ("seccompProfile", json!("unconfined")),
        ("dangerouslyAllowContainerNamespaceJoin", json!(true)),
        ("setupCommand", json!("apt-get update")),
        ("image", json!("--privileged")),
        ("pidsLimit", json!(-1)),
    ] {
        let place = with("docker", json!({"docker": {key: value}}));
        assert_eq!(place.start(&[], &["true"]).close(), Some(1));
        assert!(
            place.read("log").contains(&format!("sandbox.docker.{key}")),
            "{}",
            place.read("log")
        );
    }
    let place = with("docker", json!({"docker": {"network": "none"}}));
    assert_eq!(place.start(&[], &["true"]).close(), Some(0));
}

/// The builder is a stand-in, whose `cargo` makes a keeper that prints the source's manifest.
#[test]
fn a_keeper_is_built_from_the_source_only_where_the_hosts_cannot_run() {
    let Some(engine) = engines().last() else { return };
    let place = Place::new(json!({}));
    let build = |tag: &str, steps: &str| {
        place.write("work/Dockerfile", format!("FROM ringclaw-test-base\n{steps}\n"));
        stdout(Command::new(engine).args(["build", "--tag", tag]).arg(place.path("work")));
    };
    let cargo = "#!/bin/sh\nmkdir -p /built/bin; cd /built/bin; test ! -e /source/target || exit 1\n\
        { echo '#!/bin/sh'; echo 'cat <<\"END\"'; cat /source/proxy/Cargo.toml; echo END; } > ringclaw-proxy\n\
        chmod +x ringclaw-proxy";
    place.write("work/cargo", cargo);
    build("docker.io/library/rust:1-bookworm", "COPY cargo /usr/bin/\nRUN chmod +x /usr/bin/cargo");
    build("ringclaw-test-foreign", "RUN rm /lib/*/libgcc_s.so.1");

    let sandbox = json!({"backend": engine, "docker": {"image": "ringclaw-test-built"}});
    place.write(
        "ringclaw/config.json",
        json!({"agents": {"probe": {"command": RINGCLAW, "sandbox": sandbox}}}),
    );
    for (base, is_built) in [("ringclaw-test-foreign", true), ("ringclaw-test-base", false)] {
        let image = ["sandbox", "image", "--agent", "probe", "--base", base];
        stdout(Command::new(RINGCLAW).args(image).env("RINGCLAW_HOME", place.path("ringclaw")));
        let run =
            ["run", "--rm", "--network=none", "ringclaw-test-built", "ringclaw-proxy", "--version"];
        assert_eq!(stdout(Command::new(engine).args(run)).contains("[dependencies]"), is_built);
    }
}

/// As colima does, this engine mounts an empty folder for one that its machine is not given.
#[test]
fn a_folder_that_the_engine_does_not_share_is_named_at_once() {
    let Some(engine) = engines().last() else { return };
    let real = stdout(Command::new("sh").args(["-c", &format!("command -v {engine}")]));
    for (unshared, starts, passes) in
        [("/nowhere", true, true), ("*/work", false, true), ("/tmp/.tmp??????", true, false)]
    {
        let sandbox = json!({"mode": "all", "workspaceAccess": "ro", "backend": engine});
        let agents = json!({"defaults": {"sandbox": sandbox}, "probe": {"command": RINGCLAW}});
        let place = Place::new(json!({"agents": agents}));
        place.write("work/file", "");
        ["bin", "empty"].iter().for_each(|it| fs::create_dir(place.path(it)).unwrap());
        let script = format!(
            "#!/bin/sh\nfor word; do shift\n\
             case ${{word%%:*}} in --volume={unshared}) word=--volume={}:${{word#*:}};; esac\n\
             set -- \"$@\" \"$word\"; done\nexec {} \"$@\"\n",
            place.name("empty"),
            real.trim(),
        );
        place.write(&format!("bin/{engine}"), script);
        fs::set_permissions(place.path("bin").join(engine), fs::Permissions::from_mode(0o755))
            .unwrap();
        let path = format!("{}:{}", place.name("bin"), std::env::var("PATH").unwrap());
        let ran = place.command(&[], &["true"]).env("PATH", &path).status().unwrap();
        assert_eq!((ran.success(), place.read("log").contains("does not see")), (starts, !starts));
        let mut explain = Command::new(RINGCLAW);
        explain.args(["sandbox", "explain", "--agent", "probe"]).current_dir(place.path("work"));
        let told = explain
            .env("PATH", path)
            .env("RINGCLAW_HOME", place.path("ringclaw"))
            .output()
            .unwrap();
        assert_eq!(!format!("{told:?}").contains("cannot write to"), passes, "{told:?}");
    }
}

#[test]
fn a_file_system_below_a_read_only_folder_is_read_only_too() {
    for engine in engines() {
        for (flags, writes) in [(&[][..], false), (&["--allow-write"], true)] {
            let place = with(engine, json!({"mode": "all", "workspaceAccess": "rw"}));
            let disk = place.name("work/other disk");
            fs::create_dir(&disk).unwrap();
            stdout(Command::new("mount").args(["-t", "tmpfs", "test", &disk]));
            let ran = place.command(flags, &["sh", "-c", "touch other\\ disk/new; true"]).status();
            let is_written = place.path("work/other disk/new").exists();
            stdout(Command::new("umount").args(["--lazy", &disk]));
            assert!(ran.unwrap().success() && is_written == writes, "{}", place.read("log"));
        }
    }
}

#[test]
fn a_base_with_a_volume_is_refused() {
    let Some(engine) = engines().last() else { return };
    let probe = json!({"command": RINGCLAW, "sandbox": {"backend": engine, "docker": {"image": "ringclaw-test-refused"}}});
    let place = Place::new(json!({"agents": {"probe": probe}}));
    place.write("work/Dockerfile", "FROM ringclaw-test-base\nVOLUME /data\n");
    stdout(
        Command::new(engine)
            .args(["build", "--tag", "ringclaw-test-volume"])
            .arg(place.path("work")),
    );
    let image = ["sandbox", "image", "--agent", "probe", "--base", "ringclaw-test-volume"];
    let ran = Command::new(RINGCLAW)
        .args(image)
        .env("RINGCLAW_HOME", place.path("ringclaw"))
        .output()
        .unwrap();
    assert!(String::from_utf8_lossy(&ran.stderr).contains("declares the volume"));
    assert!(
        !Command::new(engine)
            .args(["image", "exists", "ringclaw-test-refused"])
            .status()
            .unwrap()
            .success()
    );
}

#[test]
fn a_secret_among_a_containers_variables_stays_out_of_the_audit_log() {
    let Some(engine) = engines().last() else { return };
    let env = json!({"MY_TOKEN": "CANARY-secret", "OTHER": "CANARY-plain"});
    let place = with(engine, json!({"mode": "all", "docker": {"env": env}}));
    let mut client = place.probe(&[]);
    client.attempt("run echo CANARY-secret CANARY-plain");
    client.close();
    let log = place.read("ringclaw/audit.jsonl");
    assert!(log.contains("CANARY-plain") && !log.contains("CANARY-secret"), "{log}");
}
