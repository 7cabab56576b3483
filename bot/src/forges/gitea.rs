//! Gitea, and Forgejo, whose routes for pull requests are the same.

use std::collections::{HashMap, HashSet};
use std::sync::Mutex;
use std::time::Duration;

use reqwest::{Method, StatusCode};
use ringclaw_proxy::clock;
use serde::Deserialize;
use serde_json::json;

use super::api::Api;
use super::careful::patiently;
use super::http::under;
use super::reading::{
    Comment, Dated, DraftMarks, Permission, Review, User, is_writing, oldest_first,
};
use super::{
    Answer, Author, Check, CheckResult, Error, Forge, Job, Place, Proposal, PullRequest, Remark,
    State,
};
use crate::lock;

const DRAFT: DraftMarks = DraftMarks(&["WIP:", "[WIP]"]);
/// Each review with comments on lines takes a request, and so does each team.
const MAX_REVIEWS: usize = 200;
const MAX_TEAMS: usize = 30;
/// How long Gitea is given to work out a merge, and for how many pull requests that is tracked.
const WORKED_OUT_WITHIN: Duration = Duration::from_secs(10);
const MAX_DOUBTS: usize = 1024;

pub(super) struct Gitea {
    api: Api,
    doubts: Doubts,
}

impl Forge for Gitea {
    fn find<'a>(&'a self, branch: &'a str) -> Answer<'a, Option<PullRequest>> {
        Box::pin(async move {
            // Its route by branch needs the base, and may give one that is closed.
            let url = self.api.query("pulls", &[("state", "open")]);
            let open: Vec<Pull> = self.api.list(url).await?;
            let is_ours = |it: &&Pull| it.head.name == branch && it.head.repo_id == it.base.repo_id;
            match open.iter().find(is_ours) {
                Some(pull) => self.get(pull.number).await.map(Some),
                None => Ok(None),
            }
        })
    }

    fn get(&self, number: u64) -> Answer<'_, PullRequest> {
        Box::pin(async move { self.read(self.pull(number).await?) })
    }

    fn create<'a>(&'a self, proposal: &'a Proposal) -> Answer<'a, PullRequest> {
        Box::pin(async move {
            let new = json!({
                "head": proposal.branch, "base": proposal.base,
                "title": DRAFT.title(proposal), "body": proposal.body,
            });
            self.read(self.api.send(Method::POST, self.api.url("pulls"), new).await?.json()?)
        })
    }

    fn update<'a>(&'a self, old: &'a PullRequest, new: &'a Proposal) -> Answer<'a, PullRequest> {
        Box::pin(async move {
            let url = self.api.url(&format!("pulls/{}", old.number));
            let words = json!({"title": DRAFT.title(new), "body": new.body});
            self.read(self.api.send(Method::PATCH, url, words).await?.json()?)
        })
    }

    fn checks<'a>(&'a self, of: &'a PullRequest) -> Answer<'a, Vec<Check>> {
        Box::pin(async move {
            let url = self.api.url(&format!("commits/{}/status", of.head));
            let statuses = self.api.list_in(url, |it: Statuses| it.statuses.unwrap_or_default());
            Ok(statuses.await?.into_iter().map(|status| status.read(&of.head)).collect())
        })
    }

    fn log<'a>(&'a self, of: &'a Check) -> Answer<'a, Option<String>> {
        Box::pin(async move {
            let Some(Job::Page { commit, path }) = &of.job else { return Ok(None) };
            match self.job_at(commit, path).await {
                Ok(Some(job)) => self.api.log(&format!("actions/jobs/{job}/logs")).await,
                // Forgejo and an older Gitea lack these routes.
                Ok(None) | Err(Error::Access(_)) => Ok(None),
                Err(error) => Err(error),
            }
        })
    }

    fn remarks<'a>(&'a self, on: &'a PullRequest) -> Answer<'a, Vec<Remark>> {
        Box::pin(async move {
            // This list has no pages.
            let plain: Vec<Comment> =
                self.api.get(&format!("issues/{}/comments", on.number)).await?;
            let mut remarks = Vec::from_iter(plain.into_iter().map(|it| it.into_remark("comment")));
            let route = format!("pulls/{}/reviews", on.number);
            let mut reviews: Vec<Review> = self.api.list(self.api.url(&route)).await?;
            reviews.retain(Review::is_submitted);
            if reviews.iter().filter(|review| review.comments_count > 0).count() > MAX_REVIEWS {
                let why = format!("the pull request has over {MAX_REVIEWS} reviews");
                return Err(Error::Refused(format!("{why}; read them on the forge")));
            }
            for review in reviews {
                let comments = match review.comments_count {
                    0 => Vec::new(),
                    _ => self.api.get(&format!("{route}/{}/comments", review.id)).await?,
                };
                remarks.extend(review.into_remark().into_iter().chain(on_lines(comments)));
            }
            Ok(oldest_first(remarks))
        })
    }

    fn may_write<'a>(&'a self, author: &'a Author) -> Answer<'a, bool> {
        Box::pin(async move {
            let url = self.api.url(&format!("collaborators/{}/permission", author.name));
            let reply = self.api.fetch(url).await?;
            // Only an admin may ask that about someone else.
            if reply.status != StatusCode::FORBIDDEN {
                let Some(found) = reply.json_if_found::<Permission>()? else { return Ok(false) };
                if found.lets_write(author) {
                    return Ok(true);
                }
            }
            // It also says "read" of someone whose team may write to the code.
            let assignees: Vec<User> = self.api.get("assignees").await?;
            Ok(is_among(author, &assignees) && !self.may_only_read(author).await?)
        })
    }

    fn merge<'a>(&'a self, what: &'a PullRequest) -> Answer<'a, ()> {
        Box::pin(async move {
            let style = self.api.get::<Repository>("").await?.merge_style()?;
            if !patiently(|| self.pull(what.number), |pull| pull.mergeable).await?.mergeable {
                let why = "the forge finds a conflict with the base, or is still looking for one";
                return Err(Error::Refused(format!("{why}; see the pull request's page")));
            }
            let url = self.api.url(&format!("pulls/{}/merge", what.number));
            let order = json!({"Do": style, "head_commit_id": what.head, "force_merge": false});
            // A push to either branch makes Gitea check again, which it may have begun only now.
            let merge = || self.api.send(Method::POST, url.clone(), order.clone());
            match patiently(merge, |reply| reply.reason() != "Please try again later").await? {
                reply if reply.reason() == "head out of date" => Err(Error::HeadMoved),
                reply => reply.success(),
            }
        })
    }
}

