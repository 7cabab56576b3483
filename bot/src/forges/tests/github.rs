//! What only GitHub has, and what the shared client does with odd answers.

use serde_json::{Value, json};

use super::*;

#[tokio::test]
async fn polling_what_has_not_changed_costs_nothing() {
    let (server, forge, pull) = opened(StandIn::github()).await;
    server.world().check(1, "test", Outcome::Running);
    for _ in 0..5 {
        assert_eq!(forge.get(1).await.unwrap().head, HEAD);
        assert_eq!(results(&forge.checks(&pull).await.unwrap()), [("test", CheckResult::Running)]);
    }
    assert_eq!(server.world().charged(), 1 + 3);
    server.world().check(1, "test", Outcome::Passed);
    assert_eq!(results(&forge.checks(&pull).await.unwrap()), [("test", CheckResult::Passed)]);
}

#[tokio::test]
async fn a_page_is_found_after_a_full_one_that_has_not_changed() {
    let (server, forge, pull) = opened(StandIn::github()).await;
    for added in [100, 1] {
        (0..added).for_each(|_| _ = server.world().pull(1).say("bob", Say::Comment, "Hi"));
        assert_eq!(forge.remarks(&pull).await.unwrap().len(), server.world().pull(1).remarks.len());
    }
    server.world().page_size = 1;
    assert!(refusal(forge.remarks(&pull).await).contains("over 20 pages"));
}

#[tokio::test]
async fn a_later_run_hides_a_cancelled_one_but_not_another_workflows_failure() {
    let (server, forge, pull) = opened(StandIn::github()).await;
    for (suite, outcome) in [(1, Outcome::Cancelled), (2, Outcome::Failed), (3, Outcome::Passed)] {
        server.world().check(1, &suite.to_string(), outcome).suite = suite;
    }
    server.world().checks.iter_mut().for_each(|run| run.name = "test".into());
    let expected = [("test", CheckResult::Failed), ("test", CheckResult::Passed)];
    assert_eq!(results(&forge.checks(&pull).await.unwrap()), expected);
}

#[tokio::test]
async fn without_graphql_threads_stay_open_and_a_draft_cannot_be_marked() {
    let (server, forge, pull) = opened(StandIn::github()).await;
    server.world().has_graphql = false;
    server.world().pull(1).say("bob", Say::Line("a.txt", 1), "Hm").is_resolved = true;
    assert_eq!(told(&forge.remarks(&pull).await.unwrap()), ["bob Comment a.txt:1"]);
    assert!(refusal(forge.update(&pull, &proposal("Fix", true)).await).contains("not accessible"));
}

#[tokio::test]
async fn a_branchs_rules_choose_the_method_and_its_queue_is_not_jumped() {
    let (server, forge, pull) = opened(StandIn::github()).await;
    server.world().rules = vec![json!({"type": "merge_queue"})];
    assert!(refusal(forge.merge(&pull).await).contains("merge queue"));
    let methods = json!({"allowed_merge_methods": ["merge", "rebase"]});
    server.world().rules = vec![
        json!({"type": "required_linear_history"}),
        json!({"type": "pull_request", "parameters": methods}),
    ];
    forge.merge(&pull).await.unwrap();
    assert_eq!(server.world().pull(1).merged.as_deref(), Some("rebase"));
}

#[tokio::test]
async fn the_token_follows_a_renaming_and_goes_to_no_other_origin() {
    let ((server, forge, pull), other) = (opened(StandIn::github()).await, StandIn::github());
    let moved = |status, to: &str| {
        let location = format!("{to}/api/v3/repos/alice/shop/pulls/1");
        server
            .world()
            .scripted
            .push_back(Scripted::new(status, Value::Null).with("location", location));
    };
    moved(301, &server.url);
    forge.get(1).await.unwrap();
    moved(307, "");
    assert_eq!(forge.update(&pull, &proposal("Moved", false)).await.unwrap().title, "Moved");
    moved(301, &other.url);
    assert!(refusal(forge.get(1).await).contains("redirects to another address"));
    (0..5).for_each(|_| moved(301, ""));
    assert!(refusal(forge.get(1).await).contains("redirects over 4 times"));
    let link = format!("<{}/api/v3/next>; rel=\"next\"", other.url);
    let comment = json!([{"id": 1, "user": null, "created_at": "2024-01-01T00:00:00Z"}]);
    server.world().scripted.push_back(Scripted::new(200, comment).with("link", link));
    assert_eq!(told(&forge.remarks(&pull).await.unwrap()), ["ghost Comment"]);
    assert_eq!(other.world().calls, 0);

    server.world().store = other.url.clone();
    server.world().check(1, "test", Outcome::Failed);
    other.world().scripted.push_back(Scripted::new(200, "the log".into()));
    let checks = forge.checks(&pull).await.unwrap();
    assert_eq!(forge.log(&checks[0]).await.unwrap().unwrap(), "the log");
    assert_eq!(other.world().exchanges[0].request.token, None);
}

