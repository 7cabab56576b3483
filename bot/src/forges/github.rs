//! GitHub, and GitHub Enterprise.

use std::collections::HashSet;

use reqwest::{Method, StatusCode};
use serde::Deserialize;
use serde_json::{Value, json};

use super::api::Api;
use super::careful::patiently;
use super::reading::{Comment, Permission, Review, User, oldest_first};
use super::reply::unreadable;
use super::{
    Answer, Author, Check, CheckResult, Error, Forge, Job, Place, Proposal, PullRequest, Remark,
    State,
};
use crate::words::code;

/// Each page holds a hundred threads.
const MAX_THREAD_PAGES: usize = 10;
const THREADS: &str = include_str!("review_threads.graphql");

pub(super) struct GitHub(pub(super) Api);

impl Forge for GitHub {
    fn find<'a>(&'a self, branch: &'a str) -> Answer<'a, Option<PullRequest>> {
        Box::pin(async move {
            // The remote may still name an earlier owner.
            let Repository { owner: User(owner), .. } = self.0.get("").await?;
            let head = format!("{}:{branch}", owner.name);
            let url = self.0.query("pulls", &[("state", "open"), ("head", &head)]);
            let listed: Vec<Pull> = self.0.list(url).await?;
            let is_ours = |it: &&Pull| it.head.name == branch && it.head.repo == it.base.repo;
            match listed.iter().find(is_ours) {
                // The list leaves out the counts and the conflicts.
                Some(pull) => self.get(pull.number).await.map(Some),
                None => Ok(None),
            }
        })
    }

    fn get(&self, number: u64) -> Answer<'_, PullRequest> {
        Box::pin(async move { self.pull(number).await?.read() })
    }

    fn create<'a>(&'a self, proposal: &'a Proposal) -> Answer<'a, PullRequest> {
        Box::pin(async move {
            let Proposal { branch, base, title, body, is_draft } = proposal;
            let new = json!({
                "head": branch, "base": base, "title": title, "body": body, "draft": is_draft,
            });
            self.0.send(Method::POST, self.0.url("pulls"), new).await?.json::<Pull>()?.read()
        })
    }

    fn update<'a>(&'a self, old: &'a PullRequest, new: &'a Proposal) -> Answer<'a, PullRequest> {
        Box::pin(async move {
            let url = self.0.url(&format!("pulls/{}", old.number));
            let words = json!({"title": new.title, "body": new.body});
            let pull: Pull = self.0.send(Method::PATCH, url, words).await?.json()?;
            if pull.draft != new.is_draft {
                self.set_draft(&pull.node_id, new.is_draft).await?;
            }
            Pull { draft: new.is_draft, ..pull }.read()
        })
    }

    fn checks<'a>(&'a self, of: &'a PullRequest) -> Answer<'a, Vec<Check>> {
        Box::pin(async move {
            let url = |route| self.0.url(&format!("commits/{}/{route}", of.head));
            let runs = self.0.list_in(url("check-runs"), |page: Runs| page.check_runs).await?;
            let statuses = self.0.list_in(url("status"), |page: Statuses| page.statuses).await?;
            let latest = runs.iter().filter(|run| !runs.iter().any(|other| other.replaces(run)));
            Ok(latest.map(Run::read).chain(statuses.iter().map(Status::read)).collect())
        })
    }

    fn log<'a>(&'a self, of: &'a Check) -> Answer<'a, Option<String>> {
        Box::pin(async move {
            let Some(Job::Id(job)) = of.job else { return Ok(None) };
            self.0.log(&format!("actions/jobs/{job}/logs")).await
        })
    }

    fn remarks<'a>(&'a self, on: &'a PullRequest) -> Answer<'a, Vec<Remark>> {
        Box::pin(async move {
            let url = |of, what| self.0.url(&format!("{of}/{}/{what}", on.number));
            let plain: Vec<Comment> = self.0.list(url("issues", "comments")).await?;
            let mut on_lines: Vec<LineComment> = self.0.list(url("pulls", "comments")).await?;
            // These come second, so that each comment's review is among them.
            let reviews: Vec<Review> = self.0.list(url("pulls", "reviews")).await?;
            let pending = reviews.iter().filter(|review| !review.is_submitted());
            let pending = Vec::from_iter(pending.map(|review| Some(review.id)));
            on_lines.retain(|comment| !pending.contains(&comment.pull_request_review_id));
            let resolved = self.resolved(on.number, &on_lines).await;

            let mut remarks = Vec::from_iter(reviews.into_iter().filter_map(Review::into_remark));
            remarks.extend(plain.into_iter().map(|comment| comment.into_remark("comment")));
            remarks.extend(on_lines.into_iter().map(|it| {
                let is_settled = resolved.contains(&it.in_reply_to_id.unwrap_or(it.comment.id));
                let line = it.line.or(it.original_line);
                let place = Some(Place { path: it.path, line, hunk: it.diff_hunk });
                let (time, remark) = it.comment.into_remark("line");
                (time, Remark { place, is_settled, ..remark })
            }));
            Ok(oldest_first(remarks))
        })
    }

    fn may_write<'a>(&'a self, author: &'a Author) -> Answer<'a, bool> {
        Box::pin(async move {
            let url = self.0.url(&format!("collaborators/{}/permission", author.name));
            let found: Option<Permission> = self.0.fetch(url).await?.json_if_found()?;
            Ok(found.is_some_and(|permission| permission.lets_write(author)))
        })
    }

    fn merge<'a>(&'a self, what: &'a PullRequest) -> Answer<'a, ()> {
        Box::pin(async move {
            let method = self.merge_method(&what.base).await?;
            let is_known = |pull: &Pull| pull.mergeable_state != "unknown";
            let pull = patiently(|| self.pull(what.number), is_known).await?;
            if pull.head.sha != what.head {
                return Err(Error::HeadMoved);
            }
            // An admin's token would pass the branch's protection without a word.
            if let Some(why) = obstacle(&pull.mergeable_state) {
                return Err(Error::Refused(why.into()));
            }
            let url = self.0.url(&format!("pulls/{}/merge", what.number));
            let order = json!({"sha": what.head, "merge_method": method});
            match self.0.send(Method::PUT, url, order).await? {
                reply if reply.status == StatusCode::CONFLICT => Err(Error::HeadMoved),
                reply => reply.success(),
            }
        })
    }
}

