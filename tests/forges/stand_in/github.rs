//! GitHub Enterprise's routes. An answer holds only some of its fields.

use serde_json::{Value, json};

use super::server::{Answer, Request};
use super::world::*;

pub(super) fn answer(world: &mut World, request: &Request) -> Answer {
    if let Some(job) = request.path.strip_prefix("/store/") {
        return world.log(job).unwrap_or(Answer::new(404, Value::Null));
    }
    let answer = if !["/api/v3/", "/api/graphql"].iter().any(|it| request.path.starts_with(it)) {
        return Answer::new(404, "Not Found".into());
    } else if request.token.as_ref() != Some(&world.token) {
        Answer::saying(401, "Bad credentials")
    } else if let Some(seconds) = world.rate_limit {
        let reset = jiff::Timestamp::now().as_second() + seconds as i64;
        let refusal = Answer::saying(403, "API rate limit exceeded for user ID 1.");
        refusal.with("x-ratelimit-remaining", 0).with("x-ratelimit-reset", reset)
    } else {
        route(world, request).unwrap_or(Answer::saying(404, "Not Found"))
    };
    answer.with("x-github-enterprise-version", "3.19.0")
}

fn route(world: &mut World, request: &Request) -> Option<Answer> {
    if request.path == "/api/graphql" {
        return Some(Answer::new(200, graphql(world, request)));
    }
    let route = request.path.strip_prefix("/api/v3/repos/alice/shop")?;
    let steps = Vec::from_iter(route.split('/').skip(1));
    let said = |number, shown: fn(&Said) -> Option<Value>| {
        Some(request.page(world, world.find(number)?.remarks.iter().filter_map(shown)))
    };
    Some(match (&*request.method, &*steps) {
        ("GET", []) => {
            let allows = |method| world.methods.contains(&method);
            let repository = json!({
                "id": 1, "owner": user("alice"), "allow_merge_commit": allows("merge"),
                "allow_squash_merge": allows("squash"), "allow_rebase_merge": allows("rebase"),
            });
            Answer::new(200, repository)
        }
        ("GET", ["rules", "branches", ..]) => request.page(world, world.rules.clone()),
        ("GET", ["pulls"]) => {
            // An owner may have a fork of their own repository, so a fork passes this filter.
            let wanted = world.pulls.iter().filter(|it| {
                request.allows("head", &format!("alice:{}", it.branch))
                    && request.allows("state", state(it))
            });
            request.page(world, wanted.map(|it| listed(world, it)))
        }
        ("POST", ["pulls"]) => create(world, request)?,
        ("GET", ["pulls", number]) => Answer::new(200, whole(world, world.find(number)?)),
        ("PATCH", ["pulls", number]) => {
            let pull = world.pull(world.find(number)?.number);
            (pull.title, pull.body) = (request.text("title")?.into(), request.text("body")?.into());
            Answer::new(200, whole(world, world.find(number)?))
        }
        ("PUT", ["pulls", number, "merge"]) => merge(world, world.find(number)?.number, request),
        ("GET", ["pulls", number, "reviews"]) => said(number, review)?,
        ("GET", ["pulls", number, "comments"]) => said(number, on_line)?,
        ("GET", ["issues", number, "comments"]) => {
            said(number, |it| (it.kind == Say::Comment).then(|| comment(it)))?
        }
        ("GET", ["commits", commit, "check-runs"]) => {
            let runs = world.runs_on(commit).filter(|it| !it.is_status).map(check_run);
            let page = request.page(world, runs);
            Answer { body: json!({"check_runs": page.body}), ..page }
        }
        ("GET", ["commits", commit, "status"]) => {
            let statuses = world.runs_on(commit).filter(|it| it.is_status).map(status);
            let page = request.page(world, statuses);
            Answer { body: json!({"state": "pending", "statuses": page.body}), ..page }
        }
        ("GET", ["actions", "jobs", job, "logs"]) => {
            Answer::new(302, Value::Null).with("location", format!("{}/store/{job}", world.store))
        }
        ("GET", ["collaborators", name, "permission"]) => {
            let permission = match PEOPLE[id_of(name)? - 1].1 {
                Access::Write => "write",
                Access::Read => "read",
                Access::None => "none",
            };
            Answer::new(200, json!({"permission": permission, "user": user(name)}))
        }
        _ => return None,
    })
}

fn create(world: &mut World, request: &Request) -> Option<Answer> {
    let branch = request.text("head")?;
    if world.has_open(branch) {
        let message = format!("A pull request already exists for alice:{branch}.");
        let errors = json!([{"resource": "PullRequest", "code": "custom", "message": message}]);
        return Some(Answer::new(422, json!({"message": "Validation Failed", "errors": errors})));
    }
    let pull = world.open(branch);
    (pull.title, pull.body) = (request.text("title")?.into(), request.text("body")?.into());
    (pull.base, pull.is_draft) = (request.text("base")?.into(), request.body["draft"] == true);
    Some(Answer::new(201, whole(world, world.pulls.last()?)))
}

/// The token is an admin's, so protection does not stop it.
fn merge(world: &mut World, number: u64, request: &Request) -> Answer {
    let method = request.text("merge_method").unwrap_or("merge");
    let is_allowed = world.methods.contains(&method);
    let pull = world.pull(number);
    if request.text("sha").is_some_and(|sha| sha != pull.head) {
        return Answer::saying(409, "Head branch was modified. Review and try the merge again.");
    }
    if !is_allowed || !pull.is_open || pull.is_draft || pull.mergeable == "dirty" {
        return Answer::saying(405, "Pull Request is not mergeable");
    }
    world.merge(number, method);
    Answer::new(200, json!({"merged": true, "message": "Pull Request successfully merged"}))
}

