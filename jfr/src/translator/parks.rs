//! Tells from its stack what a parked thread was waiting for.

use heapgauge_model::{AppPackages, Frame, Stack, Tier};

/// Where the workers of the JDK's executors, and of Tomcat's copy, wait for their next task.
const WORKERS: [&str; 4] = [
    "Executor.getTask",
    "ForkJoinPool.awaitWork",
    "ForkJoinPool.runWorker",
    "QueuedThreadPool.idleJobPoll",
];

/// A method lends from a pool if its class's name contains one of `POOL_CLASSES`, and its own name
/// starts with one of `LENDING`.
const POOL_CLASSES: [&str; 4] = ["Pool", "DataSource", "ConcurrentBag", "LeaseRequest"];
const LENDING: [&str; 9] = [
    "borrow",
    "acquire",
    "lease",
    "checkout",
    "checkOut",
    "obtain",
    "getConnection",
    "getPoolEntry",
    "awaitAvailable",
];

/// A pool's own method is at most this many frames from the park.
const POOL_DEPTH: usize = 14;

/// A thread with one of these frames is serving a request.
const SERVERS: [&str; 8] = [
    "jakarta.servlet.",
    "javax.servlet.",
    "org.apache.catalina.",
    "org.eclipse.jetty.server.",
    "org.springframework.web.",
    "io.undertow.server.",
    "io.grpc.stub.",
    "sun.net.httpserver.",
];

/// Code that takes from a queue is probably waiting for work if its class or method has one of
/// these in its name.
const CONSUMERS: [&str; 9] =
    ["consum", "listen", "dispatch", "receiv", "drain", "loop", "job", "task", "work"];

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Awaited {
    /// An executor's next task.
    Task,
    /// Something from a class that calls itself a pool.
    Pooled,
    /// A semaphore or a queue, which can be a pool or can bring work. The stack cannot say which.
    Either(Taker),
    Other,
}

/// The code that takes from a semaphore or a queue.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Taker {
    /// The id of its function, and its line.
    pub place: (u64, u32),
    /// Whether this is probably a pool: the code takes from a semaphore, or is serving a request.
    pub is_likely_borrower: bool,
    pub is_named_as_consumer: bool,
}

pub(super) fn awaited(stack: &Stack) -> Awaited {
    let frames = stack.frames();
    let names = || frames.iter().map(|frame| frame.function.as_str());
    if names().take(POOL_DEPTH).any(|name| WORKERS.iter().any(|worker| name.ends_with(worker))) {
        // A task that parks near the start of its work also has a worker's frame close by.
        // Application frames between the park and that frame show that it is running a task.
        let tiers = AppPackages::default();
        let mut inner =
            names().take_while(|name| !WORKERS.iter().any(|worker| name.ends_with(worker)));
        if inner.all(|name| tiers.tier(name) != Tier::Application) {
            return Awaited::Task;
        }
    }
    if names().take(POOL_DEPTH).any(lends) {
        return Awaited::Pooled;
    }
    let Some(taken) =
        names().take(POOL_DEPTH).position(|name| is_semaphore(name) || is_queue(name))
    else {
        return Awaited::Other;
    };
    let is_outside = |frame: &&Frame| !frame.function.as_str().starts_with("java.util.concurrent.");
    let tier = |frame: &&Frame| AppPackages::default().tier(frame.function.as_str());
    let Some(taker) =
        frames[taken..].iter().find(is_outside).filter(|frame| tier(frame) != Tier::Platform)
    else {
        return Awaited::Other;
    };
    let method = taker.function.as_str().rsplit('.').take(2).collect::<String>().to_lowercase();
    Awaited::Either(Taker {
        place: (taker.function.id(), taker.line),
        is_likely_borrower: is_semaphore(frames[taken].function.as_str())
            || names().any(|name| SERVERS.iter().any(|server| name.starts_with(server))),
        is_named_as_consumer: CONSUMERS.iter().any(|word| method.contains(word)),
    })
}

fn lends(function: &str) -> bool {
    let mut parts = function.rsplit('.');
    let (method, class) = (parts.next().unwrap_or_default(), parts.next().unwrap_or_default());
    LENDING.iter().any(|start| method.starts_with(start))
        && POOL_CLASSES.iter().any(|part| class.contains(part))
}

fn is_semaphore(function: &str) -> bool {
    function.starts_with("java.util.concurrent.Semaphore.")
}

fn is_queue(function: &str) -> bool {
    let name = function.strip_prefix("java.util.concurrent.").and_then(|name| name.split_once('.'));
    name.is_some_and(|(class, method)| {
        (class.contains("Blocking") || class == "LinkedTransferQueue")
            && (method.starts_with("take") || method.starts_with("poll"))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_frames_near_the_park_say_what_it_is_for() {
        for (frames, expected) in [
            (
                "@LinkedBlockingQueue.take @ThreadPoolExecutor.getTask @ThreadPoolExecutor.runWorker",
                "Task",
            ),
            (
                "@LinkedBlockingQueue.poll org.apache.tomcat.TaskQueue.poll org.apache.tomcat.ThreadPoolExecutor.getTask",
                "Task",
            ),
            (
                "@Semaphore.acquire shop.Partner.call @ForkJoinPool.runWorker",
                "is_likely_borrower: true",
            ),
            (
                "org.apache.commons.pool2.Deque.takeFirst org.apache.commons.pool2.GenericObjectPool.borrowObject",
                "Pooled",
            ),
            ("@SynchronousQueue.poll com.zaxxer.hikari.util.ConcurrentBag.borrow", "Pooled"),
            (
                "@ArrayBlockingQueue.take shop.Db.query",
                "borrower: false, is_named_as_consumer: false",
            ),
            (
                "@ArrayBlockingQueue.take shop.Db.query org.apache.catalina.Valve.invoke",
                "borrower: true",
            ),
            ("@ArrayBlockingQueue.take shop.Mail.consume", "is_named_as_consumer: true"),
            ("@ArrayBlockingQueue.put shop.Mail.send", "Other"),
            (
                "@LinkedBlockingDeque.take sun.nio.fs.AbstractWatchService.take shop.Files.watch",
                "Other",
            ),
            ("@CountDownLatch.await shop.Main.main", "Other"),
        ] {
            let frame = |name: &str| Frame {
                function: name.replace('@', "java.util.concurrent.").into(),
                line: 1,
            };
            let found = format!(
                "{:?}",
                awaited(&Stack::new(frames.split(' ').map(frame).collect(), false))
            );
            assert!(found.contains(expected), "{frames}: {found}");
        }
    }
}