impl Gitea {
    pub(super) fn new(api: Api) -> Self {
        Self { api, doubts: Doubts::default() }
    }

    async fn pull(&self, number: u64) -> Result<Pull, Error> {
        self.api.get(&format!("pulls/{number}")).await
    }

    fn read(&self, pull: Pull) -> Result<PullRequest, Error> {
        let state = match pull.state.as_str() {
            _ if pull.merged => State::Merged,
            "open" => State::Open,
            _ => State::Closed,
        };
        let title = DRAFT.strip(&pull.title);
        let is_draft = pull.draft.unwrap_or(title != pull.title);
        // A branch that holds all of its base cannot conflict with it.
        let has_diverged = pull.merge_base != pull.base.sha;
        let is_in_doubt = state == State::Open && !is_draft && !pull.mergeable && has_diverged;
        let doubt = is_in_doubt.then(|| format!("{} {}", pull.head.sha, pull.base.sha));
        let read = PullRequest {
            number: pull.number,
            url: pull.html_url,
            title: title.into(),
            body: pull.body.unwrap_or_default(),
            base: pull.base.name,
            head: pull.head.sha,
            state,
            is_draft,
            conflicts: self.doubts.has_lasted(pull.number, doubt, clock::now()),
            revision: format!("{} {} {}", pull.updated_at, pull.comments, pull.review_comments),
        };
        read.checked()
    }

    /// The id of the job of Actions that has this page.
    async fn job_at(&self, commit: &str, path: &str) -> Result<Option<u64>, Error> {
        let find = |all: Vec<Action>, path: &str| {
            all.into_iter().find(|it| page_of(&it.html_url) == Some(path)).map(|it| it.id)
        };
        let url = self.api.query("actions/runs", &[("head_sha", commit)]);
        let runs = self.api.list_in(url, Actions::all).await?;
        let Some(run) = path.split('/').next().and_then(|run| find(runs, run)) else {
            return Ok(None);
        };
        let url = self.api.url(&format!("actions/runs/{run}/jobs"));
        Ok(find(self.api.list_in(url, Actions::all).await?, path))
    }

    /// Whether a team that cannot push may be all that makes this person an assignee.
    async fn may_only_read(&self, author: &Author) -> Result<bool, Error> {
        let reply = self.api.fetch(self.api.url("teams")).await?;
        // A user's own repository has no teams.
        if reply.status == StatusCode::METHOD_NOT_ALLOWED {
            return Ok(false);
        }
        let teams: Vec<Team> = reply.json()?;
        if teams.iter().all(Team::may_write) {
            return Ok(false);
        }
        let mut is_possible = teams.len() > MAX_TEAMS;
        for team in teams.iter().take(MAX_TEAMS) {
            let url = under(&self.api.site.api(), ["teams", &team.id.to_string(), "members"]);
            let is_member = match self.api.list(url).await {
                // A team shows its members only to its members.
                Err(Error::Access(_)) => None,
                members => Some(is_among(author, &members?)),
            };
            match (team.may_write(), is_member) {
                (true, Some(true)) => return Ok(false),
                (false, Some(true) | None) => is_possible = true,
                _ => {}
            }
        }
        Ok(is_possible)
    }
}

/// Gitea says "not mergeable" both of a conflict and while it looks for one, so only time tells.
#[derive(Default)]
pub(super) struct Doubts(Mutex<HashMap<u64, (String, Duration)>>);

