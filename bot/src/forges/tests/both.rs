//! What GitHub and GitLab must do alike.

use super::*;

/// Each is a test on both forges. On GitHub, all that passes is also held to its OpenAPI file.
macro_rules! on_both {
    ($($name:ident)*) => {
        mod on_gitlab {$(
            #[tokio::test]
            async fn $name() {
                let (server, forge, pull) = super::opened(super::StandIn::gitlab()).await;
                super::$name(&server, &*forge, pull).await;
            }
        )*}
        mod on_github {$(
            #[tokio::test]
            async fn $name() {
                let (server, forge, pull) = super::opened(super::StandIn::github()).await;
                super::$name(&server, &*forge, pull).await;
            }
        )*}

        #[tokio::test]
        async fn our_requests_and_the_stand_ins_answers_follow_githubs_openapi_file() {
            let Some(api) = openapi::Description::load() else { return };
            $(
                let (server, forge, pull) = opened(StandIn::github()).await;
                $name(&server, &*forge, pull).await;
                server.world().exchanges.iter().for_each(|exchange| api.check(exchange));
            )*
        }
    };
}

on_both! {
    a_draft_is_marked_ready_and_back
    a_forks_branch_of_the_same_name_is_not_ours
    a_lost_answer_to_create_opens_no_second_pull_request
    checks_come_from_every_page_and_a_log_by_its_end
    remarks_come_from_every_page_oldest_first
    only_writers_may_write_and_that_is_remembered
    only_the_exact_commit_is_merged_by_the_repositorys_method
    protection_and_conflicts_stop_a_merge
    a_lost_answer_to_merge_is_looked_into
    after_a_rate_limit_no_call_is_made
    a_revoked_token_says_what_to_do
}

async fn a_draft_is_marked_ready_and_back(server: &StandIn, forge: &dyn Forge, pull: PullRequest) {
    for (title, is_draft) in [("One", true), ("Two", true), ("Three", false), ("Four", true)] {
        let updated = forge.update(&pull, &proposal(title, is_draft)).await.unwrap();
        for seen in [updated, forge.get(1).await.unwrap()] {
            assert_eq!((&*seen.title, seen.is_draft), (title, is_draft));
            assert_eq!(seen.body, format!("About {title}"));
        }
    }
    assert!(refusal(forge.merge(&pull).await).contains("is a draft"));
    let other = Proposal { branch: "other".into(), ..proposal("Five", true) };
    assert_eq!(forge.create(&other).await.unwrap().title, "Five");
    assert!(server.world().pull(2).is_draft);
}

async fn a_forks_branch_of_the_same_name_is_not_ours(
    server: &StandIn,
    forge: &dyn Forge,
    _: PullRequest,
) {
    server.world().pull(1).is_open = false;
    assert_eq!(forge.get(1).await.unwrap().state, State::Closed);
    (0..2).for_each(|_| server.world().open(BRANCH).is_from_fork = true);
    assert!(forge.find(BRANCH).await.unwrap().is_none());
    server.world().page_size = 1;
    server.world().open(BRANCH);
    assert_eq!(forge.find(BRANCH).await.unwrap().unwrap().number, 4);
}

async fn a_lost_answer_to_create_opens_no_second_pull_request(
    server: &StandIn,
    forge: &dyn Forge,
    _: PullRequest,
) {
    server.world().loses_next_answer = true;
    let other = Proposal { branch: "other".into(), ..proposal("Fix", false) };
    for _ in 0..2 {
        assert_eq!(forge.create(&other).await.unwrap().number, 2);
    }
    assert_eq!(server.world().pulls.len(), 2);
}

async fn checks_come_from_every_page_and_a_log_by_its_end(
    server: &StandIn,
    forge: &dyn Forge,
    pull: PullRequest,
) {
    use CheckResult::*;
    assert!(forge.checks(&pull).await.unwrap().is_empty());
    server.world().check(1, "lint", Outcome::Passed);
    server.world().check(1, "docs", Outcome::Passed).is_status = true;
    server.world().check(1, "test", Outcome::Failed).log = "é".repeat(1 << 20) + TOKEN + " end";
    server.world().check(1, "slow", Outcome::Running);
    let before = server.world().calls;
    forge.get(1).await.unwrap();
    forge.checks(&pull).await.unwrap();
    assert_eq!(server.world().calls - before, 3);

    server.world().page_size = 2;
    let checks = forge.checks(&pull).await.unwrap();
    assert_eq!(results(&checks)[..3], [("lint", Passed), ("test", Failed), ("slow", Running)]);
    let log = forge.log(&checks[1]).await.unwrap().unwrap();
    assert!(log.starts_with('é') && log.ends_with("é[secret] end") && log.len() == 16 << 10);

    server.world().checks.clear();
    assert!(forge.log(&checks[1]).await.unwrap().is_none());
    server.world().check(1, "lint", Outcome::Passed);
    server.world().check(1, "elsewhere", Outcome::Failed).is_status = true;
    let checks = forge.checks(&pull).await.unwrap();
    assert_eq!(checks[1].result, Failed);
    assert!(forge.log(&checks[1]).await.unwrap().is_none());
}

