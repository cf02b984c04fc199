//! Verdicts on change.

use heapgauge_model::*;
use serde_json::{Value, json};

use crate::batches::*;
use crate::harness::{DAY, Harness, MINUTE, pick};

/// An instance whose site `f` has these samples in consecutive slices, beside 1,000 of `rest`.
fn run(instance: &str, samples: &[u64]) -> Batch {
    batch(instance, 0..5 * samples.len() as i64, |records| {
        for (&samples, second) in samples.iter().zip((0..).step_by(5)) {
            records.allocations.push(allocation(second, "main;f", "C", 16, samples));
            records.allocations.push(allocation(second, "main;rest", "C", 16, 1000));
        }
        records.allocations.retain(|record| record.samples > 0);
    })
}

fn diff(server: &Harness, options: &str) -> Value {
    server.get(&format!(
        r#"allocations/diff?base_selector={{region="old"}}&selector={{region="new"}}&limit=1000&{options}"#
    ))
}

/// The verdicts on `f` and `rest`.
fn verdicts(server: &Harness, options: &str) -> [String; 2] {
    let answer = diff(server, options);
    let row = |key: &str| answer["rows"].as_array().unwrap().iter().find(|row| row["key"] == key);
    ["f", "rest"].map(|key| row(key).unwrap()["verdict"].as_str().unwrap().to_owned())
}

#[test]
fn each_comparison_answers_its_own_question() {
    let server = Harness::with([run("old", &[200; 4]), run("new", &[400; 8])]);
    assert_eq!(verdicts(&server, "compare=rate"), ["more", "inconclusive"]);
    assert_eq!(verdicts(&server, ""), ["more", "fewer"]);
    assert_eq!(verdicts(&server, "compare=total"), ["more", "more"]);
    assert_eq!(
        verdicts(&server, "compare=total&base_operations=1&operations=2"),
        ["more", "inconclusive"]
    );

    let answer = diff(&server, "compare=rate");
    let row = &answer["rows"][0];
    assert_eq!(
        pick(&json!([row]), "key ratio.estimate base_samples samples"),
        json!([["f", 2.0, 800, 3200]])
    );
    assert!((1.75..1.8).contains(&row["ratio"]["low"].as_f64().unwrap()), "{row}");
    assert_eq!(answer["warnings"], json!([]));
}

#[test]
fn a_change_within_the_variation_between_slices_is_noise() {
    let steady = Harness::with([run("old", &[1000; 6]), run("new", &[1300; 6])]);
    let bursty = Harness::with([
        run("old", &[0, 2000, 0, 2000, 0, 2000]),
        run("new", &[2600, 0, 2600, 0, 2600, 0]),
    ]);
    for compare in ["compare=share", "compare=rate", "compare=total"] {
        assert_eq!(verdicts(&steady, compare)[0], "more", "{compare}");
        assert_eq!(verdicts(&bursty, compare)[0], "inconclusive", "{compare}");
    }
}

#[test]
fn a_change_within_the_variation_between_instances_is_noise() {
    let fleet = |old: [u64; 3], new: [u64; 3]| {
        let side = |name: &'static str, levels: [u64; 3]| {
            (0..3).map(move |n| run(&format!("{name}-{n}"), &[levels[n]; 20]))
        };
        Harness::with(side("old", old).chain(side("new", new)))
    };
    let (alike, unlike) =
        (fleet([1000; 3], [1300; 3]), fleet([500, 1000, 1500], [800, 1300, 1800]));
    for compare in ["compare=share", "compare=rate", "compare=total"] {
        assert_eq!(verdicts(&alike, compare)[0], "more", "{compare}");
        assert_eq!(verdicts(&unlike, compare)[0], "inconclusive", "{compare}");
    }
}

#[test]
fn one_slice_gets_a_verdict_from_sampling_error_and_says_so() {
    let server = Harness::with([run("old", &[200]), run("new", &[400])]);
    assert_eq!(verdicts(&server, "compare=total"), ["more", "inconclusive"]);
    assert_eq!(pick(&diff(&server, "")["warnings"], "code"), json!(["few_slices"]));
}

#[test]
fn more_rows_need_more_evidence() {
    let verdict = |other_sites: u32| {
        let mut new = run("new", &[1160]);
        let other = |site| allocation(0, &format!("site{site}"), "C", 16, 1);
        new.records.allocations.extend((0..other_sites).map(other));
        verdicts(&Harness::with([run("old", &[1000]), new]), "compare=total")[0].clone()
    };
    assert_eq!([verdict(0), verdict(500)], ["more", "inconclusive"]);
}

#[test]
fn warm_up_can_be_left_out() {
    let server = Harness::with([run("old", &[100, 100, 100]), run("new", &[5000, 100, 100])]);
    assert_eq!(verdicts(&server, "compare=rate")[0], "more");
    assert_eq!(diff(&server, "compare=rate&warm_up=3s")["total"]["ratio"]["estimate"], 1.0);
}

