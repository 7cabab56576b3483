//! Who gives way when every place for an agent is taken.

use std::time::Instant;

use ringclaw_proxy::Role;

use super::Busy;

/// An agent takes hundreds of megabytes.
const PLACES: usize = 8;

pub(super) struct Place<K> {
    pub(super) key: K,
    pub(super) role: Role,
    pub(super) idle_since: Option<Instant>,
}

/// The conversation that must end for a newcomer, if any: the longest idle, a guest's for choice.
/// A guest never ends an owner's, and guests never hold every place.
pub(super) fn to_vacate<K>(taken: Vec<Place<K>>, newcomer: Role) -> Result<Option<K>, Busy> {
    let guests = taken.iter().filter(|place| place.role == Role::Guest).count();
    if taken.len() < PLACES && (newcomer == Role::Owner || guests + 1 < PLACES) {
        return Ok(None);
    }
    let idle =
        taken.into_iter().filter(|place| place.role <= newcomer && place.idle_since.is_some());
    let oldest = idle.min_by_key(|place| (place.role, place.idle_since));
    oldest.map(|place| Some(place.key)).ok_or(Busy::Everywhere)
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    /// A letter for each place, oldest first: owner or guest, in capitals if busy.
    fn vacated(places: &str, newcomer: Role) -> Result<Option<u64>, Busy> {
        let start = Instant::now();
        let taken = (0..).zip(places.chars()).map(|(key, letter)| Place {
            key,
            role: if "oO".contains(letter) { Role::Owner } else { Role::Guest },
            idle_since: letter.is_lowercase().then(|| start + Duration::from_secs(key)),
        });
        to_vacate(taken.collect(), newcomer)
    }

    #[test]
    fn guests_give_way_first_and_never_take_the_last_place() {
        assert_eq!(vacated("GGGGGG", Role::Guest), Ok(None));
        assert_eq!(vacated("GGGGGGG", Role::Guest), Err(Busy::Everywhere));
        assert_eq!(vacated("GGGGGGG", Role::Owner), Ok(None));
        assert_eq!(vacated("Oooooooo", Role::Guest), Err(Busy::Everywhere));
        assert_eq!(vacated("Oooooooo", Role::Owner), Ok(Some(1)));
        assert_eq!(vacated("ooooGggo", Role::Owner), Ok(Some(5)));
    }
}
