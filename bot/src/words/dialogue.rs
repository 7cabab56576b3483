//! Questions to the person who sets RingClaw up.

use std::io;

use secrecy::SecretString;

pub trait Dialogue {
    fn tell(&mut self, text: &str) -> io::Result<()>;

    /// Gives a line without the spaces around it. The end of input is an error.
    fn ask(&mut self, question: &str) -> io::Result<String>;

    /// Like `ask`, without showing what is typed.
    fn ask_secret(&mut self, question: &str) -> io::Result<String>;
}

/// In each of these questions, Enter keeps the current value.
impl dyn Dialogue + '_ {
    pub(crate) fn text(&mut self, question: &str, default: &str) -> io::Result<String> {
        let hint = if default.is_empty() { String::new() } else { format!(" [{default}]") };
        let answer = self.ask(&format!("{question}{hint}"))?;
        Ok(if answer.is_empty() { default.into() } else { answer })
    }

    pub(crate) fn secret(
        &mut self,
        question: &str,
        known: Option<&SecretString>,
    ) -> io::Result<SecretString> {
        let hint = if known.is_some() { " [as before]" } else { "" };
        let answer = self.ask_secret(&format!("{question}{hint}"))?;
        Ok(known.filter(|_| answer.is_empty()).cloned().unwrap_or(answer.into()))
    }

    pub fn confirm(&mut self, question: &str, default: bool) -> io::Result<bool> {
        loop {
            match self.text(question, if default { "yes" } else { "no" })?.to_lowercase().as_str() {
                "y" | "yes" => return Ok(true),
                "n" | "no" => return Ok(false),
                _ => self.tell("Write yes or no.")?,
            }
        }
    }
}
