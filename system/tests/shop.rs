//! The troubles that are planted in a Tomcat service are each on the first screen of its report.

#![allow(clippy::unwrap_used, reason = "a test fails by panicking")]

use std::fs;

use heapgauge_system::findings::under_run;
use heapgauge_system::jvm::Jdk;
use heapgauge_system::{Running, run, source};
use tempfile::TempDir;

/// The libraries that the shop needs, by the names of Debian's jars.
const JARS: &str = "commons-dbcp2 commons-logging commons-pool2 h2 jackson-annotations jackson-core \
                    jackson-databind jakarta-annotation-api tomcat10-embed-core";

/// The JVM's flags and the trouble, for how many seconds it runs, and what its finding says.
/// `@` stands for the marked line.
#[rustfmt::skip]
const TROUBLES: [(&str, u32, &[&str]); 12] = [
    ("healthy", 10, &[]),
    ("format", 10, &["shop.Orders.label:@, through String.format, allocates"]),
    ("pool", 10, &["a pooled resource, most at shop.Orders.load:@", "DBCP's maxTotal"]),
    ("monitor", 10, &["shop.Orders.refreshRates:@ holds it"]),
    ("semaphore", 10, &["permit, most at shop.Orders.callPartner:@"]),
    ("explicit-gc", 10, &["shop.Orders.cleanUp:@ called System.gc()"]),
    ("-XX:+UseG1GC -Xmx256m humongous", 10, &["byte[] of 1.00 MiB from shop.Orders.export:@", "G1HeapRegionSize=4m"]),
    ("-XX:+UseSerialGC -Xmn16m -Xmx96m promotion", 20, &["The young generation of 16.0 MiB is too small"]),
    ("deadlock", 25, &["threads are deadlocked at shop.Orders.transfer:"]),
    ("direct", 30, &["Direct buffer memory grew"]),
    ("deflater", 30, &["Memory from malloc grew", "Start with shop.Orders.page:@"]),
    ("-XX:+UseG1GC -Xmx64m -XX:+ExitOnOutOfMemoryError out-of-memory", 100, &["The heap ran out"]),
];

#[test]
fn each_trouble_is_named_among_the_findings() {
    let (folder, sources) = (TempDir::new().unwrap(), source("system/workloads/shop"));
    let jars = JARS.split_whitespace().map(|name| format!("/usr/share/java/{name}.jar:"));
    let class_path = jars.collect::<String>() + ".";
    let mut compile = Jdk::new(17).tool("javac");
    compile
        .args(["-cp", &class_path, "-d", "."])
        .args([sources.join("Shop.java"), sources.join("Orders.java")]);
    run(compile.current_dir(&folder)).exited(0);
    let orders = fs::read_to_string(sources.join("Orders.java")).unwrap();

    for pair in TROUBLES.chunks(2) {
        let start = |((arguments, seconds, _), jdk): (&(&str, u32, _), Jdk)| {
            let (flags, trouble) = arguments.rsplit_once(' ').unwrap_or(("", arguments));
            let mut java = jdk.tool("java");
            java.args(flags.split_whitespace()).args([
                "-cp",
                &class_path,
                "shop.Shop",
                trouble,
                &seconds.to_string(),
            ]);
            Running::start(under_run(&[], &java).current_dir(&folder))
        };
        let running = Vec::from_iter(pair.iter().zip(Jdk::both()).map(start));
        for ((arguments, _, expected), running) in pair.iter().zip(running) {
            let (report, trouble) =
                (running.finish().stdout, arguments.rsplit(' ').next().unwrap());
            let findings =
                report.split_once("\nFindings\n").unwrap().1.split("\n\n").next().unwrap();
            let line = orders
                .lines()
                .position(|line| line.ends_with(&format!("// {trouble}")))
                .unwrap_or(0)
                + 1;
            for part in *expected {
                assert!(
                    findings.contains(&part.replace('@', &line.to_string())),
                    "{trouble}: {findings}"
                );
            }
            let is_pool = ["pool", "semaphore"].contains(&trouble);
            assert_eq!(findings.contains("pool_exhausted: "), is_pool, "{trouble}: {findings}");
            assert!(trouble != "healthy" || !findings.contains("critical "), "{findings}");
        }
    }
}
