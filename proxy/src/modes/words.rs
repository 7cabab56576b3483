//! What the name of a mode or an option says of it, for an agent whose profile does not.

const RESTRICTED: &str = "plan spec read readonly safe";
/// A hyphen joins words that must follow each other.
const FULL_ACCESS: &str = "full fullaccess yolo bypass danger dangerous dangerously unsafe \
    unrestricted skip autopilot autonomous unattended autoapprove auto-approve auto-high allowall \
    allow-all approve-all accept-all trust-all always-allow always-approve never-ask no-confirm";

/// The words of an id and a name, `inCamelCase` too, each between hyphens.
pub(super) struct Words(String);

impl Words {
    pub(super) fn of(id: &str, name: &str) -> Self {
        let (mut words, mut after_lower) = (String::from("-"), false);
        for letter in id.chars().chain([' ']).chain(name.chars()).chain([' ']) {
            let is_new = !letter.is_alphanumeric() || (after_lower && letter.is_uppercase());
            if is_new && !words.ends_with('-') {
                words.push('-');
            }
            after_lower = letter.is_lowercase();
            words.extend(letter.is_alphanumeric().then(|| letter.to_ascii_lowercase()));
        }
        Self(words)
    }

    pub(super) fn say_restricted(&self) -> bool {
        self.say(RESTRICTED) && !self.say("write")
    }

    pub(super) fn say_full_access(&self) -> bool {
        self.say(FULL_ACCESS)
    }

    fn say(&self, phrases: &str) -> bool {
        phrases.split_whitespace().any(|phrase| self.0.contains(&format!("-{phrase}-")))
    }
}
