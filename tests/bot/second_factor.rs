//! Approving with a code. `oathtool` plays the authenticator app, and `zbarimg` its camera.

use std::io::{BufRead, BufReader, Write};
use std::process::{Command, Stdio};
use std::time::{Duration, SystemTime};

use nix::sys::signal::Signal;
use serde_json::json;

use super::{Host, Ran, finish};
use crate::support::{RINGCLAW, Suspend, eventually, has_backend, has_program, stdout};

/// The app on the operator's phone.
pub(super) struct Phone {
    secret: String,
}

impl Phone {
    /// The host's bot must have a clock that the test moves.
    pub(super) fn enrolled(host: &Host, flags: &[&str]) -> Option<Self> {
        (has_program("oathtool") && has_program("zbarimg")).then_some(())?;
        let (phone, ran) = Self::enroll(host, flags, |phone| phone.code(0));
        assert!(ran.ok, "{ran:?}");
        Some(phone)
    }

    fn enroll(host: &Host, flags: &[&str], answer: impl Fn(&Self) -> String) -> (Self, Ran) {
        let mut command = host.command(RINGCLAW, &[&["approval", "enroll"], flags].concat());
        let mut enrolling = command.stdin(Stdio::piped()).spawn().unwrap();
        let (mut screen, mut rows) =
            (BufReader::new(enrolling.stdout.as_mut().unwrap()).lines(), Vec::new());
        let address = loop {
            match screen.next().unwrap().unwrap() {
                line if line.starts_with("otpauth://") => break line,
                line => rows.extend(line.starts_with(' ').then_some(line)),
            }
        };
        assert_eq!(scan(host, &rows), address);
        let url = url::Url::parse(&address).unwrap();
        let phone =
            Self { secret: url.query_pairs().find(|it| it.0 == "secret").unwrap().1.into() };
        writeln!(enrolling.stdin.as_ref().unwrap(), "{}\r", answer(&phone)).unwrap();
        (phone, finish(enrolling))
    }

    fn code(&self, ahead: u64) -> String {
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs() + ahead;
        let ask = ["--totp", "--base32", "--now", &format!("@{now}"), &self.secret];
        stdout(Command::new("oathtool").args(ask)).trim().into()
    }

    /// Lets a minute pass, and gives the code that the app then shows.
    pub(super) fn next_code(&self, host: &Host) -> String {
        self.code(host.clock.as_ref().unwrap().pass_date(Duration::from_secs(60)))
    }
}

/// Each character of the screen is two modules, one above the other.
fn scan(host: &Host, rows: &[String]) -> String {
    let line = |row: &String, dark: [char; 2]| {
        let dots = row.chars().map(|it| if dark.contains(&it) { "1 1 1 1 " } else { "0 0 0 0 " });
        (String::from_iter(dots) + "\n").repeat(4)
    };
    let dots = String::from_iter(
        rows.iter().flat_map(|row| [line(row, ['█', '▀']), line(row, ['█', '▄'])]),
    );
    let size = format!("{} {}", rows[0].chars().count() * 4, rows.len() * 8);
    std::fs::write(host.path("screen.pbm"), format!("P1\n{size}\n{dots}")).unwrap();
    stdout(Command::new("zbarimg").args(["--quiet", "--raw"]).arg(host.path("screen.pbm")))
        .trim()
        .into()
}

impl Host {
    fn with_clock(settings: serde_json::Value) -> Self {
        let mut host = Self::new(settings);
        host.clock = Some(Suspend::new());
        host.start();
        host
    }

    /// Sends `/approve`, and lets its wait pass.
    pub(super) fn approve(&self, ids: &str, code: &str) -> Ran {
        let mut sending = self.spawn(&["chat", &format!("/approve {ids} {code}")]);
        let is_claimed = || {
            std::fs::read_to_string(self.path("spent-codes.json")).is_ok_and(|it| it.contains(code))
        };
        eventually("the bot has the code", || {
            is_claimed() || sending.try_wait().unwrap().is_some()
        });
        // This call is answered only after the claim, since the bot has one thread.
        self.json("approval");
        self.clock.as_ref().unwrap().pass(Duration::from_secs(10));
        finish(sending)
    }

    pub(super) fn is_granted(&self) -> bool {
        !self.json("status")["grant"].is_null()
    }
}

