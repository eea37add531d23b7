//! `demo --move`: the alias changes topics under running clients.

use super::say;
use super::stage::{ALIAS, NEW_TOPIC, Stage};
use super::traffic::Traffic;
use super::wait::until;
use crate::cli::output;
use crate::control::{Control, report};

/// How many records show that a consumer is at work.
const SOME: u64 = 200;

pub(super) async fn run(stage: &Stage, control: &Control, traffic: &Traffic) -> anyhow::Result<()> {
    let tell = |what: &str| _ = output::print(&format!("  {what}"));
    let records_arrive = async || {
        let read = || traffic.tally().read.iter().sum::<u64>();
        let goal = read() + SOME;
        until("records arrive", || read() >= goal).await
    };

    say("A move, under a producer and a consumer that are never restarted:");
    records_arrive().await?;
    tell(&format!("the consumer reads {ALIAS} from itsm.prod.incidents"));
    stage.move_alias()?;
    tell(&format!("aliases.toml now has topic = \"{NEW_TOPIC}\" and continuous = true"));
    let has_moved = || report::aliases(control).iter().any(|row| row.has_moved && !row.is_applying);
    until("the alias has moved", has_moved).await?;
    records_arrive().await?;
    tell(&format!("the same consumer reads on from {NEW_TOPIC}, at the next offset"));

    let sent = traffic.await_reading().await?;
    tell(&format!(
        "all {sent} records sent so far were read back, and {} came twice",
        traffic.tally().repeats
    ));
    Ok(())
}
