//! Group members that read on while a test breaks things.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use rdkafka::Message;
use rdkafka::consumer::{BaseConsumer, Consumer};

use super::process::Process;
use super::programs::{Client, Release};
use super::rd::{self, Settings};

/// Java and librdkafka start at `latest`, as by default. franz-go and sarama start at the beginning.
pub struct Reader(Source);

enum Source {
    Program(Process),
    Thread {
        consumer: Arc<BaseConsumer>,
        values: Arc<Mutex<Vec<String>>>,
        stop: Arc<AtomicBool>,
        thread: Option<JoinHandle<()>>,
    },
}

impl Reader {
    pub fn java(bootstrap: &str, topic: &str, group: &str, settings: &[&str]) -> Self {
        let settings = [&["auto.offset.reset=latest"], settings].concat();
        Self::program(Client::Java(Release::Current), [bootstrap, topic, group], &settings)
    }

    pub fn program(client: Client, place: [&str; 3], settings: &[&str]) -> Self {
        let mut command = client.command();
        Self::spawn(command.arg("consume").args(place).arg("1000000000").args(settings))
    }

    /// A program that prints each record as `TOPIC VALUE`.
    pub fn spawn(command: &mut std::process::Command) -> Self {
        Self(Source::Program(Process::spawn(command)))
    }

    pub fn rdkafka(bootstrap: &str, topic: &str, group: &str, settings: Settings) -> Self {
        let settings = [&[("auto.offset.reset", "latest")], settings].concat();
        let consumer = Arc::new(rd::consumer(bootstrap, group, &[topic], &settings));
        let (values, stop) = (Arc::<Mutex<Vec<_>>>::default(), Arc::<AtomicBool>::default());
        let (polled, read, stopped) = (consumer.clone(), values.clone(), stop.clone());
        let thread = thread::spawn(move || {
            while !stopped.load(Ordering::Relaxed) {
                if let Some(Ok(message)) = polled.poll(Duration::from_millis(100)) {
                    read.lock()
                        .unwrap()
                        .push(message.payload_view::<str>().unwrap().unwrap().into());
                }
            }
            // Dropping the consumer polls it, and would commit records that nobody has seen.
            polled.pause(&polled.assignment().unwrap()).unwrap();
        });
        Self(Source::Thread { consumer, values, stop, thread: Some(thread) })
    }

    /// What it has read so far, in that order. Panics if the client has given up.
    #[track_caller]
    pub fn values(&mut self) -> Vec<String> {
        match &mut self.0 {
            Source::Program(process) => {
                assert!(process.is_running(), "a consumer has ended: {}", process.stderr());
                let printed = process.stdout();
                let lines = printed[..printed.rfind('\n').unwrap_or(0)].lines();
                lines.map(|line| line.split_once(' ').unwrap().1.into()).collect()
            }
            Source::Thread { consumer, values, .. } => {
                assert_eq!(consumer.client().fatal_error(), None);
                values.lock().unwrap().clone()
            }
        }
    }

    /// Gives all that it has read. librdkafka commits and leaves its group.
    pub fn finish(mut self) -> Vec<String> {
        self.stop();
        self.values()
    }

    fn stop(&mut self) {
        if let Source::Thread { stop, thread, .. } = &mut self.0 {
            stop.store(true, Ordering::Relaxed);
            let _ = thread.take().map(JoinHandle::join);
        }
    }
}

impl Drop for Reader {
    fn drop(&mut self) {
        self.stop();
    }
}
