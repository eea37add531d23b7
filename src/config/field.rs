//! One key's value, read as the type that the caller wants.

use std::fmt::Display;
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::time::Duration;

use secrecy::SecretString;
use toml_edit::{Item, TableLike, Value};

use super::reader::{Source, Table, fold};
use super::stamp::Stamp;
use super::units;
use crate::disk;

#[derive(Clone, Copy)]
enum Node<'a> {
    Item(&'a Item),
    Element(&'a Value),
}

/// Each method gives nothing if the key is absent, or after it has reported a problem.
#[derive(Clone)]
pub(crate) struct Field<'a> {
    source: &'a Source,
    name: String,
    line: Option<usize>,
    node: Option<Node<'a>>,
}

impl<'a> Field<'a> {
    pub(super) fn new(
        source: &'a Source,
        name: String,
        line: Option<usize>,
        item: Option<&'a Item>,
    ) -> Self {
        Self { source, name, line, node: item.map(Node::Item) }
    }

    pub fn is_set(&self) -> bool {
        self.node.is_some()
    }

    pub fn line(&self) -> usize {
        self.line.unwrap_or(1)
    }

    pub fn required(self) -> Self {
        if !self.is_set() {
            self.problem("missing; add this key");
        }
        self
    }

    pub fn problem(&self, message: impl Display) {
        self.source.report(self.line, &self.name, message);
    }

    pub fn check<T>(&self, result: Result<T, impl Display>) -> Option<T> {
        result.map_err(|error| self.problem(error)).ok()
    }

    /// Whether the value is this keyword. Reports nothing.
    pub fn is(&self, keyword: &str) -> bool {
        self.value().and_then(Value::as_str).is_some_and(|text| fold(text) == fold(keyword))
    }

