//! How fast a GC log becomes batches: `cargo run --release -p heapgauge-gclog --example speed FILE`.

use std::error::Error;
use std::fs::{self, File};
use std::io::BufReader;
use std::time::Instant;

use heapgauge_gclog::{Import, LogFile, Survey};

fn main() -> Result<(), Box<dyn Error>> {
    let name = std::env::args().nth(1).ok_or("name a GC log")?;
    let open = || File::open(&name).map(|file| BufReader::with_capacity(64 << 10, file));
    let (megabytes, started) = (fs::metadata(&name)?.len() as f64 / 1e6, Instant::now());
    let survey = Survey::of(open()?)?.ok_or("it is no GC log")?;
    let surveyed = started.elapsed();
    let file = LogFile { text: open()?, name, survey, modified_ns: 1 << 60, has_own_time: true };
    let mut events = 0;
    for batch in Import::new(vec![file], "speed".into(), Default::default(), None) {
        events += batch?.records.timed.len();
    }
    let all = started.elapsed();
    let [parser, with_survey] = [all - surveyed, all].map(|time| megabytes / time.as_secs_f64());
    println!(
        "{megabytes:.0} MB, {events} events: {parser:.0} MB/s, or {with_survey:.0} MB/s with the first reading"
    );
    Ok(())
}
