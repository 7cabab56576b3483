//! The repository on disk.

use std::collections::HashMap;
use std::io::{Seek, Write};
use std::path::Path;
use std::process::Command;

use axum::http::request::Parts;
use axum::response::Response;

fn git(repository: &Path) -> Command {
    let mut git = Command::new("git");
    git.arg("-C").arg(repository).env("GIT_CONFIG_GLOBAL", "/dev/null");
    git.args(["-c", "user.name=Forge", "-c", "user.email=forge@example.com"]);
    git.args(["-c", "safe.directory=*"]);
    git
}

fn run(repository: &Path, arguments: &[&str]) -> String {
    let ran = git(repository).args(arguments).output().unwrap();
    assert!(ran.status.success(), "{ran:?}");
    String::from_utf8(ran.stdout).unwrap().trim().into()
}

pub(super) fn heads(repository: &Path) -> HashMap<String, String> {
    let format = "--format=%(refname:lstrip=2) %(objectname)";
    let listed = run(repository, &["for-each-ref", format, "refs/heads"]);
    listed
        .lines()
        .filter_map(|it| it.split_once(' '))
        .map(|it| (it.0.into(), it.1.into()))
        .collect()
}

/// It makes a merge commit, whatever the method.
pub(super) fn merge(repository: &Path, base: &str, head: &str) {
    let base = format!("refs/heads/{base}");
    let tree = run(repository, &["merge-tree", "--write-tree", &base, head]);
    let commit = run(repository, &["commit-tree", "-m", "Merge", "-p", &base, "-p", head, &tree]);
    run(repository, &["update-ref", &base, &commit]);
}

/// Answers a request of git's own protocol. `route` is what follows the repository's address.
pub(super) fn serve(repository: &Path, route: &str, request: &Parts, body: &[u8]) -> Response {
    let header = |name| request.headers.get(name).map_or("", |value| value.to_str().unwrap());
    let mut input = tempfile::tempfile().unwrap();
    input.write_all(body).and_then(|()| input.rewind()).unwrap();
    let mut backend = git(repository);
    backend.arg("http-backend").stdin(input).env("GIT_PROJECT_ROOT", repository).envs([
        ("GIT_HTTP_EXPORT_ALL", "1"),
        ("REMOTE_USER", "alice"),
        ("PATH_INFO", route),
        ("REQUEST_METHOD", request.method.as_str()),
        ("QUERY_STRING", request.uri.query().unwrap_or_default()),
        ("CONTENT_TYPE", header("content-type")),
        ("HTTP_CONTENT_ENCODING", header("content-encoding")),
    ]);
    let mut head = backend.output().unwrap().stdout;
    let body = head.split_off(head.windows(4).position(|it| it == b"\r\n\r\n").unwrap() + 4);
    let head = String::from_utf8(head).unwrap();
    let headers = head.lines().filter_map(|line| line.split_once(": "));
    let response = headers.fold(Response::builder(), |response, (name, value)| match name {
        "Status" => response.status(value.split(' ').next().unwrap()),
        _ => response.header(name, value),
    });
    response.body(body.into()).unwrap()
}
