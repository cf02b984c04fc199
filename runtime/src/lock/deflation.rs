//! Turns idle monitors back into thin locks.

use super::monitor::Monitors;
use super::word::LockWord;
use crate::context::Context;
use crate::observe::Counter;

/// Deflates the monitors that nobody has used since the last call.
pub(crate) fn deflate_idle(context: &mut Context, monitors: &Monitors) {
    let (shared, index_limit) = (context.shared.clone(), monitors.index_limit());
    let _no_trim = (index_limit > 0).then(|| shared.trimmer.suspend("monitor deflation"));
    for index in 0..index_limit {
        if let Some(monitor) = monitors.get(index) {
            let word = LockWord(&context.words[context.load_global(&monitor.object).address()]);
            if monitor.deflate(word, index) {
                monitors.free(index);
                context.count(Counter::Deflations, 1);
            }
        }
        context.poll();
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::lock::monitor::Attempt;
    use crate::lock::word::State;
    use crate::mutator::{Global, Handle};
    use crate::{Config, Layout, Reservation, Runtime};

    #[test]
    fn a_thread_that_slept_through_a_deflation_and_an_inflation_does_not_enter_the_old_monitor() {
        let runtime =
            Runtime::new(Config { reservation: Reservation::Off, ..Config::default() }).unwrap();
        let site = runtime.site("f", 1, "Object", Layout { references: 0, data_words: 0 }).unwrap();
        let check = |mutator: &mut crate::Mutator<'_>| {
            let (object, monitors, me) =
                (mutator.allocate(site).unwrap(), Monitors::default(), mutator.thread.id);
            let context = &mut mutator.thread.context;
            let words = context.words.clone();
            let word = LockWord(&words[object.object().address()]);
            let inflate = |context: &Context| {
                word.change(word.state(), State::thin(me, 1));
                let global = Global(Handle::new(&context.heap().globals, object.object()));
                assert!(monitors.inflate(global, word, me, 1));
                monitors.get(0).unwrap()
            };
            let old = inflate(context);
            old.exit();
            (0..2).for_each(|_| deflate_idle(context, &monitors));
            let new = inflate(context);
            assert!(matches!(old.enter(me, word, 0), Attempt::Stale));
            assert!(matches!(new.enter(me, word, 0), Attempt::Taken));
        };
        runtime.attach("main", check).unwrap();
    }
}
