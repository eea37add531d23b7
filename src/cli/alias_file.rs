//! Changes to the alias file that keep what its author wrote: comments, order and line ends.

use std::fs::File;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use anyhow::{Context, bail};
use toml_edit::{ArrayOfTables, Decor, DocumentMut, Item, RawString, Table, TableLike, Value};

use crate::topics::{Alias, Naming};
use crate::{config, disk};

const BOM: &str = "\u{feff}";
const HEADING: &str = "# Aliases: a name for clients, and the topic behind it.\n";

pub(super) struct AliasFile<'a> {
    path: PathBuf,
    naming: &'a Naming,
    original: String,
    document: DocumentMut,
    /// As they were when the file was opened, in its order.
    aliases: Vec<Alias>,
    /// Whether it was missing or empty, which makes a running bridge keep its aliases.
    pub was_blank: bool,
    /// The folder is what is locked, since saving replaces the file.
    _lock: File,
}

impl<'a> AliasFile<'a> {
    /// Waits for any other command that is changing the file.
    pub fn open(path: &Path, naming: &'a Naming) -> anyhow::Result<Self> {
        let path = disk::resolve(path)?;
        let cannot = || format!("cannot open {}", path.display());
        let folder = File::open(path.parent().with_context(cannot)?).with_context(cannot)?;
        folder.lock().with_context(cannot)?;
        let found = match disk::read_text(&path, config::MAX_ALIAS_FILE) {
            Err(error) if error.kind() == ErrorKind::NotFound => String::new(),
            read => read.with_context(cannot)?,
        };
        let was_blank = found.trim_start_matches(BOM).trim().is_empty();
        let original = if was_blank { HEADING.into() } else { found };
        let aliases = config::parse_aliases(&original, &path, naming)?;
        let document = original.trim_start_matches(BOM).replace("\r\n", "\n").parse()?;
        Ok(Self { path, naming, original, document, aliases, was_blank, _lock: folder })
    }

    pub fn leads_to(&self, name: &str, topic: &str) -> bool {
        self.aliases.iter().any(|alias| *alias.name == *name && *alias.topic == *topic)
    }

    pub fn set(
        &mut self,
        name: &str,
        topic: &str,
        force: bool,
        continuous: Option<bool>,
    ) -> anyhow::Result<()> {
        if let Some(other) = self.aliases.iter().find(|a| *a.topic == *topic && *a.name != *name) {
            bail!("{topic} has the alias {} already, and a topic has one name", other.name);
        }
        let place = self.aliases.iter().position(|alias| *alias.name == *name);
        let entry = match place {
            Some(place) => self.list().get_mut(place),
            None => self.append(name),
        };
        let entry = entry.and_then(Item::as_table_like_mut).context(UNUSUAL)?;
        put(entry, "topic", topic.into());
        // A `force` left over from an earlier re-point would force this one too.
        if force || entry.contains_key(&spelling(entry, "force")) {
            put(entry, "force", force.into());
        }
        if let Some(is) =
            continuous.filter(|is| *is || entry.contains_key(&spelling(entry, "continuous")))
        {
            put(entry, "continuous", is.into());
        }
        Ok(())
    }

    pub fn remove(&mut self, name: &str) -> anyhow::Result<()> {
        let place = self.aliases.iter().position(|alias| *alias.name == *name);
        let place =
            place.with_context(|| format!("{} has no alias {name}", self.path.display()))?;
        let trailing = text(Some(self.document.trailing()));
        match self.list() {
            Item::ArrayOfTables(tables) => {
                // The comments above an entry may be the whole file's, so they move down.
                let above = text(tables.get(place).and_then(|table| table.decor().prefix()));
                let above = if above.contains('#') { above } else { String::new() };
                tables.remove(place);
                match tables.get_mut(place).map(Table::decor_mut) {
                    Some(next) => next.set_prefix(above + &text(next.prefix())),
                    None => self.document.set_trailing(above + &trailing),
                }
            }
            list => drop(list.as_array_mut().context(UNUSUAL)?.remove(place)),
        }
        Ok(())
    }

    /// Checks the result as the bridge will, and puts it in place in one step.
    pub fn save(self) -> anyhow::Result<()> {
        let text = self.text();
        config::parse_aliases(&text, &self.path, self.naming)?;
        let written = disk::replace(&self.path, disk::PUBLIC, text.as_bytes());
        written.with_context(|| format!("cannot write {}", self.path.display()))
    }

