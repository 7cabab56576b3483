//! A real Gitea on loopback.

use std::fs;
use std::net::TcpListener;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};

use base64::prelude::{BASE64_STANDARD, Engine};
use ringclaw_proxy::programs;
use serde_json::{Value, json};
use tempfile::TempDir;

use super::*;

/// Gitea refuses to run as root.
const NOBODY: u32 = 65534;
const SETTINGS: &str = "HTTP_ADDR = 127.0.0.1\nDISABLE_SSH = true\nOFFLINE_MODE = true
[database]\nDB_TYPE = sqlite3\nSQLITE_JOURNAL_MODE = WAL\n[api]\nMAX_RESPONSE_ITEMS = 2
[security]\nINSTALL_LOCK = true\nPASSWORD_HASH_ALGO = pbkdf2_v1
[service]\nREQUIRE_SIGNIN_VIEW = true\n[cron.update_checker]\nENABLED = false\n";
const PASSWORD: &str = "test-pass-123";

/// It has the users `alice`, who is its admin, `bob`, `rita` and `stranger`.
struct Gitea {
    url: String,
    client: reqwest::Client,
    server: Child,
    _folder: TempDir,
}

impl Gitea {
    async fn start() -> Option<Self> {
        needs("gitea", programs::find("gitea", None).ok())?;
        let folder = tempfile::tempdir().unwrap();
        let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
        let (url, file) = (format!("http://127.0.0.1:{port}"), folder.path().join("app.ini"));
        let own = format!("[server]\nHTTP_PORT = {port}\nROOT_URL = {url}/\n{SETTINGS}");
        fs::write(&file, own).unwrap();
        let is_root = nix::unistd::getuid().is_root();
        for path in [folder.path(), &file].into_iter().filter(|_| is_root) {
            std::os::unix::fs::chown(path, Some(NOBODY), Some(NOBODY)).unwrap();
        }
        let gitea = |arguments: &str| -> Command {
            let mut gitea = programs::command("gitea").unwrap();
            gitea.arg("-c").arg(&file).args(arguments.split(' ')).current_dir(folder.path());
            gitea.envs(["HOME", "GITEA_WORK_DIR"].map(|name| (name, folder.path())));
            if is_root {
                gitea.uid(NOBODY).gid(NOBODY).env("USER", "nobody");
            }
            gitea
        };
        let alice = "admin user create --admin --username alice --email alice@example.com";
        for step in ["migrate", &format!("{alice} --password {PASSWORD}")] {
            let ran = gitea(step).output().unwrap();
            assert!(ran.status.success(), "{ran:?}");
        }
        let server = gitea("web").stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
        let client = ringclaw_proxy::http_client().build().unwrap();
        let gitea = Self { url, client, server, _folder: folder };
        eventually("Gitea answers", async || gitea.client.get(&gitea.url).send().await.is_ok())
            .await;
        for name in ["bob", "rita", "stranger"] {
            let user = json!({
                "username": name, "email": format!("{name}@example.com"), "password": PASSWORD,
                "must_change_password": false,
            });
            gitea.call("alice POST admin/users", user).await;
        }
        Some(gitea)
    }

    /// `call` is a user, a method and a route.
    async fn call(&self, call: &str, body: Value) -> Value {
        let [user, method, route] = Vec::from_iter(call.split(' '))[..] else { panic!("{call}") };
        let url = format!("{}/api/v1/{}", self.url, route.replace('~', "repos/alice/shop"));
        let request = self.client.request(method.parse().unwrap(), url);
        let answer = request.basic_auth(user, Some(PASSWORD)).json(&body).send().await.unwrap();
        let (status, text) = (answer.status(), answer.text().await.unwrap());
        assert!(status.is_success(), "{call}: {status} {text}");
        serde_json::from_str(&text).unwrap_or_default()
    }

    async fn token(&self, user: &str, scopes: &[&str]) -> String {
        let wanted = json!({"name": scopes.join(" "), "scopes": scopes});
        let made = self.call(&format!("{user} POST users/{user}/tokens"), wanted).await;
        made["sha1"].as_str().unwrap().into()
    }

    /// `alice/shop` with our branch, through a token that has only the scopes that the manual names.
    async fn shop(&self) -> Arc<dyn Forge> {
        let shop = json!({"name": "shop", "auto_init": true, "default_branch": "main"});
        self.call("alice POST user/repos", shop).await;
        self.call("alice POST ~/branches", json!({"new_branch_name": BRANCH})).await;
        self.commit(BRANCH, "a.txt", "one\ntwo\n").await;
        self.reach("alice", "alice/shop").await
    }

