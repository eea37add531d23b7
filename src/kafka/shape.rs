//! Proves a message safe to decode.
//!
//! The codec reserves memory for whatever count the wire announces, and keeps tagged fields that
//! it does not know. So every message is first walked along its shape, which shows that each count
//! is backed by bytes, caps the total, and removes unknown tags: they could hold a host or a name.
//!
//! A shape is a list of fields separated by spaces:
//!
//! | Notation | Field |
//! |---|---|
//! | `i8` `i16` `i32` `i64` `uuid` `str` `bytes` | a primitive |
//! | `idx` | an `i32` in a list that may be answered element by element |
//! | `{…}`, `?{…}` | a struct, a nullable struct |
//! | `*X` | an array of X |
//! | `#1=X` | X as tagged field 1 |
//! | `+X`, `-X` | in a version that the codec lacks, a field that only the wire has, or only the codec |
//! | `tid` | in such a version, a topic id where the codec has a name |
//! | `X@3+`, `X@0-12` | X in those versions only |

use std::ops::Range;

use bytes::Bytes;

use super::cursor::{Cursor, Malformed, put_varint};

/// The layout of one message at one version.
pub(crate) struct Shape {
    pub(super) root: Struct,
    pub(super) flexible: bool,
    /// Whether it differs from the codec's layout.
    pub(super) differs: bool,
    pub(super) has_ids_for_names: bool,
}

#[derive(Default)]
pub(super) struct Struct {
    pub fields: Vec<Field>,
    tags: Vec<(usize, Field)>,
}

pub(super) enum Field {
    Fixed(usize),
    Index,
    Str,
    Bytes,
    Array(Box<Field>),
    Struct(Struct),
    Nullable(Struct),
    WireOnly(Box<Field>),
    CodecOnly(Box<Field>),
    TopicId,
}

impl Struct {
    fn has(&self, is_it: fn(&Field) -> bool) -> bool {
        self.fields.iter().any(|field| {
            let inner = if let Field::Array(element) = field { element } else { field };
            is_it(field)
                || matches!(inner, Field::Struct(own) | Field::Nullable(own) if own.has(is_it))
        })
    }
}

impl Shape {
    pub(super) fn compile(notation: &'static str, version: i16, flexible: bool) -> Self {
        let root = Notation { rest: notation, version }.fields();
        let has_ids_for_names = root.has(|field| matches!(field, Field::TopicId));
        let differs = root.has(|field| matches!(field, Field::WireOnly(_) | Field::CodecOnly(_)));
        Self { root, flexible, differs: differs || has_ids_for_names, has_ids_for_names }
    }

    /// Checks `body`, and returns it without unknown tags.
    pub(super) fn check(&self, body: Bytes, max_elements: usize) -> Result<Bytes, Malformed> {
        let walk = |copy| {
            let mut walk = self.walk(max_elements, copy);
            walk.structure(&self.root, &mut Cursor(&body)).map(|()| walk)
        };
        if !walk(None)?.unknown_tags {
            return Ok(body);
        }
        Ok(walk(Some(Vec::new()))?.copy.unwrap_or_default().into())
    }

    /// Whether `body` is decoded as it is, with no copy.
    pub(super) fn is_decoded_in_place(&self, body: &[u8]) -> bool {
        let mut walk = self.walk(usize::MAX, None);
        !self.differs && walk.structure(&self.root, &mut Cursor(body)).is_ok() && !walk.unknown_tags
    }

    /// Where in the body the `bytes` field lies that `start` ends in. The walk uses up `elements`.
    pub(super) fn open_field(&self, start: &[u8], elements: &mut usize) -> Option<Range<usize>> {
        let mut walk = self.walk(*elements, None);
        let _ends_early = walk.structure(&self.root, &mut Cursor(start));
        *elements = elements.saturating_sub(walk.elements);
        walk.open_field.map(|(have, len)| start.len() - have..start.len() - have + len)
    }

