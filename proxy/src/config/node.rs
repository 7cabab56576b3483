//! The config as a tree that knows its lines, and a forgiving serde reader over it.

use std::{cell::RefCell, collections::HashSet, fmt};

use jsonc_parser::{CollectOptions, ParseOptions, ast, common::Ranged};
use serde::de::value::StrDeserializer;
use serde::de::{self, DeserializeSeed, Error as _, Visitor};

/// The deepest nesting in a config.
const MAX_DEPTH: usize = 32;

/// What is wrong, and where.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub(super) struct Flaw {
    pub(super) key: String,
    pub(super) line: Option<usize>,
    pub(super) message: String,
}

impl Flaw {
    pub(super) const UNKNOWN_KEY: &str = "unknown key, ignored";

    pub(super) fn new(message: String) -> Self {
        Self { key: String::new(), line: None, message }
    }
}

impl de::Error for Flaw {
    fn custom<T: fmt::Display>(message: T) -> Self {
        Self::new(message.to_string())
    }

    // The value is left out, since it may be a secret.
    fn invalid_type(_: de::Unexpected<'_>, expected: &dyn de::Expected) -> Self {
        let expected = expected.to_string();
        let is_object = expected.starts_with("struct ") || expected == "a map";
        Self::new(format!("expected {}", if is_object { "{ … }" } else { &expected }))
    }

    fn unknown_field(_: &str, known: &'static [&'static str]) -> Self {
        Self::new(format!("unknown key; the keys here are {}", known.join(", ")))
    }
}

pub(super) struct Node {
    pub(super) line: Option<usize>,
    pub(super) value: Value,
}

pub(super) enum Value {
    Null,
    /// A string, number or boolean, as written: the reader's type says which is meant.
    Scalar(String),
    List(Vec<Node>),
    Object(Vec<(String, Node)>),
}

impl Node {
    pub(super) fn parse(text: &str) -> Result<Self, Flaw> {
        let text = text.trim_start_matches('\u{feff}');
        // With commas optional, `[555 1234]` would read as two ids.
        let options = ParseOptions { allow_missing_commas: false, ..ParseOptions::default() };
        let parsed = jsonc_parser::parse_to_ast(text, &CollectOptions::default(), &options);
        let parsed = parsed.map_err(|error| {
            let line = text.lines().nth(error.line_display().saturating_sub(1));
            let hint = match line.unwrap_or_default() {
                line if line.contains(['“', '”', '‘', '’']) => {
                    "; this line has curly quotes: use straight ones (\")"
                }
                line if line.trim_start().starts_with("```") => {
                    "; this line is a Markdown fence: remove it"
                }
                _ => "",
            };
            Flaw {
                line: Some(error.line_display()),
                ..Flaw::new(format!("{}{hint}", error.kind()))
            }
        })?;
        let breaks: Vec<usize> = memchr::memchr_iter(b'\n', text.as_bytes()).collect();
        match parsed.value {
            None => Ok(Self { line: None, value: Value::Null }),
            Some(root @ ast::Value::Object(_)) => Self::convert(root, &breaks, 0),
            Some(_) => Err(Flaw::new("expected one { … } around the settings".into())),
        }
    }

    fn convert(value: ast::Value<'_>, breaks: &[usize], depth: usize) -> Result<Self, Flaw> {
        let line_at = |offset| Some(breaks.partition_point(|&at| at < offset) + 1);
        let line = line_at(value.start());
        if depth > MAX_DEPTH {
            return Err(Flaw { line, ..Flaw::new(format!("nested more than {MAX_DEPTH} deep")) });
        }
        let child = |value| Self::convert(value, breaks, depth + 1);
        let value = match value {
            ast::Value::NullKeyword(_) => Value::Null,
            ast::Value::StringLit(text) => Value::Scalar(text.value.into()),
            ast::Value::NumberLit(number) => Value::Scalar(number.value.into()),
            ast::Value::BooleanLit(flag) => Value::Scalar(flag.value.to_string()),
            ast::Value::Array(list) => {
                Value::List(list.elements.into_iter().map(child).collect::<Result<_, _>>()?)
            }
            ast::Value::Object(object) => {
                let (mut entries, mut seen) = (Vec::new(), HashSet::new());
                for property in object.properties {
                    let (line, key) = (line_at(property.start()), property.name.into_string());
                    // Only `env`, further down, has names that differ by letter case alone.
                    let name = if depth < 2 { key.to_ascii_lowercase() } else { key.clone() };
                    if !seen.insert(name.trim().to_owned()) {
                        return Err(Flaw { key, line, message: "set twice; keep one".into() });
                    }
                    entries.push((key, Self { line, ..child(property.value)? }));
                }
                Value::Object(entries)
            }
        };
        Ok(Self { line, value })
    }

    /// The deepest node along `path`, and whether it is the end of the path.
    pub(super) fn descend(&self, path: &[&str]) -> (&Self, bool) {
        let Some((step, rest)) = path.split_first() else { return (self, true) };
        let next = match &self.value {
            Value::Object(entries) => {
                entries.iter().find(|(key, _)| same(key, step)).map(|(_, node)| node)
            }
            Value::List(items) => step.parse().ok().and_then(|index: usize| items.get(index)),
            Value::Null | Value::Scalar(_) => None,
        };
        next.map_or((self, false), |node| node.descend(rest))
    }
}

fn same(written: &str, name: &str) -> bool {
    written.trim().eq_ignore_ascii_case(name.trim())
}

pub(super) struct Reader<'a> {
    pub(super) node: &'a Node,
    pub(super) key: String,
    pub(super) warnings: &'a RefCell<Vec<Flaw>>,
}

