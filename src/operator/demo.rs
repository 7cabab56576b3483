//! `ringclaw demo`. The story is built in, since `cargo install` installs programs only.

use std::os::unix::process::CommandExt;

use ringclaw::program::{self, Outcome};

pub(crate) fn run() -> Outcome {
    let failed = |why| format!("cannot run bash, which the demo needs: {why}");
    let mut bash = ringclaw_proxy::programs::command("bash").map_err(failed)?;
    bash.args(["-c", include_str!("demo.sh"), "demo"]).args(program::proxy()?.parent());
    Err(failed(bash.exec()).into())
}
