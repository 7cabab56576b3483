//! Repositories and files that are out of the ordinary.

use super::*;

#[test]
fn an_empty_shallow_detached_or_linked_repository_works() {
    let again = "mv $PWD ../first && mkdir ../work && cd ../work";
    for shape in [
        "rm -rf .git src && git init -q".into(),
        "git switch -q --detach".into(),
        format!(
            "git commit -q --allow-empty -m 2 && {again} && git clone -q --depth 1 file://$PWD/../first ."
        ),
        format!("{again} && git clone -q --shared ../first ."),
        format!("{again} && git -C ../first worktree add -q $PWD"),
        "rm -rf .git && git init -q --object-format=sha256 && git add . \
         && git -c user.name=A -c user.email=a@b commit -qm first"
            .into(),
    ] {
        for (place, repository) in projects(json!({})) {
            repository.sh(&shape);
            let mut client = place.probe(SESSION);
            for text in ["1", "2"] {
                let heard = client.works(&format!("echo {text} > b"));
                assert_eq!(repository.on_branch("b").as_deref(), Some(text), "{shape}: {heard}");
            }
            repository.is_sound();
        }
    }
}

#[test]
fn a_subfolder_is_where_the_session_starts() {
    for (place, repository) in projects(json!({})) {
        let mut command = place.command(SESSION, PROBE);
        command.current_dir(place.path("work/src"));
        let mut client = Client::of(command, &place);
        client.cwd.push("src");
        client.opened().works("cp a b");
        assert_eq!(repository.on_branch("src/b").unwrap(), "one");
    }
}

#[test]
fn odd_file_names_arrive_as_they_are() {
    let make = r#"for n in -rf ':(top)x' 'a b' 'a\nb' '\377' '*' '"' 'é'; do echo > "./$(printf -- "$n")"; done"#;
    for (place, repository) in projects(json!({})) {
        place.probe(SESSION).works(make);
        let added = format!("git diff --name-only HEAD {} | wc -l", repository.branches()[0]);
        assert_eq!(repository.sh(&added), "8");
    }
}

#[test]
fn what_git_cannot_bring_over_is_named_and_the_rest_arrives() {
    for (place, repository) in projects(json!({})) {
        repository
            .sh("echo '*.bin filter=lfs' > .gitattributes && git add . && git commit -qm lfs");
        let heard = place.probe(SESSION).works("truncate -s 2G huge; git init -q own; echo 1 > b");
        for cause in ["Git LFS", "\"huge\" (over 100 MiB)", "\"own/\" (a repository of its own)"] {
            assert!(heard.contains(cause), "{heard}");
        }
        assert_eq!(
            (repository.on_branch("b").unwrap(), repository.on_branch("huge")),
            ("1".into(), None)
        );
        assert!(place.clones()[0].join("huge").exists());
    }
}

#[test]
fn outside_a_repository_a_branch_is_refused_with_the_fix() {
    for (place, repository) in projects(json!({})) {
        repository.sh("rm -rf .git");
        let mut client = place.start(SESSION, PROBE);
        assert_ne!(client.close(), Some(0));
        assert!(place.read("log").contains("run `git init` there"), "{}", place.read("log"));
    }
}
