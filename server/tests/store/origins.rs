//! Origins, what is shown beside them, and the findings that name them.

use heapgauge_model::*;
use serde_json::json;

use crate::batches::*;
use crate::harness::{DAY, Harness, pick};

const FORMAT: &str = "org.apache.Valve.run;shop.Orders.label;java.lang.String.format";

fn shop(instance: &str, label_samples: u64) -> Batch {
    batch(instance, 0..5, |records| {
        for (calls, class, samples) in [
            (&*format!("{FORMAT};java.util.Formatter.parse"), "Spec", 2 * label_samples),
            (&format!("{FORMAT};java.util.Arrays.copyOf"), "byte[]", label_samples),
            ("org.apache.Valve.run;shop.Orders.load;vendor.Pool.borrow", "Lease", 20),
            ("org.apache.Valve.run;java.util.ArrayList.grow", "Object[]", 10),
            ("java.lang.Thread.run;java.util.ArrayList.grow", "Object[]", 5),
        ] {
            records.allocations.push(allocation(0, calls, class, 32, samples));
        }
    })
}

#[test]
fn a_row_is_the_innermost_code_of_the_highest_tier() {
    let server = Harness::with([shop("a", 100)]);
    assert_eq!(
        pick(
            &server.get("allocations?group_by=origin_line")["rows"],
            "key samples mainly.through mainly.site mainly.class"
        ),
        json!([
            [
                "shop.Orders.label:7",
                300,
                "java.lang.String.format",
                "java.util.Formatter.parse",
                "Spec"
            ],
            ["vendor.Pool.borrow:7", 20, null, "vendor.Pool.borrow", "Lease"],
            [
                "org.apache.Valve.run:7",
                10,
                "java.util.ArrayList.grow",
                "java.util.ArrayList.grow",
                "Object[]"
            ],
            ["java.util.ArrayList.grow:7", 5, null, "java.util.ArrayList.grow", "Object[]"],
        ])
    );
    for (filter, samples) in [
        ("origin=org.apache.Valve.run", 10),
        ("site=java.util.ArrayList.grow:7", 15),
        ("origin=shop.Orders.load&app=shop", 20),
    ] {
        assert_eq!(
            server.get(&format!("allocations?{filter}"))["total"]["samples"],
            samples,
            "{filter}"
        );
    }
    let nodes = &server.get("flamegraph?lines=true&origin=shop.Orders.label&limit=4")["nodes"];
    assert_eq!(
        pick(nodes, "name tier").as_array().unwrap()[1..4],
        [
            json!(["org.apache.Valve.run:7", "library"]),
            json!(["shop.Orders.label:7", "application"]),
            json!(["java.lang.String.format:7", "platform"])
        ]
    );
}

#[test]
fn each_instance_says_what_its_application_is_unless_the_query_does() {
    let mut own = shop("b", 1);
    own.instance.labels.insert(AppPackages::LABEL.into(), "shop".into());
    let server = Harness::with([shop("a", 1), own]);
    let first = |query: &str| {
        pick(
            &server.get(&format!("allocations?group_by=origin&limit=3&{query}"))["rows"],
            "key samples",
        )
    };
    assert_eq!(
        first(""),
        json!([["org.apache.Valve.run", 20], ["shop.Orders.load", 20], ["vendor.Pool.borrow", 20]])
    );
    assert_eq!(first("app=vendor.*")[0], json!(["vendor.Pool.borrow", 40]));
}

#[test]
fn a_diff_and_a_hotspot_add_up_an_origins_sites() {
    let server = Harness::with([shop("a", 100), shop("b", 300)]);
    let diff = server
        .get("allocations/diff?group_by=origin&base_instance=a&instance=b&compare=total&limit=1");
    assert_eq!(
        pick(&diff["rows"], "key verdict mainly.line"),
        json!([["shop.Orders.label", "more", "shop.Orders.label:7"]])
    );
    assert_eq!(
        pick(&server.get("findings")["findings"], "code origin"),
        json!([["allocation_hotspot", "shop.Orders.label:7"]])
    );
}

#[test]
fn deadlocks_and_holders_are_named_from_every_level() {
    let server = Harness::with([batch("a", 0..10, |records| {
        let waited = wait(LockKind::Monitor, "Rates", "shop.Rates.quote", 1, 900 * MS);
        records.timed.push(TimedEvent { owner: Some("refresher".into()), ..waited });
        records.timed.push(TimedEvent {
            kind: TimedKind::Hold,
            ..wait(LockKind::Monitor, "Rates", "shop.Rates.refresh", 1, 0)
        });
        records.timed.push(wait(
            LockKind::Pool,
            "Condition",
            "shop.Db.query;org.apache.commons.dbcp2.Source.get",
            2,
            900 * MS,
        ));
        for (second, thread, holder) in
            [(3, "left", "right"), (3, "right", "left"), (8, "left", "right")]
        {
            let (thread, cause, stack) =
                (Some(thread.into()), Some(holder.into()), Some(stack("shop.Bank.pay")));
            records.timed.push(TimedEvent {
                thread,
                cause,
                stack,
                ..timed(TimedKind::Deadlock, "Account", second, 0)
            });
        }
    })]);
    assert_eq!(
        pick(&server.get("locks?group_by=holder&kind=monitor")["rows"], "key"),
        json!(["refresher"])
    );
    assert_eq!(server.get("locks?holder=refresher")["total"]["count"], 1);
    for age in [std::time::Duration::ZERO, 2 * DAY, 6 * DAY] {
        server.pass(age);
        let findings = server.get("findings")["findings"].take();
        assert_eq!(
            pick(&findings, "code origin holder"),
            json!([
                ["deadlock", "shop.Bank.pay:7", null],
                ["pool_exhausted", "shop.Db.query:7", null],
                ["lock_contention", "shop.Rates.quote:7", "shop.Rates.refresh:7"]
            ])
        );
        assert_eq!(findings[0]["evidence"]["threads"], 2.0);
        assert_eq!(server.get("locks")["total"]["count"], 2);
    }
}

#[test]
fn an_instance_whose_waits_are_the_recorders_gives_way_to_the_next() {
    let of = |instance, class, ms| {
        batch(instance, 0..10, |records| {
            records.timed.push(wait(LockKind::Monitor, class, "f", 1, ms * MS))
        })
    };
    let server =
        Harness::with([of("a", "jdk.jfr.internal.PlatformRecorder", 900), of("b", "Cart", 600)]);
    assert_eq!(pick(&server.get("findings")["findings"], "instance instances"), json!([["b", 1]]));
}
