//! The memory budget and the file descriptors, under clients and brokers that misbehave.

use std::io::Write;
use std::net::TcpStream;
use std::process::Command;
use std::sync::{Arc, RwLock};
use std::thread;

use bytes::Bytes;
use kafka_protocol::messages::{FetchRequest, MetadataRequest, ProduceRequest};
use rlimit::Resource;

use crate::harness::{Bridge, FakeBroker, Producer, Reply, Wire, eventually, requests};

const ORDERS: &str = "snc.acme.orders";
const MB: usize = 1_000_000;
const BUDGET_MIB: f64 = 64.0;

/// A bridge with the smallest budget, before a broker that answers each Fetch with 1 MB.
struct Scene {
    broker: FakeBroker,
    bridge: Bridge,
    idle_mib: f64,
    idle_descriptors: usize,
}

impl Scene {
    fn with(config: &str) -> Self {
        rlimit::increase_nofile_limit(u64::MAX).unwrap();
        let (broker, records) = (FakeBroker::start(&["orders", "stuck"]), batch(MB));
        broker.on(move |request, _| Reply::With(FakeBroker::fetched(request, records.clone())));
        let bridge = Bridge::on(broker.bootstrap()).unthrottled();
        let bridge = bridge.config("listen.memory_budget = '64 MiB'").config(config).start();
        let (idle_mib, idle_descriptors) =
            (bridge.process().resident(), bridge.process().descriptors());
        Self { broker, bridge, idle_mib, idle_descriptors }
    }

    fn client(&self) -> Wire {
        self.bridge.wire(Producer)
    }

    fn produce_frame(&self, topic: &str, size: usize) -> Vec<u8> {
        self.client().encode(9, &requests::produce(topic, 0, batch(size)))
    }

    /// Runs `meanwhile` while `count` clients have sent `bytes`, or are trying to, and read nothing.
    fn with_hogs(&self, count: usize, bytes: &[u8], meanwhile: impl FnOnce()) {
        struct Hogs(Vec<TcpStream>);
        impl Drop for Hogs {
            fn drop(&mut self) {
                self.0.iter().for_each(|hog| drop(hog.shutdown(std::net::Shutdown::Both)));
            }
        }
        thread::scope(|scope| {
            let hogs = Hogs((0..count).map(|_| self.client().stream).collect());
            for hog in &hogs.0 {
                // Or the kernel would hold megabytes for each, which the bridge never sees.
                socket2::SockRef::from(hog).set_recv_buffer_size(4096).unwrap();
                let mut hog = hog.try_clone().unwrap();
                scope.spawn(move || hog.write_all(bytes));
            }
            meanwhile();
        });
    }

    fn closed(&self, reason: &str) -> f64 {
        self.bridge.metric("connections_closed_total", &[("reason", reason)])
    }

    #[track_caller]
    fn assert_within_budget(&self) {
        let grown = self.bridge.process().peak_resident() - self.idle_mib;
        assert!(grown < BUDGET_MIB, "memory grew by {grown} MiB");
    }

    #[track_caller]
    fn wait_until_idle(&self) {
        eventually("every connection and buffer has gone", || {
            self.bridge.metric("connections", &[]) + self.bridge.metric("buffer_bytes", &[]) == 0.0
        });
        // The probe's own connection comes and goes.
        let allowed = self.idle_descriptors + 2;
        eventually("descriptors are back", || self.bridge.process().descriptors() <= allowed);
    }
}

fn batch(size: usize) -> Bytes {
    requests::batch(&[vec![b'x'; size]])
}

#[track_caller]
fn produce(client: &mut Wire, size: usize) {
    let response = client.call(9, &requests::produce(ORDERS, 0, batch(size)));
    assert_eq!(response.responses[0].partition_responses[0].error_code, 0);
}

#[track_caller]
fn fetch(client: &mut Wire) {
    let response = client.call(11, &requests::fetch(ORDERS, 0, 0));
    assert!(response.responses[0].partitions[0].records.as_ref().unwrap().len() > MB);
}

