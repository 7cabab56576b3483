//! A session's pull request: what is kept of it, when to look at it, and the words that go to and
//! come from its forge.

mod description;
mod feedback;
mod followed;
mod pace;

pub(crate) use self::description::Description;
pub(crate) use self::feedback::{Feedback, from_writers};
pub(crate) use self::followed::{Followed, Look, Reader, checks_in_words, reviews_in_words};
pub(crate) use self::pace::Pace;
