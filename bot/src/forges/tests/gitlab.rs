//! What only GitLab has.

use serde_json::json;

use super::*;

#[tokio::test]
async fn only_the_heads_pipeline_counts_and_a_job_that_may_fail_has_passed() {
    use CheckResult::*;
    let (server, forge, pull) = opened(StandIn::gitlab()).await;
    let mut request = server.world().exchanges[0].answer.body.clone();
    let mut script = |reference: &str| {
        request["head_pipeline"] =
            json!({"id": 1, "sha": "2".repeat(40), "ref": reference, "status": "manual"});
        server.world().scripted.push_back(Scripted::new(200, request.clone()));
    };
    script(BRANCH);
    assert!(forge.checks(&pull).await.unwrap().is_empty());

    script("refs/merge-requests/1/merge");
    let jobs = [("failed", true), ("manual", true), ("manual", false)].map(|(status, may_fail)| {
        json!({"id": 1, "name": status, "status": status, "allow_failure": may_fail})
    });
    server.world().scripted.push_back(Scripted::new(200, json!(jobs)));
    let expected = [("failed", Passed), ("manual", Passed), ("manual", Running)];
    assert_eq!(results(&forge.checks(&pull).await.unwrap()), expected);
}

#[tokio::test]
async fn a_merge_train_is_not_passed_and_a_lack_of_rights_is_no_bad_token() {
    let (server, forge, pull) = opened(StandIn::gitlab()).await;
    let mut request = server.world().exchanges[0].answer.body.clone();
    request["user"]["can_merge"] = false.into();
    let cases = [
        (vec![request.clone(), json!({"merge_trains_enabled": true})], "merge trains"),
        (vec![request.clone(), json!({}), request], "may not merge"),
    ];
    for (answers, expected) in cases {
        server.world().scripted.extend(answers.into_iter().map(|it| Scripted::new(200, it)));
        assert!(refusal(forge.merge(&pull).await).contains(expected));
    }
    assert!(server.world().pull(1).is_open);
}
