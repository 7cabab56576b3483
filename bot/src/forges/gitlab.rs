//! GitLab, whose pull requests are merge requests.

use jiff::Timestamp;
use reqwest::{Method, StatusCode};
use serde::Deserialize;
use serde_json::json;

use super::api::Api;
use super::careful::patiently;
use super::reading::{Dated, DraftMarks, User, oldest_first};
use super::{
    Answer, Author, Check, CheckResult, Error, Forge, Job, Place, Proposal, PullRequest, Remark,
    RemarkKind, State,
};
use crate::words::code;

const DRAFT: DraftMarks = DraftMarks(&["Draft:", "[Draft]", "(Draft)"]);
/// The lowest role that may push.
const DEVELOPER: u64 = 30;

pub(super) struct GitLab(pub(super) Api);

impl Forge for GitLab {
    fn find<'a>(&'a self, branch: &'a str) -> Answer<'a, Option<PullRequest>> {
        Box::pin(async move {
            let wanted = [("state", "opened"), ("source_branch", branch)];
            let listed: Vec<Request> = self.0.list(self.0.query("merge_requests", &wanted)).await?;
            let is_ours = |it: &Request| {
                it.source_branch == branch && it.source_project_id == Some(it.target_project_id)
            };
            listed.into_iter().find(is_ours).map(Request::read).transpose()
        })
    }

    fn get(&self, number: u64) -> Answer<'_, PullRequest> {
        Box::pin(async move { self.request(number).await?.read() })
    }

    fn create<'a>(&'a self, proposal: &'a Proposal) -> Answer<'a, PullRequest> {
        Box::pin(async move {
            let new = json!({
                "source_branch": proposal.branch, "target_branch": proposal.base,
                "title": DRAFT.title(proposal), "description": proposal.body,
            });
            let url = self.0.url("merge_requests");
            self.0.send(Method::POST, url, new).await?.json::<Request>()?.read()
        })
    }

    fn update<'a>(&'a self, old: &'a PullRequest, new: &'a Proposal) -> Answer<'a, PullRequest> {
        Box::pin(async move {
            let url = self.0.url(&format!("merge_requests/{}", old.number));
            let words = json!({"title": DRAFT.title(new), "description": new.body});
            self.0.send(Method::PUT, url, words).await?.json::<Request>()?.read()
        })
    }

    fn checks<'a>(&'a self, of: &'a PullRequest) -> Answer<'a, Vec<Check>> {
        Box::pin(async move {
            let Some(pipeline) = self.request(of.number).await?.pipeline_of(&of.head) else {
                return Ok(Vec::new());
            };
            let url = self.0.url(&format!("pipelines/{}/jobs", pipeline.id));
            let jobs: Vec<Task> = self.0.list(url).await?;
            let mut checks = Vec::from_iter(jobs.iter().map(Task::read));
            // The jobs leave out child pipelines and the statuses of other services.
            let whole = result_of(&pipeline.status);
            let is_told = checks.iter().any(|check| check.result == whole);
            if !is_told && (whole != CheckResult::Passed || checks.is_empty()) {
                checks.push(Check::new("pipeline", whole, &pipeline.status, None));
            }
            Ok(checks)
        })
    }

    fn log<'a>(&'a self, of: &'a Check) -> Answer<'a, Option<String>> {
        Box::pin(async move {
            let Some(Job::Id(job)) = of.job else { return Ok(None) };
            Ok(self.0.log(&format!("jobs/{job}/trace")).await?.filter(|log| !log.is_empty()))
        })
    }

    fn remarks<'a>(&'a self, on: &'a PullRequest) -> Answer<'a, Vec<Remark>> {
        Box::pin(async move {
            let url = |what| self.0.url(&format!("merge_requests/{}/{what}", on.number));
            let discussions: Vec<Discussion> = self.0.list(url("discussions")).await?;
            let approvals: Option<Approvals> =
                self.0.fetch(url("approvals")).await?.json_if_found()?;
            let reviewers: Option<Vec<Reviewer>> =
                self.0.fetch(url("reviewers")).await?.json_if_found()?;

            let notes = discussions.into_iter().flat_map(|discussion| discussion.notes);
            let mut remarks = Vec::from_iter(notes.filter(|note| !note.system).map(Note::read));
            let approvers = approvals.into_iter().flat_map(|it| it.approved_by);
            remarks.extend(approvers.map(|it| it.read("approval", RemarkKind::Approval)));
            let objectors = reviewers.into_iter().flatten();
            let objectors = objectors.filter(|it| it.state.as_deref() == Some("requested_changes"));
            remarks.extend(objectors.map(|it| it.read("changes", RemarkKind::RequestForChanges)));
            Ok(oldest_first(remarks))
        })
    }

    fn may_write<'a>(&'a self, author: &'a Author) -> Answer<'a, bool> {
        Box::pin(async move {
            let url = self.0.url(&format!("members/all/{}", author.id));
            let member: Option<Member> = self.0.fetch(url).await?.json_if_found()?;
            Ok(member.is_some_and(|it| it.access_level >= DEVELOPER && it.state == "active"))
        })
    }

    fn merge<'a>(&'a self, what: &'a PullRequest) -> Answer<'a, ()> {
        Box::pin(async move {
            let project: Project = self.0.get("").await?;
            // A plain merge would pass those who wait in the train, and its pipeline too.
            if project.merge_trains_enabled == Some(true) {
                let why = "the project has merge trains; add the merge request to one on GitLab";
                return Err(Error::Refused(why.into()));
            }
            let request = patiently(|| self.request(what.number), Request::is_worked_out).await?;
            // GitLab would answer 401, as it does to a bad token.
            if request.user.is_some_and(|user| !user.can_merge) {
                let why = "the token's user may not merge into the base; ask someone who may";
                return Err(Error::Refused(why.into()));
            }
            // Its refusal would give no reason.
            if let Some(status) = request.detailed_merge_status.filter(|it| it != "mergeable") {
                let status = code::span(&status);
                return Err(Error::Refused(format!("GitLab says {status}; see to that first")));
            }
            let squash = match project.squash_option.as_deref() {
                Some("always" | "default_on") => true,
                Some("never") => false,
                _ => request.squash,
            };
            let url = self.0.url(&format!("merge_requests/{}/merge", what.number));
            let order = json!({"sha": what.head, "squash": squash});
            let reply = self.0.send(Method::PUT, url, order).await?;
            if reply.status == StatusCode::CONFLICT {
                return Err(Error::HeadMoved);
            }
            let is_merged = reply.json::<Request>()?.state == "merged";
            let why = "GitLab has taken the merge but not made it yet; look at it there";
            is_merged.then_some(()).ok_or_else(|| Error::Refused(why.into()))
        })
    }
}