impl<'a> Reader<'a> {
    pub(super) fn read<S: DeserializeSeed<'a>>(&self, seed: S) -> Result<S::Value, Flaw> {
        seed.deserialize(self).map_err(|flaw| self.place(flaw))
    }

    /// Gives a flaw this node's position, unless it already has that of a deeper node.
    fn place(&self, flaw: Flaw) -> Flaw {
        match flaw.line {
            Some(_) => flaw,
            None => Flaw { key: self.key.clone(), line: self.node.line, ..flaw },
        }
    }

    fn child(&self, step: &str, node: &'a Node) -> Self {
        Self { node, key: format!("{}.{step}", self.key), warnings: self.warnings }
    }

    fn scalar(&self) -> Option<&'a str> {
        match &self.node.value {
            Value::Scalar(text) => Some(text.trim()),
            _ => None,
        }
    }

    fn object<V: Visitor<'a>>(&self, fields: &'a [&'a str], visitor: V) -> Result<V::Value, Flaw> {
        let Value::Object(entries) = &self.node.value else {
            return Err(Flaw::custom("expected { … }"));
        };
        let set = entries.iter().filter(|(_, node)| !matches!(node.value, Value::Null));
        let entries = set.map(|(key, node)| {
            let field = fields.iter().copied().find(|field| same(key, field));
            (field.unwrap_or(key.trim()), self.child(key, node))
        });
        visitor.visit_map(Children { rest: entries, value: None })
    }
}

macro_rules! whole_numbers {
    ($($method:ident)*) => {$(
        fn $method<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Flaw> {
            let number = self.scalar().and_then(|text| text.trim_end_matches(".0").parse().ok());
            visitor.visit_u64(number.ok_or_else(|| Flaw::custom("expected a whole number, 0 or more"))?)
        }
    )*};
}

impl<'a> de::Deserializer<'a> for &Reader<'a> {
    type Error = Flaw;

    fn deserialize_any<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Flaw> {
        match &self.node.value {
            Value::Null => visitor.visit_unit(),
            Value::Scalar(text) => visitor.visit_str(text),
            Value::List(_) => self.deserialize_seq(visitor),
            Value::Object(_) => self.object(&[], visitor),
        }
    }

    fn deserialize_bool<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Flaw> {
        let flag = self.scalar().and_then(|text| text.to_ascii_lowercase().parse().ok());
        visitor.visit_bool(flag.ok_or_else(|| Flaw::custom("expected true or false"))?)
    }

    whole_numbers!(deserialize_u8 deserialize_u16 deserialize_u32 deserialize_u64);

    fn deserialize_option<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Flaw> {
        match self.node.value {
            Value::Null => visitor.visit_none(),
            _ => visitor.visit_some(self),
        }
    }

    fn deserialize_newtype_struct<V: Visitor<'a>>(
        self,
        _: &'static str,
        visitor: V,
    ) -> Result<V::Value, Flaw> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_seq<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Flaw> {
        let items = match &self.node.value {
            Value::List(items) => items,
            Value::Scalar(_) => std::slice::from_ref(self.node),
            _ => return Err(Flaw::custom("expected [ … ]")),
        };
        let rest = items.iter().enumerate().map(|(i, node)| ("", self.child(&i.to_string(), node)));
        visitor.visit_seq(Children { rest, value: None })
    }

    fn deserialize_struct<V: Visitor<'a>>(
        self,
        _: &'static str,
        fields: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Flaw> {
        self.object(fields, visitor)
    }

    fn deserialize_enum<V: Visitor<'a>>(
        self,
        _: &'static str,
        choices: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Flaw> {
        let choice = self.scalar().and_then(|text| choices.iter().find(|name| same(text, name)));
        let unknown = || Flaw::custom(format_args!("expected one of: {}", choices.join(", ")));
        visitor.visit_enum(StrDeserializer::new(choice.ok_or_else(unknown)?))
    }

    fn deserialize_ignored_any<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Flaw> {
        self.warnings.borrow_mut().push(self.place(Flaw::custom(Flaw::UNKNOWN_KEY)));
        visitor.visit_unit()
    }

    serde::forward_to_deserialize_any! {
        <W: Visitor<'a>> i8 i16 i32 i64 f32 f64 char str string bytes byte_buf unit unit_struct
        tuple tuple_struct map identifier
    }
}

/// The entries of an object or a list.
struct Children<'a, I> {
    rest: I,
    value: Option<Reader<'a>>,
}

impl<'a, I: Iterator<Item = (&'a str, Reader<'a>)>> de::MapAccess<'a> for Children<'a, I> {
    type Error = Flaw;

    fn next_key_seed<K: DeserializeSeed<'a>>(&mut self, seed: K) -> Result<Option<K::Value>, Flaw> {
        let Some((key, value)) = self.rest.next() else { return Ok(None) };
        let key = seed.deserialize(StrDeserializer::new(key)).map_err(|flaw| value.place(flaw));
        self.value = Some(value);
        key.map(Some)
    }

    fn next_value_seed<V: DeserializeSeed<'a>>(&mut self, seed: V) -> Result<V::Value, Flaw> {
        self.value.take().ok_or_else(|| Flaw::custom("a value with no key"))?.read(seed)
    }
}

impl<'a, I: Iterator<Item = (&'a str, Reader<'a>)>> de::SeqAccess<'a> for Children<'a, I> {
    type Error = Flaw;

    fn next_element_seed<T: DeserializeSeed<'a>>(
        &mut self,
        seed: T,
    ) -> Result<Option<T::Value>, Flaw> {
        self.rest.next().map(|(_, item)| item.read(seed)).transpose()
    }
}
