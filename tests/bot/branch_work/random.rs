//! The agent and the user do random git work, and the bot meets `/undo`, `/new`, crashes and
//! `kill -9`. Plain git then checks what is left. `RINGCLAW_TEST_SEEDS=A..B` runs other seeds.

use super::*;

const STEPS: usize = 24;
/// `@` stands for a word that is written nowhere else. None of these destroys what was written unsaved.
const AGENTS_WORK: &[&str] = &[
    "echo @ > @",
    "echo @ >> src/a",
    "echo @ > @ && git add @ && git commit -qm @ @",
    "git switch -qc b@ && echo @ > @ && git add @ && git commit -qm @ @",
    "git switch -q main",
    "git switch -q --detach && echo @ > @",
    "echo @ >> src/a && git stash -q",
    "git stash apply",
    "git rebase main",
    "git merge --no-edit main",
    "git cherry-pick main",
    "sed -i '/^[<=>]\\{7\\}/d' src/a && git add src/a && { GIT_EDITOR=true git rebase --continue || git commit -q --no-edit; }",
    "git reset -q HEAD~",
    "git reset -q --hard main",
    "git worktree add -q --detach w@ && echo @ > w@/@",
    "git init -q n@ && echo @ > n@/@",
    "echo @ >> .env",
    "git commit -qam @",
];
const USERS_WORK: &[&str] = &[
    "echo @ >> src/a && git commit -qam @",
    "echo @ > @ && git add @ && git commit -q --amend -m @",
    "git branch u@ && git tag t@",
    "git reflog expire --expire=now --all && git gc -q --prune=now",
    "echo @ >> src/a && git stash -q",
];

struct Run {
    project: Project,
    /// The words that the agent has written, as its own output has shown.
    written: Vec<String>,
    history: String,
}

#[test]
fn no_content_is_lost_no_marker_lands_and_each_reply_is_true() {
    let seeds = std::env::var("RINGCLAW_TEST_SEEDS").unwrap_or("1..4".into());
    let (first, end) = seeds.split_once("..").unwrap();
    for seed in first.parse::<u64>().unwrap()..end.parse().unwrap() {
        let Some(project) = Project::new(json!({})) else { return };
        let mut run = Run { project, written: Vec::new(), history: format!("seed {seed}") };
        let mut random = fastrand::Rng::with_seed(seed);
        for step in 0..STEPS {
            run.step(&mut random, &format!("W{step}X"));
            run.check();
        }
    }
}

impl Run {
    fn step(&mut self, random: &mut fastrand::Rng, word: &str) {
        let work = random.choice(AGENTS_WORK).unwrap().replace('@', word);
        match random.u8(..20) {
            0..3 => {
                let work = random.choice(USERS_WORK).unwrap().replace('@', word);
                self.history += &format!("\nuser: {work}");
                self.project.repository.sh(&work);
            }
            3..5 => self.command("/undo"),
            5 => self.command("/redo"),
            6 => self.command("/new"),
            7 => self.turn(&work, word, "\ncrash"),
            8 => self.kill_in_turn(&work, word),
            _ => self.turn(&work, word, ""),
        }
    }

    fn command(&mut self, command: &str) {
        let said = self.project.command(command);
        self.history += &format!("\n{command}: {said}");
        assert!(!said.contains("did not finish"), "{}", self.history);
        if let Some((name, rest)) = said.lines().find_map(|line| line.split_once(" is at ")) {
            assert!(
                self.tip(name).unwrap().starts_with(rest.trim_end_matches('.')),
                "{}",
                self.history
            );
        }
    }

    fn turn(&mut self, work: &str, word: &str, ending: &str) {
        // The first turn brings over whatever a crash has left, and may follow the base.
        self.project.hear("true");
        let name = self.current_branch();
        let listed = self.project.host.json("branches");
        let store =
            listed.as_array().unwrap().iter().find(|it| it["branch"] == *name).unwrap()["store"]
                .as_str()
                .unwrap();
        // Until the branch has a commit, the record says where it starts.
        let record: serde_json::Value =
            serde_json::from_slice(&std::fs::read(format!("{store}/../work.json")).unwrap())
                .unwrap();
        let before = self.tip(&name).or(record["now"]["tip"].as_str().map(String::from));
        let said = self.project.command(&format!(
            "self run {work}; grep -rqs --exclude-dir=.git {word} . && echo HAS$((1+1)){ending}"
        ));
        self.history += &format!("\nagent: {said}");
        assert!(
            !said.contains("cannot be kept up") && !said.contains("mend its clone"),
            "{}",
            self.history
        );
        self.written.extend(said.contains("HAS2").then(|| word.into()));

        let claimed =
            said.split_once("Changed ").map_or("0", |(_, rest)| rest.split(' ').next().unwrap());
        let count = |after| {
            Repository(store.into()).sh(&format!(
                "git diff --no-renames --name-only {} {after} | wc -l",
                before.unwrap()
            ))
        };
        assert_eq!(claimed, self.tip(&name).map_or("0".into(), count), "{}", self.history);
        let is_on_branch = self.project.repository.tries(&format!("git grep -q {word} {name} --"));
        if said.contains("HAS2") && !is_on_branch && !work.contains(".env") {
            assert!(said.contains("Not on "), "{}", self.history);
        }
    }

    fn kill_in_turn(&mut self, work: &str, word: &str) {
        self.project.hear("true");
        let listed = self.project.host.json("branches");
        let open = listed.as_array().unwrap().iter().find(|it| it["ended"] == false).unwrap();
        let clone = Repository(open["clone"].as_str().unwrap().into());
        let turn = self
            .project
            .host
            .spawn(&["chat", &format!("self run {work}; touch .git/done{word}\nhang")]);
        eventually("the agent has done its work", || {
            clone.0.join(format!(".git/done{word}")).exists()
        });
        self.written.extend(
            clone.tries(&format!("grep -rqs --exclude-dir=.git {word} .")).then(|| word.into()),
        );
        let policy = format!("ringclaw-proxy --policy {}", self.project.host.path("run").display());
        clone.tries(&format!("pkill -9 -f '[/]{policy}'"));
        self.project.host.signal(Signal::SIGKILL);
        crate::bot::finish(turn);
        self.project.host.start();
        self.history += &format!("\nkilled in: {work}");
    }

    fn current_branch(&self) -> String {
        self.project
            .command("/status")
            .lines()
            .find_map(|line| line.strip_prefix("Branch: "))
            .unwrap()
            .into()
    }

    fn tip(&self, name: &str) -> Option<String> {
        let ask = format!("git rev-parse -q --verify refs/heads/{name}");
        self.project.repository.tries(&ask).then(|| self.project.repository.sh(&ask))
    }

    fn check(&mut self) {
        let Project { repository, host, .. } = &self.project;
        for branch in repository.branches() {
            assert!(
                !repository.tries(&format!("git grep -q '^<<<<<<< ' {branch} --")),
                "{}",
                self.history
            );
        }
        repository.sh("git fsck --full");
        // The user's repository and the stores count with all that their refs reach, and clones as they are.
        let everything = repository.sh(&format!(
            "git log --all -p --format=; for it in {}/*; do git -C $it/saved.git log --all -m -p --format=; \
             grep -rhs --exclude-dir=.git W $it/work; done; true",
            host.path("branches").display()
        ));
        for word in &self.written {
            assert!(everything.contains(word), "{word} is lost: {}", self.history);
        }
    }
}
