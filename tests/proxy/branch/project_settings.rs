//! What `projects.NAME` gives the sessions in its folder: `carry`, `env`, `network` and `setup`.

use std::net::TcpListener;

use super::*;

const GUEST: &[&str] = &["--role", "guest"];

impl Place {
    /// Makes the workspace the project `shop`, with these settings.
    fn set_project(&self, mut project: Value) {
        let mut config: Value = serde_json::from_str(&self.read("ringclaw/config.json")).unwrap();
        project.as_object_mut().unwrap().entry("path").or_insert(self.name("work").into());
        config["projects"] = json!({"shop": project});
        config["agents"]["a"] = json!({"command": RINGCLAW, "args": ["probe-agent"]});
        self.write("ringclaw/config.json", config);
    }

    fn probe_in(&self, folder: &str, flags: &[&str]) -> Client {
        let mut command = self.command(flags, PROBE);
        command.current_dir(self.path(folder));
        Client::at(command, self.path(folder)).opened()
    }

    fn ringclaw(&self, args: &[&str]) -> String {
        let mut ringclaw = Command::new(RINGCLAW);
        ringclaw
            .args(args)
            .env("RINGCLAW_HOME", self.path("ringclaw"))
            .env("HOME", self.path("home"));
        let ran = ringclaw.stdin(Stdio::null()).output().unwrap();
        String::from_utf8_lossy(&[ran.stdout, ran.stderr].concat()).into()
    }
}

#[test]
fn a_projects_variables_and_network_hold_in_its_folder_and_nowhere_else() {
    let server = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = server.local_addr().unwrap();
    std::thread::spawn(move || {
        for mut caller in server.incoming().flatten() {
            BufReader::new(&caller).lines().map_while(Result::ok).find(String::is_empty);
            _ = caller.write_all(b"HTTP/1.1 200 OK\r\nContent-Length: 7\r\n\r\nREACHED");
        }
    });
    let script =
        format!("echo is-$FLAVOUR; curl -sm 9 --noproxy '' -x $HTTP_PROXY http://{address}/");
    for (place, _repository) in projects(json!({})).filter(|_| has_program("curl")).take(1) {
        Repository::new(&place.path("work-too"));
        std::os::unix::fs::symlink(place.path("work"), place.path("link")).unwrap();
        let network = json!({"allow": [address.to_string()]});
        place.set_project(
            json!({"path": place.path("link"), "env": {"FLAVOUR": "mint"}, "network": network}),
        );
        for (folder, is_in) in [("work", true), ("link/src", true), ("work-too", false)] {
            let seen = place.probe_in(folder, &[]).works(&script);
            assert_eq!(
                [seen.contains("is-mint"), seen.contains("REACHED")],
                [is_in; 2],
                "{folder}: {seen}"
            );
        }
        let seen = place.probe(GUEST).works(&script);
        assert!(
            seen.contains("is-") && !seen.contains("mint") && !seen.contains("REACHED"),
            "{seen}"
        );

        for (flags, is_in) in [(&["--project", "shop"][..], true), (&[], false)] {
            let run = [&["sandbox", "run", "--agent", "a"], flags, &["sh", "-c", &script]].concat();
            assert_eq!(place.ringclaw(&run).contains("is-mint\nREACHED"), is_in);
            let told = place.explained(&[&["--agent", "a"], flags].concat());
            assert_eq!(told["sandbox"]["env"] == json!(["FLAVOUR"]), is_in, "{told}");
        }
    }
}