    fn walk(&self, max_elements: usize, copy: Option<Vec<u8>>) -> Walk {
        Walk {
            flexible: self.flexible,
            max_elements,
            elements: 0,
            unknown_tags: false,
            open_field: None,
            copy,
        }
    }
}

struct Walk {
    flexible: bool,
    max_elements: usize,
    elements: usize,
    unknown_tags: bool,
    /// If the input ends in a `bytes` field: how much of it is there, and its length.
    open_field: Option<(usize, usize)>,
    /// Collects the message less its unknown tags, on the rare second pass.
    copy: Option<Vec<u8>>,
}

impl Walk {
    fn structure(&mut self, shape: &Struct, input: &mut Cursor) -> Result<(), Malformed> {
        shape.fields.iter().try_for_each(|field| self.field(field, input))?;
        if self.flexible {
            self.tags(shape, input)?;
        }
        Ok(())
    }

    fn field(&mut self, field: &Field, input: &mut Cursor) -> Result<(), Malformed> {
        let start = *input;
        match field {
            Field::Fixed(len) => _ = input.take(*len)?,
            Field::Index => _ = input.take(4)?,
            Field::TopicId => _ = input.take(16)?,
            Field::WireOnly(field) => return self.field(field, input),
            Field::CodecOnly(_) => {}
            Field::Str if !self.flexible => _ = input.string()?,
            Field::Str | Field::Bytes => {
                let len = input.length(self.flexible)?;
                if len > input.0.len() && matches!(field, Field::Bytes) {
                    self.open_field = Some((input.0.len(), len));
                }
                input.take(len)?;
            }
            Field::Struct(shape) => return self.structure(shape, input),
            Field::Nullable(shape) => {
                let present = input.u8()? == 1;
                self.keep(start, *input);
                return if present { self.structure(shape, input) } else { Ok(()) };
            }
            Field::Array(element) => {
                let (count, left) = (input.length(self.flexible)?, input.0.len());
                if count > left {
                    return Err(Malformed::Count { count, left });
                }
                // Plain numbers take no more room decoded than on the wire, so they are not counted.
                if let Field::Fixed(len) = **element {
                    input.take(count.saturating_mul(len))?;
                } else {
                    self.spend(count)?;
                    self.keep(start, *input);
                    return (0..count).try_for_each(|_| self.field(element, input));
                }
            }
        }
        self.keep(start, *input);
        Ok(())
    }

    fn tags(&mut self, shape: &Struct, input: &mut Cursor) -> Result<(), Malformed> {
        let count = input.size()?;
        if count == 0 && self.copy.is_none() {
            return Ok(());
        }
        self.spend(count)?;
        let mut kept = Vec::new();
        for _ in 0..count {
            let (tag, len) = (input.size()?, input.size()?);
            let mut content = Cursor(input.take(len)?);
            let Some((_, field)) = shape.tags.iter().find(|(known, _)| *known == tag) else {
                self.unknown_tags = true;
                continue;
            };
            let outer = self.copy.as_mut().map(std::mem::take);
            self.field(field, &mut content)?;
            // The codec ignores the declared size, and would read on from another place than we do.
            if !content.0.is_empty() {
                return Err(Malformed::TagSize);
            }
            kept.extend(std::mem::replace(&mut self.copy, outer).map(|content| (tag, content)));
        }
        if let Some(copy) = &mut self.copy {
            put_varint(copy, kept.len() as u64);
            for (tag, content) in kept {
                put_varint(copy, tag as u64);
                put_varint(copy, content.len() as u64);
                copy.extend(content);
            }
        }
        Ok(())
    }

    fn spend(&mut self, count: usize) -> Result<(), Malformed> {
        self.elements = self.elements.saturating_add(count);
        if self.elements > self.max_elements {
            return Err(Malformed::TooManyElements(self.max_elements));
        }
        Ok(())
    }

    fn keep(&mut self, from: Cursor, to: Cursor) {
        if let Some(copy) = &mut self.copy {
            copy.extend_from_slice(&from.0[..from.0.len() - to.0.len()]);
        }
    }
}

