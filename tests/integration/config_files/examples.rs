//! The files in `config/`, and the blocks in the manual.

use std::path::Path;

use super::*;

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

/// A folder with every example and the certificates that they name, and a way to check a file.
fn workshop() -> (tempfile::TempDir, impl Fn(&Path) -> Output) {
    let dir = scratch_dir();
    for file in fs::read_dir(Path::new(ROOT).join("config")).unwrap().map(Result::unwrap) {
        fs::copy(file.path(), dir.path().join(file.file_name())).unwrap();
    }
    let init = ["certs", "init", "--host", "bridge.example.com"];
    hermes_bridge().args(init).current_dir(&dir).run().ok();
    fs::write(dir.path().join("admin.token"), "0123456789abcdef0123456789abcdef\n").unwrap();
    let secrets = [("KAFKA_PASSWORD", "one"), ("INSTANCE_PASSWORD", "two")];
    (dir, move |file| {
        hermes_bridge().args(["check", "--offline", "--config"]).arg(file).envs(secrets).run()
    })
}

#[test]
fn every_example_loads_without_a_warning() {
    let (dir, check) = workshop();
    let mut files: Vec<_> = fs::read_dir(&dir).unwrap().map(|file| file.unwrap().path()).collect();
    files.retain(|file| {
        file.extension() == Some("toml".as_ref()) && !file.ends_with("aliases.toml")
    });
    let load = |file: &Path| {
        let output = check(file);
        assert_eq!(output.stderr, "", "{}", file.display());
        output.ok()
    };
    assert!(files.iter().map(|file| load(file)).collect::<String>().contains("Aliases: 2"));
}

#[test]
fn every_block_in_the_manual_loads() {
    let (dir, check) = workshop();
    for page in [
        "../README",
        "reference/configuration",
        "reference/limits",
        "reference/topics",
        "how-to/monitor",
    ] {
        let text = fs::read_to_string(format!("{ROOT}/docs/{page}.md")).unwrap();
        let blocks: Vec<_> = text.split("```toml\n").skip(1).collect();
        assert!(!blocks.is_empty(), "{page}");
        for mut block in blocks.iter().map(|rest| rest.split("```").next().unwrap()) {
            if block.contains("[[alias]]") {
                fs::write(dir.path().join("aliases.toml"), block).unwrap();
                block = WITH_ALIASES;
            }
            let file = dir.path().join("block");
            let cluster = if block.contains("[[clusters]]") { "" } else { CLUSTER };
            fs::write(&file, format!("{block}{cluster}")).unwrap();
            check(&file).ok();
        }
    }
}
