//! `demo --failover`: the first cluster stops and returns under running clients.

use std::time::Instant;

use super::say;
use super::stage::Stage;
use super::traffic::Traffic;
use super::wait::until;
use crate::cli::output;
use crate::control::{Control, report};

/// How many records show that a consumer is at work.
const SOME: u64 = 200;

pub(super) async fn run(stage: &Stage, control: &Control, traffic: &Traffic) -> anyhow::Result<()> {
    let began = Instant::now();
    let tell = |what: &str| {
        _ = output::print(&format!("  {:>4.1} s  {what}", began.elapsed().as_secs_f64()))
    };
    let is_active = |cluster: usize| report::status(control).clusters[cluster].active;
    let records_from = async |cluster: usize| {
        let goal = traffic.tally().read[cluster] + SOME;
        until("records arrive", || traffic.tally().read[cluster] >= goal).await
    };

    say("Failover, under one producer and one consumer on the unified range, never restarted:");
    records_from(0).await?;
    tell("records go to dca, and the consumer reads them");
    stage.power_first(false)?;
    tell("every broker of dca is stopped");
    until("the bridge switches", || is_active(1)).await?;
    tell("the bridge has moved the producer range to dcb");
    records_from(1).await?;
    tell("records go to dcb, and the same consumer reads them");
    stage.power_first(true)?;
    tell("dca is started again");
    until("the bridge switches back", || is_active(0)).await?;
    tell("the bridge has moved the producer range back to dca");
    records_from(0).await?;

    let sent = traffic.await_reading().await?;
    let tally = traffic.tally();
    let ([first, second], repeats) = (tally.read, tally.repeats);
    tell(&format!(
        "all {sent} records sent so far were read back; {first} came from dca, {second} from \
         dcb, and {repeats} came twice"
    ));
    Ok(())
}
