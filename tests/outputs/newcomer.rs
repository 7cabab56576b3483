//! A user whose home, PATH and variables are the same on every machine.

use std::fs::{self, File};
use std::os::unix::fs::symlink;
use std::path::PathBuf;
use std::process::{Child, Command};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use crate::repository::Repository;
use crate::support::{AGENT, BOT, PROXY, READY, RINGCLAW, eventually, has_backend, stdout, tapes};

pub(super) struct Newcomer {
    home: PathBuf,
    bot: Option<Child>,
    _folder: tempfile::TempDir,
}

impl Newcomer {
    /// The user has a repository, an agent and a key. The outputs name both native backends.
    pub(super) fn new() -> Option<Self> {
        (has_backend("bubblewrap") && has_backend("landlock")).then_some(())?;
        // Where the home lies decides what else a sandbox is given, so TMPDIR is not asked.
        let folder = tempfile::tempdir_in("/tmp").unwrap();
        let home = folder.path().canonicalize().unwrap();
        let project = Repository::new(&home.join("project"));
        fs::create_dir(home.join("bin")).unwrap();
        for name in ["bwrap", "git", "sed", "sh", "true"] {
            let path = std::env::var_os("PATH").unwrap();
            let found = std::env::split_paths(&path).map(|it| it.join(name)).find(|it| it.exists());
            symlink(found.unwrap(), home.join("bin").join(name)).unwrap();
        }
        // The shell writes it, since a file that we wrote could still be open in another test's fork.
        let install = "cd ../bin && printf %s \"$AGENT\" > claude-agent-acp && chmod 755 claude-*";
        stdout(project.command(install).env("AGENT", AGENT));
        fs::write(home.join("enter"), "\n".repeat(20)).unwrap();
        Some(Self { home, bot: None, _folder: folder })
    }

    fn command(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        command.env_clear().envs(tapes()).current_dir(self.home.join("project"));
        command.env("HOME", &self.home).env("PATH", self.home.join("bin"));
        command.env("ANTHROPIC_API_KEY", "a-dummy-key");
        command
    }

    /// Presses Enter at every question, and gives all that was printed.
    pub(super) fn run(&self, args: &[&str]) -> String {
        let enter = File::open(self.home.join("enter")).unwrap();
        let ran = self.command(RINGCLAW).args(args).stdin(enter).output().unwrap();
        let text = String::from_utf8([ran.stdout, ran.stderr].concat()).unwrap();
        format!("{}[{}]", self.without_the_machine(&text), ran.status)
    }

    /// Drops what /etc holds, and whether the kernel lets sandboxes nest, and fixes the other names.
    fn without_the_machine(&self, text: &str) -> String {
        let proxy = fs::canonicalize(PROXY).unwrap();
        let text = text.replace(proxy.to_str().unwrap(), "/usr/bin/ringclaw-proxy");
        let text = text.replace(self.home.to_str().unwrap(), "/home/user");
        let (mut lines, mut kept) = (text.split_inclusive('\n'), String::new());
        while let Some(line) = lines.next() {
            if line.contains("allows no nesting here") {
                lines.next();
            } else if let Some((start, rest)) = line.split_once("/mirrors/") {
                kept += &format!("{start}/mirrors/[hash]/{}", rest.split_once('/').unwrap().1);
            } else if line.starts_with("Branch: ringclaw/") {
                kept += "Branch: ringclaw/[random]\n";
            } else if !(line.contains("(toolchain")
                && ["  /etc/", "pip.conf"].iter().any(|it| line.contains(it)))
            {
                kept += line;
            }
        }
        kept.replace("What is not enforced\n\n", "")
    }

    pub(super) fn start_bot(&mut self) {
        let (config, log) = (self.home.join(".ringclaw/config.json"), self.home.join("log"));
        let any_port = fs::read_to_string(&config).unwrap().replacen('{', "{\"api_addr\": 0,", 1);
        fs::write(config, any_port).unwrap();
        self.bot = Some(self.command(BOT).stderr(File::create(&log).unwrap()).spawn().unwrap());
        eventually("the bot is ready", || fs::read_to_string(&log).unwrap().contains(READY));
    }
}

impl Drop for Newcomer {
    fn drop(&mut self) {
        if let Some(bot) = &mut self.bot {
            _ = kill(Pid::from_raw(bot.id().cast_signed()), Signal::SIGTERM);
            _ = bot.wait();
        }
    }
}