impl Doubts {
    /// `commits` names the head and the base that are not mergeable, if any are.
    pub(super) fn has_lasted(&self, number: u64, commits: Option<String>, now: Duration) -> bool {
        let mut doubts = lock(&self.0);
        let earlier = doubts.remove(&number);
        let Some(commits) = commits else { return false };
        let since = earlier.filter(|(same, _)| *same == commits).map_or(now, |(_, since)| since);
        if doubts.len() < MAX_DOUBTS {
            doubts.insert(number, (commits, since));
        }
        now.saturating_sub(since) >= WORKED_OUT_WITHIN
    }
}

fn is_among(author: &Author, users: &[User]) -> bool {
    users.iter().any(|User(user)| user.id == author.id)
}

/// `RUN` or `RUN/jobs/JOB`, if this is a page of Actions.
fn page_of(url: &str) -> Option<&str> {
    url.rsplit_once("/actions/runs/").map(|(_, path)| path)
}

/// One review's comments. Only the first comment of a thread says that it is resolved.
fn on_lines(comments: Vec<LineComment>) -> impl Iterator<Item = Dated> {
    let thread = |it: &LineComment| (it.path.clone(), it.position, it.original_position);
    let resolved = comments.iter().filter(|it| it.resolver.is_some());
    let resolved: HashSet<_> = resolved.map(thread).collect();
    comments.into_iter().map(move |it| {
        let is_settled = resolved.contains(&thread(&it));
        let line = [it.position, it.original_position].into_iter().find(|&line| line > 0);
        let place = Some(Place { path: it.path, line, hunk: it.diff_hunk });
        let (time, remark) = it.comment.into_remark("line");
        (time, Remark { place, is_settled, ..remark })
    })
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Repository {
    default_merge_style: String,
    allow_merge_commits: bool,
    allow_squash_merge: bool,
    allow_rebase: bool,
    allow_rebase_explicit: bool,
    allow_fast_forward_only_merge: bool,
}

impl Repository {
    /// The default may be a style that has been turned off since.
    fn merge_style(&self) -> Result<&'static str, Error> {
        let styles = [
            ("merge", self.allow_merge_commits),
            ("rebase", self.allow_rebase),
            ("rebase-merge", self.allow_rebase_explicit),
            ("squash", self.allow_squash_merge),
            ("fast-forward-only", self.allow_fast_forward_only_merge),
        ];
        let allowed = styles.into_iter().filter_map(|(style, is_on)| is_on.then_some(style));
        allowed.min_by_key(|style| *style != self.default_merge_style).ok_or_else(|| {
            Error::Refused("the repository allows no way to merge; see its settings".into())
        })
    }
}

#[derive(Deserialize)]
struct Team {
    id: u64,
    permission: String,
    units_map: Option<HashMap<String, String>>,
}

impl Team {
    fn may_write(&self) -> bool {
        let to_code = self.units_map.as_ref().and_then(|units| units.get("repo.code"));
        matches!(self.permission.as_str(), "admin" | "owner")
            || to_code.is_some_and(|access| is_writing(access))
    }
}

#[derive(Deserialize)]
struct Pull {
    number: u64,
    html_url: String,
    title: String,
    body: Option<String>,
    state: String,
    merged: bool,
    mergeable: bool,
    draft: Option<bool>,
    head: End,
    base: End,
    merge_base: String,
    updated_at: String,
    comments: u64,
    /// It counts the reviews.
    #[serde(default)]
    review_comments: u64,
}

#[derive(Deserialize)]
struct End {
    #[serde(rename = "ref")]
    name: String,
    sha: String,
    repo_id: i64,
}

#[derive(Deserialize)]
struct Statuses {
    statuses: Option<Vec<Status>>,
}

#[derive(Deserialize)]
struct Status {
    context: String,
    status: String,
    description: String,
    target_url: String,
}

impl Status {
    fn read(self, commit: &str) -> Check {
        let result = match self.status.as_str() {
            "pending" => CheckResult::Running,
            "success" | "skipped" | "warning" => CheckResult::Passed,
            _ => CheckResult::Failed,
        };
        let page = page_of(&self.target_url);
        let job = page.map(|path| Job::Page { commit: commit.into(), path: path.into() });
        Check::new(&self.context, result, &self.description, job)
    }
}

/// A page of runs, or of one run's jobs.
#[derive(Deserialize)]
struct Actions {
    #[serde(alias = "workflow_runs")]
    jobs: Option<Vec<Action>>,
}

impl Actions {
    fn all(self) -> Vec<Action> {
        self.jobs.unwrap_or_default()
    }
}

#[derive(Deserialize)]
struct Action {
    id: u64,
    html_url: String,
}

#[derive(Deserialize)]
struct LineComment {
    #[serde(flatten)]
    comment: Comment,
    path: String,
    /// Its line in the new file, or else in the old one. The other is 0.
    position: u64,
    original_position: u64,
    diff_hunk: String,
    resolver: Option<User>,
}
