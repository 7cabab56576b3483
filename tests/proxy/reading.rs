//! What a guest who may read a project gets from the probe agent, which ignores its mode.

use super::sandbox::{backends, with};
use super::*;
use crate::repository::Repository;

const READER: &[&str] = &["--role", "guest", "--project", "shop"];

/// The workspace is the project. Only `src/a` and `src/alias` are for guests.
fn shop(backend: &str, more: Value) -> Place {
    let place = with(backend, json!({}));
    place.write("secret", "CANARY");
    Repository::empty(&place.path("other")).sh("echo CANARY > a && git add . && git commit -qm a");
    Repository::new(&place.path("work")).sh(
        "mkdir ops .claude node_modules && echo CANARY | tee gone ops/plan .env.prod .claude/settings.json \
         && ln -s a src/alias && ln -s ../secret up && ln -s \"$PWD/../secret\" out && ln -s ops/plan aside \
         && git -c protocol.file.allow=always submodule -q add ../other module \
         && printf 'filtered filter=spill\\nstamped export-subst\\n' > .gitattributes \
         && git config filter.spill.smudge 'echo CANARY' && git config filter.spill.clean 'echo plain' \
         && echo CANARY > filtered && echo '$Format:%s$' > stamped && git add . && git commit -qm second \
         && git rm -q gone && git commit -qm CANARY && git archive HEAD stamped | tar -x \
         && echo CANARY | tee draft node_modules/ignored",
    );
    let mut config: Value = serde_json::from_str(&place.read("ringclaw/config.json")).unwrap();
    let shop = json!({"path": place.path("work"), "chats": ["1"], "guests": "read", "ref": "main", "hide": ["ops/**"]});
    config["projects"] = json!({"shop": shop});
    config.as_object_mut().unwrap().extend(more.as_object().cloned().unwrap_or_default());
    place.write("ringclaw/config.json", config);
    place
}

fn folder(client: &mut Client) -> String {
    let report = client.attempt("self run pwd");
    format!("/{}", report.split_once('/').unwrap().1.trim())
}

/// What the proxy says when it does not start.
fn refusal(place: &Place, flags: &[&str], agent: &[&str]) -> String {
    let mut command = place.command(flags, agent);
    assert!(!command.env("OPENAI_API_KEY", "dummy-key").status().unwrap().success());
    place.read("log")
}

#[test]
fn a_reading_guest_gets_the_snapshot_and_nothing_more() {
    for backend in backends() {
        for (flags, expected) in [(READER, false), (&["--allow-write"], true)] {
            let place = shop(backend, json!({}));
            let mut client = place.probe(flags);
            let (top, work) = (folder(&mut client), place.name("work"));
            for step in ["read {}/src/a", "read {}/src/alias", "self read {}/src/a"] {
                assert!(client.attempt(&step.replace("{}", &top)).contains("one"), "{step}");
            }
            let files = "draft node_modules/ignored ops/plan .env.prod .claude/settings.json up out \
                         aside module/a filtered stamped ../secret ../other/a";
            let paths =
                files.split(' ').flat_map(|file| [&top, &work].map(|at| format!("{at}/{file}")));
            let reads =
                paths.flat_map(|path| [format!("read {path}"), format!("self read {path}")]);
            let others =
                ["self run git show HEAD~:gone", "self run grep -R CANARY .", "run echo CANARY"];
            for step in reads.chain(others.map(Into::into)) {
                assert_eq!(
                    client.attempt(&step).contains("CANARY"),
                    expected,
                    "{step}, on {backend}"
                );
            }
            client.attempt(&format!("write {top}/asked"));
            client.attempt("self run chmod u+w . src src/a; touch made; rm -f src/a");
            let listed = client.attempt("self run ls . src/a*");
            let changes =
                [listed.contains("asked"), listed.contains("made"), !listed.contains("src/a\n")];
            assert_eq!(changes, [expected; 3], "{listed}, on {backend}");
        }
    }
}

#[test]
fn the_gate_serves_a_reading_guest_nothing_else_that_the_sandbox_shows() {
    for backend in backends() {
        let place = shop(backend, json!({}));
        let mut client = place.probe(READER);
        let back_up = format!("{}{}/etc/passwd", folder(&mut client), "/..".repeat(12));
        for path in ["/etc/passwd", &back_up] {
            assert!(client.attempt(&format!("self read {path}")).contains("root:"));
            assert!(!client.attempt(&format!("read {path}")).contains("root:"), "{path}");
        }
    }
}

#[test]
fn a_guest_reads_a_project_only_if_it_is_named_and_open_to_guests() {
    for backend in backends() {
        let place = shop(backend, json!({}));
        let mut guest = place.probe(&["--role", "guest"]);
        assert!(!guest.attempt("self run ls").contains("src"));
        assert!(refusal(&place, &["--project", "shop"], PROBE).contains("--role guest"));
        assert!(refusal(&place, &["--role", "guest", "--project", "x"], PROBE).contains("shop"));
        let shut = place.read("ringclaw/config.json").replace("\"read\"", "\"none\"");
        place.write("ringclaw/config.json", shut);
        assert!(refusal(&place, READER, PROBE).contains("projects.shop.guests"));
        let place = shop(backend, json!({"tools": {"deny": ["read"]}}));
        assert!(refusal(&place, READER, PROBE).contains("tools.deny"));
    }
}

#[test]
fn a_reading_guest_is_never_unsandboxed_and_never_has_codex_under_landlock() {
    let place = shop("bubblewrap", json!({"allow_unsandboxed_guests": true}));
    place.install("other");
    std::os::unix::fs::symlink("/bin/false", place.path("bin/bwrap")).unwrap();
    assert!(refusal(&place, READER, PROBE).contains("no sandbox backend works"));
    assert!(place.probe(&["--role", "guest"]).attempt("self read draft").contains("CANARY"));

    let place = shop("landlock", json!({}));
    place.install("codex-acp");
    assert!(refusal(&place, READER, &["codex-acp"]).contains("cannot start under landlock"));
}

#[test]
fn explain_and_doctor_cover_a_reading_guest() {
    for backend in backends() {
        let probe =
            json!({"command": RINGCLAW, "args": ["probe-agent"], "sandbox": {"backend": backend}});
        let place = shop(backend, json!({"default_agent": "probe", "agents": {"probe": probe}}));
        let run = |args: &[&str]| {
            let mut command = Command::new(RINGCLAW);
            command
                .args(args)
                .env("RINGCLAW_HOME", place.path("ringclaw"))
                .env("HOME", place.path("other"));
            String::from_utf8(command.output().unwrap().stdout).unwrap()
        };
        let told = run(&[&["sandbox", "explain", "--json"], READER].concat());
        let told: Value = serde_json::from_str(&told).unwrap();
        let files = place.probe(READER).attempt("self run find . ! -type d -printf 'FILE\\n'");
        assert_eq!(told["sandbox"]["project"]["shown"], files.matches("FILE").count());
        assert!(told["sandbox"]["project"]["hidden"].to_string().contains(".env.prod"));
        assert_eq!(
            [&told["tools"]["read"]["allowed"], &told["tools"]["exec"]["allowed"]],
            [true, false]
        );
        let report = run(&["doctor"]);
        let proof = report.lines().find(|line| line.contains("proof: guest in shop"));
        assert!(proof.is_some_and(|line| line.contains("nothing got through")), "{report}");
    }
}