#[test]
fn a_stalled_broker_leaves_memory_bounded_and_other_clients_working() {
    let scene = Scene::with("");
    let gate = Arc::new(RwLock::new(()));
    let stall = gate.write().unwrap();
    let waiting = gate.clone();
    scene.broker.on(move |request: ProduceRequest, _| {
        if &**request.topic_data[0].name == "stuck" {
            drop(waiting.read());
        }
        FakeBroker::acknowledge(request)
    });
    let flood = scene.produce_frame("snc.acme.stuck", 2 * MB).repeat(10);
    scene.with_hogs(50, &flood, || {
        eventually("large frames have used up their share", || {
            scene.bridge.metric("buffer_bytes", &[]) >= 14e6
        });
        let mut client = scene.client();
        for size in [100, 16_000, MB] {
            produce(&mut client, size);
        }
        fetch(&mut client);
    });
    scene.assert_within_budget();
    drop(stall);
    scene.wait_until_idle();
}

#[test]
fn clients_that_never_read_are_cut_off_and_the_others_go_on() {
    let scene = Scene::with("");
    let flood = scene.client().encode(11, &requests::fetch(ORDERS, 0, 0)).repeat(20);
    scene.with_hogs(100, &flood, || {
        eventually("memory has run short", || scene.closed("stalled") > 0.0);
        let mut client = scene.client();
        fetch(&mut client);
        produce(&mut client, MB);
    });
    scene.assert_within_budget();
    scene.bridge.wait_for_log(&["client stalled", "listen.memory_budget"]);
    scene.wait_until_idle();
}

#[test]
fn hundreds_of_unfinished_large_frames_do_not_starve_a_working_client() {
    let scene = Scene::with("listen.frame_timeout = '1h'");
    let mut client = scene.client();
    produce(&mut client, MB);
    let announced = [&16_000_000u32.to_be_bytes()[..], &[0; 100_000]].concat();
    let unfinished = scene.produce_frame(ORDERS, MB);
    scene.with_hogs(200, &announced, || {
        scene.with_hogs(200, &unfinished[..MB], || {
            eventually("memory has run short", || scene.closed("stalled") > 0.0);
            for size in [100, 16_000, MB, 2 * MB] {
                produce(&mut client, size);
            }
            produce(&mut scene.client(), 2 * MB);
            assert!(scene.closed("stalled") < 300.0, "they had to wait for the whole queue");
        });
    });
    drop(client);
    scene.assert_within_budget();
    scene.wait_until_idle();
}

#[test]
fn a_trickle_does_not_keep_memory_that_others_wait_for() {
    let scene = Scene::with("listen.frame_timeout = '1h'");
    let announced = [&16_000_000u32.to_be_bytes()[..], &[0; 100_000]].concat();
    let mut trickler = scene.client().stream;
    trickler.write_all(&announced).unwrap();
    eventually("it holds its memory", || scene.bridge.metric("buffer_bytes", &[]) >= 16e6);
    thread::scope(|scope| {
        scope.spawn(|| eventually("it is cut off", || trickler.write_all(&[0; 100]).is_err()));
        produce(&mut scene.client(), 2 * MB);
    });
    // A close is counted once the broker's side has closed too.
    eventually("the close is counted", || scene.closed("stalled") > 0.0);
    assert_eq!(scene.closed("stalled"), 1.0);
}

#[test]
fn answers_that_the_bridge_makes_itself_count_against_the_budget() {
    let scene = Scene::with("");
    let gate = Arc::new(RwLock::new(()));
    let stall = gate.write().unwrap();
    let waiting = gate.clone();
    scene.broker.on(move |request: ProduceRequest, _| {
        drop(waiting.read());
        FakeBroker::acknowledge(request)
    });
    // Behind a request that is never answered, each of these leaves 5,000 refusals waiting.
    let refused: MetadataRequest = requests::metadata(&["x"; 5000]);
    let flood = [scene.produce_frame(ORDERS, 10), scene.client().encode(9, &refused).repeat(8)];
    scene.with_hogs(200, &flood.concat(), || {
        eventually("memory has run short", || scene.bridge.metric("buffer_bytes", &[]) >= 24e6);
        assert_eq!(scene.client().topic(ORDERS).error_code, 0);
        drop(stall);
    });
    scene.assert_within_budget();
    scene.wait_until_idle();
}

