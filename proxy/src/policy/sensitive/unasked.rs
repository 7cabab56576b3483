//! The files that a shell, an editor, an agent, git or CI runs without being asked.

/// A folder with a `HEAD` can be a repository, and these decide what git runs in one.
pub const REPOSITORY_FILES: [&str; 4] = ["HEAD", "commondir", "config", "config.worktree"];

/// Files and folders, at any depth. A name has at most one slash.
const NAMES: [(Runs, &str); 4] = [
    (Runs::AsSettings, ".agents .husky .vscode .zed"),
    (
        Runs::Locally,
        ".envrc .autoenv .autoenv.zsh .mise.toml .mise.local.toml mise.toml mise.local.toml \
         .devcontainer .devcontainer.json .dir-locals.el .exrc .nvim.lua .nvimrc .lazy.lua .helix \
         .githooks .pre-commit-config.yaml .lefthook .lefthook.yml lefthook.yml lefthook.yaml \
         lefthook.toml lefthook-local.yml",
    ),
    (Runs::AsRepository, ".git"),
    (
        Runs::InCi,
        ".github/workflows .github/actions .forgejo/workflows .gitea/workflows .buildkite \
         .circleci .drone.yml .gitlab-ci.yml .travis.yml .woodpecker .woodpecker.yml \
         azure-pipelines.yml bitbucket-pipelines.yml Jenkinsfile",
    ),
];
/// Agents keep large trees under these names in their settings folders.
const BULK: [&[u8]; 2] = [b"node_modules", b"worktrees"];

/// How a file comes to run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Runs {
    /// An agent or an editor takes hooks, skills or MCP servers from it, so a guest's snapshot leaves it out.
    AsSettings,
    /// A shell, an editor or a manager of git hooks runs it on the user's machine.
    Locally,
    /// It is in git's own folder.
    AsRepository,
    InCi,
}

/// The list. [`crate::unasked`] gives it, with the names that the agents' profiles add.
#[derive(Hash)]
pub struct Unasked(Vec<(Runs, &'static str, &'static str)>);

impl Unasked {
    pub(crate) fn with(settings: impl Iterator<Item = &'static str>) -> Self {
        let listed = NAMES.iter().flat_map(|&(runs, names)| {
            names.split_ascii_whitespace().map(move |name| (runs, name))
        });
        let all =
            settings.map(|name| (Runs::AsSettings, name)).chain(listed).map(|(runs, name)| {
                let (outer, name) = name.split_once('/').unwrap_or(("", name));
                (runs, outer, name)
            });
        Self(all.collect())
    }

    /// The names of single files and folders that run in one of these ways.
    pub fn names(&self, ways: &[Runs]) -> impl Iterator<Item = &'static str> {
        let single =
            self.0.iter().filter(|(runs, outer, _)| ways.contains(runs) && outer.is_empty());
        single.map(|&(.., name)| name)
    }

    /// The same, with those that lie in a folder of a certain name, as paths.
    pub(crate) fn paths(&self, ways: &[Runs]) -> impl Iterator<Item = std::path::PathBuf> {
        let listed = self.0.iter().filter(|(runs, ..)| ways.contains(runs));
        listed.map(|(_, outer, name)| std::path::Path::new(outer).join(name))
    }

    /// How the file at this path, from the top of a checkout, runs unasked, if it does.
    pub fn runs(&self, path: &[u8]) -> Option<Runs> {
        let (mut runs, mut above) = (None, &b""[..]);
        for own in path.split(|&byte| byte == b'/') {
            let fits = |(_, outer, name): &&(Runs, &str, &str)| {
                is(own, name) && (outer.is_empty() || is(above, outer))
            };
            let inherited = runs.filter(|&runs| runs == Runs::InCi || !BULK.contains(&own));
            (runs, above) = (inherited.or(self.0.iter().find(fits).map(|it| it.0)), own);
        }
        runs
    }

    /// Whether a folder of this name has to be entered to find such files.
    pub fn leads_to_some(&self, name: &[u8]) -> bool {
        self.0.iter().any(|(_, outer, _)| is(name, outer))
    }

    /// Whether a path is git's own bookkeeping, which leaves out its config and its hooks.
    pub fn is_bookkeeping(path: &[u8]) -> bool {
        match path.split(|&byte| byte == b'/').skip_while(|name| name != b".git").nth(1) {
            None => false,
            Some(name) if is(name, "config") || is(name, "config.worktree") => false,
            Some(name) if is(name, "hooks") => path.ends_with(b".sample"),
            Some(_) => true,
        }
    }
}

/// A Mac's disk ignores case, so an editor there reads `.VSCode` too.
fn is(name: &[u8], known: &str) -> bool {
    name.eq_ignore_ascii_case(known.as_bytes())
}