/// It knows each question by its name, and does not parse it.
fn graphql(world: &mut World, request: &Request) -> Value {
    let (query, given) = (request.text("query").unwrap(), &request.body["variables"]);
    if !world.has_graphql {
        return json!({"errors": [{"message": "Resource not accessible by personal access token"}]});
    }
    if !query.contains("reviewThreads") {
        let number = given["id"].as_str().unwrap().trim_start_matches("PR_").parse().unwrap();
        world.pull(number).is_draft = query.contains("convertPullRequestToDraft");
        return json!({"data": {}});
    }
    let start = given["after"].as_str().map_or(0, |cursor| cursor.parse().unwrap());
    let end = start + world.page_size;
    let remarks = &world.pull(given["number"].as_u64().unwrap()).remarks;
    let firsts = remarks.iter().filter(|it| on_line(it).is_some() && it.reply_to.is_none());
    let threads = Vec::from_iter(firsts.map(|it| {
        json!({"isResolved": it.is_resolved, "comments": {"nodes": [{"id": format!("C_{}", it.id)}]}})
    }));
    let page = json!({
        "pageInfo": {"hasNextPage": end < threads.len(), "end": end.to_string()},
        "nodes": threads[start..end.min(threads.len())],
    });
    json!({"data": {"repository": {"pullRequest": {"reviewThreads": page}}}})
}

fn joined(mut one: Value, other: Value) -> Value {
    one.as_object_mut().unwrap().extend(other.as_object().unwrap().clone());
    one
}

fn user(name: &str) -> Value {
    json!({"login": name, "id": id_of(name).unwrap_or(99)})
}

fn state(pull: &Pull) -> &'static str {
    if pull.is_open { "open" } else { "closed" }
}

fn listed(world: &World, pull: &Pull) -> Value {
    let source = if pull.is_from_fork { 2 } else { 1 };
    json!({
        "number": pull.number, "node_id": format!("PR_{}", pull.number),
        "html_url": format!("{}/alice/shop/pull/{}", world.url, pull.number),
        "title": pull.title, "body": (!pull.body.is_empty()).then_some(&pull.body),
        "state": state(pull), "draft": pull.is_draft, "updated_at": pull.updated_at(),
        "merged_at": pull.merged.as_ref().map(|_| pull.updated_at()),
        "head": {"ref": pull.branch, "sha": pull.head, "repo": {"id": source}},
        "base": {"ref": pull.base, "sha": "0".repeat(40), "repo": {"id": 1}},
    })
}

fn whole(world: &World, pull: &Pull) -> Value {
    let more = json!({
        "mergeable_state": pull.mergeable,
        "comments": pull.remarks.iter().filter(|it| it.kind == Say::Comment).count(),
        "review_comments": pull.remarks.iter().filter_map(on_line).count(),
    });
    joined(listed(world, pull), more)
}

fn comment(said: &Said) -> Value {
    json!({
        "id": said.id, "node_id": format!("C_{}", said.id), "user": user(said.author),
        "body": said.text, "created_at": time(said.id),
    })
}

/// Each comment on a line has a review of its own, with no words.
fn review(said: &Said) -> Option<Value> {
    let (state, body) = match said.kind {
        Say::Comment => return None,
        Say::Line(..) => ("COMMENTED", ""),
        Say::Pending => ("PENDING", &*said.text),
        _ if said.is_resolved => ("DISMISSED", &*said.text),
        Say::Approval => ("APPROVED", &*said.text),
        Say::RequestForChanges => ("CHANGES_REQUESTED", &*said.text),
    };
    let mut review =
        json!({"id": said.id, "user": user(said.author), "state": state, "body": body});
    if said.kind != Say::Pending {
        review["submitted_at"] = time(said.id).into();
    }
    Some(review)
}

fn on_line(said: &Said) -> Option<Value> {
    let (path, line) = match said.kind {
        Say::Line(path, line) => (path, line),
        Say::Pending => ("pending.txt", 1),
        _ => return None,
    };
    let mut place = json!({
        "pull_request_review_id": said.id, "path": path, "line": line,
        "diff_hunk": format!("@@ -0,0 +{line} @@\n+new"),
    });
    said.reply_to.inspect(|&first| place["in_reply_to_id"] = first.into());
    Some(joined(comment(said), place))
}

fn check_run(run: &Run) -> Value {
    let conclusion = match run.outcome {
        Outcome::Passed => Some("success"),
        Outcome::Cancelled => Some("cancelled"),
        Outcome::Failed => Some("failure"),
        Outcome::Running => None,
    };
    json!({
        "id": run.id, "name": run.name, "conclusion": conclusion,
        "status": conclusion.map_or("in_progress", |_| "completed"),
        "output": {"title": null, "summary": null},
        "check_suite": {"id": run.suite}, "app": {"slug": "github-actions"},
    })
}

fn status(run: &Run) -> Value {
    let state = match run.outcome {
        Outcome::Passed => "success",
        Outcome::Cancelled => "error",
        Outcome::Failed => "failure",
        Outcome::Running => "pending",
    };
    json!({"id": run.id, "context": run.name, "state": state, "description": null})
}
