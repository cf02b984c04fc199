//! The plain design that the server is compared with: one SQLite row a sample, one transaction a
//! slice, and the index that a flame graph needs. It runs in this process, so it pays for no
//! network, stacks or receipts.

use std::time::Instant;

use heapgauge_system::jvm::median;
use rusqlite::{Connection, params};

use crate::load::{Program, SAMPLES_PER_SLICE, SLICES_PER_HOUR, slices};

pub(super) struct Figures {
    pub ingested_per_second: f64,
    pub bytes_per_sample: f64,
    pub queried_per_second: f64,
}

/// Stores and queries one hour of the standard load's allocations, and nothing else of it.
pub(super) fn measure(program: &Program) -> Figures {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("baseline.db");
    let mut database = Connection::open(&path).unwrap();
    let schema = "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL;
        CREATE TABLE samples (instance INTEGER, time_ns INTEGER, stack INTEGER, class INTEGER,
                              thread INTEGER, size INTEGER, weight REAL);
        CREATE INDEX samples_by_time ON samples (instance, time_ns)";
    database.execute_batch(schema).unwrap();

    let mut seconds = 0.0;
    for slice in 0..SLICES_PER_HOUR {
        let drawn: Vec<_> = program.draw(1, slices(slice..slice + 1), SAMPLES_PER_SLICE).collect();
        let (started, tx) = (Instant::now(), database.transaction().unwrap());
        let mut insert =
            tx.prepare_cached("INSERT INTO samples VALUES (1, ?, ?, ?, ?, ?, ?)").unwrap();
        for sample in drawn {
            // Small numbers stand in for stacks and names, as if other tables held them.
            let class = (program.site(sample.site).class.id() % 200) as i64;
            let (site, thread, size) =
                (sample.site as i64, sample.thread as i64, sample.size as i64);
            insert
                .execute(params![sample.time_ns, site, class, thread, size, sample.weight])
                .unwrap();
        }
        drop(insert);
        tx.commit().unwrap();
        seconds += started.elapsed().as_secs_f64();
    }

    let query = || {
        let select = "SELECT stack, sum(weight) FROM samples
                      WHERE instance = 1 AND time_ns >= ? AND time_ns < ? GROUP BY stack";
        let (started, hour) = (Instant::now(), slices(0..SLICES_PER_HOUR));
        let mut statement = database.prepare(select).unwrap();
        let stacks = statement.query_map([hour.start, hour.end], |row| row.get::<_, f64>(1));
        assert_eq!(stacks.unwrap().count(), 2000);
        started.elapsed().as_secs_f64()
    };
    let query_seconds = median(vec![query(), query(), query()]);
    database.close().unwrap();

    let samples = (SLICES_PER_HOUR as usize * SAMPLES_PER_SLICE) as f64;
    Figures {
        ingested_per_second: samples / seconds,
        bytes_per_sample: path.metadata().unwrap().len() as f64 / samples,
        queried_per_second: samples / query_seconds,
    }
}