    /// Trimmed, and not empty.
    pub fn text(&self) -> Option<&'a str> {
        let text = self.text_or_empty()?;
        self.check(if text.is_empty() { Err("empty; give a value") } else { Ok(text) })
    }

    pub fn text_or_empty(&self) -> Option<&'a str> {
        let text = self.expect(self.value().and_then(Value::as_str), "a text in quotes")?.trim();
        // TOML reads the `\n` and `\t` of "C:\new\tls" as a line break and a tab.
        let fix = "holds a control character; put a value with backslashes in 'single quotes'";
        self.check(if text.contains(char::is_control) { Err(fix) } else { Ok(text) })
    }

    pub fn bool(&self) -> Option<bool> {
        let quoted = || [true, false].into_iter().find(|value| self.is(&value.to_string()));
        self.expect(self.value().and_then(Value::as_bool).or_else(quoted), "true or false")
    }

    pub fn integer<T: FromStr + PartialOrd + Display>(
        &self,
        range: RangeInclusive<T>,
    ) -> Option<T> {
        let number = self.scalar().and_then(|text| text.parse().ok());
        let wanted = format_args!("a whole number from {} to {}", range.start(), range.end());
        self.expect(number.filter(|number| range.contains(number)), wanted)
    }

    /// Above zero.
    pub fn duration(&self) -> Option<Duration> {
        self.measure(units::duration)
    }

    /// In bytes, above zero.
    pub fn size(&self) -> Option<u64> {
        self.measure(units::size)
    }

    /// In bytes a second, above zero.
    pub fn rate(&self) -> Option<u64> {
        self.measure(units::rate)
    }

    pub fn or_unlimited<T>(&self, read: impl FnOnce(&Self) -> Option<T>) -> Option<Option<T>> {
        if self.is("unlimited") { Some(None) } else { read(self).map(Some) }
    }

    pub fn choice<T: Copy>(&self, choices: &[(&str, T)]) -> Option<T> {
        let chosen = choices.iter().find(|(name, _)| self.is(name)).map(|(_, value)| *value);
        let names: Vec<_> = choices.iter().map(|(name, _)| format!("{name:?}")).collect();
        self.expect(chosen, format_args!("one of {}", names.join(", ")))
    }

    pub fn parse<T: FromStr>(&self, wanted: &str) -> Option<T> {
        self.expect(self.scalar().and_then(|text| text.parse().ok()), wanted)
    }

    /// An array's elements. A lone value counts as a list of one.
    pub fn list(&self) -> Option<Vec<Self>> {
        self.node?;
        let Some(array) = self.value().and_then(Value::as_array) else {
            return Some(vec![self.clone()]);
        };
        let element = |value: &'a Value| Self {
            line: self.source.line(value.span()),
            node: Some(Node::Element(value)),
            ..self.clone()
        };
        Some(array.iter().map(element).collect())
    }

    pub fn table(&self) -> Option<Table<'a>> {
        let wanted = format_args!("a table, such as [{}]", self.name);
        let table = self.expect(self.table_like(), wanted)?;
        Some(Table::new(self.source, self.name.clone(), self.line, Some(table)))
    }

    /// The entries of `[[name]]`. A lone `[name]` counts as a list of one.
    pub fn tables(&self) -> Vec<Table<'a>> {
        if let Some(Node::Item(Item::ArrayOfTables(tables))) = self.node {
            let entry = |table: &'a toml_edit::Table| {
                let line = self.source.line(table.span());
                Table::new(self.source, self.name.clone(), line, Some(table))
            };
            return tables.iter().map(entry).collect();
        }
        let entry = |field: Self| {
            field
                .expect(field.table_like(), format_args!("tables, each under [[{}]]", self.name))?;
            field.table()
        };
        self.list().into_iter().flatten().filter_map(entry).collect()
    }

    /// A relative path starts at the folder of the file being read.
    pub fn path(&self) -> Option<PathBuf> {
        let text = self.text()?;
        if text.starts_with("~/") || text.starts_with('$') {
            self.problem("`~` and variables are not expanded; write the path out");
            return None;
        }
        Some(self.source.folder.join(text))
    }

    pub fn file(&self) -> Option<(PathBuf, Vec<u8>)> {
        let path = self.path()?;
        self.read(&path).map(|content| (path, content))
    }

    /// Reads a file that the config depends on, so that a change to it reloads the config.
    pub fn read(&self, path: &Path) -> Option<Vec<u8>> {
        self.source.files.borrow_mut().entry(path.into()).or_insert_with(|| Stamp::of(path));
        let content = disk::read(path, disk::MAX_SMALL_FILE);
        self.check(content.map_err(|error| format!("cannot read {}: {error}", path.display())))
    }

    /// A text, `{ file = "…" }` or `{ env = "…" }`.
    pub fn secret(&self) -> Option<SecretString> {
        let secret = match self.table_like() {
            Some(_) => self.secret_elsewhere()?,
            None => {
                let wanted = r#"a text in quotes, { file = "PATH" } or { env = "NAME" }"#;
                let text = self.expect(self.value().and_then(Value::as_str), wanted)?;
                if text.starts_with("${") && text.ends_with('}') {
                    self.problem(r#"variables are not expanded; write { env = "NAME" }"#);
                    return None;
                }
                text.into()
            }
        };
        self.check(if secret.is_empty() { Err("the secret is empty") } else { Ok(secret.into()) })
    }

    fn secret_elsewhere(&self) -> Option<String> {
        let table = self.table()?;
        let (file, env) = (table.field("file"), table.field("env"));
        if file.is_set() == env.is_set() {
            self.problem("give one of `file` and `env`");
            return None;
        }
        let text = if file.is_set() {
            let text = String::from_utf8(file.file()?.1);
            file.check(text.map_err(|_| "the file is not UTF-8 text; save it as UTF-8"))?
        } else {
            let name = env.text()?;
            let unset = |_| format!("the environment variable {name} is not set to any text");
            env.check(std::env::var(name).map_err(unset))?
        };
        // Editors and `echo` add these, and no password has them.
        Some(text.trim_start_matches('\u{feff}').trim_end_matches(['\r', '\n']).into())
    }

    fn measure<T>(&self, read: fn(&str) -> Result<T, &'static str>) -> Option<T> {
        self.node?;
        self.check(read(&self.scalar().unwrap_or_default()))
    }

    fn expect<T>(&self, value: Option<T>, wanted: impl Display) -> Option<T> {
        if value.is_none() && self.is_set() {
            self.problem(format_args!("must be {wanted}"));
        }
        value
    }

    /// A number is the same with quotes and without.
    pub fn scalar(&self) -> Option<String> {
        match self.value()? {
            Value::String(text) => Some(text.value().trim().into()),
            Value::Integer(number) => Some(number.value().to_string()),
            Value::Boolean(value) => Some(value.value().to_string()),
            _ => None,
        }
    }

    fn value(&self) -> Option<&'a Value> {
        match self.node? {
            Node::Item(item) => item.as_value(),
            Node::Element(value) => Some(value),
        }
    }

    fn table_like(&self) -> Option<&'a dyn TableLike> {
        match self.node? {
            Node::Item(item) => item.as_table_like(),
            Node::Element(value) => Some(value.as_inline_table()?),
        }
    }
}
