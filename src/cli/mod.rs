//! The command line, with a file per command.

mod alias;
mod alias_file;
mod audit;
mod banner;
mod certs;
mod check;
mod client;
mod clients;
mod demo;
mod exit;
mod failover;
mod health;
mod impact;
mod inspect;
mod logging;
mod output;
#[cfg(test)]
mod reference;
mod round_trip;
mod run;
mod source;
mod status;
mod target;
mod test_bridge;
mod test_connection;
mod token;
mod topics;
mod user;

use std::process::ExitCode;

use anyhow::Context;
use clap::{CommandFactory, Parser, Subcommand};
use clap_complete::Shell;

const EXAMPLES: &str = "\
Examples:
  hermes-bridge demo
  hermes-bridge run --bootstrap kafka1:9092 --instance acme
  hermes-bridge test-connection --config bridge.toml
  hermes-bridge topics inspect snc.acme.orders --since 10m";

/// Gives your own Kafka the face of ServiceNow's Hermes service
#[derive(Parser)]
#[command(name = "hermes-bridge", version, after_help = format!("{EXAMPLES}\n\n{}", exit::HELP))]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    Demo(demo::Args),
    Run(run::Args),
    Check(check::Args),
    TestConnection(test_connection::Args),
    Status(status::Args),
    Clients(clients::Args),
    Topics(topics::Args),
    Alias(alias::Args),
    Failover(failover::Args),
    Certs(certs::Args),
    User(user::Args),
    Health(health::Args),
    Token(token::Args),
    /// Print a shell's completion script
    #[command(after_help = "\
Examples:
  source <(hermes-bridge completions bash)
  hermes-bridge completions fish > ~/.config/fish/completions/hermes-bridge.fish")]
    Completions {
        shell: Shell,
    },
    /// Write a manual page for each command into a folder
    #[command(after_help = "Examples:\n  hermes-bridge man /usr/local/share/man/man1")]
    Man {
        folder: std::path::PathBuf,
    },
}

/// Runs the command that the process's arguments name.
pub fn main() -> ExitCode {
    let outcome = match Cli::parse().command {
        Command::Demo(args) => demo::run(args),
        Command::Run(args) => run::run(args),
        Command::Check(args) => check::run(args),
        Command::TestConnection(args) => test_connection::run(args),
        Command::Status(args) => status::run(args),
        Command::Clients(args) => clients::run(args),
        Command::Topics(args) => topics::run(args),
        Command::Alias(args) => alias::run(args),
        Command::Failover(args) => failover::run(args),
        Command::Certs(args) => certs::run(args).map(|()| ExitCode::SUCCESS),
        Command::User(args) => user::run(args).map(|()| ExitCode::SUCCESS),
        Command::Health(args) => health::run(args),
        Command::Token(args) => token::run(args),
        Command::Completions { shell } => completions(shell),
        Command::Man { folder } => manual_pages(&folder),
    };
    outcome.unwrap_or_else(|error| {
        eprintln!("error: {}", output::inert_lines(&format!("{error:#}")));
        exit::code_for(&error)
    })
}

fn manual_pages(folder: &std::path::Path) -> anyhow::Result<ExitCode> {
    let written = std::fs::create_dir_all(folder)
        .and_then(|()| clap_mangen::generate_to(Cli::command(), folder));
    written.with_context(|| format!("cannot write to {}", folder.display()))?;
    Ok(ExitCode::SUCCESS)
}

fn completions(shell: Shell) -> anyhow::Result<ExitCode> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "hermes-bridge", &mut script);
    // For bash, clap spells a program's hyphen in two ways, and then finds no subcommand's flags.
    output::print(&String::from_utf8(script)?.replace("hermes__subcmd__bridge", "hermes__bridge"))?;
    Ok(ExitCode::SUCCESS)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// How many lines of the text are commands.
    fn parse_commands(text: &str, start: &str) -> usize {
        let parse = |line: &&str| {
            // A remark or the shell's part may follow the command.
            let words = line.trim().split("  ").next().unwrap().split(' ');
            let words = words.take_while(|word| !matches!(*word, ">" | "|" | "#" | "\\"));
            Cli::try_parse_from(words).unwrap_or_else(|error| panic!("{line}\n{error}"));
        };
        text.lines().filter(|line| line.starts_with(start)).inspect(parse).count()
    }

    #[test]
    fn every_command_has_examples_and_they_parse() {
        fn visit(command: &clap::Command) {
            let help = command.get_after_help().map(ToString::to_string).unwrap_or_default();
            assert!(parse_commands(&help, "  hermes-bridge ") > 0, "{}", command.get_name());
            command.get_subcommands().for_each(visit);
        }
        visit(&Cli::command());
    }

    #[test]
    fn every_command_in_the_manual_parses() {
        let mut commands = 0;
        let docs = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("docs");
        let folders = ["how-to", "reference", "explanation"].map(|folder| docs.join(folder));
        for page in folders.iter().flat_map(|folder| folder.read_dir().unwrap()) {
            let page = std::fs::read_to_string(page.unwrap().path()).unwrap();
            for block in page.split("```sh\n").skip(1) {
                commands += parse_commands(block.split("```").next().unwrap(), "hermes-bridge ");
            }
        }
        assert!(commands > 20, "{commands}");
    }
}