#[test]
fn carried_files_come_and_stay_off_the_branch_and_the_agents_own_version_lasts() {
    for (place, repository) in projects(json!({"preset": "dev"})) {
        repository.sh("mkdir -p gen/deep node_modules && echo V1 > src/_version.py && echo PB > gen/deep/a_pb2.py \
             && echo LEFT > src/old_pb2.py && echo LEFT > gen/other && echo USUAL > node_modules/x \
             && printf '_version.py\\n*_pb2.py\\ngen/\\n' >> .git/info/exclude");
        place.set_project(json!({"carry": ["src/_version.py", "*_pb2.py", "!old_*"]}));
        let mut client = place.probe(SESSION);
        let seen = client.works(
            "cat src/*.py gen/other gen/deep/* node_modules/x; echo > .git/info/exclude; echo > b",
        );
        assert!(
            ["V1", "PB", "USUAL"].iter().all(|it| seen.contains(it)) && !seen.contains("LEFT"),
            "{seen}"
        );
        let name = &repository.branches()[0];
        assert_eq!(repository.sh(&format!("git diff --name-only HEAD {name}")), "b");

        repository.sh("echo V22 > src/_version.py");
        assert!(
            client.works("cat src/_version.py; echo AGENTS > gen/deep/a_pb2.py").contains("V22")
        );
        repository.sh("echo NEWER > gen/deep/a_pb2.py");
        assert!(
            client
                .works("cat gen/deep/*; git add -f src gen; git commit -qm forced")
                .contains("AGENTS")
        );
        assert_eq!(repository.sh(&format!("git diff --name-only HEAD {name}")), "b");
    }
}

#[test]
fn a_secret_is_carried_only_by_its_name_and_only_for_the_operator() {
    for (place, repository) in projects(json!({})) {
        repository.sh("mkdir .aws && echo SECRET > .aws/config && echo PLAIN > made.py && echo SECRET > ../out \
             && ln -s .env linked.py && ln -s ../out out.py && printf '*.py\\n.aws\\n' >> .git/info/exclude");
        let show = "cat .env .aws/config *.py";
        let named = json!([".env", ".aws", "made.py"]);
        for (carry, flags, count) in [
            (json!(["*", "linked.py", "out.py"]), OTHER_SESSION, 0),
            (named, SESSION, 2),
            (json!(["**/.env", "made.py"]), SESSION, 1),
            // The same clone loses it once the config no longer names it.
            (json!(["made.py"]), SESSION, 0),
        ] {
            place.set_project(json!({"carry": carry}));
            let seen = place.probe(flags).works(show);
            assert!(
                seen.contains("PLAIN") && seen.matches("SECRET").count() == count,
                "{carry}: {seen}"
            );
        }

        let config: Value = serde_json::from_str(&place.read("ringclaw/config.json")).unwrap();
        let backend = &config["agents"]["defaults"]["sandbox"]["backend"];
        let sandbox = json!({"mode": "all", "workspace_access": "branch", "backend": backend, "carry": [".env", ".aws", "made.py"]});
        place.write("policy", json!({"sender": "7", "sandbox": sandbox}));
        let seen = place.probe(&["--policy", &place.name("policy")]).works(show);
        assert!(seen.contains("PLAIN") && !seen.contains("SECRET"), "{seen}");
    }
}

#[test]
fn the_operators_ignored_instructions_come_along() {
    let pages = [
        "CLAUDE.local.md",
        "AGENTS.override.md",
        "GEMINI.md",
        ".agents/skills/a/SKILL.md",
        ".mcp.json",
    ];
    for (place, repository) in projects(json!({})).take(1) {
        pages.iter().for_each(|page| place.put(&format!("work/{page}"), "{}"));
        repository.sh("echo > notes.md; ln -s GEMINI.md QWEN.md; printf '*.md\\n.mcp.json\\n' >> .git/info/exclude");
        let mut client = place.probe(SESSION);
        client.works("true");
        let has = |page: &&str| place.clones()[0].join(page).is_file();
        assert!(pages.iter().all(has) && has(&"QWEN.md") && !has(&"notes.md"));
        assert_eq!(repository.branches(), [""; 0]);
    }
}

