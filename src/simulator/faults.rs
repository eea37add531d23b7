//! Carries out a fault, from its beginning to its end.

use std::rc::Rc;

use super::network::CODES;
use super::scenario::Fault;
use super::world::World;
use crate::control::operator;

pub(super) async fn inject(world: Rc<World>, fault: Fault) {
    let (clusters, replicas) = (&world.clusters, &world.replicas);
    // These too can delay the copy of a commit.
    if matches!(fault, Fault::MoveLeaders { .. } | Fault::Repoint { .. }) {
        world.during(&Default::default(), Default::default()).await;
    }
    match fault {
        Fault::CrashCluster { cluster, lasts } => {
            let cluster = &clusters[cluster];
            cluster.close_connections();
            world.during(&cluster.crashes, lasts).await;
            cluster.model.borrow_mut().restart(world.elapsed());
        }
        Fault::FreezeCluster { cluster, lasts } => {
            world.during(&clusters[cluster].freezes, lasts).await
        }
        Fault::Partition { replica, cluster, is_one_way, lasts } => {
            let responses = world.during(&clusters[cluster].blocked_responses[replica], lasts);
            let lasts = if is_one_way { Default::default() } else { lasts };
            tokio::join!(biased; responses, world.during(&clusters[cluster].blocked_requests[replica], lasts));
        }
        Fault::CrashReplica { replica, keeps_disk, lasts } => {
            let replica = &replicas[replica];
            replica.crash();
            if !keeps_disk {
                replica.disk.take();
            }
            world.during(&replica.crashes, lasts).await;
            if replica.crashes.get() == 0 {
                replica.start(&world);
            }
        }
        Fault::FreezeReplica { replica, lasts } => {
            world.during(&replicas[replica].freezes, lasts).await;
            replicas[replica].thaw();
        }
        Fault::JumpClock { replica, seconds } => replicas[replica].clock_error.set(seconds),
        Fault::MoveLeaders { cluster } => {
            let model = &mut *clusters[cluster].model.borrow_mut();
            for log in model.topics.values_mut().flat_map(|topic| &mut topic.partitions) {
                log.leader = model.brokers[0] + model.brokers[1] - log.leader;
                log.refusals = world.random(4) as u32;
            }
        }
        Fault::Repoint { alias, target } => {
            world.targets.borrow_mut().insert(alias, target);
            for replica in replicas {
                replica.reload(&world);
                world.pause(0..500).await;
            }
        }
        Fault::Switch { replica, to } => {
            let switching = replicas[replica].act(&world, async move |control| {
                let _may_be_refused =
                    operator::fail_over(control, to.map(|cluster| CODES[cluster])).await;
            });
            let _done_or_killed = switching.await;
        }
        Fault::RestartConsumers { lasts } => world.during(&world.consumers.stops, lasts).await,
        Fault::PauseConsumers { lasts } => world.during(&world.consumers.pauses, lasts).await,
    }
}
