//! The README and the how-tos: their commands as typed, their links, and what they say of the code.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use regex::Regex;

use super::in_repository;
use crate::harness::{Bridge, Consumer1, Kafka, Ports, Producer, Release, Run, Unified, rd};

fn read(path: &str) -> String {
    fs::read_to_string(in_repository(path)).unwrap()
}

/// Each fenced block, with its language.
fn blocks(page: &str) -> impl Iterator<Item = (&str, &str)> {
    page.split("```").skip(1).step_by(2).map(|block| block.split_once('\n').unwrap())
}

/// Follows a page from the README's config, and gives all that its commands printed.
fn follow(page: &str, clusters: &[Kafka; 2]) -> String {
    let (readme, first) = (read("README.md"), clusters[0].bootstrap());
    let base = blocks(&readme).find(|(language, _)| *language == "toml").unwrap().1;
    let mut bridge = Bridge::on(&first).config(&base.replace("localhost:9092", &first));
    fs::remove_file(bridge.path("aliases.toml")).unwrap();
    let (unified, one_port) = (bridge.ports(Unified), Ports::claim(1));
    let mut text = read(page)
        .replace("localhost:9092", &first)
        .replace("localhost:9192", &clusters[1].bootstrap());
    text = text.replace("4400-4450", &format!("{}-{}", unified.start(), unified.end()));
    text = text.replace("port = 9443", &format!("port = {}", one_port.port(0)));
    for (port, range) in [(4000, Producer), (4100, Consumer1), (4400, Unified)] {
        text = text
            .replace(&format!("localhost:{port}"), &format!("localhost:{}", bridge.port(range, 0)));
    }
    if !text.contains("hermes-bridge run") {
        bridge.restart();
    }

    let java = Release::Current.java("org.apache.kafka.tools.TopicCommand");
    let java = String::from_iter(java.get_args().map(|arg| format!(" '{}'", arg.display())));
    let mut programs = format!(
        "set -eo pipefail\nhermes-bridge() {{ '{}' \"$@\"; }}\nkafka-topics.sh() {{ java {java} \"$@\"; }}",
        env!("CARGO_BIN_EXE_hermes-bridge")
    );
    let mut printed = String::new();
    for (language, block) in blocks(&text) {
        // The other examples name files and servers that are the reader's.
        if language == "toml" && text.contains("hermes-bridge run") {
            bridge.reconfigure(block);
        }
        for line in block.lines().filter(|_| language == "sh") {
            if line.starts_with("hermes-bridge run --config bridge.toml") {
                bridge.restart();
            } else if line.starts_with("export ") {
                programs += &format!("\n{line}");
            } else {
                let mut shell = Command::new("bash");
                printed += &shell
                    .args(["-c", &format!("{programs}\n{line}")])
                    .current_dir(bridge.dir())
                    .run()
                    .ok();
            }
        }
    }
    // One that is killed stays a replica for a while, and the next page's move would wait for it.
    bridge.stop().ok();
    printed
}

#[test]
#[ignore = "needs real Kafka and kcat: use tests/run"]
fn a_reader_gets_from_the_readme_to_mutual_tls_a_drill_and_a_moved_topic() {
    let clusters = [(); 2].map(|()| Kafka::builder().start());
    let pages = [
        ("mutual-tls", "snc.acme.orders\nhello\n"),
        ("logins", "topic \"snc.acme.orders\""),
        ("one-port", "*.kafka.example.com"),
        ("connect-to-kafka", "Every check passed"),
        ("monitor", "value   hello"),
        ("runbook", ", ready"),
        ("troubleshooting", "Every check passed"),
        ("second-cluster", "during the drill\n"),
        ("move-a-topic", "The bridge has applied it.\n"),
    ];
    assert!(follow("README.md", &clusters).ends_with("hello\n"));
    for (page, wanted) in pages {
        let printed = follow(&format!("docs/how-to/{page}.md"), &clusters);
        assert!(printed.contains(wanted), "{page}: {printed}");
    }
    assert_eq!(rd::read_all(&clusters[1].bootstrap(), "dcb.orders"), ["during the drill"]);
    assert_eq!(rd::read_all(&clusters[0].bootstrap(), "orders.v2"), ["after the move"]);

    // The two guides have tests of their own.
    for file in fs::read_dir(in_repository("docs/how-to")).unwrap().map(|own| own.unwrap().path()) {
        let name = file.file_stem().unwrap();
        let is_run = pages
            .iter()
            .map(|(page, _)| *page)
            .chain(["hermes", "direct-kafka"])
            .any(|page| name == page);
        assert!(
            is_run || !fs::read_to_string(&file).unwrap().contains("```sh\n"),
            "{}",
            file.display()
        );
    }
}

fn files(folder: &str, ending: &str) -> Vec<PathBuf> {
    let listed = Command::new("find").arg(in_repository(folder)).args(["-name", ending]).run().ok();
    listed.lines().map(PathBuf::from).collect()
}

#[test]
fn every_link_leads_to_a_file_and_a_heading() {
    let link = Regex::new(r"\]\(([^):#]*)(?:#([^)]+))?\)").unwrap();
    let anchor = |line: &str| {
        let title = line.strip_prefix('#')?.trim_start_matches(['#', ' ']).to_lowercase();
        Some(
            title
                .replace(|c: char| !c.is_alphanumeric() && !" -_".contains(c), "")
                .replace(' ', "-"),
        )
    };
    for page in files("docs", "*.md").into_iter().chain([in_repository("README.md")]) {
        for found in link.captures_iter(&fs::read_to_string(&page).unwrap()) {
            let target =
                if found[1].is_empty() { page.clone() } else { page.with_file_name(&found[1]) };
            let has = |wanted: &str| {
                fs::read_to_string(&target)
                    .unwrap()
                    .lines()
                    .filter_map(anchor)
                    .any(|own| own == wanted)
            };
            assert!(
                target.exists() && found.get(2).is_none_or(|own| has(own.as_str())),
                "{}: {}",
                page.display(),
                &found[0]
            );
        }
    }
}

#[test]
fn each_alert_has_a_runbook_entry_and_each_guarantee_a_test() {
    let runbook = read("docs/how-to/runbook.md");
    for name in read("dashboards/alerts.yml")
        .lines()
        .filter_map(|line| line.trim().strip_prefix("- alert: HermesBridge"))
    {
        assert!(runbook.contains(&format!("| `{name}` |")), "{name}");
    }
    let sources = String::from_iter(
        files("tests/integration", "*.rs").iter().map(|file| fs::read_to_string(file).unwrap()),
    );
    let (guarantees, cell) =
        (read("docs/explanation/guarantees.md"), Regex::new(r"(?m)\| `(\w+)` \|$").unwrap());
    let names = Vec::from_iter(cell.captures_iter(&guarantees).map(|found| found[1].to_owned()));
    assert!(names.len() > 10);
    for name in names {
        assert!(
            sources.lines().any(|line| line.starts_with("fn ") && line.contains(&name)),
            "{name}"
        );
    }
}