#[test]
fn two_ranges_of_one_instance_compare_too() {
    let server = Harness::with([run("a", &[100, 100, 400, 400])]);
    let answer = server.get(
        "allocations/diff?base_from=1700000000&base_to=1700000010&from=1700000010&compare=rate",
    );
    assert_eq!(pick(&answer["rows"], "key verdict ratio.estimate")[0], json!(["f", "more", 4.0]));
    assert_eq!(answer["base"]["to"], answer["from"]);
}

#[test]
fn a_new_site_rises_without_bound_and_an_absent_side_decides_nothing() {
    let server = Harness::with([run("old", &[0]), run("new", &[50])]);
    assert_eq!(
        pick(&diff(&server, "compare=rate")["rows"], "verdict ratio.estimate ratio.high")[0],
        json!(["more", null, null])
    );
    let answer = server.get("allocations/diff?base_service=absent&compare=total");
    assert_eq!(pick(&answer["rows"], "verdict"), json!(["inconclusive", "inconclusive"]));
    assert_eq!(answer["warnings"][0]["message"], "No allocations were observed for the base.");
}

#[test]
fn a_row_whose_sampler_aliased_gets_no_verdict() {
    let mut new = run("new", &[2000]);
    new.records.allocations[0].trust = Trust::ALIASING;
    assert_eq!(
        verdicts(&Harness::with([run("old", &[200]), new]), "compare=total")[0],
        "inconclusive"
    );
}

#[test]
fn one_stray_object_is_no_change_even_if_it_could_not_be_missed() {
    let run = |instance: &str, strays: u64| {
        batch(instance, 0..5, |records| {
            records.allocations.push(allocation(0, "main", "Item", 24, 1000));
            let objects = Estimate::certain(strays as f64);
            let stray = allocation(0, "stray", "Item", 24, strays);
            let stray = Allocation { objects, bytes: objects.scaled(24.0), ..stray };
            records.allocations.extend((strays > 0).then_some(stray));
        })
    };
    let harness = Harness::with([run("none", 0), run("one", 1), run("many", 500)]);
    for (region, verdict) in [("one", "inconclusive"), ("many", "more")] {
        let sides = format!("base_selector=region=\"none\"&selector=region=\"{region}\"");
        let diff = harness.get(&format!("allocations/diff?compare=total&{sides}"));
        assert_eq!(pick(&diff["rows"], "key verdict")[0], json!(["stray", verdict]));
    }
}

#[test]
fn the_total_has_its_own_interval_however_many_rows_there_are() {
    let total = |sites: u64| {
        let side = |name: &str, each: u64| {
            let site = |site| allocation(0, &format!("site{site}"), "C", 16, each / sites);
            batch(name, 0..5, |records| records.allocations.extend((0..sites).map(site)))
        };
        diff(&Harness::with([side("old", 400), side("new", 500)]), "compare=total")
    };
    for answer in [total(1), total(100)] {
        // The exact 95% interval for Poisson counts of 500 and 400.
        let figure = |path| answer.pointer(path).unwrap().as_f64().unwrap();
        assert!((figure("/total/ratio/low") - 1.094).abs() < 0.002, "{}", answer["total"]);
        assert!((figure("/total/ratio/high") - 1.429).abs() < 0.002, "{}", answer["total"]);
        assert!((figure("/smallest_rise") - 0.143).abs() < 0.002);
    }
}

#[test]
fn ranges_that_meet_never_share_a_slice_a_minute_or_an_hour() {
    // Second 2800 is 23:00, where an hour begins. Each hour has one sample in each of its first 36
    // slices.
    let hour = |hour: i64| {
        let first = 2800 + 3600 * hour;
        let slices = (first..first + 180).step_by(5).map(|at| allocation(at, "f", "C", 16, 1));
        batch("a", first..first + 180, |records| records.allocations.extend(slices))
    };
    let server = Harness::with([0, 1, 2].map(hour));
    for (time, expected) in [(MINUTE, [36 + 18, 17 + 36]), (2 * DAY, [48, 48]), (8 * DAY, [36, 36])]
    {
        server.pass(time);
        let edge = 1_700_000_000 + 2800 + 3600 + 92;
        let answer =
            server.get(&format!("allocations/diff?base_to={edge}&base_from=0&from={edge}"));
        assert_eq!(pick(&answer["rows"], "base_samples samples"), json!([expected]));
        assert!(answer["base"]["to"].as_str() < answer["from"].as_str(), "{answer}");

        let sides = format!("to={edge}&base_from={edge}&base_to=now");
        let reversed = server.get(&format!("allocations/diff?{sides}"));
        assert_eq!(pick(&reversed["rows"], "samples base_samples"), json!([expected]));
    }
}

#[test]
fn runs_that_follow_each_other_keep_the_slice_in_which_they_meet() {
    let server = Harness::with([run("old", &[100]), run("new", &[200])]);
    let answer = diff(&server, "base_from=0&base_to=1700000002&from=1700000002");
    assert_eq!(pick(&json!([answer["total"]]), "base_samples samples"), json!([[1100, 1200]]));
}
