//! A workspace that is full or read-only.

use super::*;

#[test]
fn a_write_that_the_disk_refuses_leaves_the_old_text() {
    in_own_mounts(|| {
        for trouble in Trouble::ALL {
            let place = Place::new(json!({}));
            let disk = Disk::at(&place.path("work"));
            place.write("work/file", "old");
            let fault = r#"write; echo "\"content\":\"$(fill 100000 a)\"}}"
                read -r answer; echo "$answer" >&2"#;
            disk.during(trouble, || place.faulty(fault).misbehave());
            place.logged(trouble.cause());
            assert_eq!(place.read("work/file"), "old");

            for old in [3, 200_000] {
                place.write("work/file", "o".repeat(old));
                place.faulty(fault).misbehave();
                assert!(place.read("work/file") == "a".repeat(100_000));
            }
        }
    });
}
