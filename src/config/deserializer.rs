//! Hands a TOML document to derived types, as people write it.
//!
//! Unlike the `toml` crate's own, it takes keys and keywords in any spelling, tells each
//! [`Key`](super::key::Key) its line, and goes on after a problem.

use std::cell::RefCell;
use std::collections::BTreeSet;

use serde::de::value::{Error, MapDeserializer, SeqDeserializer};
use serde::de::{Deserializer, Error as _, IntoDeserializer, Visitor};
use toml_edit::{Item, TableLike, Value};

use super::key::{Place, fold};

/// The keys that the types have, and those of the file that none has.
#[derive(Default)]
pub(super) struct KeyNames {
    known: BTreeSet<(String, &'static str)>,
    /// Each with its table's name.
    unknown: Vec<(String, String, Place)>,
}

impl KeyNames {
    pub fn report_unknown(&self, most: usize) -> impl Iterator<Item = (&Place, String)> {
        self.unknown.iter().take(most).map(|(table, key, place)| {
            let siblings = self.known.iter().filter(|(own, _)| own == table).map(|(_, key)| *key);
            let nearest = (siblings.clone())
                .map(|sibling| (strsim::jaro_winkler(key, sibling), sibling))
                .filter(|(likeness, _)| *likeness > 0.8)
                .max_by(|a, b| a.0.total_cmp(&b.0));
            let elsewhere = self.known.iter().find(|(own, other)| other == key && own != table);
            let fix = match (elsewhere, nearest) {
                (_, Some((0.95.., sibling))) | (None, Some((_, sibling))) => {
                    format!("did you mean `{sibling}`?")
                }
                (Some((table, _)), _) if table.is_empty() => {
                    "move it above the first [table]".into()
                }
                (Some((table, _)), _) => format!("it belongs in the `{table}` table"),
                (None, None) => {
                    format!("the keys here are {}", Vec::from_iter(siblings).join(", "))
                }
            };
            (place, format!("unknown key; {fix}"))
        })
    }
}

#[derive(Clone, Copy)]
enum Content<'a> {
    Absent,
    Value(&'a Value),
    Table(&'a dyn TableLike),
    Tables(&'a toml_edit::ArrayOfTables),
}

impl<'a> From<&'a Item> for Content<'a> {
    fn from(item: &'a Item) -> Self {
        match item {
            Item::None => Self::Absent,
            Item::Value(value) => value.into(),
            Item::Table(table) => Self::Table(table),
            Item::ArrayOfTables(tables) => Self::Tables(tables),
        }
    }
}

impl<'a> From<&'a Value> for Content<'a> {
    fn from(value: &'a Value) -> Self {
        value.as_inline_table().map_or(Self::Value(value), |table| Self::Table(table))
    }
}

pub(super) struct Node<'a> {
    content: Content<'a>,
    place: Place,
    names: &'a RefCell<KeyNames>,
    is_element: bool,
    is_optional: bool,
}

/// A key, where it stands, and its value.
type Entry<'a> = (&'a str, Option<std::ops::Range<usize>>, Content<'a>);

impl<'a> Node<'a> {
    pub fn top(table: &'a toml_edit::Table, place: Place, names: &'a RefCell<KeyNames>) -> Self {
        Self { content: Content::Table(table), place, names, is_element: false, is_optional: false }
    }
    fn child(
        &self,
        key: Option<&str>,
        span: Option<std::ops::Range<usize>>,
        content: Content<'a>,
    ) -> Self {
        let name = match (&*self.place.name, key.map(str::escape_debug)) {
            (own, None) => own.into(),
            ("", Some(key)) => key.to_string(),
            (own, Some(key)) => format!("{own}.{key}"),
        };
        // A number is the same with quotes and without.
        let scalar = match content {
            Content::Value(Value::String(text)) => Some(text.value().trim().into()),
            Content::Value(Value::Integer(number)) => Some(number.value().to_string()),
            Content::Value(Value::Boolean(value)) => Some(value.value().to_string()),
            _ => None,
        };
        let (source, is_set) = (self.place.source.clone(), !matches!(content, Content::Absent));
        let place =
            Place { line: source.line(span).or(self.place.line), source, name, is_set, scalar };
        Self { content, place, names: self.names, is_element: key.is_none(), is_optional: false }
    }

