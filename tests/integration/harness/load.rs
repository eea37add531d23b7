//! Numbered records, and producers that write them steadily while a test breaks things.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use rdkafka::producer::{BaseProducer, BaseRecord, Producer};

use super::process::Process;
use super::programs::{Client, Release};
use super::rd::{self, Deliveries, Settings};
use super::wait::{PATIENCE, eventually};

/// `<label>-0` to `<label>-<count - 1>`, sorted as text like the results of [`rd::read_all`].
pub fn numbered(label: &str, count: usize) -> Vec<String> {
    let mut values: Vec<_> = (0..count).map(|n| format!("{label}-{n}")).collect();
    values.sort();
    values
}

/// One idempotent producer with acks=all that sends `<label>-<n>`, under the value as its key and
/// without waiting for acknowledgements. It sends four records every 20 ms, which costs far less
/// CPU than one every 5 ms and gives batches of several records too.
pub struct Load(Source);

enum Source {
    Program(Process),
    Thread {
        producer: Arc<BaseProducer<Deliveries>>,
        stop: Arc<AtomicBool>,
        thread: Option<JoinHandle<()>>,
    },
}

impl Load {
    pub fn java(bootstrap: &str, topic: &str, label: &str) -> Self {
        Self::program(Client::Java(Release::Current), bootstrap, topic, label)
    }

    pub fn franz(bootstrap: &str, topic: &str, label: &str) -> Self {
        Self::program(Client::Franz, bootstrap, topic, label)
    }

    fn program(client: Client, bootstrap: &str, topic: &str, label: &str) -> Self {
        let mut command = client.command();
        Self::spawn(command.args(["steady", bootstrap, topic, label]))
    }

    /// A program that prints each acknowledged record, until its standard input closes.
    pub fn spawn(command: &mut std::process::Command) -> Self {
        Self(Source::Program(Process::spawn(command)))
    }

    pub fn rdkafka(bootstrap: &str, topic: &str, label: &str) -> Self {
        Self::rdkafka_with(bootstrap, topic, label, &[])
    }

    pub fn rdkafka_with(bootstrap: &str, topic: &str, label: &str, settings: Settings) -> Self {
        let settings = [&[("enable.idempotence", "true")], settings].concat();
        let producer = Arc::new(rd::producer(bootstrap, &settings));
        let stop = Arc::new(AtomicBool::new(false));
        let (sender, stopped) = (producer.clone(), stop.clone());
        let (topic, label) = (topic.to_owned(), label.to_owned());
        let thread = thread::spawn(move || {
            for n in (0..).take_while(|_| !stopped.load(Ordering::Relaxed)) {
                let value = format!("{label}-{n}");
                if let Err((error, _)) =
                    sender.send(BaseRecord::to(&topic).key(&value).payload(&value))
                {
                    return sender.context().failed.lock().unwrap().push(error);
                }
                if n % 4 == 3 {
                    thread::sleep(Duration::from_millis(20));
                }
                // One poll serves one event, and a record can cause more than one.
                (0..4).for_each(|_| sender.poll(Duration::ZERO));
            }
        });
        Self(Source::Thread { producer, stop, thread: Some(thread) })
    }

    /// The records acknowledged so far. Panics if a send has failed.
    #[track_caller]
    pub fn acked(&mut self) -> Vec<String> {
        match &mut self.0 {
            Source::Program(process) => {
                if !process.is_running() {
                    process.wait().ok();
                }
                let printed = process.stdout();
                let whole_lines = &printed[..printed.rfind('\n').unwrap_or(0)];
                whole_lines.lines().map(String::from).collect()
            }
            Source::Thread { producer, .. } => {
                let failure = producer.context().failed.lock().unwrap().first().cloned();
                assert_eq!(failure, None, "librdkafka: {:?}", producer.client().fatal_error());
                producer.context().acked.lock().unwrap().clone()
            }
        }
    }

    /// Waits until `count` more records have been acknowledged.
    #[track_caller]
    pub fn wait_for_more(&mut self, count: usize) {
        let goal = self.acked().len() + count;
        eventually(&format!("{goal} records are acknowledged"), || self.acked().len() >= goal);
    }

    /// Stops, flushes, and returns every record, all of which must have been acknowledged.
    #[track_caller]
    pub fn finish(mut self) -> Vec<String> {
        match &mut self.0 {
            Source::Program(process) => drop(process.wait()),
            Source::Thread { producer, stop, thread } => {
                stop.store(true, Ordering::Relaxed);
                thread.take().unwrap().join().unwrap();
                producer.flush(PATIENCE).unwrap();
            }
        }
        self.acked()
    }
}

/// Waits for the thread, since librdkafka can crash a program that exits under it.
impl Drop for Load {
    fn drop(&mut self) {
        if let Source::Thread { stop, thread, .. } = &mut self.0 {
            stop.store(true, Ordering::Relaxed);
            let _ = thread.take().map(JoinHandle::join);
        }
    }
}
