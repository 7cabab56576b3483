//! What a release stored still opens whole.
//!
//! A failure here is a loss for users, so mend the code and leave the stored homes as they are.
#![cfg(test)]

mod stored;
