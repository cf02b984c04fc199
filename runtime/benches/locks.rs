//! What lock reservation saves, and what cancelling one costs.
//!
//! Usage: `locks`. It ends with one line of JSON:
//!
//! - `reserved_ns` and `thin_ns`: one uncontended enter and exit, the median of several rounds.
//! - `cancel_running_ns`, `cancel_blocked_ns`: the median cancellation, when the owner is running
//!   and must be stopped, and when it is already blocked.
//! - `break_even_acquisitions`: how many reserved acquisitions repay cancelling a running owner.

use std::error::Error;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc;
use std::thread;
use std::time::{Duration, Instant};

use heapgauge_model::{Batcher, TimedKind};
use heapgauge_runtime::{Config, Global, HeapFull, Layout, Mutator, Reservation, Runtime, Site};

type Outcome<T> = Result<T, Box<dyn Error + Send + Sync>>;

const ROUNDS: usize = 11;
const PAIRS_PER_ROUND: u32 = 10_000_000;
const CANCELLATIONS: usize = 2000;

fn start(reservation: Reservation) -> Outcome<(Runtime, Site)> {
    let runtime = Runtime::new(Config { reservation, ..Config::default() })?;
    let site = runtime.site("locks.main", 1, "Object", Layout { references: 0, data_words: 1 })?;
    Ok((runtime, site))
}

/// The time of one enter and exit. Both modes run the same code.
///
/// Each round locks an object at another address. One that has the same offset in its 4 KiB page as
/// its handle is about a quarter slower, since the processor confuses their loads and stores.
fn pair_ns(reservation: Reservation, round: usize) -> Outcome<f64> {
    let (runtime, site) = start(reservation)?;
    runtime.attach("main", |mutator| {
        (0..round).try_for_each(|_| mutator.scope().allocate(site).map(drop))?;
        let object = mutator.allocate(site)?;
        let start = Instant::now();
        for _ in 0..PAIRS_PER_ROUND {
            mutator.synchronized(object, |_| std::hint::black_box(()));
        }
        Ok(start.elapsed().as_nanos() as f64 / f64::from(PAIRS_PER_ROUND))
    })?
}

fn reserve(mutator: &mut Mutator<'_>, site: Site) -> Result<Global, HeapFull> {
    let object = mutator.allocate(site)?;
    mutator.synchronized(object, |_| ());
    Ok(mutator.global(mutator.get(object)))
}

fn cancel_ns(owner_is_running: bool) -> Outcome<f64> {
    let (runtime, site) = start(Reservation::All)?;
    let (done, (send, receive)) = (AtomicBool::new(false), mpsc::channel());
    let own = |mutator: &mut Mutator<'_>| {
        let objects: Result<Vec<_>, _> =
            (0..CANCELLATIONS).map(|_| reserve(mutator, site)).collect();
        let _ = send.send(objects);
        while !done.load(Ordering::Relaxed) {
            match owner_is_running {
                true => mutator.poll(),
                false => mutator.blocking(|| thread::sleep(Duration::from_millis(50))),
            }
        }
    };
    let cancel = |mutator: &mut Mutator<'_>| -> Outcome<()> {
        for object in mutator.blocking(|| receive.recv())?? {
            // Time for the owner to get going again, so that each cancellation has to stop it.
            let start = Instant::now();
            while start.elapsed() < Duration::from_micros(200) {}
            let object = mutator.local(mutator.get_global(&object));
            mutator.synchronized(object, |_| ());
        }
        Ok(())
    };
    thread::scope(|scope| {
        scope.spawn(|| runtime.attach("owner", own));
        let cancelled = runtime.attach("canceller", cancel);
        done.store(true, Ordering::Relaxed);
        cancelled
    })??;
    let mut batcher = Batcher::default();
    runtime.finish(&mut batcher);
    let waits = batcher.take_uncut().timed.into_iter();
    let costs = waits
        .filter(|wait| wait.kind == TimedKind::Cancellation)
        .map(|wait| wait.duration_ns as f64);
    Ok(median(costs.collect()))
}

fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

fn main() -> Outcome<()> {
    let rounds = (0..ROUNDS)
        .map(|round| Ok((pair_ns(Reservation::All, round)?, pair_ns(Reservation::Off, round)?)));
    let (reserved, thin) = rounds.collect::<Outcome<(Vec<_>, Vec<_>)>>()?;
    let (reserved_ns, thin_ns) = (median(reserved), median(thin));
    let (running_ns, blocked_ns) = (cancel_ns(true)?, cancel_ns(false)?);
    let hundredths = |value: f64| (value * 100.0).round() / 100.0;
    let result = serde_json::json!({
        "reserved_ns": hundredths(reserved_ns),
        "thin_ns": hundredths(thin_ns),
        "speedup": hundredths(thin_ns / reserved_ns),
        "cancel_running_ns": running_ns,
        "cancel_blocked_ns": blocked_ns,
        "break_even_acquisitions": (running_ns / (thin_ns - reserved_ns)).ceil(),
    });
    println!("{result}");
    Ok(())
}
