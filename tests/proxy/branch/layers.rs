//! Carried folders as a user meets them who is not root: shared, and yet each session's own.

use std::os::unix::fs::MetadataExt;
use std::os::unix::process::CommandExt;
use std::path::Path;

use super::*;
use crate::support::native_backends;

const NOBODY: u32 = 65534;
/// Makes a folder too large to be simply copied.
const FILL: &str = "fill() { mkdir -p $1; for n in $(seq 120); do echo $n > $1/$n; done; }";
const PACKAGES: &str =
    "for p in a b c; do fill node_modules/$p/lib; done; ln -s a node_modules/link";

struct Project {
    place: Place,
    /// The folders of the package managers.
    tools: Vec<PathBuf>,
}

impl Project {
    fn new(backend: &str, programs: &[&str], script: &str) -> Option<Self> {
        programs.iter().chain(&["git"]).all(|it| has_program(it)).then_some(())?;
        let found = |name| stdout(Command::new("sh").args(["-c", &format!("command -v {name}")]));
        let found = Vec::from_iter(programs.iter().map(|it| PathBuf::from(found(it).trim())));
        let tools = Vec::from_iter(found.iter().map(|it| it.parent().unwrap().to_owned()));
        let installs = found.iter().map(|it| it.canonicalize().unwrap());
        let installs = installs.map(|it| it.ancestors().nth(2).unwrap().to_owned());
        let shown = installs.chain(tools.clone()).filter(|it| !it.starts_with("/usr"));
        let sandbox = json!({"mode": "all", "workspaceAccess": "branch", "preset": "dev", "readPaths": Vec::from_iter(shown)});
        let place = with(backend, sandbox);
        Repository::new(&place.path("work"));
        // Root's build may be where no other user can look.
        ["home", "bin"].iter().for_each(|it| fs::create_dir_all(place.path(it)).unwrap());
        for (program, name) in [(PROXY, "bin/ringclaw-proxy"), (RINGCLAW, "bin/ringclaw")] {
            stdout(Command::new("cp").arg(program).arg(place.path(name)));
        }
        if nix::unistd::geteuid().is_root() {
            stdout(
                Command::new("chown")
                    .args(["-R", &format!("{NOBODY}:{NOBODY}")])
                    .arg(place.path("")),
            );
        }
        let project = Self { place, tools };
        project.sh(script);
        Some(project)
    }

    fn each(programs: &'static [&str], script: &'static str) -> impl Iterator<Item = Self> {
        native_backends().filter_map(move |backend| Self::new(backend, programs, script))
    }

    fn mounted(script: &str) -> Option<Self> {
        native_backends().find(|it| *it == "bubblewrap").and_then(|it| Self::new(it, &[], script))
    }

    /// The user's shell has the project's `.venv` active.
    fn command(&self, program: impl AsRef<Path>) -> Command {
        let (place, mut command) = (&self.place, Command::new(program.as_ref()));
        let own = ["work/.venv/bin", "bin"].map(|it| place.path(it));
        let path =
            own.into_iter().chain(self.tools.clone()).chain(["/usr/bin", "/bin"].map(Into::into));
        command.env_clear().env("PATH", std::env::join_paths(path).unwrap());
        for (name, folder) in
            [("HOME", "home"), ("RINGCLAW_HOME", "ringclaw"), ("VIRTUAL_ENV", "work/.venv")]
        {
            command.env(name, place.path(folder));
        }
        if nix::unistd::geteuid().is_root() {
            command.uid(NOBODY).gid(NOBODY);
        }
        command.current_dir(place.path("work"));
        command
    }

    #[track_caller]
    fn sh(&self, script: &str) -> String {
        stdout(self.command("/bin/sh").args(["-ec", &format!("{FILL}; {script}")])).trim().into()
    }

