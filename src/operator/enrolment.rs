//! Enrols an authenticator app, for `ringclaw approval enroll` and the setup.

use std::io::{self, IsTerminal, Write};

use ringclaw_bot::host::second_factor::{Kind, Offer};
use ringclaw_proxy::Home;

use super::print;

pub(super) fn enroll(home: &Home, kinds: &[Kind]) -> io::Result<()> {
    let (offer, mut screen) = (Offer::new(kinds)?, io::stdout());
    print("Scan this with your authenticator app, or give it the address below.\n")?;
    // Black on white, whatever the terminal's own colours are.
    let (on, off) = if screen.is_terminal() { ("\x1b[30;107m", "\x1b[0m") } else { ("", "") };
    offer.qr_code()?.lines().try_for_each(|line| writeln!(screen, "{on}{line}{off}"))?;
    print(format!("\n{}\n", offer.address()))?;
    write!(screen, "The code that it shows: ").and_then(|()| screen.flush())?;
    let typed = io::stdin().lines().next().transpose()?.unwrap_or_default();
    print(offer.confirm(home, &typed)?)
}
