//! Who is who: our own extension, and the directory.

use std::collections::{BTreeMap, BTreeSet};

use reqwest::Method;
use serde::Deserialize;
use serde_json::{Value, json};

use super::config::Person;
use super::contacts::Holders;
use super::rate::Group;
use super::rest::MAX_PAGES;
use super::{Error, Rest, lenient};
use crate::channels::{Kind, Named, Profile, Query};

const PER_PAGE: usize = 100;
const DIRECTORY_PER_PAGE: usize = 1000;
const MAX_DIRECTORY_PAGES: usize = 500;

/// The user or bot that a credential belongs to.
#[derive(Debug, Deserialize)]
pub(super) struct Extension {
    /// As a string, this is the person id in posts.
    pub(super) id: u64,
    #[serde(default, deserialize_with = "lenient::optional")]
    pub(super) name: Option<String>,
}

#[derive(Deserialize)]
struct Found {
    #[serde(default)]
    records: Value,
    #[serde(default)]
    paging: Value,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Entry {
    #[serde(deserialize_with = "lenient::id")]
    id: String,
    /// This and `usage_type` stay raw JSON, so that a malformed value is not taken for an absent
    /// one.
    status: Option<Value>,
    #[serde(default, deserialize_with = "lenient::optional")]
    first_name: Option<String>,
    #[serde(default, deserialize_with = "lenient::optional")]
    last_name: Option<String>,
    #[serde(default, deserialize_with = "lenient::optional")]
    email: Option<String>,
    #[serde(default, deserialize_with = "lenient::optional")]
    phone_numbers: Option<Vec<Value>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Number {
    #[serde(default, deserialize_with = "lenient::optional")]
    phone_number: Option<String>,
    #[serde(default, deserialize_with = "lenient::optional")]
    e164: Option<String>,
    usage_type: Option<Value>,
}

impl Rest {
    pub(super) async fn me(&self) -> Result<Extension, Error> {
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

    /// Returns the ids of everyone whom `person` names exactly. Trust the result only if it has one
    /// id.
    pub(super) async fn find(&self, person: &Person) -> Result<Vec<String>, Error> {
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

    /// Finds who holds these addresses by reading the whole directory, at one call per thousand
    /// people.
    pub(super) async fn holders(&self, wanted: &BTreeSet<String>) -> Result<Holders, Error> {
        if wanted.is_empty() {
            return Ok(Holders::new());
        }
        let mut ids: BTreeMap<_, _> =
            wanted.iter().map(|it| (it.clone(), BTreeSet::new())).collect();
        for page in 1..=MAX_DIRECTORY_PAGES {
            let path = "restapi/v1.0/account/~/directory/entries";
            let call = (self.call(Method::GET, Group::Medium, path, &[]))
                .query("showFederated", "false")
                .query("page", &page.to_string())
                .query("perPage", &DIRECTORY_PER_PAGE.to_string());
            let found: Found = self.retrying(&call).await?;
            let (entries, is_last) = found.read(page, DIRECTORY_PER_PAGE)?;
            if page == 1 && entries.is_empty() {
                return Err(Error::Malformed("the directory is empty"));
            }
            for entry in entries.iter().filter(|entry| entry.is_enabled()) {
                for address in entry.addresses() {
                    ids.entry(address).and_modify(|ids| _ = ids.insert(entry.id.clone()));
                }
            }
            if is_last {
                let only = |mut ids: BTreeSet<_>| ids.pop_first().filter(|_| ids.is_empty());
                return Ok(ids.into_iter().map(|(address, ids)| (address, only(ids))).collect());
            }
        }
        Err(Error::TooLong(MAX_DIRECTORY_PAGES))
    }

    /// Everyone whose first name, last name, whole name or email this is.
    pub(super) async fn people_called(&self, query: Query<'_>) -> Result<Vec<Named>, Error> {
        // No single field holds a whole name, so search for the first word.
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
            let (entries, is_last) = self.retrying::<Found>(&call).await?.read(page, PER_PAGE)?;
            all.extend(entries);
            if is_last {
                return Ok(all);
            }
        }
        Err(Error::TooLong(MAX_PAGES))
    }
}

impl Found {
    /// The entries, and whether this is the last page. The totals may be absent.
    fn read(self, page: usize, asked_for: usize) -> Result<(Vec<Entry>, bool), Error> {
        let count = |name| usize::deserialize(self.paging.get(name)?).ok();
        let short =
            self.records.as_array().map_or(0, Vec::len) < count("perPage").unwrap_or(asked_for);
        let is_last = count("totalPages").map_or(short, |total| page >= total);
        let entries =
            lenient::each(self.records).map_err(|_| Error::Malformed("a field is amiss"))?;
        Ok((entries, is_last))
    }
}

impl Entry {
    /// Whether this entry matches exactly. The search also returns near matches.
    fn is(&self, person: &Person) -> bool {
        let named = match person {
            Person::Id(id) => self.id == *id,
            Person::Email(address) | Person::Phone(address) => {
                self.addresses().any(|own| own.eq_ignore_ascii_case(address))
            }
        };
        named && self.is_enabled()
    }

    /// Their email and their own numbers, as the config spells them.
    fn addresses(&self) -> impl Iterator<Item = String> {
        let numbers = self.phone_numbers.iter().flatten();
        let numbers = numbers.filter_map(|number| Number::deserialize(number).ok()?.own());
        // A value in the email field must not match as a phone number, nor the reverse.
        let email = self.email.iter().filter(|email| email.contains('@'));
        email.map(|it| it.to_ascii_lowercase()).chain(numbers.filter(|it| !it.contains('@')))
    }

    fn is_enabled(&self) -> bool {
        self.status.as_ref().is_none_or(|status| status == "Enabled")
    }
}

impl Number {
    /// Returns the number unless the company shares it, since a shared one identifies nobody.
    fn own(self) -> Option<String> {
        let own = ["DirectNumber", "MobileNumber", "ContactNumber"];
        let is_own = self.usage_type.is_none_or(|usage| own.iter().any(|kind| usage == *kind));
        self.e164.or(self.phone_number).filter(|_| is_own)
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