/// Reads the notation. It comes from the API table alone, whose every row a test compiles.
struct Notation {
    rest: &'static str,
    version: i16,
}

impl Notation {
    fn fields(&mut self) -> Struct {
        let mut shape = Struct::default();
        while !self.rest.is_empty() && !self.eat("}") {
            let tag = self.eat("#").then(|| self.number());
            self.eat("=");
            let field = self.field();
            let present = self.present();
            self.eat(" ");
            match (tag, field, shape.fields.last_mut()) {
                _ if !present => {}
                (Some(tag), field, _) => shape.tags.push((tag as usize, field)),
                (None, Field::Fixed(len), Some(Field::Fixed(before))) => *before += len,
                (None, field, _) => shape.fields.push(field),
            }
        }
        shape
    }

    fn field(&mut self) -> Field {
        for (name, len) in [("i8", 1), ("i16", 2), ("i32", 4), ("i64", 8), ("uuid", 16)] {
            if self.eat(name) {
                return Field::Fixed(len);
            }
        }
        match () {
            () if self.eat("+") => Field::WireOnly(Box::new(self.field())),
            () if self.eat("-") => Field::CodecOnly(Box::new(self.field())),
            () if self.eat("tid") => Field::TopicId,
            () if self.eat("idx") => Field::Index,
            () if self.eat("str") => Field::Str,
            () if self.eat("bytes") => Field::Bytes,
            () if self.eat("*") => Field::Array(Box::new(self.field())),
            () if self.eat("{") => Field::Struct(self.fields()),
            () if self.eat("?{") => Field::Nullable(self.fields()),
            () => unreachable!("bad shape notation at {:?}", self.rest),
        }
    }

    fn present(&mut self) -> bool {
        if !self.eat("@") {
            return true;
        }
        let min = self.number();
        let max = if self.eat("-") { self.number() } else { i16::MAX };
        self.eat("+");
        (min..=max).contains(&self.version)
    }

    fn number(&mut self) -> i16 {
        let rest = self.rest.trim_start_matches(|c: char| c.is_ascii_digit());
        let digits = &self.rest[..self.rest.len() - rest.len()];
        self.rest = rest;
        digits.parse().expect("a number in the shape notation")
    }

    fn eat(&mut self, token: &str) -> bool {
        self.rest.strip_prefix(token).map(|rest| self.rest = rest).is_some()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::kafka::APIS;

    fn check(notation: &'static str, flexible: bool, body: &[u8]) -> Result<Bytes, Malformed> {
        Shape::compile(notation, 0, flexible).check(Bytes::copy_from_slice(body), 4)
    }

    #[test]
    fn every_row_of_the_table_compiles() {
        for api in &APIS {
            assert!(api.versions.clone().all(|version| api.response_shape(version).is_some()));
            assert!(api.request_shape(api.versions.end() + 1).is_none());
            assert!(api.request_shape(i16::MIN).is_none());
        }
    }

    #[test]
    fn a_count_without_bytes_behind_it_is_refused() {
        let error = check("*{str}", false, &i32::MAX.to_be_bytes()).unwrap_err();
        assert_eq!(error, Malformed::Count { count: i32::MAX as usize, left: 0 });
    }

    #[test]
    fn the_total_of_elements_is_capped() {
        assert!(check("*str", true, &[5, 1, 1, 1, 1, 0]).is_ok());
        let error = check("*str", true, &[6, 1, 1, 1, 1, 1, 0]).unwrap_err();
        assert_eq!(error, Malformed::TooManyElements(4));
    }

    #[test]
    fn unknown_tags_are_removed_at_every_depth() {
        let body = [7, 2, 0, 5, 9, 1, 3, 1, b'x', 8, 2, b'y', b'z'];
        let clean = check("i8 #0={i8}", true, &body).unwrap();
        assert_eq!(clean[..], [7, 1, 0, 2, 9, 0]);
    }

    #[test]
    fn a_known_tag_must_fill_its_declared_size() {
        assert_eq!(check("#0=i8", true, &[1, 0, 2, 9, 9]), Err(Malformed::TagSize));
    }
}