async fn remarks_come_from_every_page_oldest_first(
    server: &StandIn,
    forge: &dyn Forge,
    pull: PullRequest,
) {
    server.world().page_size = 1;
    let (line, other_line) = (Say::Line("a.txt", 3), Say::Line("b.txt", 7));
    let mut revision = pull.revision.clone();
    for kind in [line, Say::Comment, other_line, Say::Approval, other_line, Say::RequestForChanges]
    {
        server.world().pull(1).say("bob", kind, "/merge");
        let earlier = std::mem::replace(&mut revision, forge.get(1).await.unwrap().revision);
        assert_ne!(earlier, revision);
    }
    server.world().pull(1).say("alice", Say::Pending, "not yet");
    server.world().pull(1).remarks[2].is_resolved = true;
    server.world().pull(1).remarks[4].reply_to = Some(3);
    let remarks = forge.remarks(&pull).await.unwrap();
    let expected = [
        "bob Comment a.txt:3",
        "bob Comment",
        "bob Comment b.txt:7 settled",
        "bob Approval",
        "bob Comment b.txt:7 settled",
        "bob RequestForChanges",
    ];
    assert_eq!(told(&remarks), expected);
    assert_eq!(remarks[0].text, "/merge");
    assert_eq!(std::collections::HashSet::<_>::from_iter(remarks.iter().map(|it| &it.id)).len(), 6);
}

async fn only_writers_may_write_and_that_is_remembered(
    server: &StandIn,
    forge: &dyn Forge,
    pull: PullRequest,
) {
    let people = [("bob", true), ("rita", false), ("stranger", false), ("gone", false)];
    people.iter().for_each(|(name, _)| _ = server.world().pull(1).say(name, Say::Comment, "Hi"));
    let remarks = forge.remarks(&pull).await.unwrap();
    let before = server.world().calls;
    for (remark, (name, may)) in remarks.iter().zip(people).cycle().take(8) {
        assert_eq!(forge.may_write(&remark.author).await.unwrap(), may, "{name}");
    }
    assert_eq!(server.world().calls - before, 4);
    let namesake = Author { name: "bob".into(), id: 77 };
    assert!(!forge.may_write(&namesake).await.unwrap());
}

async fn only_the_exact_commit_is_merged_by_the_repositorys_method(
    server: &StandIn,
    forge: &dyn Forge,
    pull: PullRequest,
) {
    server.world().methods = vec!["squash"];
    server.world().pull(1).head = "2".repeat(40);
    assert!(matches!(forge.merge(&pull).await, Err(Error::HeadMoved)));
    server.world().pull(1).head = HEAD.into();
    server.world().pull(1).base = "release".into();
    assert!(refusal(forge.merge(&pull).await).contains("another base"));
    server.world().pull(1).base = "main".into();
    forge.merge(&pull).await.unwrap();
    assert_eq!(server.world().exchanges.last().unwrap().request.body["sha"], HEAD);
    assert_eq!(server.world().pull(1).merged.as_deref(), Some("squash"));
    assert_eq!(forge.get(1).await.unwrap().state, State::Merged);
}

async fn protection_and_conflicts_stop_a_merge(
    server: &StandIn,
    forge: &dyn Forge,
    pull: PullRequest,
) {
    for state in ["blocked", "behind", "dirty", "unheard of"] {
        server.world().pull(1).mergeable = state;
        assert_eq!(forge.get(1).await.unwrap().conflicts, state == "dirty");
        assert!(matches!(forge.merge(&pull).await, Err(Error::Refused(_))), "{state}");
    }
    server.world().pull(1).mergeable = "unknown";
    assert!(!forge.get(1).await.unwrap().conflicts);
    assert!(server.world().exchanges.iter().all(|it| it.request.method != "PUT"));
}

async fn a_lost_answer_to_merge_is_looked_into(
    server: &StandIn,
    forge: &dyn Forge,
    pull: PullRequest,
) {
    server.world().loses_next_answer = true;
    forge.merge(&pull).await.unwrap();
    assert_eq!(server.world().pull(1).merged.as_deref(), Some("merge"));
}

async fn after_a_rate_limit_no_call_is_made(
    server: &StandIn,
    forge: &dyn Forge,
    pull: PullRequest,
) {
    server.world().rate_limit = Some(3000);
    assert!(matches!(forge.get(1).await, Err(Error::RateLimited(left)) if left.as_secs() > 60));
    server.world().rate_limit = None;
    let before = server.world().calls;
    assert!(matches!(forge.checks(&pull).await, Err(Error::RateLimited(_))));
    assert!(matches!(forge.merge(&pull).await, Err(Error::RateLimited(_))));
    assert_eq!(server.world().calls, before);
}

async fn a_revoked_token_says_what_to_do(server: &StandIn, forge: &dyn Forge, _: PullRequest) {
    server.world().revoke_token();
    let advice = "the forge refused the token in forges.127.0.0.1.token; put a new one there";
    assert_eq!(refusal(forge.get(1).await), advice);
}