    fn session(&self, flags: &[&str]) -> Client {
        let mut proxy = self.command(self.place.path("bin/ringclaw-proxy"));
        proxy.args(flags).args(["--", "ringclaw", "probe-agent"]);
        proxy.stdin(Stdio::piped()).stdout(Stdio::piped());
        Client::of(proxy, &self.place).opened()
    }

    fn frozen(&self) -> Vec<PathBuf> {
        let all = fs::read_dir(self.place.path("ringclaw/frozen")).into_iter().flatten();
        all.map(|it| it.unwrap().path().join("layer")).filter(|it| it.is_dir()).collect()
    }
}

impl Client {
    #[track_caller]
    fn passes(&mut self, script: &str) {
        let seen = self.works(&format!("(set -ex; {script}) 2>&1; echo STATUS=$?"));
        assert!(seen.contains("STATUS=0"), "{seen}");
    }
}

#[test]
fn a_package_from_git_comes_without_the_login_that_fetched_it() {
    let install = |name: &str, login: &str| {
        format!(
            "git init -q node_modules/{name}; echo CODE > node_modules/{name}/index.js; \
             git -C node_modules/{name} remote add origin https://{login}@example.invalid/a"
        )
    };
    let packages = [PACKAGES, &install("private", "me:CANARY"), &install("public", "me")].join(";");
    let Some(project) = Project::mounted(&packages) else { return };
    let mut session = project.session(SESSION);
    let heard = session.works("cat node_modules/*/index.js node_modules/*/.git/config");
    assert!(heard.contains("looks secret") && heard.contains("me@example"), "{heard}");
    assert!(heard.matches("CODE").count() == 2 && !heard.contains("CANARY"), "{heard}");
    project.sh("grep CANARY node_modules/private/.git/config");
}

#[test]
fn an_environments_start_up_script_and_a_packages_address_come_only_without_a_secret() {
    let environment = |name: &str, variable: &str, login: &str| {
        format!(
            r#"python3 -m venv --without-pip {name}; cd {name}/lib/*/site-packages; mkdir a.dist-info
            echo 'import os; os.environ["{variable}"] = "CANARY-{name}"' > sitecustomize.py
            echo '{{"url": "https://{login}@example.invalid/a"}}' > a.dist-info/direct_url.json
            python3 -m compileall -q .; cd -; echo '*' > {name}/.gitignore"#
        )
    };
    let both = [
        environment("venv", "DB_PASSWORD", "me:CANARY-venv"),
        environment(".venv", "GREETING", "me"),
    ];
    let Some(project) = Project::mounted(&both.join("\n")) else { return };
    let heard = project.session(SESSION).works("grep -rahoE 'CANARY-.?venv|me@' venv .venv");
    assert!(heard.contains("CANARY-.venv") && heard.contains("me@"), "{heard}");
    assert!(heard.contains("looks secret") && !heard.contains("CANARY-venv"), "{heard}");
}

#[test]
fn sessions_share_a_frozen_copy_and_keep_theirs_when_the_users_changes() {
    let Some(project) =
        Project::mounted(&format!("{PACKAGES}; echo _auth=CANARYq7Zp > node_modules/.npmrc"))
    else {
        return;
    };
    let (mut first, mut second) = (project.session(SESSION), project.session(OTHER_SESSION));
    first.passes("echo MINE > node_modules/a/lib/1; rm -r node_modules/b; echo > kept");
    let heard = second.works("cat node_modules/.npmrc");
    assert!(heard.contains("looks secret") && !heard.contains("CANARY"), "{heard}");
    second.passes("grep -x 1 node_modules/link/lib/1; test -d node_modules/b");
    assert_eq!(project.sh("cat node_modules/a/lib/1 node_modules/b/lib/2"), "1\n2");
    assert_eq!(
        (project.frozen().len(), project.sh("grep -rl CANARY ../ringclaw || true")),
        (1, "".into())
    );
    assert!(project.place.clones().iter().all(|it| !it.join("node_modules/c").exists()));

    // An edit in place changes neither a folder's time nor this file's size.
    project.sh("echo 9 > node_modules/c/lib/1");
    project
        .session(&SESSION[..1])
        .passes("grep -x 9 node_modules/c/lib/1; test ! -e node_modules/.npmrc");
    let inodes = project.frozen().into_iter().map(|it| it.join("node_modules/c/lib/2"));
    let inodes = Vec::from_iter(inodes.map(|it| it.metadata().unwrap().ino()));
    assert_eq!(inodes, [inodes[0]; 2]);
    first.close();
    second.close();
    let mut first = project.session(SESSION);
    first.passes(
        "grep -x 1 node_modules/c/lib/1; grep MINE node_modules/a/lib/1; test ! -e node_modules/b",
    );
    project.sh("ringclaw branches --prune");
    assert_eq!(project.frozen().len(), 2);
    first.close();
    project.sh("ringclaw branches --prune");
    assert_eq!(project.frozen().len(), 1);
    project.sh("ringclaw branches --prune --force");
    assert_eq!((project.frozen(), project.place.clones()), Default::default());
}