impl GitHub {
    async fn pull(&self, number: u64) -> Result<Pull, Error> {
        self.0.get(&format!("pulls/{number}")).await
    }

    async fn graphql(&self, query: &str, variables: Value) -> Result<Value, Error> {
        let question = json!({"query": query, "variables": variables});
        let reply = self.0.send(Method::POST, self.0.site.graphql(), question).await?;
        let answer: Value = reply.json()?;
        // Its errors come with the status of a success.
        if answer.pointer("/errors/0").is_some() {
            return Err(Error::Refused(format!("GitHub refused: {}", code::span(&reply.reason()))));
        }
        Ok(answer)
    }

    async fn set_draft(&self, id: &str, is_draft: bool) -> Result<(), Error> {
        let change =
            if is_draft { "convertPullRequestToDraft" } else { "markPullRequestReadyForReview" };
        let mutation = format!(
            "mutation($id: ID!) {{ {change}(input: {{pullRequestId: $id}}) {{ clientMutationId }} }}"
        );
        self.graphql(&mutation, json!({"id": id})).await.map(drop)
    }

    /// The first comment of each resolved thread. A thread that cannot be read counts as open.
    async fn resolved(&self, number: u64, comments: &[LineComment]) -> HashSet<u64> {
        let (mut nodes, mut after) = (HashSet::new(), None);
        for _ in (0..MAX_THREAD_PAGES).take_while(|_| !comments.is_empty()) {
            let Ok(page) = self.threads(number, after).await else { break };
            let resolved = page.nodes.into_iter().filter(|thread| thread.is_resolved);
            nodes.extend(resolved.flat_map(|thread| thread.comments.nodes).map(|first| first.id));
            after = page.page_info.end;
            if !page.page_info.has_next_page {
                break;
            }
        }
        comments.iter().filter(|it| nodes.contains(&it.node_id)).map(|it| it.comment.id).collect()
    }

    async fn threads(&self, number: u64, after: Option<String>) -> Result<Threads, Error> {
        let (owner, name) = (self.0.site.path.first(), self.0.site.path.last());
        let variables = json!({"owner": owner, "name": name, "number": number, "after": after});
        let answer = self.graphql(THREADS, variables).await?;
        let threads = answer.pointer("/data/repository/pullRequest/reviewThreads");
        threads.and_then(|threads| Threads::deserialize(threads).ok()).ok_or_else(unreadable)
    }

    /// A repository has no default here, so it is the first that GitHub's own button would offer.
    async fn merge_method(&self, base: &str) -> Result<&'static str, Error> {
        let repository: Repository = self.0.get("").await?;
        let rules = match self.0.list::<Rule>(self.0.url(&format!("rules/branches/{base}"))).await {
            // An older server has no rulesets, nor has a private repository on the free plan.
            Err(Error::Access(_)) => Vec::new(),
            rules => rules?,
        };
        if rules.iter().any(|rule| rule.kind == "merge_queue") {
            let why = "the base has a merge queue; add the pull request to it on GitHub";
            return Err(Error::Refused(why.into()));
        }
        let methods = [
            ("merge", repository.allow_merge_commit),
            ("squash", repository.allow_squash_merge),
            ("rebase", repository.allow_rebase_merge),
        ];
        let mut allowed = methods.into_iter().filter(|it| it.1 != Some(false)).map(|it| it.0);
        allowed.find(|method| rules.iter().all(|rule| rule.allows(method))).ok_or_else(|| {
            Error::Refused("the repository allows no way to merge; see its settings".into())
        })
    }
}

