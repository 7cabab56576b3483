//! GitLab's routes. An answer holds only some of its fields.

use serde_json::{Value, json};

use super::server::{Answer, Request};
use super::world::*;

pub(super) fn answer(world: &mut World, request: &Request) -> Answer {
    if !request.path.starts_with("/api/v4/") {
        Answer::new(404, json!({"error": "404 Not Found"}))
    } else if request.token.is_none() {
        Answer::saying(401, "401 Unauthorized")
    } else if request.token.as_ref() != Some(&world.token) {
        let why = "Token was revoked. You have to re-authorize from the user.";
        Answer::new(401, json!({"error": "invalid_token", "error_description": why}))
    } else if let Some(seconds) = world.rate_limit {
        Answer::new(429, "Retry later\n".into()).with("retry-after", seconds)
    } else {
        route(world, request).unwrap_or(Answer::saying(404, "404 Not found"))
    }
}

fn route(world: &mut World, request: &Request) -> Option<Answer> {
    let steps = Vec::from_iter(request.path.split('/').skip(3));
    let steps = match &*steps {
        ["user"] => return Some(Answer::new(200, user("alice"))),
        ["projects", "alice%2Fshop" | "1", rest @ ..] => rest,
        _ => return None,
    };
    let verdicts = |number, kind| {
        let remarks = world.find(number)?.remarks.iter();
        Some(remarks.filter(move |it| it.kind == kind && !it.is_resolved))
    };
    Some(match (&*request.method, steps) {
        ("GET", []) => Answer::new(200, project(world)),
        ("GET", ["merge_requests"]) => {
            let wanted = world.pulls.iter().filter(|it| {
                request.allows("source_branch", &it.branch) && request.allows("state", state(it))
            });
            request.page(world, wanted.map(|it| listed(world, it)))
        }
        ("POST", ["merge_requests"]) => create(world, request)?,
        ("GET", ["merge_requests", number]) => Answer::new(200, whole(world, world.find(number)?)),
        ("PUT", ["merge_requests", number]) => {
            reword(world.pull(world.find(number)?.number), request);
            Answer::new(200, whole(world, world.find(number)?))
        }
        ("PUT", ["merge_requests", number, "merge"]) => merge(world, number, request)?,
        ("GET", ["merge_requests", number, "discussions"]) => {
            request.page(world, discussions(world.find(number)?))
        }
        ("GET", ["merge_requests", number, "approvals"]) => {
            let by = verdicts(number, Say::Approval)?;
            let by = by.map(|it| json!({"user": user(it.author), "approved_at": time(it.id)}));
            Answer::new(200, json!({"approved_by": Value::from_iter(by)}))
        }
        ("GET", ["merge_requests", number, "reviewers"]) => {
            let by = verdicts(number, Say::RequestForChanges)?;
            let by = by.map(|it| json!({"user": user(it.author), "state": "requested_changes"}));
            request.page(world, by)
        }
        // A pipeline has the number of its merge request.
        ("GET", ["pipelines", number]) => Answer::new(200, pipeline(world, world.find(number)?)?),
        ("GET", ["pipelines", number, "jobs"]) => {
            let jobs = world.runs_on(&world.find(number)?.head).filter(|it| !it.is_status);
            request.page(world, jobs.map(job))
        }
        ("GET", ["jobs", job, "trace"]) => world.log(job)?,
        ("GET", ["members", "all", id]) => {
            let (name, access) = PEOPLE.get(id.parse::<usize>().ok()?.checked_sub(1)?)?;
            let mut member = user(name);
            member["access_level"] = match access {
                Access::Write => 30.into(),
                Access::Read => 20.into(),
                Access::None => return None,
            };
            Answer::new(200, member)
        }
        _ => return None,
    })
}

fn create(world: &mut World, request: &Request) -> Option<Answer> {
    let branch = request.text("source_branch")?;
    if world.has_open(branch) {
        let why = "Another open merge request already exists for this source branch: !1";
        return Some(Answer::new(409, json!({"message": [why]})));
    }
    let pull = world.open(branch);
    pull.base = request.text("target_branch")?.into();
    reword(pull, request);
    Some(Answer::new(201, whole(world, world.pulls.last()?)))
}

fn reword(pull: &mut Pull, request: &Request) {
    pull.title = request.text("title").unwrap_or(&pull.title).into();
    pull.body = request.text("description").unwrap_or(&pull.body).into();
    pull.is_draft = pull.title.starts_with("Draft:");
}

