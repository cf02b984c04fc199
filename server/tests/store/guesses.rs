//! The parts of a TLAB estimate that rest on a guess, or on a thread's counter alone.

use heapgauge_model::*;
use serde_json::{Value, json};

use crate::batches::*;
use crate::harness::{DAY, Harness, MINUTE, pick};

/// A minute in which each slice has `samples` of the TLAB estimator, and `other` beside them.
fn minute(instance: &str, samples: u64, other: impl Fn(i64) -> Allocation) -> Batch {
    batch(instance, 0..60, |records| {
        for second in (0..60).step_by(5) {
            let sampled = allocation(second, "main;f", "C", 16, samples);
            records.allocations.push(Allocation { estimator: Estimator::Tlab, ..sampled });
            records.allocations.push(other(second));
        }
    })
}

/// A minute in which a twentieth of the weight is from `estimator`.
fn twentieth(instance: &str, samples: u64, estimator: Estimator) -> Batch {
    minute(instance, samples / 20 * 19, |second| Allocation {
        samples: 0,
        estimator,
        ..allocation(second, "main;f", "C", 16, samples / 20)
    })
}

fn high_over_estimate(amount: &Value) -> f64 {
    amount["high"].as_f64().unwrap() / amount["estimate"].as_f64().unwrap()
}

#[test]
fn a_guess_widens_the_interval_at_every_level_and_is_no_method_of_its_own() {
    let server = Harness::with([twentieth("a", 10_000, Estimator::TlabGuess)]);
    for time in [MINUTE, 2 * DAY, 8 * DAY] {
        let answer = server.get("allocations");
        let high = high_over_estimate(&answer["total"]["objects"]);
        // The standard error is 300% of the guessed 5%, plus 2% of the other 95%. It is systematic,
        // so having twelve slices does not shrink it.
        assert!((1.34..1.38).contains(&high), "{high}");
        assert_eq!(answer["estimators"], json!(["tlab"]));
        server.pass(time);
    }
    let high = high_over_estimate(&server.get("allocations")["total"]["objects"]);
    assert!((1.34..1.38).contains(&high), "{high} from hours");
}

#[test]
fn a_diff_gives_no_verdict_on_a_change_that_a_guess_could_make() {
    for (estimator, verdict) in [(Estimator::Tlab, "more"), (Estimator::TlabGuess, "inconclusive")]
    {
        let sides = [twentieth("old", 10_000, estimator), twentieth("new", 13_000, estimator)];
        let route = "allocations/diff?base_instance=old&instance=new&compare=rate";
        assert_eq!(Harness::with(sides).get(route)["total"]["verdict"], verdict);
    }
}

#[test]
fn bytes_with_no_sample_widen_the_count_and_hide_it_only_if_they_are_many() {
    let answer = |unsampled: u64| {
        let counted = |second| Allocation {
            samples: 0,
            estimator: Estimator::Tlab,
            ..without_size(allocation(second, "", "unknown", 16, unsampled))
        };
        Harness::with([minute("a", 10_000, counted)]).get("allocations")
    };
    let few = answer(500);
    assert_eq!((&few["total"]["sized_share"], &few["warnings"]), (&json!(1.0), &json!([])));
    let high = high_over_estimate(&few["total"]["objects"]);
    assert!((1.08..1.1).contains(&high), "{high}");

    let many = answer(30_000);
    assert!(pick(&many["warnings"], "code").as_array().unwrap().contains(&json!("sizes_unknown")));
    let said = many["warnings"].to_string();
    assert!(said.contains("cover 25.0% of the bytes") && said.contains("no sample"), "{said}");
}
