//! Child processes and scratch files, none of which outlive the test program.

use std::cell::RefCell;
use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{LazyLock, RwLock};

use tempfile::TempDir;

use super::wait::{eventually, eventually_some};

/// Statics are never dropped and a killed program drops nothing. So every child joins one process
/// group, which a shell kills when its pipe from this program closes.
struct Reaper {
    group: Child,
    _shell: Child,
    root: PathBuf,
}

thread_local! {
    /// Repeated after each program's output, since a CI service may keep only a log's end.
    static FAILURE: RefCell<String> = RefCell::default();
}

static REAPER: LazyLock<Reaper> = LazyLock::new(|| {
    let report = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |failure| {
        FAILURE.set(failure.to_string().chars().take(500).collect());
        report(failure);
    }));
    let root = TempDir::with_prefix("hermes-bridge-test-").unwrap().keep();
    let spawn = |command: &mut Command| {
        let command = command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
        start(command.process_group(0)).unwrap()
    };
    let group = spawn(&mut Command::new("cat"));
    let script = r#"read -r _; kill -s KILL -- "-$0"; sleep 1; rm -rf "$1""#;
    let shell = spawn(Command::new("sh").args(["-c", script, &group.id().to_string()]).arg(&root));
    Reaper { group, _shell: shell, root }
});

/// A child has a copy of each of this program's sockets until its own program is loaded.
static SPAWNS: RwLock<()> = RwLock::new(());

fn start(command: &mut Command) -> io::Result<Child> {
    let _shared = SPAWNS.read().unwrap();
    let mut child = command.spawn()?;
    // Linux returns a moment before the copies are closed, and shows the new arguments after.
    let arguments = |pid| fs::read(format!("/proc/{pid}/cmdline"));
    let own = arguments(std::process::id()).unwrap_or_default();
    while arguments(child.id()).is_ok_and(|shown| shown.is_empty() || shown == own)
        && child.try_wait()?.is_none()
    {
        std::thread::yield_now();
    }
    Ok(child)
}

/// Runs `work` while no child holds a socket of this program's.
pub fn between_spawns<T>(work: impl FnOnce() -> T) -> T {
    let _alone = SPAWNS.write().unwrap();
    work()
}

pub fn scratch_root() -> &'static Path {
    &REAPER.root
}

pub fn scratch_dir() -> TempDir {
    TempDir::with_prefix_in("dir-", scratch_root()).unwrap()
}

/// `label` and a number of fixed width, so that no result is a prefix of another.
pub fn unique(label: &str) -> String {
    static NEXT: AtomicU32 = AtomicU32::new(1);
    format!("{label}{:04}", NEXT.fetch_add(1, Ordering::Relaxed))
}

/// A running program. Dropping it kills it, and shows its last output if the test is failing.
pub struct Process {
    name: String,
    child: Child,
    dir: TempDir,
}

impl Process {
    pub fn spawn(command: &mut Command) -> Self {
        let dir = scratch_dir();
        let name = Path::new(command.get_program()).file_name().unwrap().display().to_string();
        command
            .stdin(Stdio::piped())
            .stdout(File::create(dir.path().join("stdout")).unwrap())
            .stderr(File::create(dir.path().join("stderr")).unwrap())
            .process_group(REAPER.group.id() as i32);
        let child = start(command)
            .unwrap_or_else(|error| panic!("cannot start {name} (tests/run sets it up): {error}"));
        Self { name, child, dir }
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    pub fn stdout(&self) -> String {
        self.read("stdout")
    }

    pub fn stderr(&self) -> String {
        self.read("stderr")
    }

    fn read(&self, stream: &str) -> String {
        String::from_utf8_lossy(&fs::read(self.dir.path().join(stream)).unwrap()).into_owned()
    }

    pub fn write(&mut self, input: &str) {
        self.child.stdin.as_mut().unwrap().write_all(input.as_bytes()).unwrap();
    }

    pub fn close_stdin(&mut self) {
        self.child.stdin = None;
    }

    /// `signal` is a name such as `TERM`, `HUP`, `STOP` or `CONT`.
    pub fn signal(&self, signal: &str) {
        let kill = ["-c", r#"kill -s "$0" "$1""#, signal, &self.pid().to_string()];
        assert!(start(Command::new("sh").args(kill)).unwrap().wait().unwrap().success());
    }

    pub fn is_running(&mut self) -> bool {
        self.child.try_wait().unwrap().is_none()
    }

    /// Waits until either stream holds `text`.
    #[track_caller]
    pub fn wait_for(&mut self, text: &str) {
        eventually(&format!("{} prints {text:?}", self.name), || {
            let running = self.is_running();
            let found = self.stdout().contains(text) || self.stderr().contains(text);
            assert!(found || running, "{} ended without printing {text:?}", self.name);
            found
        });
    }

    /// Closes stdin and waits for the end.
    #[track_caller]
    pub fn wait(&mut self) -> Output {
        self.close_stdin();
        let what = format!("{} ends", self.name);
        let status = eventually_some(&what, || self.child.try_wait().unwrap());
        Output { status, stdout: self.stdout(), stderr: self.stderr() }
    }

    pub fn kill(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
        if std::thread::panicking() {
            let (out, err) = (tail(&self.stdout(), 2), tail(&self.stderr(), 30));
            let failure = FAILURE.with_borrow(String::clone);
            eprintln!("--- last output of {} ---\n{out}\n{err}\n--- {failure}", self.name);
        }
    }
}

fn tail(text: &str, count: usize) -> String {
    let lines: Vec<_> = text.lines().collect();
    lines[lines.len().saturating_sub(count)..].join("\n")
}

#[derive(Debug)]
pub struct Output {
    pub status: ExitStatus,
    pub stdout: String,
    pub stderr: String,
}

impl Output {
    /// Asserts success, and returns stdout.
    #[track_caller]
    pub fn ok(self) -> String {
        let Self { status, stdout, stderr } = self;
        assert!(status.success(), "{status}\n{}\n{}", tail(&stdout, 20), tail(&stderr, 40));
        stdout
    }

    /// Asserts failure, and returns both streams.
    #[track_caller]
    pub fn failed(self) -> String {
        assert!(!self.status.success(), "succeeded:\n{}\n{}", self.stdout, self.stderr);
        self.stdout + &self.stderr
    }
}

/// Runs a command to its end, under the harness's deadline.
pub trait Run {
    fn run_with_input(&mut self, input: &str) -> Output;

    #[track_caller]
    fn run(&mut self) -> Output {
        self.run_with_input("")
    }
}

impl Run for Command {
    #[track_caller]
    fn run_with_input(&mut self, input: &str) -> Output {
        let mut process = Process::spawn(self);
        process.write(input);
        process.wait()
    }
}