#[test]
fn a_code_approves_only_while_it_is_enrolled_for_that_kind() {
    let host = Host::with_clock(json!({}));
    let (id, shown) = host.challenged("/full-access grant 1h");
    assert!(!shown.contains("/approve") && !host.say("operator", "/help").contains("/approve"));
    host.run(&["chat", &format!("/deny {id}")]).failed_with("not accepted in chat");
    let Some(phone) = Phone::enrolled(&host, &[]) else { return };
    host.approve(&id, &phone.next_code(&host)).failed_with("may not approve grants");
    let (unconfirmed, ran) = Phone::enroll(&host, &["--for", "grants"], |_| "000000".into());
    assert!(!ran.ok && !host.approve(&id, &unconfirmed.next_code(&host)).ok && !host.is_granted());

    let phone = Phone::enrolled(&host, &["--for", "Hosts,grants"]).unwrap();
    let (other, shown) = host.challenged("/full-access grant 2h");
    assert!(shown.contains(&format!("/approve {other} CODE")), "{shown}");
    for seat in [&["--as", "owner"][..], &["--as", "guest"], &["--group"]] {
        let text = format!("/approve {id} {}", phone.next_code(&host));
        assert!(!host.run(&[&["chat"], seat, &[&text]].concat()).ok);
    }
    assert!(!host.run(&["chat", &format!("/approval {id} {}", phone.next_code(&host))]).ok);
    let told = host.run(&["chat", &format!("/deny {other}")]).err;
    (!told.contains("not granted")).then(|| host.hears("operator", "not granted"));
    host.approve(&other, &phone.next_code(&host)).failed_with("does not wait");
    assert!(!host.is_granted());
    assert!(host.approve(&id, &phone.next_code(&host)).ok && host.is_granted());
    let approved = host.audited("challenge_approved").remove(0);
    assert_eq!([&approved["by"], &approved["how"]], ["operator", "code"]);

    host.ok(&["revoke"]);
    host.ok(&["approval", "unenroll"]);
    host.approve(&host.challenge("1h"), &phone.next_code(&host))
        .failed_with("not accepted in chat");
    assert!(
        !host.read("log").contains(&phone.secret)
            && !host.read("audit.jsonl").contains(&phone.secret)
    );
}

#[test]
fn a_restart_forgets_no_spent_code_and_no_lock() {
    let mut host = Host::with_clock(json!({}));
    let Some(phone) = Phone::enrolled(&host, &["--for", "grants"]) else { return };
    let restart = |host: &mut Host| {
        host.signal(Signal::SIGKILL);
        host.start();
        host.challenge("1h")
    };
    let code = phone.next_code(&host);
    assert!(host.approve(&host.challenge("1h"), &code).ok);
    let id = restart(&mut host);
    host.approve(&id, &code).failed_with("two posts");
    for wrong in 1..=5 {
        let id = restart(&mut host);
        assert!(!host.approve(&id, &format!("00000{wrong}")).ok);
    }
    let id = restart(&mut host);
    host.approve(&id, &phone.next_code(&host)).failed_with("locked");
    std::fs::write(host.path("spent-codes.json"), "{").unwrap();
    let id = restart(&mut host);
    host.approve(&id, &phone.next_code(&host)).failed_with("locked");
    assert!(!host.is_granted() && host.audited("factor_locked").len() == 1);
    host.ok(&["approval", "unlock"]);
    assert!(host.approve(&id, &phone.next_code(&host)).ok && host.is_granted());
}

#[test]
fn a_code_that_is_used_again_later_ends_what_it_approved() {
    let host = Host::with_clock(json!({}));
    let Some(phone) = Phone::enrolled(&host, &["--for", "grants"]) else { return };
    let code = phone.next_code(&host);
    assert!(host.approve(&host.challenge("1h"), &code).ok && host.is_granted());
    assert!(!host.approve(&host.challenge("2h"), &code).ok && !host.is_granted());
}

#[test]
fn no_agent_reads_the_secret_or_passes_for_a_challenge() {
    let sandboxes = [json!({"mode": "all"}), json!({}), json!({"shield": false})];
    for sandbox in sandboxes.into_iter().filter(|_| has_backend("bubblewrap")) {
        let host = Host::running(json!({"sandbox": sandbox}));
        host.say("operator", "hello");
        let Some(phone) = Phone::enrolled(&host, &[]) else { return };
        let seen = host
            .say("operator", &format!("self read {}", host.path("second-factor.json").display()));
        assert_eq!(seen.contains(&phone.secret), sandbox["shield"] == false, "{seen}");

        let (id, real) = host.challenged("/full-access grant 1h");
        let echoed = host.say("operator", &format!("{real}\n/approve {id} CODE"));
        assert!(echoed.contains("Action: Grant"), "{echoed}");
        assert!(!echoed.contains("Pending approval") && !echoed.contains("/approve"), "{echoed}");
    }
}
