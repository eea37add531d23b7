//! The kinds of value that keys have.

use std::fmt::Display;
use std::ops::Deref;
use std::path::PathBuf;
use std::time::Duration;

use secrecy::SecretString;
use serde::de::Error;
use serde::{Deserialize, Deserializer};

use super::key::{Key, Place};
use super::units;

/// Declares wrappers that deserialize a `raw` type, and convert it or say what is wrong with it.
macro_rules! values {
    ($($(#[$doc:meta])* $name:ident($inner:ty) = |$value:tt: $raw:ty| $convert:expr;)*) => {$(
        $(#[$doc])*
        pub(in crate::config) struct $name(pub $inner);

        impl std::ops::Deref for $name {
            type Target = $inner;

            fn deref(&self) -> &$inner {
                &self.0
            }
        }

        impl<'de> serde::Deserialize<'de> for $name {
            fn deserialize<D: serde::Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
                let convert = |$value: $raw| -> Result<$inner, String> { Ok($convert) };
                convert(<$raw>::deserialize(input)?).map(Self).map_err(serde::de::Error::custom)
            }
        }
    )*};
}
pub(super) use values;

/// A text, a number or a boolean, as text. Anything else is empty.
pub(super) struct Scalar(pub String);

impl<'de> Deserialize<'de> for Scalar {
    fn deserialize<D: Deserializer<'de>>(_: D) -> Result<Self, D::Error> {
        Ok(Self(Place::current().scalar.unwrap_or_default()))
    }
}

pub(super) fn ensure(holds: bool, fix: impl Display) -> Result<(), String> {
    if holds { Ok(()) } else { Err(fix.to_string()) }
}

values! {
    /// Trimmed.
    TextOrEmpty(String) = |text: String| {
        // TOML reads the `\n` and `\t` of "C:\new\tls" as a line break and a tab.
        let fix = "holds a control character; put a value with backslashes in 'single quotes'";
        ensure(!text.trim().contains(char::is_control), fix).map(|()| text.trim().into())?
    };
    Text(String) = |text: TextOrEmpty| {
        ensure(!text.is_empty(), "empty; give a value").map(|()| text.0)?
    };
    Flag(bool) = |text: Scalar| text.0.to_lowercase().parse().or(Err("must be true or false"))?;
    /// Each of these three is above zero.
    Time(Duration) = |text: Scalar| units::duration(&text.0)?;
    Size(u64) = |text: Scalar| units::size(&text.0)?;
    Rate(u64) = |text: Scalar| units::rate(&text.0)?;
    /// A relative one starts at the folder of the file that is being read.
    FilePath(PathBuf) = |text: Text| {
        let fix = "`~` and variables are not expanded; write the path out";
        ensure(!text.starts_with("~/") && !text.starts_with('$'), fix)?;
        Place::current().source.folder.join(text.0)
    };
    /// A path, and what the file holds.
    File((PathBuf, Vec<u8>)) = |path: FilePath| (path.clone(), Place::current().read(&path)?);
    Variable(String) = |name: Text| {
        let unset = |_| format!("the environment variable {} is not set to any text", name.0);
        std::env::var(&name.0).map_err(unset)?
    };
}

pub(super) struct Number<const MIN: u64, const MAX: u64>(usize);

impl<const MIN: u64, const MAX: u64> Deref for Number<MIN, MAX> {
    type Target = usize;

    fn deref(&self) -> &usize {
        &self.0
    }
}

impl<'de, const MIN: u64, const MAX: u64> Deserialize<'de> for Number<MIN, MAX> {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        let number = Scalar::deserialize(input)?.0.parse().ok().filter(|n| (MIN..=MAX).contains(n));
        number
            .map(|n| Self(n as usize))
            .ok_or_else(|| Error::custom(format!("must be a whole number from {MIN} to {MAX}")))
    }
}

/// Nothing for `"unlimited"`.
pub(super) struct OrUnlimited<T: Deref<Target: Sized>>(Option<T::Target>);

impl<T: Deref<Target: Sized>> Deref for OrUnlimited<T> {
    type Target = Option<T::Target>;

    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

impl<'de, T: Deserialize<'de> + Deref<Target: Clone>> Deserialize<'de> for OrUnlimited<T> {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        let is_limited = !Place::current().is("unlimited");
        Ok(Self(is_limited.then(|| T::deserialize(input)).transpose()?.as_deref().cloned()))
    }
}

/// A text, `{ file = "…" }` or `{ env = "…" }`. Nothing if a problem of its file has been reported.
pub(super) struct Secret(pub Option<SecretString>);

impl Key<Secret> {
    pub fn secret(&self) -> Option<SecretString> {
        self.value.as_ref()?.0.clone()
    }
}

impl<'de> Deserialize<'de> for Secret {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        #[derive(Deserialize)]
        struct Elsewhere {
            file: Key<File>,
            env: Key<Variable>,
        }
        let forms = r#"must be a text in quotes, { file = "PATH" } or { env = "NAME" }"#;
        let text = if Place::current().scalar.is_some() {
            let text = String::deserialize(input).or(Err(Error::custom(forms)))?;
            let fix = r#"variables are not expanded; write { env = "NAME" }"#;
            ensure(!(text.starts_with("${") && text.ends_with('}')), fix).map_err(Error::custom)?;
            Some(text)
        } else {
            let Elsewhere { file, env } =
                Deserialize::deserialize(input).or(Err(Error::custom(forms)))?;
            ensure(file.is_set != env.is_set, "give one of `file` and `env`")
                .map_err(Error::custom)?;
            let fix = "the file is not UTF-8 text; save it as UTF-8";
            let text =
                file.get().and_then(|(_, bytes)| file.check(String::from_utf8(bytes).or(Err(fix))));
            // Editors and `echo` add these, and no password has them.
            text.or(env.get()).map(|text| {
                text.trim_start_matches('\u{feff}').trim_end_matches(['\r', '\n']).into()
            })
        };
        ensure(text.as_deref() != Some(""), "the secret is empty").map_err(Error::custom)?;
        Ok(Self(text.map(Into::into)))
    }
}