impl GitLab {
    async fn request(&self, number: u64) -> Result<Request, Error> {
        self.0.get(&format!("merge_requests/{number}")).await
    }
}

#[derive(Deserialize)]
struct Project {
    squash_option: Option<String>,
    merge_trains_enabled: Option<bool>,
}

#[derive(Deserialize)]
struct Member {
    access_level: u64,
    state: String,
}

#[derive(Deserialize)]
struct Request {
    iid: u64,
    web_url: String,
    title: String,
    description: Option<String>,
    state: String,
    source_branch: String,
    target_branch: String,
    source_project_id: Option<u64>,
    target_project_id: u64,
    sha: Option<String>,
    updated_at: String,
    detailed_merge_status: Option<String>,
    head_pipeline: Option<Pipeline>,
    user: Option<Rights>,
    #[serde(default)]
    draft: bool,
    #[serde(default)]
    squash: bool,
    #[serde(default)]
    has_conflicts: bool,
    #[serde(default)]
    user_notes_count: u64,
}

#[derive(Deserialize)]
struct Rights {
    can_merge: bool,
}

impl Request {
    fn is_worked_out(&self) -> bool {
        let status = self.detailed_merge_status.as_deref();
        !matches!(status, Some("unchecked" | "checking" | "preparing" | "approvals_syncing"))
    }