    fn entries(&self) -> Result<Vec<Entry<'a>>, Error> {
        match (self.content, &self.place.name) {
            (Content::Absent, _) => Ok(Vec::new()),
            (Content::Table(table), _) => {
                let span = |key| table.key(key).and_then(|key| key.span());
                Ok(table.iter().map(|(key, item)| (key, span(key), item.into())).collect())
            }
            (_, name) if self.is_element => {
                Err(Error::custom(format!("must be tables, each under [[{name}]]")))
            }
            (_, name) => Err(Error::custom(format!("must be a table, such as [{name}]"))),
        }
    }
}

/// Serde calls this right before it deserializes each value.
impl<'de> IntoDeserializer<'de, Error> for Node<'_> {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self.place.enter();
        self
    }
}

impl<'de> Deserializer<'de> for Node<'_> {
    type Error = Error;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        match self.content {
            Content::Value(Value::String(text)) => visitor.visit_str(text.value()),
            _ => Err(Error::custom("must be a text in quotes")),
        }
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        if self.place.is_set {
            visitor.visit_some(Self { is_optional: true, ..self })
        } else {
            visitor.visit_none()
        }
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _: &str,
        variants: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        let names = || Vec::from_iter(variants.iter().map(|name| format!("{name:?}"))).join(", ");
        let chosen = variants.iter().find(|name| self.place.is(name));
        visitor.visit_enum(
            chosen
                .ok_or_else(|| Error::custom(format!("must be one of {}", names())))?
                .into_deserializer(),
        )
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        let elements: Vec<_> = match self.content {
            Content::Tables(all) => {
                all.iter().map(|one| self.child(None, one.span(), Content::Table(one))).collect()
            }
            Content::Value(Value::Array(all)) => {
                all.iter().map(|one| self.child(None, one.span(), one.into())).collect()
            }
            one => vec![self.child(None, None, one)],
        };
        visitor.visit_seq(SeqDeserializer::new(elements.into_iter()))
    }

    /// For a table whose keys are the user's own.
    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        let entries = self.entries()?.into_iter();
        visitor.visit_map(MapDeserializer::new(
            entries.map(|(key, span, content)| (key, self.child(Some(key), span, content))),
        ))
    }

    /// Gives every field, also the absent ones. A field that is no `Key` is a table, which is
    /// empty if it is absent or faulty.
    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &str,
        fields: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        let entries = match self.entries() {
            Err(error) if self.is_optional => return Err(error),
            entries => self.place.check(entries).unwrap_or_default(),
        };
        let mut nodes = Vec::from_iter(
            fields.iter().map(|field| self.child(Some(field), None, Content::Absent)),
        );
        let (mut names, table) = (self.names.borrow_mut(), &self.place.name);
        names.known.extend(fields.iter().map(|field| (table.clone(), *field)));
        for (key, span, content) in entries {
            let folded = fold(key);
            match fields.iter().position(|field| *field == folded) {
                Some(at) if nodes[at].place.is_set => self
                    .child(Some(&folded), span, content)
                    .place
                    .problem("stands twice, in two spellings; keep one"),
                Some(at) => nodes[at] = self.child(Some(&folded), span, content),
                None => names.unknown.push((
                    table.clone(),
                    folded,
                    self.child(Some(key), span, content).place,
                )),
            }
        }
        drop(names);
        visitor.visit_map(MapDeserializer::new(fields.iter().copied().zip(nodes)))
    }

    serde::forward_to_deserialize_any! {
        bool i8 i16 i32 i64 u8 u16 u32 u64 f32 f64 char str string bytes byte_buf unit unit_struct
        newtype_struct tuple tuple_struct identifier ignored_any
    }
}
