//! `run`: the bridge itself.

use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;

use anyhow::bail;
use sd_notify::NotifyState;
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio_util::task::AbortOnDropHandle;
use tracing::{info, warn};

use super::source::Source;
use super::{banner, logging, output};
use crate::admin;
use crate::config::Config;
use crate::control::{Bridge, Control};

/// Run the bridge in front of your Kafka
///
/// SIGHUP reloads the config and the aliases. SIGTERM or Ctrl-C drains connections and stops; a
/// second one stops at once.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  hermes-bridge run --bootstrap kafka1:9092,kafka2:9092 --instance acme
  hermes-bridge run --config bridge.toml")]
pub(super) struct Args {
    #[command(flatten)]
    source: Source,
    /// With --bootstrap: keep the catalog and the brokers' ports here [default: keep nothing]
    #[arg(long, value_name = "DIR", requires = "bootstrap", conflicts_with = "config")]
    state_dir: Option<PathBuf>,
}

#[tokio::main(flavor = "current_thread")]
pub(super) async fn run(args: Args) -> anyhow::Result<ExitCode> {
    return_large_blocks();
    let config = args.source.load(args.state_dir)?;
    let _flush = logging::start(&config.log)?;
    let running = Running::start(config).await?;
    // A closed standard output is no reason to refuse clients.
    let _ = output::print(&running.banner());
    // This does not wait for Kafka: systemd would give up on a start during an outage.
    if let Err(error) = sd_notify::notify(&[NotifyState::Ready]) {
        warn!(%error, "cannot tell the service manager at NOTIFY_SOCKET that the ports are open");
    }
    running.until_stopped(std::future::pending()).await
}

/// A bridge with its admin port.
pub(super) struct Running {
    bridge: Bridge,
    admin: AbortOnDropHandle<()>,
    hang_up: Signal,
    stops: [Signal; 2],
}

impl Running {
    pub async fn start(config: Config) -> anyhow::Result<Self> {
        // Before any port opens: until then, each of these signals would kill the process.
        let hang_up = signal(SignalKind::hangup())?;
        let stops = [signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?];
        crate::config::warnings(&config).iter().for_each(|note| warn!("{note}"));
        let port = admin::Port::bind(&config).await?;
        let bridge = Bridge::start(config)?;
        Ok(Self { admin: port.serve(bridge.control.clone()), bridge, hang_up, stops })
    }

    pub fn control(&self) -> Arc<Control> {
        self.bridge.control.clone()
    }

    pub fn banner(&self) -> String {
        banner::running(&self.control().config(), &crate::control::report::status(&self.control()))
    }

    /// Serves until a signal says to stop, or `beside` ends.
    pub async fn until_stopped(
        mut self,
        beside: impl Future<Output = anyhow::Result<()>>,
    ) -> anyhow::Result<ExitCode> {
        let control = self.control();
        let reloads = async {
            while self.hang_up.recv().await.is_some() {
                info!("SIGHUP: reloading");
                crate::control::reload(&control).await;
            }
        };
        let outcome = tokio::select! {
                    () = any(&mut self.stops) => Ok(()),
                    () = reloads => Ok(()),
                    outcome = beside => outcome,
        error = self.bridge.failure() => Err(error),
        _ = &mut self.admin => Err(anyhow::anyhow!("the admin port's task has died, so the bridge has stopped")),
                };
        info!("stopping: draining connections");
        tokio::select! {
            _ = self.bridge.stop() => info!("stopped"),
            () = any(&mut self.stops) => bail!("stopped by a second signal, before the drain ended"),
        }
        // Health checks have their answer until the last connection has gone.
        drop(self.admin);
        outcome.map(|()| ExitCode::SUCCESS)
    }
}

async fn any([first, second]: &mut [Signal; 2]) {
    tokio::select! {
        _ = first.recv() => {}
        _ = second.recv() => {}
    }
}

/// glibc would raise both thresholds to the largest block that has been freed, and each thread would
/// then keep the memory of every large reload.
#[allow(unsafe_code)]
fn return_large_blocks() {
    // SAFETY: `mallopt` takes two numbers, and changes settings under the allocator's own lock.
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    unsafe {
        nix::libc::mallopt(nix::libc::M_MMAP_THRESHOLD, 2 << 20);
        nix::libc::mallopt(nix::libc::M_TRIM_THRESHOLD, 8 << 20);
    }
}