    /// Just after a push, the pipeline is still that of the commit before.
    fn pipeline_of(self, head: &str) -> Option<Pipeline> {
        let is_head = self.sha.as_deref() == Some(head);
        self.head_pipeline.filter(|it| it.sha == head || (is_head && it.is_of_merged_result()))
    }

    fn read(self) -> Result<PullRequest, Error> {
        let state = match self.state.as_str() {
            // It is locked while it is being merged.
            "opened" | "locked" => State::Open,
            "merged" => State::Merged,
            _ => State::Closed,
        };
        let conflicts = state == State::Open && self.has_conflicts && self.is_worked_out();
        // An approval is no note, and may leave the time as it was.
        let status = self.detailed_merge_status.unwrap_or_default();
        let read = PullRequest {
            number: self.iid,
            url: self.web_url,
            title: DRAFT.strip(&self.title).into(),
            body: self.description.unwrap_or_default(),
            base: self.target_branch,
            head: self.sha.unwrap_or_default(),
            state,
            is_draft: self.draft,
            conflicts,
            revision: format!("{} {} {status}", self.updated_at, self.user_notes_count),
        };
        read.checked()
    }
}

#[derive(Deserialize)]
struct Pipeline {
    id: u64,
    sha: String,
    #[serde(rename = "ref")]
    reference: String,
    status: String,
}

impl Pipeline {
    /// Such a pipeline runs on a commit that GitLab has made from the head and the base.
    fn is_of_merged_result(&self) -> bool {
        self.reference.starts_with("refs/merge-requests/") && !self.reference.ends_with("/head")
    }
}

#[derive(Deserialize)]
struct Task {
    id: u64,
    name: String,
    status: String,
    failure_reason: Option<String>,
    #[serde(default)]
    allow_failure: bool,
}

impl Task {
    fn read(&self) -> Check {
        let result = match result_of(&self.status) {
            CheckResult::Failed if self.allow_failure => CheckResult::Passed,
            _ if self.allow_failure && self.status == "manual" => CheckResult::Passed,
            result => result,
        };
        let summary = self.failure_reason.as_deref().unwrap_or_default();
        Check::new(&self.name, result, summary, Some(Job::Id(self.id)))
    }
}

fn result_of(status: &str) -> CheckResult {
    match status {
        "success" | "skipped" => CheckResult::Passed,
        "failed" | "canceled" => CheckResult::Failed,
        _ => CheckResult::Running,
    }
}

#[derive(Deserialize)]
struct Discussion {
    notes: Vec<Note>,
}

#[derive(Deserialize)]
struct Note {
    id: u64,
    author: Option<User>,
    body: Option<String>,
    created_at: Timestamp,
    system: bool,
    resolved: Option<bool>,
    position: Option<Position>,
}

#[derive(Deserialize)]
struct Position {
    new_path: Option<String>,
    old_path: Option<String>,
    new_line: Option<u64>,
    old_line: Option<u64>,
}

impl Note {
    fn read(self) -> Dated {
        let place = self.position.and_then(|it| {
            let (path, line) = (it.new_path.or(it.old_path)?, it.new_line.or(it.old_line));
            Some(Place { path, line, hunk: String::new() })
        });
        let remark = Remark {
            id: format!("note-{}", self.id),
            author: Author::of(self.author),
            kind: RemarkKind::Comment,
            text: self.body.unwrap_or_default(),
            place,
            is_settled: self.resolved == Some(true),
        };
        (self.created_at, remark)
    }
}

#[derive(Deserialize)]
struct Approvals {
    #[serde(default)]
    approved_by: Vec<Reviewer>,
}

#[derive(Deserialize)]
struct Reviewer {
    user: User,
    state: Option<String>,
    approved_at: Option<Timestamp>,
}

impl Reviewer {
    /// GitLab gives only where each reviewer stands now, so a verdict with no time comes last.
    fn read(self, series: &str, kind: RemarkKind) -> Dated {
        let User(author) = self.user;
        let id = format!("{series}-{}", author.id);
        let remark =
            Remark { id, author, kind, text: String::new(), place: None, is_settled: false };
        (self.approved_at.unwrap_or(Timestamp::MAX), remark)
    }
}
