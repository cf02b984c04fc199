//! How far the bytes allocated that a GC log gives can be trusted.

use serde_json::json;

use crate::harness::{DAY, Harness, MINUTE};

/// A ZGC log of twenty cycles. `generation` starts each line, and the rows `before` and `after` stand
/// around the heap's statistics.
fn zgc_log(generation: &str, [before, after]: [&str; 2]) -> String {
    let cycle = |id| {
        let start = format!("[{id}.000s][gc] GC({id}) {generation}");
        format!(
            "{start}Pause Mark Start 0.200ms\n\
             {start}{before}\n\
             {start}Used: 900M (90%) 910M (91%) 910M (91%) 100M (10%)\n\
             {start}Allocated: - 10M (1%) 10M (1%) 50M (5%)\n\
             {start}{after}\n"
        )
    };
    "[0.100s][gc] Using The Z Garbage Collector\n".to_owned()
        + &String::from_iter((1..=20).map(cycle))
}

#[test]
fn zgc_logs_that_mix_in_copies_get_a_wide_interval_and_say_why() {
    for (log, is_rough) in [
        (zgc_log("", ["", ""]), false),
        (zgc_log("", ["Relocation: Successful, 20M relocated", ""]), true),
        (zgc_log("y: ", ["", "Compacted: - - - 20M (2%)"]), true),
    ] {
        let server = Harness::start();
        let route = "/api/v1/recordings?service=shop&start_time=1700000000";
        assert_eq!(server.post(route, "application/octet-stream", log.as_bytes()).0, 200);
        for time in [MINUTE, 8 * DAY] {
            let answer = server.get("allocations");
            let [low, estimate, high] = ["low", "estimate", "high"]
                .map(|end| answer["total"]["bytes"][end].as_f64().unwrap());
            let expected = if is_rough { 0.28..0.32 } else { 0.03..0.05 };
            assert!(expected.contains(&((high - low) / 2.0 / estimate)), "{answer}");
            assert_eq!(answer["estimators"], json!(["gc_log"]));
            assert_eq!(answer["warnings"].to_string().contains("own copies"), is_rough, "{answer}");
            server.pass(time);
        }
    }
}
