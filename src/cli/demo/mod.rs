//! `demo`: the real bridge in front of two embedded clusters, with clients at work.

mod drill;
mod moving;
mod names;
mod stage;
mod traffic;
mod wait;

use std::process::ExitCode;

use tokio::task::spawn_blocking;
use tokio_util::sync::CancellationToken;

use self::stage::{ALIAS, ORDERS, Stage};
use self::traffic::Traffic;
use self::wait::until;
use super::logging;
use super::output::{self, table};
use super::run::Running;
use crate::config::Config;
use crate::control::report;
use crate::routing::Range;

const FIRST_PORT: u16 = 4000;

/// Run the bridge in front of two embedded Kafka clusters; needs nothing installed
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  hermes-bridge demo
  hermes-bridge demo --failover
  hermes-bridge demo --move
  hermes-bridge demo --first-port 14000")]
pub(super) struct Args {
    /// Also stop the first cluster under running clients, bring it back, and count the records
    #[arg(long)]
    failover: bool,
    /// Also move the alias to another topic under running clients, and count the records
    #[arg(long = "move")]
    moves: bool,
    /// The producer range's first port; the other ranges and the status page follow, 100 apart
    #[arg(long, value_name = "PORT", default_value_t = FIRST_PORT)]
    #[arg(value_parser = clap::value_parser!(u16).range(1..=65235))]
    first_port: u16,
}

#[tokio::main(flavor = "current_thread")]
pub(super) async fn run(args: Args) -> anyhow::Result<ExitCode> {
    let (stage, config) = Stage::set_up(args.first_port, args.failover)?;
    logging::start(&config.log)?;
    let running = Running::start(config).await.map_err(|error| {
        anyhow::anyhow!("{error:#}\nThe demo moves all its ports with --first-port PORT.")
    })?;
    let (control, banner) = (running.control(), running.banner());
    let show = async {
        say(&banner);
        until("the bridge is ready", || report::readiness(&control).is_ok()).await?;
        // The clients run in blocking tasks, which the runtime waits for. A librdkafka thread that
        // is still at work while the process exits can crash it.
        let stop = CancellationToken::new();
        let _stop_when_dropped = stop.drop_guard_ref();
        let (shared, stopped) = (control.clone(), stop.clone());
        say(&spawn_blocking(move || names::show(&shared, &stopped)).await??);
        let traffic = Traffic::start(&control.config().listen.endpoints, &stop)?;
        if args.moves {
            moving::run(&stage, &control, &traffic).await?;
        }
        if args.failover {
            drill::run(&stage, &control, &traffic).await?;
        }
        say(&suggestions(&stage, &control.config(), &args));
        std::future::pending().await
    };
    running.until_stopped(show).await
}

fn suggestions(stage: &Stage, config: &Config, args: &Args) -> String {
    // Under `cargo run` the program is not on the PATH.
    let program = std::env::args().next().unwrap_or("hermes-bridge".into());
    let admin = match args.first_port {
        FIRST_PORT => String::new(),
        _ => format!(" --admin {}", config.admin.listen),
    };
    let [producer, consumer1, _] = Range::HERMES.map(|r| config.listen.endpoints.ports(r).first);
    let file = stage.config_path();
    let commands = [
        (format!("echo hello | kcat -P -b localhost:{producer} -t {ORDERS}"), "any Kafka client"),
        (format!("kcat -C -b localhost:{consumer1} -t {ORDERS} -e"), ""),
        (format!("{program} status{admin}"), "ranges, brokers and quota use"),
        (format!("{program} topics list{admin}"), "both clusters' names"),
        (format!("{program} topics inspect {ALIAS} -n 3{admin}"), "the newest records"),
        (format!("{program} failover dcb{admin}"), "switch by hand; `auto` goes back"),
        (format!("{program} token --link{admin}"), "the status page, unlocked"),
    ];
    let drill = if args.failover {
        ""
    } else {
        " `demo --failover` shows the loss of a cluster, and `demo --move` a move."
    };
    format!(
        "A producer and its consumers keep running on {ALIAS}. Try, in another terminal:\n{}\n\n\
         Changes to {} and aliases.toml beside it apply at once.\n\
         The embedded clusters cannot create or delete topics, or list groups.\n\
         Ctrl-C stops the demo.{drill}",
        table(&[], commands.map(|(command, what)| [command, what.into()])),
        file.display(),
    )
}

/// A closed standard output is no reason to stop.
fn say(text: &str) {
    let _ = output::print(&format!("\n{text}"));
}