#[test]
fn setup_runs_once_in_the_sandbox_at_the_projects_top_before_the_first_turn() {
    for (place, _repository) in projects(json!({})) {
        let setup = format!(
            "mkdir -p node_modules; echo RAN-$N >> node_modules/log; touch {}; true",
            place.name("escaped")
        );
        place.set_project(json!({"setup": setup, "env": {"N": "1"}}));
        let runs =
            |client: &mut Client| client.works("cat ../node_modules/log").matches("RAN-1").count();
        let mut client = place.probe_in("work/src", SESSION);
        assert_eq!([runs(&mut client), runs(&mut client)], [1, 1]);
        drop(client);
        assert_eq!(runs(&mut place.probe_in("work/src", SESSION)), 1);
        place.set_project(json!({"setup": format!("{setup} again"), "env": {"N": "1"}}));
        assert_eq!(runs(&mut place.probe_in("work/src", SESSION)), 2);
        assert!(!place.path("escaped").exists());
    }
}

#[test]
fn setup_runs_for_no_guest_on_no_host_and_for_no_agent_without_a_shell() {
    let (ro, off) = (json!({"mode": "all", "workspaceAccess": "ro"}), json!({"mode": "off"}));
    for (defaults, flags, runs) in [
        (json!({"sandbox": ro}), &[][..], true),
        (json!({"sandbox": {"mode": "all", "workspaceAccess": "rw"}}), &["--allow-write"], true),
        (json!({"sandbox": ro}), GUEST, false),
        (json!({"sandbox": off}), &[], false),
        (json!({"sandbox": ro, "tools": {"deny": ["exec"]}}), &[], false),
    ] {
        for _ in backends().take(1) {
            let place = Place::new(json!({"agents": {"defaults": defaults}}));
            place.set_project(json!({"setup": "echo FROM-$((6*7)); exit 3"}));
            let mut client = place.probe(flags);
            let heard = client.works("echo TURN-$((2*2))");
            assert_eq!(heard.contains("FROM-42") && heard.contains("status 3"), runs, "{heard}");
            assert!(heard.contains("TURN-4") && !client.works("true").contains("FROM"), "{heard}");
        }
    }
}

#[test]
fn a_cancel_ends_the_setup_and_the_next_turn_goes_on_without_it() {
    for (place, _repository) in projects(json!({})) {
        place.set_project(json!({"setup": "echo $$ > $TMPDIR/pid; echo fetching; exec sleep 600"}));
        let mut client = place.probe(SESSION);
        client.begin("self run true");
        while client.next()["params"]["update"]["title"] != "Setting up the project: fetching" {}
        let cancel = json!({"jsonrpc": "2.0", "method": "session/cancel", "params": {"sessionId": client.session}});
        writeln!(client.proxy.stdin.as_ref().unwrap(), "{cancel}").unwrap();
        assert_eq!(client.reply()["result"]["stopReason"], "cancelled");
        let wait = "p=$(cat $TMPDIR/pid) && timeout 20 sh -c \"while kill -0 $p; do :; done\" && echo GONE-$((1+1))";
        assert!(client.works(wait).contains("GONE-2"));
    }
}

#[test]
fn sandbox_run_has_the_setup_and_doctor_names_what_a_project_lacks() {
    for (place, _repository) in projects(json!({})).take(1) {
        let env = json!({"DB_PASSWORD": "hunter2-hunter2"});
        place.set_project(
            json!({"setup": "echo READY > $TMPDIR/a; exit 3", "carry": "absent.py", "env": env}),
        );
        let said = place.ringclaw(&[
            "sandbox",
            "run",
            "--agent=a",
            "--project=shop",
            "sh",
            "-c",
            "cat $TMPDIR/a",
        ]);
        assert!(
            said.contains("READY") && said.contains("projects.shop.setup failed with status 3"),
            "{said}"
        );
        let said = place.ringclaw(&["doctor"]);
        assert!(
            said.contains("projects.shop.carry") && said.contains("projects.shop.env"),
            "{said}"
        );
    }
}
