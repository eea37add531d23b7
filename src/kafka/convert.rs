//! Converts between a version that the codec lacks and the nearest one that it has.
//!
//! What only the wire has is carried through the codec as one tagged field of its struct, or is
//! dropped in a version without tags. What only the codec has gets a default. A topic id in a
//! name's place becomes a name that no topic can have.

use uuid::Uuid;

use super::cursor::{Cursor, Malformed, put_varint};
use super::shape::{Field, Shape, Struct};

/// Far above Kafka's own tags.
const CARRIED: usize = 10_000;
const ID_MARK: char = '#';

pub(crate) fn id_in_name(name: &str) -> Option<Uuid> {
    name.strip_prefix(ID_MARK)?.parse().ok()
}

/// `body` must have passed [`Shape::check`].
pub(super) fn to_codec(shape: &Shape, body: &[u8]) -> Result<Vec<u8>, Malformed> {
    Conversion { flexible: shape.flexible, id_of: None }.run(shape, body)
}

/// `body` is the codec's own output.
pub(super) fn to_wire(
    shape: &Shape,
    body: &[u8],
    id_of: &dyn Fn(&str) -> Uuid,
) -> Result<Vec<u8>, Malformed> {
    Conversion { flexible: shape.flexible, id_of: Some(id_of) }.run(shape, body)
}

struct Conversion<'a> {
    flexible: bool,
    /// Nothing on the way to the codec.
    id_of: Option<&'a dyn Fn(&str) -> Uuid>,
}

impl Conversion<'_> {
    fn run(&self, shape: &Shape, body: &[u8]) -> Result<Vec<u8>, Malformed> {
        let mut out = Vec::with_capacity(body.len() + 16);
        self.structure(&shape.root, &mut Cursor(body), &mut out).map(|()| out)
    }

    fn structure(
        &self,
        shape: &Struct,
        input: &mut Cursor,
        out: &mut Vec<u8>,
    ) -> Result<(), Malformed> {
        let (mut carried, mut gaps) = (Vec::new(), Vec::new());
        for field in &shape.fields {
            match (field, self.id_of.is_some()) {
                (Field::WireOnly(own), false) => self.field(own, input, &mut carried)?,
                (Field::WireOnly(own), true) => gaps.push((out.len(), own)),
                (Field::CodecOnly(own), false) => out.extend(default(own)),
                (Field::CodecOnly(own), true) => self.field(own, input, &mut Vec::new())?,
                (field, _) => self.field(field, input, out)?,
            }
        }
        let mut tags = Vec::new();
        for _ in 0..if self.flexible { input.size()? } else { 0 } {
            let (tag, len) = (input.size()?, input.size()?);
            tags.push((tag, input.take(len)?));
        }
        let mut values = tags.pop_if(|(tag, _)| *tag == CARRIED).map(|(_, values)| Cursor(values));
        let mut shift = 0;
        for (at, field) in gaps {
            let mut value = Vec::new();
            match &mut values {
                Some(values) => self.field(field, values, &mut value)?,
                None => value = default(field),
            }
            let at = at + shift;
            shift += value.len();
            out.splice(at..at, value);
        }
        if self.flexible {
            tags.extend((!carried.is_empty()).then_some((CARRIED, &carried[..])));
            put_varint(out, tags.len() as u64);
            for (tag, content) in tags {
                put_varint(out, tag as u64);
                put_varint(out, content.len() as u64);
                out.extend(content);
            }
        }
        Ok(())
    }

    fn field(&self, field: &Field, input: &mut Cursor, out: &mut Vec<u8>) -> Result<(), Malformed> {
        let start = *input;
        let mut keep = |input: &Cursor| out.extend(&start.0[..start.0.len() - input.0.len()]);
        match field {
            Field::Fixed(len) => _ = input.take(*len)?,
            Field::Index => _ = input.take(4)?,
            Field::Str if !self.flexible => _ = input.string()?,
            Field::Str | Field::Bytes => {
                let len = input.length(self.flexible)?;
                input.take(len)?;
            }
            Field::Array(element) => {
                let count = input.length(self.flexible)?;
                keep(input);
                return (0..count).try_for_each(|_| self.field(element, input, out));
            }
            Field::Nullable(shape) => {
                let is_present = input.u8()? == 1;
                keep(input);
                return if is_present { self.structure(shape, input, out) } else { Ok(()) };
            }
            Field::Struct(shape) => return self.structure(shape, input, out),
            Field::TopicId => return self.topic(input, out),
            Field::WireOnly(own) | Field::CodecOnly(own) => return self.field(own, input, out),
        }
        keep(input);
        Ok(())
    }

    fn topic(&self, input: &mut Cursor, out: &mut Vec<u8>) -> Result<(), Malformed> {
        if let Some(id_of) = self.id_of {
            let len = input.length(true)?;
            out.extend(
                id_of(str::from_utf8(input.take(len)?).map_err(Malformed::codec)?).as_bytes(),
            );
        } else {
            let id = Uuid::from_slice(input.take(16)?).map_err(Malformed::codec)?;
            let name = format!("{ID_MARK}{}", id.simple());
            put_varint(out, name.len() as u64 + 1);
            out.extend(name.as_bytes());
        }
        Ok(())
    }
}

/// An `i64` is -1, any other number 0, and a compact string null.
fn default(field: &Field) -> Vec<u8> {
    match field {
        Field::Fixed(8) => vec![0xff; 8],
        Field::Fixed(len) => vec![0; *len],
        _ => vec![0],
    }
}
