use std::fs;
use std::os::unix::fs::PermissionsExt;

use super::*;

#[derive(Debug, PartialEq, serde::Serialize, serde::Deserialize)]
struct Count {
    n: u32,
}

impl Versioned for Count {
    const VERSION: u32 = 1;
}

#[test]
fn each_damaged_file_is_kept_under_a_name_of_its_own() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("a");
    let texts = [("", "a.bad"), (r#"{"n":1}"#, "a.2.bad"), (r#"{"version":1}"#, "a.3.bad")];
    for (text, kept) in texts {
        fs::write(&path, text).unwrap();
        assert_eq!(read::<Count>(&path).unwrap(), None);
        assert_eq!(fs::read_to_string(folder.path().join(kept)).unwrap(), text);
    }
    fs::create_dir(&path).unwrap();
    assert_eq!(read::<Count>(&path).unwrap(), None);
    assert!(folder.path().join("a.4.bad").is_dir() && !path.exists());
}

#[tokio::test]
async fn the_last_save_wins_and_none_touches_a_newer_file() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("a");
    let (file, _) = Stored::open(path.clone());
    for save in Vec::from_iter((0..20).map(|n| file.save(&Count { n }))) {
        save.await.unwrap();
    }
    assert_eq!(read(&path).unwrap(), Some(Count { n: 19 }));
    assert_eq!(path.metadata().unwrap().permissions().mode() & 0o777, 0o600);

    fs::write(&path, r#"{"version":2}"#).unwrap();
    let (file, found) = Stored::open(path.clone());
    assert!(found.is_none() && file.save(&Count { n: 0 }).await.is_err());
    assert_eq!(fs::read_to_string(path).unwrap(), r#"{"version":2}"#);
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 1);
}