/// Why a pull request in this state must not be merged. A state that we do not know is a reason.
fn obstacle(mergeable_state: &str) -> Option<&'static str> {
    Some(match mergeable_state {
        "clean" | "unstable" | "has_hooks" => return None,
        "blocked" => "the base's protection blocks the merge; get the checks and reviews it needs",
        "behind" => "the base's protection wants the branch up to date; update it first",
        _ => "GitHub does not say that the pull request can be merged; try again shortly",
    })
}

#[derive(Deserialize)]
struct Repository {
    owner: User,
    allow_merge_commit: Option<bool>,
    allow_squash_merge: Option<bool>,
    allow_rebase_merge: Option<bool>,
}

#[derive(Deserialize)]
struct Rule {
    #[serde(rename = "type")]
    kind: String,
    #[serde(default)]
    parameters: Value,
}

impl Rule {
    fn allows(&self, method: &str) -> bool {
        let listed = self.parameters.get("allowed_merge_methods").and_then(Value::as_array);
        listed.is_none_or(|methods| methods.iter().any(|it| it == method))
            && (self.kind != "required_linear_history" || method != "merge")
    }
}

#[derive(Deserialize)]
struct Pull {
    number: u64,
    node_id: String,
    html_url: String,
    title: String,
    body: Option<String>,
    state: String,
    head: End,
    base: End,
    updated_at: String,
    merged_at: Option<String>,
    #[serde(default)]
    draft: bool,
    #[serde(default)]
    mergeable_state: String,
    #[serde(default)]
    comments: u64,
    #[serde(default)]
    review_comments: u64,
}

#[derive(Deserialize)]
struct End {
    #[serde(rename = "ref")]
    name: String,
    sha: String,
    /// A fork that was deleted has none.
    repo: Option<Id<u64>>,
}

#[derive(Deserialize, PartialEq)]
struct Id<T> {
    id: T,
}

impl Pull {
    fn read(self) -> Result<PullRequest, Error> {
        let state = match self.state.as_str() {
            "open" => State::Open,
            _ if self.merged_at.is_some() => State::Merged,
            _ => State::Closed,
        };
        let read = PullRequest {
            number: self.number,
            url: self.html_url,
            title: self.title,
            body: self.body.unwrap_or_default(),
            base: self.base.name,
            head: self.head.sha,
            state,
            is_draft: self.draft,
            conflicts: state == State::Open && self.mergeable_state == "dirty",
            revision: format!("{} {} {}", self.updated_at, self.comments, self.review_comments),
        };
        read.checked()
    }
}

#[derive(Deserialize)]
struct Runs {
    check_runs: Vec<Run>,
}

#[derive(Deserialize)]
struct Run {
    id: u64,
    name: String,
    conclusion: Option<String>,
    output: Output,
    check_suite: Option<Id<u64>>,
    app: Option<App>,
}

#[derive(Deserialize)]
struct Output {
    title: Option<String>,
    summary: Option<String>,
}

#[derive(Deserialize, PartialEq)]
struct App {
    slug: Option<String>,
}

impl Run {
    /// Two workflows may each have a job of one name, so a failure in another suite still counts.
    fn replaces(&self, old: &Self) -> bool {
        let was_given_up = matches!(old.conclusion.as_deref(), Some("cancelled" | "stale"));
        self.id > old.id
            && (&self.name, &self.app) == (&old.name, &old.app)
            && (was_given_up || self.check_suite == old.check_suite)
    }

    fn read(&self) -> Check {
        let result = match self.conclusion.as_deref() {
            None => CheckResult::Running,
            Some("success" | "neutral" | "skipped") => CheckResult::Passed,
            Some(_) => CheckResult::Failed,
        };
        let said = [&self.output.title, &self.output.summary];
        let summary = said.map(|text| text.as_deref().unwrap_or_default()).join("\n");
        // A run of Actions is a job with the same id. Other apps keep their logs themselves.
        let app = self.app.as_ref().and_then(|app| app.slug.as_deref());
        let job = (app == Some("github-actions")).then_some(Job::Id(self.id));
        Check::new(&self.name, result, &summary, job)
    }
}

#[derive(Deserialize)]
struct Statuses {
    statuses: Vec<Status>,
}

#[derive(Deserialize)]
struct Status {
    context: String,
    state: String,
    description: Option<String>,
}

impl Status {
    fn read(&self) -> Check {
        let result = match self.state.as_str() {
            "pending" => CheckResult::Running,
            "success" => CheckResult::Passed,
            _ => CheckResult::Failed,
        };
        Check::new(&self.context, result, self.description.as_deref().unwrap_or_default(), None)
    }
}

#[derive(Deserialize)]
struct LineComment {
    #[serde(flatten)]
    comment: Comment,
    node_id: String,
    pull_request_review_id: Option<u64>,
    /// Always the thread's first comment.
    in_reply_to_id: Option<u64>,
    path: String,
    line: Option<u64>,
    original_line: Option<u64>,
    diff_hunk: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Threads {
    page_info: PageInfo,
    nodes: Vec<Thread>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct PageInfo {
    has_next_page: bool,
    end: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Thread {
    is_resolved: bool,
    comments: Nodes,
}

#[derive(Deserialize)]
struct Nodes {
    nodes: Vec<Id<String>>,
}
