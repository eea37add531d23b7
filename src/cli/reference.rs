//! Keeps the manual's table of commands equal to the command line. `UPDATE_DOCS=1` rewrites it.

use clap::{Command, CommandFactory};

const PAGE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/docs/reference/commands.md");
const HEADER: &str = "| Command | What it does | Flags |\n|---|---|---|\n";

fn rows(command: &Command, path: &str) -> String {
    let row = |own: &Command| {
        let path = format!("{path} {}", own.get_name());
        if own.has_subcommands() {
            return rows(own, &path);
        }
        let values =
            own.get_positionals().map(|value| match value.get_id().as_str().to_uppercase() {
                name if value.is_required_set() => format!(" {name}"),
                name => format!(" [{name}]"),
            });
        let flags = own
            .get_arguments()
            .filter(|flag| !flag.is_hide_set())
            .filter_map(|flag| flag.get_long());
        let flags = flags.filter(|flag| !["config", "admin", "token-file", "json"].contains(flag));
        let flags = Vec::from_iter(flags.map(|flag| format!("`--{flag}`"))).join(" ");
        format!(
            "| `{}{}` | {} | {flags} |\n",
            path.trim(),
            String::from_iter(values),
            own.get_about().unwrap()
        )
    };
    command.get_subcommands().map(row).collect()
}

#[test]
fn the_manual_lists_every_command_and_flag() {
    let page = std::fs::read_to_string(PAGE).unwrap();
    let (before, rest) = page.split_once(HEADER).unwrap();
    let after = rest.split_inclusive('\n').skip_while(|line| line.starts_with('|'));
    let wanted =
        format!("{before}{HEADER}{}{}", rows(&super::Cli::command(), ""), String::from_iter(after));
    if std::env::var_os("UPDATE_DOCS").is_some() {
        std::fs::write(PAGE, &wanted).unwrap();
    } else {
        assert!(page == wanted, "run `UPDATE_DOCS=1 cargo test --lib reference`");
    }
}
