//! What is still held, and the JVM's own leak suspects.

use heapgauge_model::human::{Bytes, Lapse, Quantity};
use heapgauge_server::answers::{AllocationRow, Change, Live, LiveRow, Suspect};
use heapgauge_terminal::Table;

use super::{key_cells, key_header, or_dash, rows_name, strings, time};
use crate::page::Section;

/// `what` is "Live objects" or "Native blocks".
pub fn sections(what: &str, live: &Live, group_by: &str) -> Vec<Section> {
    let mut header = strings(["Bytes", "95% interval", "Objects", "Median age", "Oldest"]);
    header.extend(live.since.map(|_| strings(["Change", "95% interval"])).unwrap_or_default());
    let figure_columns = header.len();
    header.extend(key_header(group_by));
    let cells =
        |LiveRow { held: AllocationRow { key, allocated, mainly }, age, change }: &LiveRow| {
            let bytes = allocated.bytes;
            let mut cells = vec![
                Bytes(bytes.estimate).to_string(),
                format!("{} to {}", Bytes(bytes.low), Bytes(bytes.high)),
                or_dash(allocated.objects.map(|objects| Quantity(objects.estimate))),
                or_dash(age.map(|age| under(age.median_ns))),
                or_dash(age.map(|age| under(age.oldest_ns))),
            ];
            cells.extend(live.since.map(|_| change_cells(*change)).into_iter().flatten());
            cells.extend(key_cells(group_by, key, mainly.as_ref()));
            if change.is_some_and(|change| change.leaking > 0) {
                cells[figure_columns] += " (leaking)";
            }
            cells
        };
    let mut title = format!("{what} by {}", rows_name(group_by));
    title.extend(live.as_of.map(|as_of| format!(", as of {}", time(as_of))));
    title.extend(
        (live.instances > 1).then(|| format!(", for {} instances together", live.instances)),
    );
    let mut held = super::summary(title, header, figure_columns, &live.summary, cells);
    if live.as_of.is_none() && live.summary.observed_ns > 0 {
        held.notes = strings(["Unknown."]);
    }
    held.notes.extend(live.since.map(|since| format!("The change is since {}.", time(since))));
    [held].into_iter().chain(suspects(live)).collect()
}

pub fn suspects(live: &Live) -> Option<Section> {
    let title = format!("Leak suspects, as of {}", time(live.suspects_as_of?));
    let has_holders = live.suspects.iter().any(|suspect| suspect.held_by.is_some());
    let columns = 4 + usize::from(has_holders);
    let cells = |Suspect { line, class, samples, oldest_ns, held_by, .. }: &Suspect| {
        let holder = held_by.clone().unwrap_or_default();
        [samples.to_string(), under(*oldest_ns), line.clone(), class.clone(), holder][..columns]
            .to_vec()
    };
    let header = ["Objects", "Oldest", "Origin", "Main class", "Held by"].into_iter().take(columns);
    let table =
        Table { rows: live.suspects.iter().map(cells).collect(), ..Table::new(header, 0..2) };
    let note = "The JVM picked out these old objects. They do not say how many bytes are held, and a \
                full cache is among them as a leak is.";
    let table = Some(table).filter(|table| !table.rows.is_empty());
    Some(Section { title, table, notes: strings([note]), ..Section::default() })
}

fn under(age_ns: u64) -> String {
    format!("< {}", Lapse(age_ns as f64))
}

fn change_cells(change: Option<Change>) -> [String; 2] {
    let signed =
        |bytes: f64| format!("{}{}", if bytes < 0.0 { '-' } else { '+' }, Bytes(bytes.abs()));
    let interval =
        change.map(|change| format!("{} to {}", signed(change.low), signed(change.high)));
    [or_dash(change.map(|change| signed(change.estimate))), or_dash(interval)]
}
