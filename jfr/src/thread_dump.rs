//! Reads HotSpot's thread dump for what no event says: deadlocks, and the code that holds a
//! monitor.
//!
//! Only frames, thread names and the classes of locks are taken from it.

use foldhash::HashMap;
use heapgauge_model::{Frame, Stack, Summed, TimedEvent, TimedKind, limits};

use crate::names;

const DEADLOCK: &str = "\nFound one Java-level deadlock:";
const DEADLOCK_STACKS: &str = "\nJava stack information for the threads listed above:";

/// The most events of each kind that one dump gives.
const MOST_EVENTS: usize = 32;

/// The deadlocked threads of a dump, and the holders of the monitors that other threads wait for.
pub fn read_thread_dump(text: &str, time_ns: i64) -> Vec<TimedEvent> {
    let mut sections = text.split(DEADLOCK);
    let all = sections.next().unwrap_or_default();
    let mut events: Vec<_> =
        sections.flat_map(|section| deadlock(section, time_ns)).take(MOST_EVENTS).collect();
    let is_deadlocked = |hold: &TimedEvent| events.iter().any(|event| event.thread == hold.thread);
    let holds: Vec<_> =
        holds(all, time_ns).into_iter().filter(|hold| !is_deadlocked(hold)).collect();
    events.extend(holds);
    events
}

/// One thread's part of a dump, from the quote that opens its name.
#[derive(Clone, Copy)]
struct Thread<'a>(&'a str);

fn threads(text: &str) -> impl Iterator<Item = Thread<'_>> + Clone {
    text.split("\n\"").skip(1).map(Thread)
}

impl<'a> Thread<'a> {
    fn name(self) -> &'a str {
        let heading = self.0.lines().next().unwrap_or_default();
        heading.rsplit_once('"').map_or(heading, |(name, _)| name)
    }

    /// The address and the class on each line such as `- locked <0x1f> (a java.lang.Object)`.
    fn locks(self, verb: &'a str) -> impl Iterator<Item = (&'a str, &'a str)> {
        self.0.lines().filter_map(move |line| {
            let (address, rest) = line.strip_prefix("\t- ")?.strip_prefix(verb)?.split_once('>')?;
            Some((address, lock_class(rest.strip_prefix(" (a ")?)))
        })
    }

    /// If the thread holds this monitor, its stack from the frame that took the monitor outwards.
    fn holding(self, address: &str) -> Option<Stack> {
        // A thread in `wait` is listed as having locked the monitor that it has let go.
        let mut released =
            self.locks("waiting on <").chain(self.locks("waiting to re-lock in wait() <"));
        let taken = self.0.rfind(&format!("\t- locked <{address}>"))?;
        let frame = self.0[..taken].rfind("\tat ")?;
        (!released.any(|(other, _)| other == address)).then(|| stack(&self.0[frame..]))
    }
}

/// A class as the dump gives it after `a `: `java.lang.Class for Main)` is a `java.lang.Class`.
fn lock_class(text: &str) -> &str {
    text.split([' ', ')']).next().unwrap_or_default()
}

/// Reads lines such as `at shop.Cart.add(shop@1.0/Cart.java:41)`.
fn stack(text: &str) -> Stack {
    let frame = |line: &str| {
        let (function, location) = line.strip_prefix("\tat ")?.rsplit_once('(')?;
        let (class, method) = function.rsplit_once('.')?;
        let line =
            location.rsplit_once(':').and_then(|(_, line)| line.trim_end_matches(')').parse().ok());
        Some(Frame {
            function: format!("{}.{method}", names::class(class)).into(),
            line: line.unwrap_or(0),
        })
    };
    Stack::new(text.lines().filter_map(frame).take(limits::STACK_DEPTH + 1).collect(), false)
}

fn holds(text: &str, time_ns: i64) -> Vec<TimedEvent> {
    let mut wanted = HashMap::<&str, (u64, &str)>::default();
    let blocked = threads(text).filter(|thread| thread.0.contains("- waiting to "));
    for (address, class) in blocked.flat_map(|thread| {
        thread.locks("waiting to lock <").chain(thread.locks("waiting to re-lock in wait() <"))
    }) {
        wanted.entry(address).or_insert((0, class)).0 += 1;
    }
    let mut wanted = Vec::from_iter(wanted);
    wanted.sort_by_key(|&(address, (waiters, _))| (std::cmp::Reverse(waiters), address));
    let hold = |(address, (count, class)): (&str, (u64, &str))| {
        let (holder, stack) =
            threads(text).find_map(|thread| Some((thread, thread.holding(address)?)))?;
        Some(TimedEvent {
            thread: Some(holder.name().into()),
            stack: Some(stack),
            summed: (count > 1).then_some(Summed { count, total_ns: 0 }),
            ..TimedEvent::new(TimedKind::Hold, names::class(class).into(), time_ns, 0)
        })
    };
    wanted.into_iter().take(MOST_EVENTS).filter_map(hold).collect()
}

