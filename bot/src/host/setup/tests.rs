use axum::http::{HeaderMap, StatusCode};
use axum::routing::get;
use axum::{Json, Router};
use serde_json::json;
use tokio::net::TcpListener;

use super::*;
use crate::agents::discovery;
use crate::config::Person;

impl Dialogue for std::str::Split<'_, char> {
    fn tell(&mut self, _: &str) -> io::Result<()> {
        Ok(())
    }

    fn ask(&mut self, question: &str) -> io::Result<String> {
        Ok(self.next().ok_or(io::Error::other(question))?.into())
    }

    fn ask_secret(&mut self, question: &str) -> io::Result<String> {
        self.ask(question)
    }
}

/// Gives these answers, and then Enter to all but the question about edits.
struct Writer<'a>(std::str::Split<'a, char>);

impl Dialogue for Writer<'_> {
    fn tell(&mut self, _: &str) -> io::Result<()> {
        Ok(())
    }

    fn ask(&mut self, question: &str) -> io::Result<String> {
        Ok(self.0.next().unwrap_or(if question.contains("edit") { "y" } else { "" }).into())
    }

    fn ask_secret(&mut self, question: &str) -> io::Result<String> {
        self.ask(question)
    }
}

/// Starts a fake RingCentral that knows one token, one person and two teams.
async fn server() -> String {
    let me = |headers: HeaderMap| async move {
        let known = headers["authorization"] == "Bearer good";
        known.then(|| Json(json!({"id": 9}))).ok_or(StatusCode::UNAUTHORIZED)
    };
    let teams = json!({"records": [{"id": "51", "name": "A"}, {"id": "52", "name": "B"}]});
    let routes = Router::new()
        .route("/restapi/v1.0/account/~/extension/~", get(me))
        .route("/team-messaging/v1/chats", get(Json(teams.clone())))
        .route("/team-messaging/v1/recent/chats", get(Json(teams)))
        .route("/team-messaging/v1/persons/7", get(Json(json!({"id": "7"}))));
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    tokio::spawn(axum::serve(listener, routes).into_future());
    url
}

#[tokio::test]
async fn bad_answers_are_asked_again_and_only_a_finished_setup_is_saved() {
    let folder = tempfile::tempdir().unwrap();
    let (home, url) = (Home::at(folder.path()), server().await);
    let old = "// Mine.\n{agents: {a: {command: 'sh', sandbox: {mode: 'all', workspaceAccess: 'rw'}}}, ringcentral: {bot_token: 'stale'}}";
    fs::write(home.config(), old).unwrap();
    let workspace = folder.path().canonicalize().unwrap();
    let answers = format!(
        "{url}||{url}|good|eh|N|8|7|yes|3|2, 2||/no/such|{}|nobody|A|YES",
        workspace.display()
    );

    assert!(run(&home, &mut answers.split('|')).await.is_err());
    assert_eq!(fs::read_to_string(home.config()).unwrap(), old);

    run(&home, &mut format!("{answers}|y").split('|')).await.unwrap();
    let (config, new) = (Config::load(&home).unwrap(), fs::read_to_string(home.config()).unwrap());
    assert!(new.starts_with("// Mine.\n") && config.warnings.is_empty(), "{new}");
    assert_eq!(config.secrets().collect::<Vec<_>>(), ["good"]);
    let policy = &config.agents.named("a").unwrap().policy;
    assert!(
        policy.allow_write
            && Permits::of(policy, &[], &SessionContext::at_host(Role::Owner)).is_sandboxed()
    );
    assert_eq!(config.agent_workspace, Some(workspace));
    let section = config.ringcentral.unwrap();
    assert_eq!(section.chat_ids, ["52"]);
    assert_eq!(section.source_user_ids, [Person::Id("7".into())]);

    run(&home, &mut format!("{url}|||||||||||||").split('|')).await.unwrap();
    assert_eq!(fs::read_to_string(home.config()).unwrap(), new);
}