#[test]
fn the_user_can_measure_and_remove_a_home_with_a_layered_clone() {
    let Some(project) = Project::mounted(PACKAGES) else { return };
    let mut client = project.session(SESSION);
    client.passes("rm node_modules/a/lib/1; echo 2 >> node_modules/b/lib/1; echo > kept");
    client.close();
    assert_eq!(project.frozen().len(), 1);
    project.sh("du -s ../ringclaw; rm -rf ../ringclaw");
    assert!(!project.place.path("ringclaw").exists());
}

#[test]
fn a_frozen_folder_can_be_renamed_and_replaced() {
    let script = "for p in a b c; do fill node_modules/$p/lib; done; fill src/node_modules";
    for project in Project::each(&[], script) {
        let mut client = project.session(SESSION);
        // Unlike `mv`, neither of these copies a folder that it cannot rename.
        client.passes(
            "perl -e 'rename q(node_modules/a), q(node_modules/z) or die $!'; git mv src lib; \
             test ! -e node_modules/a; test ! -e src; grep 7 node_modules/z/lib/7 lib/node_modules/7",
        );
        client.passes("test $(find node_modules -type f | wc -l) = 360; rm -rf node_modules; mkdir node_modules");
        client.close();
        project
            .session(SESSION)
            .passes("test -z \"$(ls -A node_modules)\"; grep 7 lib/node_modules/7");
        assert_eq!(
            project.sh("git ls-tree -r --name-only $(git branch --list 'ringclaw/*')"),
            ".gitignore\nlib/a"
        );
    }
}

#[test]
fn a_layered_clone_holds_the_same_under_a_backend_that_cannot_mount() {
    let Some(project) = Project::mounted(PACKAGES).filter(|_| native_backends().count() > 1) else {
        return;
    };
    let list = "find node_modules -printf '%p %y %l\\n' -type f -exec cat {} + | sort | cksum";
    project.session(SESSION).passes(&format!(
        "cd node_modules; rm -r a/lib/1 b c; mkdir c; echo new | tee c/new a/lib/2; cd ..; {list} > sum"
    ));
    project.sh("sed -i s/bubblewrap/landlock/ ../ringclaw/config.json");
    project.session(SESSION).passes(&format!("{list} | cmp - sum"));
    // From then on it is a plain copy, as the clones of earlier releases are.
    project.sh("sed -i s/landlock/bubblewrap/ ../ringclaw/config.json; rm -r ../ringclaw/frozen ../ringclaw/branches/*/carried.json");
    project.session(SESSION).passes(&format!("{list} | cmp - sum"));
}

