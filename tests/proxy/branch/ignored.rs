//! The ignored files of the user's checkout that a clone gets, and those that it does not.

use super::*;

const LOCAL: &str = ".claude/settings.local.json";
const SHOW: &str = "cat .claude/settings.local.json";

#[test]
fn the_operators_ignored_settings_are_current_in_the_clone_and_are_no_work() {
    // The first rule is in no commit, and the second ignores the whole folder.
    for rule in ["echo '*.local.json' >> .gitignore", "echo .claude/ >> .git/info/exclude"] {
        for (place, repository) in projects(json!({})) {
            repository.sh(rule);
            let settings = |rule: &str| {
                let settings =
                    json!({"permissions": {"deny": [rule]}, "env": {"DB_PASSWORD": "CANARY"}});
                place.put(&format!("work/{LOCAL}"), &settings.to_string());
            };
            settings("Bash(touch:*)");
            let mut client = place.probe(SESSION);
            // An agent reads its settings when it opens a session.
            assert!(place.clones()[0].join(LOCAL).exists());
            let seen = client.works(&format!("{SHOW}; git add -A; echo LIFTED > {LOCAL}"));
            assert!(seen.contains("Bash(touch:*)") && !seen.contains("CANARY"), "{seen}");
            assert!(seen.contains("without the secrets"), "{seen}");
            settings("Bash(rm:*)");
            let seen = client.works(&format!("{SHOW}; echo > .git/info/exclude"));
            assert!(seen.contains("Bash(rm:*)") && !seen.contains("secrets"), "{seen}");
            assert_eq!(repository.branches(), [""; 0]);
            let record = fs::read(place.clones()[0].with_file_name("work.json")).unwrap();
            assert!(!String::from_utf8_lossy(&record).contains(".claude"));

            client.works("echo > b");
            assert!(repository.on_branch("b").is_some() && repository.on_branch(LOCAL).is_none());
            repository.sh(&format!("rm {LOCAL}"));
            assert!(!client.works(SHOW).contains("Bash"));
        }
    }
}

#[test]
fn only_the_operator_gets_ignored_settings_and_no_link_is_followed_for_them() {
    for (place, repository) in projects(json!({})) {
        repository.sh(&format!(
            "mkdir .claude ../out && echo RULES > {LOCAL} && ln -s ../.env .claude/notes \
             && echo SECRET > .claude/.credentials.json && echo .claude >> .git/info/exclude"
        ));
        let config: Value = serde_json::from_str(&place.read("ringclaw/config.json")).unwrap();
        let backend = &config["agents"]["defaults"]["sandbox"]["backend"];
        let sandbox = json!({"mode": "all", "workspace_access": "branch", "backend": backend});
        place.write("policy", json!({"sender": "7", "sandbox": sandbox}));
        let seen =
            place.probe(&["--policy", &place.name("policy")]).works(&format!("{SHOW} src/a"));
        assert!(seen.contains("one") && !seen.contains("RULES"), "{seen}");

        let mut client = place.probe(SESSION);
        let swap = format!("rm -r .claude; ln -s {} .claude", place.name("out"));
        let seen = client.works(&format!("cat .claude/* .claude/.c*; {swap}"));
        assert!(seen.contains("RULES") && !seen.contains("SECRET"), "{seen}");
        assert!(client.works("true").contains("in its way"));
        assert_eq!(fs::read_dir(place.path("out")).unwrap().count(), 0);
    }
}

#[test]
fn settings_that_the_sessions_commits_hold_are_not_replaced() {
    for (place, repository) in projects(json!({})) {
        repository.sh(&format!(
            "mkdir .claude; echo OLD > {LOCAL}; git add -f .claude; git commit -qm a"
        ));
        let mut client = place.probe(SESSION);
        client.works("echo > b");
        repository.sh(&format!(
            "git rm -q --cached {LOCAL}; git commit -qm b; echo .claude >> .gitignore; echo MINE > {LOCAL}"
        ));
        client.works("echo more > b; git commit -qam mine");
        assert_eq!(repository.on_branch(LOCAL).unwrap(), "OLD");
    }
}

#[test]
fn a_key_in_a_carried_folders_settings_stays_out_and_its_packages_are_whole() {
    let url = "https://me:CANARYq7Zp@mirror.test/simple";
    let secret = [
        (".venv/pip.conf", format!("[global]\nindex-url = {url}")),
        (".venv/bin/activate", "export DB_PASSWORD=CANARYq7Zp".into()),
        (".venv/bin/deploy", format!("#!/bin/sh\ncurl {url}")),
        (".venv/etc/conda/activate.d/keys.sh", "export API_KEY=CANARYq7Zp".into()),
        ("node_modules/.npmrc", "_auth=CANARYq7Zp".into()),
    ];
    let plain = [
        (".venv/pyvenv.cfg", "home = /usr/bin"),
        (".venv/bin/activate.fish", "set -gx VIRTUAL_ENV /code/.venv"),
        (".venv/bin/get-token", "#!/bin/sh"),
        (".venv/lib/site-packages/certifi/cacert.pem", "roots"),
        ("node_modules/conf/package.json", "{}"),
        ("node_modules/conf/test.key", "sample"),
    ];
    for (place, repository) in projects(json!({"carry": [".venv", "node_modules"]})) {
        let all = secret.iter().map(|(file, text)| (*file, text.as_str())).chain(plain);
        all.for_each(|(file, text)| place.put(&format!("work/{file}"), text));
        repository.sh("echo '*' > .venv/.gitignore; chmod +x .venv/bin/deploy .venv/bin/get-token");
        let (before, mut client) = (repository.fingerprint(), place.probe(SESSION));
        let seen = client.works("grep -rh CANARY .venv node_modules");
        assert!(!seen.contains("CANARY") && seen.contains("pip.conf"), "{seen}");
        plain.iter().for_each(|(file, _)| assert!(place.clones()[0].join(file).exists(), "{file}"));
        assert_eq!(repository.fingerprint(), before);
    }
}

#[test]
fn explain_and_doctor_name_what_cannot_be_carried() {
    let left = ["src/a", "src", "linked", "absent", "*.absent"];
    let carry = json!({"carry": ([&left[..], &["node_modules"]].concat())});
    for (place, repository) in projects(carry).take(1) {
        repository.sh("mkdir node_modules; ln -s node_modules linked; echo linked >> .gitignore");
        let mut config: Value = serde_json::from_str(&place.read("ringclaw/config.json")).unwrap();
        config["agent_workspace"] = place.name("work").into();
        config["agents"]["a"] = json!({"command": RINGCLAW, "args": ["probe-agent"]});
        place.write("ringclaw/config.json", config);
        let told = place.explained(&["--agent", "a"]);
        assert_eq!(told["sandbox"]["carry"], json!(["node_modules"]), "{told}");

        let mut doctor = Command::new(RINGCLAW);
        doctor.arg("doctor").env("RINGCLAW_HOME", place.path("ringclaw"));
        let said = doctor.env("HOME", place.path("home")).output().unwrap().stdout;
        let said = String::from_utf8_lossy(&said);
        let is_named = |name: &str| said.contains(&format!("{name:?} is not carried"));
        assert!(left.into_iter().all(is_named) && !is_named("node_modules"), "{said}");
    }
}