    fn text(&self) -> String {
        let mut text = self.document.to_string();
        // The bridge takes an empty file for one that is being written.
        if text.trim().is_empty() {
            text = HEADING.into();
        }
        if self.original.contains("\r\n") {
            text = text.replace('\n', "\r\n");
        }
        if self.original.starts_with(BOM) { format!("{BOM}{text}") } else { text }
    }

    fn list(&mut self) -> &mut Item {
        let key = spelling(self.document.as_table(), "alias");
        self.document.entry(&key).or_insert(ArrayOfTables::new().into())
    }

    fn append(&mut self, name: &str) -> Option<&mut Item> {
        let (mut entry, place) = (Table::from_iter([("name", name)]), self.aliases.len());
        if self.list().is_array_of_tables() {
            // What ends the file stays above the new entry.
            let above = text(Some(self.document.trailing()));
            self.document.set_trailing("");
            let above = above.trim_end();
            let gap = if above.is_empty() { "\n" } else { "\n\n" };
            *entry.decor_mut() = Decor::new(format!("{above}{gap}"), "");
        }
        match self.list() {
            Item::ArrayOfTables(tables) => tables.push(entry),
            list => list.as_array_mut()?.push(entry.into_inline_table()),
        }
        self.list().get_mut(place)
    }
}

const UNUSUAL: &str = "the alias file must list its aliases as [[alias]] tables to be edited";

/// The key as the file writes it, since keys may be in any letter case.
fn spelling(table: &dyn TableLike, key: &str) -> String {
    let mut keys = table.iter().map(|(written, _)| written);
    keys.find(|written| written.eq_ignore_ascii_case(key)).unwrap_or(key).into()
}

/// Keeps the comment at the end of the old value's line.
fn put(table: &mut dyn TableLike, key: &str, mut value: Value) {
    let key = spelling(table, key);
    let slot = table.entry(&key).or_insert(Item::None);
    if let Some(old) = slot.as_value() {
        *value.decor_mut() = old.decor().clone();
    }
    *slot = value.into();
}

fn text(raw: Option<&RawString>) -> String {
    raw.and_then(RawString::as_str).unwrap_or_default().into()
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    fn edited(before: &str, edit: impl FnOnce(&mut AliasFile) -> anyhow::Result<()>) -> String {
        let dir = tempfile::tempdir().unwrap();
        let path = dir.path().join("aliases.toml");
        fs::write(&path, before).unwrap();
        let naming = Naming { client_prefix: "snc.acme.".into(), ..Naming::default() };
        let mut file = AliasFile::open(&path, &naming).unwrap();
        edit(&mut file).unwrap();
        file.save().unwrap();
        fs::read_to_string(path).unwrap()
    }

    const FILE: &str = "# café\n[[Alias]]\nName = 'snc.acme.a'\nTOPIC = 'x'  # old\nforce = true\n\n\
                        # second\n[[Alias]]\nname = 'b'\ntopic = 'y'\n# end\n";

    #[test]
    fn a_re_point_changes_only_its_values_whatever_saved_the_file() {
        let after = FILE.replace("'x'", "\"z\"").replace("true", "false");
        assert_eq!(edited(FILE, |file| file.set("a", "z", false, None)), after);
        let windows = |text: &str| format!("{BOM}{}", text.replace('\n', "\r\n"));
        assert_eq!(edited(&windows(FILE), |file| file.set("a", "z", false, None)), windows(&after));
    }

    #[test]
    fn a_new_alias_goes_last_in_the_form_that_the_file_uses() {
        let added = "\n[[Alias]]\nname = \"c\"\ntopic = \"z\"\n";
        assert_eq!(edited(FILE, |file| file.set("c", "z", false, None)), format!("{FILE}{added}"));
        let inline = edited("alias = [] # none\n", |file| file.set("c", "z", false, None));
        assert_eq!(inline, "alias = [{ name = \"c\", topic = \"z\" }] # none\n");
    }

    #[test]
    fn comments_outlive_a_removed_alias_and_the_file_never_ends_up_empty() {
        let rest = edited(FILE, |file| file.remove("a"));
        assert_eq!(rest, "# café\n\n# second\n[[Alias]]\nname = 'b'\ntopic = 'y'\n# end\n");
        assert_eq!(edited(&rest, |file| file.remove("b")), "# café\n\n# second\n# end\n");
        assert_eq!(
            edited("[[alias]]\nname = 'a'\ntopic = 'x'\n", |file| file.remove("a")),
            HEADING
        );
    }
}
