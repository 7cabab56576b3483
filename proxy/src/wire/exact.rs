//! Reading a JSON object so that no other parser could take a different value from it.

use std::{borrow::Cow, fmt, marker::PhantomData};

use ringclaw_scan::respelt;
use serde::Deserialize;
use serde::de::value::StrDeserializer;
use serde::de::{self, DeserializeSeed, Deserializer, IgnoredAny, MapAccess, SeqAccess, Visitor};

/// A struct whose keys are each present at most once, and spelt exactly. Go's parser, for one,
/// ignores letter case and keeps the last of two. Anything but an object reads as an empty one.
#[derive(Default)]
pub(crate) struct Exact<T>(pub(crate) T);

impl<'de, T: Deserialize<'de> + Default> Deserialize<'de> for Exact<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(AnyValue(PhantomData)).map(Self)
    }
}

struct AnyValue<T>(PhantomData<T>);

macro_rules! empty {
    ($($method:ident($($value:ty)?))*) => {$(
        fn $method<E>(self $(, _: $value)?) -> Result<T, E> {
            Ok(T::default())
        }
    )*};
}

impl<'de, T: Deserialize<'de> + Default> Visitor<'de> for AnyValue<T> {
    type Value = T;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a JSON value")
    }

    fn visit_map<M: MapAccess<'de>>(self, map: M) -> Result<T, M::Error> {
        T::deserialize(Checked { map, fields: &[] })
    }

    fn visit_seq<S: SeqAccess<'de>>(self, items: S) -> Result<T, S::Error> {
        IgnoredAny.visit_seq(items).map(|_| T::default())
    }

    empty!(visit_unit() visit_bool(bool) visit_i64(i64) visit_u64(u64) visit_f64(f64) visit_str(&str));
}

/// An object on its way into a derived `Deserialize`, which itself refuses a repeated field.
struct Checked<M> {
    map: M,
    fields: &'static [&'static str],
}

impl<'de, M: MapAccess<'de>> Deserializer<'de> for Checked<M> {
    type Error = M::Error;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, M::Error> {
        visitor.visit_map(self)
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        fields: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, M::Error> {
        visitor.visit_map(Self { fields, ..self })
    }

    serde::forward_to_deserialize_any! {
        bool i8 i16 i32 i64 u8 u16 u32 u64 f32 f64 char str string bytes byte_buf option unit
        unit_struct newtype_struct seq tuple tuple_struct map enum identifier ignored_any
    }
}

/// A string that is borrowed unless it has escapes.
#[derive(Deserialize)]
pub(super) struct Text<'a>(#[serde(borrow)] pub(super) Cow<'a, str>);

impl<'de, M: MapAccess<'de>> MapAccess<'de> for Checked<M> {
    type Error = M::Error;

    fn next_key_seed<K: DeserializeSeed<'de>>(
        &mut self,
        seed: K,
    ) -> Result<Option<K::Value>, M::Error> {
        let Some(Text(key)) = self.map.next_key()? else { return Ok(None) };
        if !self.fields.contains(&&*key)
            && let Some(respelt) = respelt(&key, self.fields)
        {
            return Err(de::Error::custom(respelt));
        }
        seed.deserialize(StrDeserializer::new(&key)).map(Some)
    }

    fn next_value_seed<V: DeserializeSeed<'de>>(&mut self, seed: V) -> Result<V::Value, M::Error> {
        self.map.next_value_seed(seed)
    }
}