/// A section lists who waits for whom, and then the stacks of the same threads in the same order.
fn deadlock(section: &str, time_ns: i64) -> Vec<TimedEvent> {
    let Some((waits, stacks)) = section.split_once(DEADLOCK_STACKS) else { return Vec::new() };
    // A `tryLock` with a time limit gives up, which ends the deadlock.
    if stacks.contains("\tat java.util.concurrent.locks.LockSupport.parkNanos(") {
        return Vec::new();
    }
    let event = |(wait, thread): (Thread, Thread)| {
        let (_, lock) = wait.0.split_once('\n')?;
        let (_, class) = lock.split_once(", a ").or(lock.split_once("(a "))?;
        let holder = lock.split_once("which is held by \"")?.1.lines().next()?.strip_suffix('"')?;
        Some(TimedEvent {
            cause: Some(holder.into()),
            thread: Some(wait.name().into()),
            stack: Some(stack(thread.0)),
            ..TimedEvent::new(
                TimedKind::Deadlock,
                names::class(lock_class(class)).into(),
                time_ns,
                0,
            )
        })
    };
    threads(waits).zip(threads(stacks)).filter_map(event).collect()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const DUMP: &str = r#"Full thread dump

"sleeper" #20 prio=5 tid=0x1 in Object.wait()
	at java.lang.Object.wait(java.base@17/Native Method)
	- waiting on <0xa> (a java.lang.Class for Rates)
	at Rates.await(Rates.java:5)
	- locked <0xa> (a java.lang.Class for Rates)

"the "slow" one" #21 prio=5 tid=0x2 waiting on condition
	at Rates.fetch(Rates.java:20)
	at Rates.refresh(Rates.java:12)
	- locked <0xa> (a java.lang.Class for Rates)
	at Main$$Lambda$7/0x0000000800c01.run(Unknown Source)

"quote-1" #22 prio=5 tid=0x3 waiting for monitor entry
	at Rates.quote(Rates.java:8)
	- waiting to lock <0xa> (a java.lang.Class for Rates)

"quote-2" #23 prio=5 tid=0x4 waiting for monitor entry
	at Rates.quote(Rates.java:8)
	- waiting to lock <0xa> (a java.lang.Class for Rates)

Found one Java-level deadlock:
=============================
"left":
  waiting for ownable synchronizer 0xc, (a java.util.concurrent.locks.ReentrantLock$FairSync),
  which is held by "right"

"right":
  waiting to lock monitor 0x7f (object 0xb, a [I),
  which is held by "left"

Java stack information for the threads listed above:
===================================================
"left":
	at java.util.concurrent.locks.LockSupport.park(java.base@17/LockSupport.java:211)
	at Bank.pay(Bank.java:3)
"right":
	at Bank.refund(Bank.java:9)
	- waiting to lock <0xb> (a [I)

Found 1 deadlock.
"#;

    fn read(text: &str) -> Vec<String> {
        let describe = |event: TimedEvent| {
            let frames = event.stack.as_ref().unwrap().frames().iter();
            let frames: Vec<_> =
                frames.map(|frame| format!("{}:{}", frame.function, frame.line)).collect();
            let names: Vec<_> = event.names().map(|name| name.as_str()).collect();
            format!(
                "{} {} {} {}",
                event.kind.as_str(),
                event.sum().count,
                names.join("|"),
                frames.join(" ")
            )
        };
        read_thread_dump(text, 0).into_iter().map(describe).collect()
    }

    #[test]
    fn a_dump_gives_its_deadlocks_and_the_frames_that_hold_wanted_monitors() {
        assert_eq!(
            read(DUMP),
            [
                "deadlock 1 java.util.concurrent.locks.ReentrantLock$FairSync|right|left \
                 java.util.concurrent.locks.LockSupport.park:211 Bank.pay:3",
                "deadlock 1 int[]|left|right Bank.refund:9",
                "hold 2 java.lang.Class|the \"slow\" one Rates.refresh:12 Main$$Lambda.run:0",
            ]
        );
    }

    #[test]
    fn a_deadlock_that_will_time_out_is_none() {
        assert_eq!(read(&DUMP.replace(".park(", ".parkNanos(")).len(), 1);
    }

    proptest! {
        #[test]
        fn any_damage_is_survived(cut in 0..DUMP.len(), length in 0..200usize, junk in "[\"\n\t(<>é:. ]{0,6}") {
            let rest = &DUMP[(cut + length).min(DUMP.len())..];
            let damaged = format!("{}{junk}{rest}", &DUMP[..cut]);
            prop_assert!(read(&damaged).len() <= 4);
        }
    }
}
