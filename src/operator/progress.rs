//! Shows on a terminal that slow work goes on.

use std::io::{self, IsTerminal, Write};
use std::pin::pin;
use std::time::{Duration, Instant};

use tokio::time::timeout;

/// Counts the seconds on one line, which is gone once `work` is done.
pub(super) async fn during<T>(doing: &str, work: impl Future<Output = T>) -> T {
    let (mut work, began) = (pin!(work), Instant::now());
    loop {
        match timeout(Duration::from_secs(1), &mut work).await {
            Ok(done) => {
                clear();
                return done;
            }
            Err(_) => show(&format!("{doing}… ({} s)", began.elapsed().as_secs())),
        }
    }
}

/// Makes room for a line that stays.
pub(super) fn clear() {
    show("");
}

fn show(line: &str) {
    if io::stderr().is_terminal() && std::env::var_os("TERM").is_none_or(|kind| kind != "dumb") {
        _ = write!(io::stderr(), "\x1b[K{line}\r");
    }
}
