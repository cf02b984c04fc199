//! Writes rows as CSV in which users' text stays text.

use serde_json::Value;

/// Writes rows as CSV. `columns` holds paths into each row's JSON, with spaces between them. A path
/// such as `objects.low` gets the heading `objects_low`.
pub(super) fn write(columns: &str, rows: &[Value]) -> Vec<u8> {
    let columns: Vec<_> = columns.split_whitespace().collect();
    let header = columns.iter().map(|path| path.replace('.', "_")).collect();
    let cells = |row: &Value| -> Vec<String> {
        columns
            .iter()
            .map(|path| cell(path.split('.').fold(row, |value, name| &value[name])))
            .collect()
    };
    let mut writer = csv::Writer::from_writer(Vec::new());
    for record in [header].into_iter().chain(rows.iter().map(cells)) {
        writer.write_record(record).expect("writing to memory does not fail");
    }
    writer.into_inner().expect("writing to memory does not fail")
}

fn cell(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        // A spreadsheet would run text that starts like this as a formula. The leading quote keeps
        // it text.
        Value::String(text) if text.trim_start().starts_with(['=', '+', '-', '@']) => {
            format!("'{text}")
        }
        Value::String(text) if text.starts_with(['\t', '\r']) => format!("'{text}"),
        Value::String(text) => text.clone(),
        Value::Array(items) => items.iter().map(cell).collect::<Vec<_>>().join(" "),
        Value::Bool(_) | Value::Number(_) | Value::Object(_) => value.to_string(),
    }
}
