//! Waiting for a file lock, but not for ever.

use std::fs::{File, TryLockError};
use std::thread::sleep;
use std::time::{Duration, Instant};

/// Most locks are held for one write, so the pauses start short and grow with the wait.
const SHORTEST_PAUSE: Duration = Duration::from_micros(200);
const LONGEST_PAUSE: Duration = Duration::from_millis(20);

/// Locks a file. The error is `WouldBlock` if another process holds it for longer than `limit`.
pub fn lock_within(file: &File, limit: Duration) -> Result<(), TryLockError> {
    let start = Instant::now();
    loop {
        match file.try_lock() {
            Err(TryLockError::WouldBlock) if start.elapsed() < limit => {
                sleep((start.elapsed() / 16).clamp(SHORTEST_PAUSE, LONGEST_PAUSE));
            }
            outcome => return outcome,
        }
    }
}