#[test]
fn what_the_host_writes_in_a_layered_clone_shows_in_the_sandbox() {
    let Some(project) =
        Project::mounted(&format!("{PACKAGES}; echo .mcp.json >> .git/info/exclude"))
    else {
        return;
    };
    let mut clients = [SESSION, &OTHER_SESSION[1..]].map(|flags| project.session(flags));
    clients.iter_mut().for_each(|it| it.passes("test ! -e .mcp.json; test ! -e new; cat src/a"));
    for word in ["FIRST", "SECOND"] {
        project.sh(&format!("echo '[\"{word}\"]' > .mcp.json; echo {word} | tee new src/a; git add .; git commit -qm a"));
        let script = format!(
            "for f in .mcp.json new src/a; do grep {word} $f; done; grep 5 node_modules/a/lib/5"
        );
        clients.iter_mut().for_each(|it| it.passes(&script));
    }
    let [writer, reader] = &mut clients;
    writer.passes("touch node_modules/a/x");
    reader.passes("if touch node_modules/a/x; then false; fi");
}

/// Two versions of one package, and another, as files of the project.
macro_rules! node {
    ($install:literal) => {
        concat!(
            r#"for p in dep-1 dep-2 more-1; do fill package/lib; echo "console.log('$p')" > package/index.js
               echo "{\"name\": \"${p%-*}\", \"version\": \"${p#*-}.0.0\"}" > package/package.json
               tar -czf $p.tgz package; rm -r package; done; echo '{}' > package.json; "#,
            $install,
            "; git add .; git commit -qm a"
        )
    };
}

#[test]
fn npm_upgrades_and_installs_anew_in_a_carried_folder() {
    for project in Project::each(&["npm", "node"], node!("npm install --offline ./dep-1.tgz")) {
        let (mut first, mut second) = (project.session(SESSION), project.session(OTHER_SESSION));
        first.passes("npm install --offline ./dep-2.tgz; node node_modules/dep | grep dep-2");
        second
            .passes("rm -rf node_modules && npm ci --offline; node node_modules/dep | grep dep-1");
        assert_eq!(project.sh("node node_modules/dep"), "dep-1");
    }
}

#[test]
fn pnpm_adds_to_a_carried_folder() {
    for project in Project::each(&["pnpm", "node"], node!("pnpm add --offline ./dep-1.tgz")) {
        project.session(SESSION).passes(
            "pnpm add --offline ./more-1.tgz; node node_modules/more | grep more-1; node node_modules/dep | grep dep-1",
        );
        project.sh("test ! -e node_modules/more; pnpm add --offline ./dep-2.tgz");
    }
}

#[test]
fn an_active_environments_script_runs_the_clones_code() {
    // This backend builds an editable wheel with no network.
    let script = r#"mkdir tool; echo 'def main(): print("USERS")' > tool/__init__.py
        printf '[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]\n' > pyproject.toml
        cat > backend.py <<END
import os, zipfile
def build_editable(folder, *_, **__):
    files = {"METADATA": "Metadata-Version: 2.1\nName: tool\nVersion: 1", "RECORD": "",
        "WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true", "entry_points.txt": "[console_scripts]\ntool = tool:main"}
    with zipfile.ZipFile(folder + "/tool-1-py3-none-any.whl", "w") as wheel:
        wheel.writestr("tool.pth", os.getcwd())
        for name, text in files.items(): wheel.writestr("tool-1.dist-info/" + name, text)
    return "tool-1-py3-none-any.whl"
END
        printf '.venv\n__pycache__\n' >> .gitignore; git add .; git commit -qm a
        python3 -m venv .venv; pip install --quiet --no-index -e ."#;
    for project in Project::each(&["uv"], script) {
        let mut client = project.session(SESSION);
        client.passes("sed -i s/USERS/AGENT/ tool/__init__.py; test $VIRTUAL_ENV = $PWD/.venv; cd /; tool | grep AGENT");
        client.passes("uv venv --offline --clear --python /usr/bin/python3; test ! -e .venv/bin/tool; uv pip install --offline -e .; tool | grep AGENT");
        assert_eq!(project.sh("tool"), "USERS");
    }
}