#[tokio::test]
async fn an_agent_that_is_added_later_does_not_take_over() {
    let (folder, url) = (tempfile::tempdir().unwrap(), server().await);
    let (home, bin) = (Home::at(folder.path()), folder.path());
    std::os::unix::fs::symlink("/bin/sh", bin.join("codex-acp")).unwrap();
    let on_path = json!({"defaults": {"env": {"PATH": bin}}});
    for (agents, chosen) in [
        (on_path, "codex"),
        (json!({"mine": {"command": "/bin/sh"}}), "mine"),
        (json!({"mine": {"command": "/not/yet/installed"}}), "mine"),
    ] {
        fs::write(home.config(), json!({"agents": agents}).to_string()).unwrap();
        run(&home, &mut Writer(format!("y|{url}|good|n|7|y").split('|'))).await.unwrap();
        let saved = fs::read_to_string(home.config()).unwrap();
        run(&home, &mut format!("{url}|||||||||||||").split('|')).await.unwrap();
        assert_eq!(fs::read_to_string(home.config()).unwrap(), saved);

        let mut grown: serde_json::Value = serde_json::from_str(&saved).unwrap();
        grown["agents"]["added"] = json!({"command": "/bin/sh"});
        let runs = |config: &serde_json::Value| {
            let config = config::tests::read(&config.to_string()).unwrap();
            assert!(config.agents.find(chosen).unwrap().policy.allow_write);
            let found = discovery::choose(&config.agents, config.default_agent.as_deref());
            found.map_or(chosen.into(), |(agent, _)| agent.name)
        };
        assert_eq!((grown["default_agent"].as_str(), &*runs(&grown)), (Some(chosen), chosen));
        grown["default_agent"].take();
        assert_eq!(runs(&grown), "added");
    }
}

#[tokio::test]
async fn generated_sources_are_offered_once_and_saved_under_the_project() {
    let folder = tempfile::tempdir().unwrap();
    let (home, shop) = (Home::at(folder.path().join("home")), folder.path().join("shop"));
    let make = "git init -q shop && cd shop && mkdir -p src/api gen build node_modules/a \
        && printf '*.mo\\n_*.py\\n*_pb2.py\\nlocal.py\\ngen/\\nbuild/\\nnode_modules/\\n.env\\n' > .gitignore \
        && touch .env src/de.mo src/local.py src/_version.py src/api/a_pb2.py gen/__init__.py \
        && echo '# Generated by a tool' | tee gen/client.py build/a.py node_modules/a/a.js src/_keys.py \
        && echo 'URL = \"https://me:q7ZpW4xLm9@db.test/\"' >> src/_keys.py";
    let made = std::process::Command::new("sh").args(["-c", make]).current_dir(&folder).output();
    assert!(made.unwrap().status.success());
    create_private(home.path()).unwrap();
    fs::write(home.config(), "{}").unwrap();

    for (answers, is_suggested, expected) in [
        ("", false, json!(null)),
        ("", true, json!(["gen", "src/**/*.mo", "src/**/*_pb2.py", "src/_version.py"])),
        (
            "no question is left",
            true,
            json!(["gen", "src/**/*.mo", "src/**/*_pb2.py", "src/_version.py"]),
        ),
    ] {
        let (config, dialogue) = (Config::load(&home).unwrap(), &mut answers.split('|'));
        let mut all = projects::ask(dialogue, &config, &[]).unwrap();
        let of = (&Default::default(), &*shop);
        projects::offer_generated(dialogue, &config, &mut all, of, is_suggested).unwrap();
        config::edit(&home, |settings, _| all.iter().for_each(|it| it.save(settings))).unwrap();
        let saved: serde_json::Value =
            serde_json::from_slice(&fs::read(home.config()).unwrap()).unwrap();
        assert_eq!(saved["projects"]["shop"]["carry"], expected);
    }
}