#[tokio::test]
async fn an_odd_answer_is_a_short_error_with_no_token() {
    let (server, forge, _) = opened(StandIn::github()).await;
    let good = server.world().exchanges[0].answer.body.clone();
    let with = |pointer: &str, value: &str| {
        let mut pull = good.clone();
        *pull.pointer_mut(pointer).unwrap() = value.into();
        Scripted::new(200, pull)
    };
    let answers = [
        (Scripted::saying(422, &format!("{TOKEN}\n@all {}", "x".repeat(999))), "`[secret] @all xx"),
        (Scripted::saying(403, "Resource not accessible"), "check its scopes"),
        (Scripted::saying(404, "Not Found"), "check the remote"),
        (Scripted::new(502, "<html>".into()), "502 Bad Gateway"),
        (Scripted::new(200, "<html>".into()), "not what its API gives"),
        (Scripted::new(200, " ".repeat(9 << 20).into()), "over 8 MiB"),
        (with("/head/sha", "--upload-pack=x"), "not what its API gives"),
        (with("/html_url", "javascript:alert(1)"), "not what its API gives"),
    ];
    for (answer, expected) in answers {
        server.world().scripted.push_back(answer);
        let said = refusal(forge.get(1).await);
        assert!(said.contains(expected) && said.len() < 300 && !said.contains('\n'), "{said}");
    }
    server.world().scripted.push_back(with("/html_url", "https://example.com/a b\n/c"));
    assert_eq!(forge.get(1).await.unwrap().url, "https://example.com/a%20b/c");
}

#[tokio::test]
async fn githubs_own_examples_are_understood() {
    let Some(api) = openapi::Description::load() else { return };
    let (server, forge, pull) = opened(StandIn::github()).await;
    let script = |routes: &[&str]| {
        let examples = routes.iter().map(|route| Scripted::new(200, api.example(route)));
        server.world().scripted.extend(examples);
    };
    script(&["", "/pulls", "/pulls/1"]);
    assert_eq!(forge.find("new-topic").await.unwrap().unwrap().number, 1347);
    script(&["/commits/1/check-runs", "/commits/1/status"]);
    assert_eq!(forge.checks(&pull).await.unwrap().len(), 3);
    script(&["/issues/1/comments", "/pulls/1/comments", "/pulls/1/reviews"]);
    let remarks = forge.remarks(&pull).await.unwrap();
    assert_eq!(
        told(&remarks),
        ["octocat Comment", "octocat Comment file1.txt:2", "octocat Approval"]
    );
    script(&["/collaborators/octocat/permission"]);
    assert!(forge.may_write(&remarks[0].author).await.unwrap());
}

#[tokio::test]
async fn the_stand_in_serves_git_and_merges_in_its_repository() {
    let (server, folder) = (StandIn::github(), tempfile::tempdir().unwrap());
    let git = ringclaw_proxy::repository::Git::at(folder.path()).with("no_proxy", "*");
    let run = |line: &str| {
        let line = format!("-c user.name=A -c user.email=a@example.com {line}");
        git.line(&Vec::from_iter(line.split(' '))).unwrap()
    };
    run("init -q");
    run("init -q --bare bare");
    server.world().repository = Some(folder.path().join("bare"));
    for branch in ["main", BRANCH] {
        run("commit --allow-empty --no-gpg-sign -m Work");
        run(&format!("push {} HEAD:refs/heads/{branch}", server.remote()));
    }
    let (_server, forge, pull) = opened(server).await;
    assert_eq!(pull.head, run("rev-parse HEAD"));
    forge.merge(&pull).await.unwrap();
    assert_eq!(pull.head, run("--git-dir=bare rev-parse main^2"));
}
