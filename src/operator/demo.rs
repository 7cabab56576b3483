//! `ringclaw demo`. The story is built in, since `cargo install` installs programs only.

use std::os::unix::process::CommandExt;
use std::process::Command;

use ringclaw::program::{self, Outcome};

pub(crate) fn run() -> Outcome {
    let mut bash = Command::new("bash");
    bash.args(["-c", include_str!("demo.sh"), "demo"]).args(program::proxy()?.parent());
    Err(format!("cannot run bash, which the demo needs: {}", bash.exec()).into())
}
