//! `/get`.

use crate::channels::Post;
use crate::files::{Dispatch, Wanted};

pub(crate) async fn get(path: &str, dispatch: &Dispatch) -> Post {
    match dispatch.send_path(path, Wanted::BySender).await {
        Ok(name) => Post::plain(format!("Sent {name}.")),
        Err(why) => Post::failure(format!("Not sent: {why}.")),
    }
}
