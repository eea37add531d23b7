//! A thread for slow work, such as parsing a large file, beside probes and look-ups.
//!
//! Unlike tokio's blocking pool, it does not hold up a shutdown. And each job reuses the memory of
//! the last, since the allocator keeps an arena for each thread.

use std::sync::mpsc;

type Job = Box<dyn FnOnce() + Send>;

/// The thread starts with the first job.
#[derive(Default)]
pub(super) struct Worker(std::sync::OnceLock<mpsc::Sender<Job>>);

impl Worker {
    fn start() -> mpsc::Sender<Job> {
        let (jobs, queue) = mpsc::channel::<Job>();
        std::thread::spawn(move || queue.into_iter().for_each(|job| job()));
        jobs
    }

    /// Panics if the work does, which ends the task that asked for it.
    pub async fn run<T: Send + 'static>(&self, work: impl FnOnce() -> T + Send + 'static) -> T {
        let (reply, replied) = tokio::sync::oneshot::channel();
        let _noticed_below =
            self.0.get_or_init(Self::start).send(Box::new(move || drop(reply.send(work()))));
        replied.await.expect("the worker thread has panicked")
    }
}