#[test]
fn more_large_frames_than_fit_at_once_all_get_through() {
    let scene = Scene::with("");
    let frame = scene.produce_frame(ORDERS, 2 * MB);
    thread::scope(|scope| {
        for mut client in (0..100).map(|_| scene.client()) {
            let frame = &frame;
            scope.spawn(move || {
                client.stream.write_all(frame).unwrap();
                client.receive::<ProduceRequest>(9);
            });
        }
    });
    assert_eq!(scene.broker.count::<ProduceRequest>(), 100);
    scene.assert_within_budget();
}

#[test]
fn ten_thousand_connections_closed_in_mid_request_leave_nothing_behind() {
    let scene = Scene::with("");
    let frame = scene.produce_frame(ORDERS, 20_000);
    for wave in 1..=50 {
        for cut in [2, 100, 5000, frame.len() - 1].repeat(50) {
            scene.client().stream.write_all(&frame[..cut]).unwrap();
        }
        eventually("the wave has closed", || {
            scene.bridge.metric("connections_closed_total", &[]) > f64::from(wave * 200)
        });
    }
    scene.wait_until_idle();
    let grown = scene.bridge.process().resident() - scene.idle_mib;
    assert!(grown < 8.0, "memory grew by {grown} MiB");
    assert_eq!(scene.broker.count::<ProduceRequest>(), 0);
}

#[test]
fn a_frame_without_its_last_byte_is_closed_at_the_deadline() {
    let scene = Scene::with("listen.frame_timeout = '500ms'");
    let mut idle = scene.client();
    for size in [10, 20_000, MB] {
        let (mut client, frame) = (scene.client(), scene.produce_frame(ORDERS, size));
        client.stream.write_all(&frame[..frame.len() - 1]).unwrap();
        client.expect_closed();
    }
    scene.bridge.wait_for_log(&["did not finish a frame", "listen.frame_timeout"]);
    produce(&mut idle, 10);
    assert_eq!(scene.broker.count::<ProduceRequest>(), 1);
}

#[test]
fn idle_connections_give_their_buffers_back() {
    let scene = Scene::with("");
    let frame = scene.produce_frame(ORDERS, MB);
    let mut clients: Vec<_> = (0..1000).map(|_| scene.client()).collect();
    for pair in clients.chunks_mut(2) {
        pair[0].stream.write_all(&frame).unwrap();
        pair[1].send(11, &requests::fetch(ORDERS, 0, 0));
        pair[0].receive::<ProduceRequest>(9);
        pair[1].receive::<FetchRequest>(11);
    }
    eventually("no buffer is held", || scene.bridge.metric("buffer_bytes", &[]) == 0.0);
    let grown = scene.bridge.process().resident() - scene.idle_mib;
    assert!(grown < 20.0, "memory grew by {grown} MiB");
    assert_eq!(scene.bridge.metric("connections", &[]), 1000.0);
}

#[test]
fn clients_cannot_use_up_the_descriptors() {
    let broker = FakeBroker::start(&["orders"]);
    let mut bridge = Bridge::on(broker.bootstrap());
    let mut limited = Command::new("sh");
    limited.args(["-c", r#"ulimit -n 200 && exec "$0" run --config bridge.toml"#]);
    bridge.launch_with(limited.arg(env!("CARGO_BIN_EXE_hermes-bridge")).current_dir(bridge.dir()));
    bridge.wait_ready();

    let mut clients: Vec<_> = (0..200).map(|_| bridge.wire(Producer)).collect();
    clients[199].expect_closed();
    bridge.wait_for_log(&["limit on open files", "ulimit -n"]);
    produce(&mut clients[0], 10);
    assert_eq!(bridge.get("/readyz").status, 200);

    drop(clients);
    eventually("the clients have gone", || bridge.metric("connections", &[]) == 0.0);
    produce(&mut bridge.wire(Producer), 10);
}

#[test]
fn running_out_of_descriptors_is_survived() {
    let scene = Scene::with("");
    let mut old = scene.client();
    produce(&mut old, 10);
    let (pid, (soft, hard)) = (scene.bridge.process().pid(), Resource::NOFILE.get().unwrap());
    let limit = |soft| rlimit::prlimit(pid as i32, Resource::NOFILE, Some((soft, hard)), None);

    limit(3).unwrap();
    let mut new = scene.client();
    scene.bridge.wait_for_log(&["cannot accept a connection", "ulimit -n"]);
    produce(&mut old, MB);
    limit(soft).unwrap();
    produce(&mut new, 10);
}
