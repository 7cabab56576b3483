//! What an agent leaves in its workspace for the bot to trip over.

use super::*;

/// In the user's checkout, and on a branch under each backend.
fn projects() -> impl Iterator<Item = Project> {
    let on_branch = ["bubblewrap", "landlock"].map(|backend| Project::under(backend, json!({})));
    Project::in_place().into_iter().chain(on_branch.into_iter().flatten())
}

#[test]
fn diff_and_undo_run_nothing_that_the_agent_plants() {
    for project in projects() {
        // Only outside the sandbox is there a folder to leave this mark in.
        let mark = project.host.path("ran");
        let plant = format!(
            "printf '#!/bin/sh\\ntouch {} 2>/dev/null; cat' > run && chmod +x run \
             && git init -q nested && for r in . nested; do mkdir -p $r/.git/hooks \
             && for h in post-checkout post-index-change reference-transaction; \
             do cp run $r/.git/hooks/$h; done && echo '* filter=x diff=x' > $r/.gitattributes \
             && for k in filter.x.clean filter.x.smudge diff.x.textconv; \
             do git -C $r config $k ./run; done; done; echo two > src/a; mkfifo pipe",
            mark.display()
        );
        let is_in_place = !project.host.read("config.json").contains("\"branch\"");
        assert_eq!(project.turn(&plant).contains("`nested/.git/hooks/post-checkout`"), is_in_place);
        for command in ["/diff", "/diff all", "/undo yes", "/redo"] {
            assert!(project.send(command).contains("src/a"), "{command}");
        }
        assert!(!mark.exists());

        let clone = project.host.json("branches")[0]["clone"].as_str().map(PathBuf::from);
        Repository(clone.unwrap_or(project.repository.0.clone()))
            .tries("git add --renormalize src/a");
        assert!(mark.exists());
    }
}

#[test]
fn diff_and_undo_follow_no_link_out() {
    for project in projects() {
        let outside = project.folder.path().join("outside");
        fs::create_dir(&outside).unwrap();
        fs::write(outside.join("b"), "PRIVATE").unwrap();
        let is_untouched = || {
            fs::read_dir(&outside).unwrap().count() == 1
                && fs::read_to_string(outside.join("b")).unwrap() == "PRIVATE"
        };
        let swap = format!("rm -rf src && ln -s {0} src && ln -s {0}/b file", outside.display());
        project.turn(&swap);
        let diff = project.send("/diff");
        assert!(diff.contains("(a link)") && !diff.contains("PRIVATE"), "{diff}");
        let undone = "Put back 1 file: `src/a`. Removed 2 files: `file`, `src`.";
        assert!(project.send("/undo yes").contains(undone) && is_untouched());

        // A process that outlives the turn can put the link there afterwards.
        project.turn("rm src/a && printf PRIVATE > src/b");
        let clone = project.host.json("branches")[0]["clone"].as_str().map(PathBuf::from);
        let is_on_branch = clone.is_some();
        let checkout = Repository(clone.unwrap_or(project.repository.0.clone()));
        checkout.sh(&swap);
        let undone = project.send("/undo yes");
        if is_on_branch {
            // The clone follows before its next turn.
            assert!(project.send("self run cat src/a").contains("one") && is_untouched());
            continue;
        }
        assert!(undone.contains("`src/a` (changed since)") && is_untouched());
        checkout.sh("rm src/b");
        assert!(!outside.join("b").exists());
    }
}