    async fn reach(&self, user: &str, path: &str) -> Arc<dyn Forge> {
        let token = self.token(user, &["write:repository", "read:issue"]).await;
        reach(&format!("{}/{path}.git", self.url), &token).await
    }

    async fn commit(&self, branch: &str, path: &str, text: &str) {
        let file = json!({"branch": branch, "content": BASE64_STANDARD.encode(text)});
        self.call(&format!("alice POST ~/contents/{path}"), file).await;
    }

    async fn until_mergeable(&self, is_mergeable: bool) {
        let pull = async || self.call("alice GET ~/pulls/1", Value::Null).await;
        eventually("Gitea works it out", async || pull().await["mergeable"] == is_mergeable).await;
    }

    async fn author(&self, name: &str) -> Author {
        let user = self.call(&format!("alice GET users/{name}"), Value::Null).await;
        Author { name: name.into(), id: user["id"].as_u64().unwrap() }
    }
}

impl Drop for Gitea {
    fn drop(&mut self) {
        _ = self.server.kill().and_then(|()| self.server.wait());
    }
}

/// Waits for another process. The limit only keeps a failure from hanging.
async fn eventually(what: &str, done: impl AsyncFn() -> bool) {
    let poll = async {
        while !done().await {
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
    };
    tokio::time::timeout(Duration::from_secs(60), poll).await.expect(what);
}

#[tokio::test]
async fn a_real_gitea_takes_a_draft_to_its_merge() {
    let Some(gitea) = Gitea::start().await else { return };
    let forge = gitea.shop().await;
    assert!(forge.find(BRANCH).await.unwrap().is_none());
    let first = forge.create(&proposal("Fix", true)).await.unwrap();
    assert_eq!((&*first.title, first.is_draft, first.conflicts), ("Fix", true, false));
    assert_eq!(forge.create(&proposal("Fix", true)).await.unwrap().number, 1);
    for is_draft in [false, true, false] {
        let pull = forge.update(&first, &proposal("WIP: Mend", is_draft)).await.unwrap();
        assert_eq!(
            (&*pull.title, &*pull.body, pull.is_draft),
            ("Mend", "About WIP: Mend", is_draft)
        );
    }

    // Two newer ones from a fork fill the first page.
    gitea.call("stranger POST ~/forks", json!({})).await;
    let copy = json!({"new_branch_name": "copy", "old_ref_name": BRANCH});
    gitea.call("stranger POST repos/stranger/shop/branches", copy).await;
    for branch in ["copy", BRANCH] {
        let theirs = json!({"head": format!("stranger:{branch}"), "base": "main", "title": "Mine"});
        gitea.call("stranger POST ~/pulls", theirs).await;
    }
    assert_eq!(forge.find(BRANCH).await.unwrap().unwrap().number, 1);
    assert!(forge.find("copy").await.unwrap().is_none());

    gitea.commit(BRANCH, "b.txt", "more\n").await;
    eventually("the head moves", async || forge.get(1).await.unwrap().head != first.head).await;
    assert!(matches!(forge.merge(&first).await, Err(Error::HeadMoved)));
    let pull = forge.get(1).await.unwrap();
    let protection = json!({"rule_name": "main", "required_approvals": 1});
    gitea.call("alice POST ~/branch_protections", protection).await;
    gitea.until_mergeable(true).await;
    assert!(refusal(forge.merge(&pull).await).contains("approvals"));

    gitea.call("alice DELETE ~/branch_protections/main", Value::Null).await;
    let style =
        json!({"has_pull_requests": true, "default_merge_style": "squash", "name": "store"});
    gitea.call("alice PATCH ~", style).await;
    // The rename can break a check that is under way, and only a push begins another.
    let file = json!({"branch": BRANCH, "content": BASE64_STANDARD.encode("3")});
    let made = gitea.call("alice POST repos/alice/store/contents/c.txt", file).await;
    eventually("Gitea has checked it again", async || {
        let now = gitea.call("alice GET repos/alice/store/pulls/1", Value::Null).await;
        now["head"]["sha"] == made["commit"]["sha"] && now["mergeable"] == true
    })
    .await;
    let pull = forge.get(1).await.unwrap();
    forge.update(&pull, &proposal("Renamed", false)).await.unwrap();
    forge.merge(&pull).await.unwrap();
    assert_eq!(forge.get(1).await.unwrap().state, State::Merged);
    let main = gitea.call("alice GET repos/alice/store/git/commits/main", Value::Null).await;
    assert_eq!(main["parents"].as_array().unwrap().len(), 1);
    assert!(main["commit"]["message"].as_str().unwrap().starts_with("Renamed"));

    let revoked = reach(&format!("{}/alice/store", gitea.url), &"0".repeat(40)).await;
    assert!(refusal(revoked.get(1).await).contains("refused the token"));
}

#[tokio::test]
async fn a_real_gitea_tells_its_checks_and_remarks() {
    use CheckResult::*;
    let Some(gitea) = Gitea::start().await else { return };
    let forge = gitea.shop().await;
    let pull = forge.create(&proposal("Fix", false)).await.unwrap();
    assert!(forge.checks(&pull).await.unwrap().is_empty());
    for (name, state) in [("a", "pending"), ("a", "success"), ("b", "failure"), ("c", "pending")] {
        let status = json!({"context": name, "state": state});
        gitea.call(&format!("alice POST ~/statuses/{}", pull.head), status).await;
    }
    let mut checks = forge.checks(&pull).await.unwrap();
    checks.sort_by_key(|check| check.name.clone());
    assert_eq!(results(&checks), [("a", Passed), ("b", Failed), ("c", Running)]);
    assert!(forge.log(&checks[1]).await.unwrap().is_none());

    let on_line = |line| json!([{"path": "a.txt", "new_position": line, "body": "Here"}]);
    let said = [
        ("stranger POST ~/issues/1/comments", json!({"body": "/merge"})),
        ("bob POST ~/pulls/1/reviews", json!({"event": "COMMENT", "comments": on_line(2)})),
        ("bob POST ~/pulls/1/reviews", json!({"event": "REQUEST_CHANGES", "body": "No"})),
        ("bob POST ~/pulls/1/reviews", json!({"event": "APPROVED"})),
    ];
    let mut revision = forge.get(1).await.unwrap().revision;
    for (call, body) in said {
        gitea.call(call, body).await;
        let earlier = std::mem::replace(&mut revision, forge.get(1).await.unwrap().revision);
        // The time is left out, since two remarks can come within its second.
        assert_ne!(earlier.split_once(' ').unwrap().1, revision.split_once(' ').unwrap().1);
    }
    let pending = json!({"event": "PENDING", "body": "Not yet", "comments": on_line(1)});
    gitea.call("alice POST ~/pulls/1/reviews", pending).await;
    let remarks = forge.remarks(&pull).await.unwrap();
    let expected = [
        "stranger Comment",
        "bob Comment a.txt:2",
        "bob RequestForChanges settled",
        "bob Approval",
    ];
    assert_eq!(told(&remarks), expected);
    assert!(remarks[1].place.as_ref().unwrap().hunk.ends_with("+two"));

    // No runner takes the job, so it is found but has no log yet.
    let workflow = "on: push\njobs:\n  test:\n    runs-on: none\n    steps: [{run: 'true'}]\n";
    gitea.commit(BRANCH, ".gitea/workflows/ci.yml", workflow).await;
    let checks = async || forge.checks(&forge.get(1).await.unwrap()).await.unwrap();
    eventually("the job waits", async || checks().await.len() == 1).await;
    let job = checks().await.remove(0);
    assert!(job.job.is_some() && forge.log(&job).await.unwrap().is_none());

    gitea.commit("main", "a.txt", "other\n").await;
    gitea.until_mergeable(false).await;
    // At first sight that could also mean that Gitea is still looking.
    assert!(!forge.get(1).await.unwrap().conflicts);
}

#[tokio::test]
async fn a_real_gitea_tells_who_may_write_even_to_a_token_that_is_no_admins() {
    let Some(gitea) = Gitea::start().await else { return };
    let admins = gitea.shop().await;
    gitea.call("alice POST orgs", json!({"username": "acme"})).await;
    gitea.call("alice POST orgs/acme/repos", json!({"name": "shop", "auto_init": true})).await;
    for (name, access) in [("bob", "write"), ("rita", "read")] {
        gitea
            .call(&format!("alice PUT ~/collaborators/{name}"), json!({"permission": access}))
            .await;
        let units = json!({"repo.code": access, "repo.pulls": access});
        let team = json!({"name": access, "units_map": units, "includes_all_repositories": true});
        let id = &gitea.call("alice POST orgs/acme/teams", team).await["id"];
        gitea.call(&format!("alice PUT teams/{id}/members/{name}"), Value::Null).await;
        gitea.call(&format!("alice PUT teams/{id}/members/alice"), Value::Null).await;
    }
    let token = gitea.token("bob", &["write:repository", "read:organization"]).await;
    let in_team = reach(&format!("{}/acme/shop", gitea.url), &token).await;
    for forge in [admins, gitea.reach("bob", "alice/shop").await, in_team] {
        for (name, may) in [("alice", true), ("bob", true), ("rita", false), ("stranger", false)] {
            assert_eq!(forge.may_write(&gitea.author(name).await).await.unwrap(), may, "{name}");
        }
        assert!(!forge.may_write(&Author { name: "gone".into(), id: 99 }).await.unwrap());
    }
}
