//! Who is who: our own extension, and the directory.

use reqwest::Method;
use serde::Deserialize;
use serde_json::{Value, json};

use super::config::Person;
use super::rate::Group;
use super::rest::MAX_PAGES;
use super::{Error, Rest};
use crate::channels::{Kind, Named, Profile, Query};

const PER_PAGE: usize = 100;

/// The user or bot that a credential belongs to.
#[derive(Debug, Deserialize)]
#[non_exhaustive]
pub struct Extension {
    /// Written as text, this is the person id in posts.
    pub id: u64,
    pub name: Option<String>,
}

#[derive(Deserialize)]
struct Found {
    records: Option<Vec<Entry>>,
    #[serde(default)]
    paging: Value,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Entry {
    id: String,
    status: Option<String>,
    first_name: Option<String>,
    last_name: Option<String>,
    email: Option<String>,
    phone_numbers: Option<Vec<Number>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Number {
    phone_number: Option<String>,
    e164: Option<String>,
    usage_type: Option<String>,
}

impl Rest {
    pub async fn me(&self) -> Result<Extension, Error> {
        let path = "restapi/v1.0/account/~/extension/~";
        self.retrying(&self.call(Method::GET, Group::Light, path, &[])).await
    }

    pub(super) async fn profile(&self, id: &str) -> Result<Profile, Error> {
        let call = self.call(Method::GET, Group::Light, "team-messaging/v1/persons/{}", &[id]);
        let person: Value = self.retrying(&call).await?;
        let field = |name| person.get(name)?.as_str().filter(|text| !text.is_empty());
        let names: Vec<_> = ["firstName", "lastName"].into_iter().filter_map(field).collect();
        let name = (!names.is_empty()).then(|| names.join(" "));
        Ok(Profile { name, email: field("email").map(str::to_lowercase) })
    }

    /// The ids of everyone whom `person` names exactly. Trust it only if there is one.
    pub async fn find(&self, person: &Person) -> Result<Vec<String>, Error> {
        let (field, text) = match person {
            Person::Id(id) => return Ok(vec![id.clone()]),
            Person::Email(email) => ("email", email),
            Person::Phone(phone) => ("phoneNumber", phone),
        };
        let entries = self.search(text, &[field]).await?.into_iter();
        let mut ids: Vec<_> =
            entries.filter(|entry| entry.is(person)).map(|entry| entry.id).collect();
        ids.sort();
        ids.dedup();
        Ok(ids)
    }

    /// Everyone whose first name, last name, whole name or email this is.
    pub(super) async fn people_called(&self, query: Query<'_>) -> Result<Vec<Named>, Error> {
        // No one field holds a whole name.
        let word = query.text.split_whitespace().next().map(|word| word.trim_start_matches('@'));
        let Some(word) = word.filter(|word| !word.is_empty()) else { return Ok(Vec::new()) };
        let entries =
            self.search(&word.replace('’', "'"), &["firstName", "lastName", "email"]).await?;
        let called = entries.into_iter().filter(Entry::is_enabled).filter_map(|entry| {
            let [first, last, email] =
                [entry.first_name, entry.last_name, entry.email].map(Option::unwrap_or_default);
            let whole = format!("{first} {last}");
            let matches = [&first, &last, &whole, &email].into_iter().any(|name| query.is(name));
            matches.then_some(Named { kind: Kind::Person, id: entry.id, name: Some(whole) })
        });
        Ok(called.collect())
    }

    async fn search(&self, text: &str, fields: &[&str]) -> Result<Vec<Entry>, Error> {
        let (path, mut all) = ("restapi/v1.0/account/~/directory/entries/search", Vec::new());
        for page in 1..=MAX_PAGES {
            let call = self.call(Method::POST, Group::Heavy, path, &[]).body(json!({
                "searchString": text, "searchFields": fields, "extensionStatuses": ["Enabled"],
                "showFederated": false, "page": page, "perPage": PER_PAGE,
            }));
            let Found { records, paging } = self.retrying(&call).await?;
            let records = records.unwrap_or_default();
            let count = |name| usize::deserialize(paging.get(name)?).ok();
            let short = records.len() < count("perPage").unwrap_or(PER_PAGE);
            all.extend(records);
            if count("totalPages").map_or(short, |total| page >= total) {
                return Ok(all);
            }
        }
        Err(Error::TooLong(MAX_PAGES))
    }
}

impl Entry {
    /// The search also gives near matches.
    fn is(&self, person: &Person) -> bool {
        let named = match person {
            Person::Id(id) => self.id == *id,
            Person::Email(email) => self.email.iter().any(|own| own.eq_ignore_ascii_case(email)),
            Person::Phone(phone) => self.phone_numbers.iter().flatten().any(|own| own.is(phone)),
        };
        named && self.is_enabled()
    }

    fn is_enabled(&self) -> bool {
        self.status.as_deref().is_none_or(|status| status == "Enabled")
    }
}

impl Number {
    /// A number that the company shares names nobody.
    fn is(&self, phone: &str) -> bool {
        let own = ["DirectNumber", "MobileNumber", "ContactNumber"];
        self.usage_type.as_deref().is_none_or(|usage| own.contains(&usage))
            && self.e164.as_deref().or(self.phone_number.as_deref()) == Some(phone)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_an_exact_match_on_someones_own_details_names_them() {
        let entry = json!({"id": "1", "email": "Ann@example.com", "phoneNumbers": [
            {"e164": "+15555550142", "usageType": "DirectNumber"},
            {"e164": "+15555550100", "usageType": "MainCompanyNumber"},
        ]});
        let mut entry = Entry::deserialize(entry).unwrap();
        assert!(entry.is(&Person::Email("ann@example.com".into())));
        assert!(!entry.is(&Person::Email("nn@example.com".into())));
        assert!(entry.is(&Person::Phone("+15555550142".into())));
        assert!(!entry.is(&Person::Phone("+15555550100".into())));
        entry.status = Some("Disabled".into());
        assert!(!entry.is(&Person::Email("ann@example.com".into())));
    }
}
