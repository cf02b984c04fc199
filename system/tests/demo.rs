//! The README's first command.

use std::fs;

use heapgauge_system::{Running, binary, eventually, http_get};
use rustix::process::Signal;
use serde_json::Value;
use tempfile::TempDir;

#[test]
fn every_query_that_the_demo_prints_finds_data_and_ctrl_c_leaves_nothing() {
    let folder = TempDir::new().unwrap();
    let mut command = binary("heapgauge");
    command
        .args(["demo", "--listen", "127.0.0.1:0"])
        .current_dir(&folder)
        .env("TMPDIR", folder.path());
    let mut demo = Running::start(&mut command);
    let printed = eventually("it prints its queries", || {
        Some(demo.stdout()).filter(|out| out.contains("folded'"))
    });

    let urls: Vec<_> = printed
        .lines()
        .filter_map(|line| line.strip_prefix("curl '")?.strip_suffix('\''))
        .collect();
    assert!(urls.len() >= 5, "{printed}");
    for url in urls {
        eventually(&format!("{url} has data"), || {
            let (status, body) = http_get(url);
            assert_eq!(status, 200, "{url}: {body}");
            let rows = match serde_json::from_str::<Value>(&body) {
                Ok(json) => json["rows"].as_array().or(json["events"].as_array()).unwrap().len(),
                Err(_) => body.lines().skip(1).count(),
            };
            (rows > 0).then_some(())
        });
    }

    demo.signal(Signal::INT);
    demo.finish().exited(0);
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 0);
}
