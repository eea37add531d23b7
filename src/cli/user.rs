//! `user`: the users who log in at the bridge.

use std::fs::File;
use std::io::{self, BufRead, ErrorKind, IsTerminal, Read};
use std::path::{Path, PathBuf};

use anyhow::{Context, bail, ensure};
use nix::sys::termios::{self, LocalFlags, SetArg};
use toml_edit::{ArrayOfTables, DocumentMut, Item, Table, value};

use super::exit::Usage;
use super::output::{self, Format, inert};
use crate::config::security::{USERS_FORMAT, load_users, parse_users};
use crate::login::{Hash, USER_PREFIX, Verifier, check_name, random_text};
use crate::{config, disk};

const MAX_PASSWORD: usize = 4096;
const KEYS: [&str; 2] = ["scram_sha_256", "scram_sha_512"];

/// Add, remove and list the users who log in at the bridge; a running bridge follows at once
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  hermes-bridge user add billing --config bridge.toml
  hermes-bridge user list --config bridge.toml")]
pub(super) struct Args {
    /// The config file, which names the users file
    #[arg(long, short, global = true, env = "HERMES_BRIDGE_CONFIG", value_name = "FILE")]
    config: Option<PathBuf>,
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Add a user, with the password from standard input
    #[command(after_help = "Examples:\n  hermes-bridge user add billing --config bridge.toml")]
    Add {
        #[arg(value_parser = name)]
        name: String,
        /// Change the password of a user who exists, and close that user's connections
        #[arg(long)]
        replace: bool,
    },
    /// Remove a user, and close that user's connections
    #[command(after_help = "Examples:\n  hermes-bridge user remove billing --config bridge.toml")]
    Remove {
        #[arg(value_parser = name)]
        name: String,
    },
    /// List the users
    #[command(after_help = "Examples:\n  hermes-bridge user list --config bridge.toml")]
    List {
        #[command(flatten)]
        format: Format,
    },
}

pub(super) fn run(args: Args) -> anyhow::Result<()> {
    let path = config::users_file(&args.config.ok_or(Usage::new("give --config FILE"))?)?;
    match args.command {
        Command::List { format } => {
            let users = if path.exists() { load_users(&path)? } else { Default::default() };
            let names = Vec::from_iter(users.by_name.into_keys());
            let row = |name: &String| [name.clone(), format!("{USER_PREFIX}{name}")];
            format.print(&names, |names| {
                output::table(&["USER", "IDENTITY"], names.iter().map(row))
            })?;
        }
        Command::Add { name, replace } => {
            let password = read_password()?;
            edit(&path, |users| {
                let known = position(users, &name);
                ensure!(
                    replace || known.is_none(),
                    "{name} exists; --replace changes its password"
                );
                if known.is_none() {
                    users.push(Table::from_iter([("name", value(&name))]));
                }
                let user =
                    users.get_mut(known.unwrap_or(users.len() - 1)).context("no such user")?;
                for (key, hash) in KEYS.into_iter().zip(Hash::ALL) {
                    user[key] = value(Verifier::new(hash, &password).to_text());
                }
                Ok(())
            })?;
            let name = inert(&name);
            output::print(&format!(
                "Saved {name}. Access rules and quotas know it as {USER_PREFIX}{name}."
            ))?;
        }
        Command::Remove { name } => {
            edit(&path, |users| {
                users.remove(
                    position(users, &name)
                        .with_context(|| format!("there is no user {name}; see `user list`"))?,
                );
                Ok(())
            })?;
            output::print(&format!("Removed {}.", inert(&name)))?;
        }
    }
    Ok(())
}

fn name(text: &str) -> anyhow::Result<String> {
    let name = text.trim().strip_prefix(USER_PREFIX).unwrap_or(text).trim();
    check_name(name).map(|()| name.into()).map_err(anyhow::Error::msg)
}

fn position(users: &ArrayOfTables, name: &str) -> Option<usize> {
    users
        .iter()
        .position(|user| user.get("name").and_then(Item::as_str).map(str::trim) == Some(name))
}

/// Keeps the file's comments, and waits for any other command that is changing it.
fn edit(
    path: &Path,
    change: impl FnOnce(&mut ArrayOfTables) -> anyhow::Result<()>,
) -> anyhow::Result<()> {
    let path = disk::resolve(path)?;
    let cannot = || format!("cannot change {}", path.display());
    // Saving replaces the file, so it is the folder that is locked.
    let folder = File::open(path.parent().with_context(cannot)?).with_context(cannot)?;
    folder.lock().with_context(cannot)?;
    let mut text = match disk::read_text(&path, disk::MAX_SMALL_FILE) {
        Err(error) if error.kind() == ErrorKind::NotFound => String::new(),
        read => read.with_context(cannot)?.trim_start_matches('\u{feff}').into(),
    };
    if text.trim().is_empty() {
        let key = random_text();
        text = format!(
            "# Change this file with `hermes-bridge user`.\nformat = {USERS_FORMAT}\nsalt_key = \"{key}\"\n"
        );
    }
    // The parser's own error would quote the file.
    let Ok(mut document) = text.parse::<DocumentMut>() else {
        return Ok(parse_users(&text, &path).map(drop)?);
    };
    let users = document.entry("user").or_insert(ArrayOfTables::new().into());
    change(
        users
            .as_array_of_tables_mut()
            .with_context(|| cannot() + ": write each user as [[user]]")?,
    )?;
    let text = document.to_string();
    parse_users(&text, &path)?;
    disk::replace(&path, disk::SECRET, text.as_bytes()).with_context(cannot)
}

fn read_password() -> anyhow::Result<String> {
    let (input, mut line) = (io::stdin(), String::new());
    let terminal = input.is_terminal().then(|| termios::tcgetattr(&input)).transpose()?;
    if let Some(mut silent) = terminal.clone() {
        silent.local_flags = (silent.local_flags - LocalFlags::ECHO) | LocalFlags::ECHONL;
        termios::tcsetattr(&input, SetArg::TCSANOW, &silent)?;
        eprint!("Password: ");
    }
    let read = input.lock().take(MAX_PASSWORD as u64 + 8).read_line(&mut line);
    terminal.iter().try_for_each(|before| termios::tcsetattr(&input, SetArg::TCSANOW, before))?;
    read.context("cannot read the password from standard input")?;
    match line.trim_start_matches('\u{feff}').trim_end_matches(['\r', '\n']) {
        "" => bail!(Usage::new("the password is empty; give it on standard input")),
        own if own.len() > MAX_PASSWORD || own.contains('\0') => {
            bail!(Usage::new("a password has at most 4,096 bytes of UTF-8, and no NUL character"))
        }
        own => Ok(own.into()),
    }
}
