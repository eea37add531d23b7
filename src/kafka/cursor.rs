//! Checked reading of Kafka's primitive types.

/// Why a peer's bytes are not a Kafka message.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub(crate) enum Malformed {
    #[error("it ends in the middle of a field")]
    Truncated,
    #[error("a length or count is negative or overflows")]
    BadLength,
    #[error("a list announces {count} elements, but only {left} bytes follow")]
    Count { count: usize, left: usize },
    #[error("it holds more than {0} elements")]
    TooManyElements(usize),
    #[error("a tagged field's size does not match its content")]
    TagSize,
    #[error("API {key} version {version} is not offered")]
    Unsupported { key: i16, version: i16 },
    #[error("{0}")]
    Codec(String),
    #[error("{api} v{version}: {cause}")]
    Within { api: &'static str, version: i16, cause: Box<Malformed> },
}

impl Malformed {
    pub(super) fn codec(error: impl std::fmt::Display) -> Self {
        Self::Codec(error.to_string())
    }
}

/// The bytes that are left to read.
#[derive(Clone, Copy)]
pub(super) struct Cursor<'a>(pub &'a [u8]);

impl<'a> Cursor<'a> {
    pub fn take(&mut self, len: usize) -> Result<&'a [u8], Malformed> {
        // `ok_or` would build the error, and drop it, for every field.
        let Some(head) = self.0.split_off(..len) else { return Err(Malformed::Truncated) };
        Ok(head)
    }

    fn array<const N: usize>(&mut self) -> Result<[u8; N], Malformed> {
        let Some((head, rest)) = self.0.split_first_chunk() else {
            return Err(Malformed::Truncated);
        };
        self.0 = rest;
        Ok(*head)
    }

    pub fn u8(&mut self) -> Result<u8, Malformed> {
        self.array().map(u8::from_be_bytes)
    }

    pub fn i16(&mut self) -> Result<i16, Malformed> {
        self.array().map(i16::from_be_bytes)
    }

    pub fn i32(&mut self) -> Result<i32, Malformed> {
        self.array().map(i32::from_be_bytes)
    }

    /// An unsigned varint of at most `max_bytes` bytes.
    pub fn varint(&mut self, max_bytes: u32) -> Result<u64, Malformed> {
        let mut value = 0;
        for index in 0..max_bytes {
            let byte = self.u8()?;
            value |= u64::from(byte & 0x7f) << (7 * index);
            if byte < 0x80 {
                return Ok(value);
            }
        }
        Err(Malformed::BadLength)
    }

    /// A varint length, count or tag.
    pub fn size(&mut self) -> Result<usize, Malformed> {
        let value = u32::try_from(self.varint(5)?).map_err(|_| Malformed::BadLength)?;
        Ok(value as usize)
    }

    /// A string with a two-byte length. Null reads as empty.
    pub fn string(&mut self) -> Result<&'a [u8], Malformed> {
        let len = nullable(self.i16()?.into())?;
        self.take(len)
    }

    /// The length of bytes or of an array, or of a string if `flexible`. Null reads as zero.
    pub fn length(&mut self, flexible: bool) -> Result<usize, Malformed> {
        if flexible { Ok(self.size()?.saturating_sub(1)) } else { self.count() }
    }

    /// A four-byte length or count. Null reads as zero.
    pub fn count(&mut self) -> Result<usize, Malformed> {
        nullable(self.i32()?)
    }
}

fn nullable(len: i32) -> Result<usize, Malformed> {
    match len {
        -1 => Ok(0),
        len => usize::try_from(len).map_err(|_| Malformed::BadLength),
    }
}

pub(super) fn put_varint(out: &mut Vec<u8>, mut value: u64) {
    while value >= 0x80 {
        out.push(value as u8 | 0x80);
        value >>= 7;
    }
    out.push(value as u8);
}