fn merge(world: &mut World, number: &str, request: &Request) -> Option<Answer> {
    let pull = world.find(number)?;
    if merge_status(pull) != "mergeable" {
        return Some(Answer::saying(405, "405 Method Not Allowed"));
    }
    if request.text("sha").is_some_and(|sha| sha != pull.head) {
        return Some(Answer::saying(409, "SHA does not match HEAD of source branch"));
    }
    world.merge(pull.number, if request.body["squash"] == true { "squash" } else { "merge" });
    Some(Answer::new(200, whole(world, world.find(number)?)))
}

fn user(name: &str) -> Value {
    json!({"id": id_of(name).unwrap_or(99), "username": name, "state": "active"})
}

fn project(world: &World) -> Value {
    let squash = if world.methods.contains(&"merge") { "default_off" } else { "always" };
    json!({
        "id": 1, "path_with_namespace": "alice/shop", "default_branch": "main",
        "web_url": format!("{}/alice/shop", world.url), "merge_requests_enabled": true,
        "http_url_to_repo": format!("{}/alice/shop.git", world.url),
        "merge_requests_access_level": "enabled", "squash_option": squash,
    })
}

fn state(pull: &Pull) -> &'static str {
    match pull.merged {
        Some(_) => "merged",
        None if pull.is_open => "opened",
        None => "closed",
    }
}

fn merge_status(pull: &Pull) -> &'static str {
    match pull.mergeable {
        _ if !pull.is_open => "not_open",
        _ if pull.is_draft => "draft_status",
        "clean" => "mergeable",
        "dirty" => "conflict",
        "behind" => "need_rebase",
        "unknown" => "checking",
        _ => "not_approved",
    }
}

fn listed(world: &World, pull: &Pull) -> Value {
    let is_note = |said: &&Said| matches!(said.kind, Say::Comment | Say::Line(..));
    json!({
        "id": 100 + pull.number, "iid": pull.number, "project_id": 1, "author": user("alice"),
        "web_url": format!("{}/alice/shop/-/merge_requests/{}", world.url, pull.number),
        "title": pull.title, "description": pull.body, "state": state(pull), "sha": pull.head,
        "source_branch": pull.branch, "source_project_id": if pull.is_from_fork { 2 } else { 1 },
        "target_branch": pull.base, "target_project_id": 1, "draft": pull.is_draft,
        "created_at": time(0), "updated_at": pull.updated_at(), "squash": false,
        "user_notes_count": pull.remarks.iter().filter(is_note).count(),
        "detailed_merge_status": merge_status(pull), "has_conflicts": pull.mergeable == "dirty",
    })
}

fn whole(world: &World, pull: &Pull) -> Value {
    let mut whole = listed(world, pull);
    whole["head_pipeline"] = pipeline(world, pull).into();
    whole["user"] = json!({"can_merge": true});
    whole
}

fn status(outcome: Outcome) -> &'static str {
    match outcome {
        Outcome::Passed => "success",
        Outcome::Cancelled => "canceled",
        Outcome::Failed => "failed",
        Outcome::Running => "running",
    }
}

fn pipeline(world: &World, pull: &Pull) -> Option<Value> {
    let status = status(world.runs_on(&pull.head).map(|run| run.outcome).max()?);
    Some(json!({"id": pull.number, "sha": pull.head, "ref": pull.branch, "status": status}))
}

fn job(run: &Run) -> Value {
    json!({"id": run.id, "name": run.name, "status": status(run.outcome), "allow_failure": false})
}

/// A verdict leaves one of the forge's own notes, and a pending review leaves none.
fn discussions(pull: &Pull) -> impl Iterator<Item = Value> {
    let firsts = pull.remarks.iter().filter(|it| it.reply_to.is_none() && it.kind != Say::Pending);
    firsts.map(|first| {
        let thread = pull.remarks.iter().filter(|it| it.reply_to.unwrap_or(it.id) == first.id);
        let notes = thread.map(|said| note(said, first.is_resolved));
        json!({"id": format!("{:040x}", first.id), "notes": Value::from_iter(notes)})
    })
}

fn note(said: &Said, is_resolved: bool) -> Value {
    let mut note = json!({
        "id": said.id, "author": user(said.author), "body": said.text, "created_at": time(said.id),
        "system": matches!(said.kind, Say::Approval | Say::RequestForChanges),
    });
    if let Say::Line(path, line) = said.kind {
        note["position"] = json!({"new_path": path, "old_path": path, "new_line": line});
        note["resolved"] = is_resolved.into();
    }
    note
}
