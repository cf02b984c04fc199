//! What tests ask of findings.

use std::process::Command;

use serde_json::Value;

use crate::{Finished, Server, binary, run};

/// Whether an answer has a finding of this code that says all of these things.
pub fn says(answer: &Value, code: &str, parts: &[&str]) -> bool {
    let findings = answer["findings"].as_array().into_iter().flatten();
    let mut texts = findings.filter(|finding| finding["code"] == code).map(Value::to_string);
    texts.any(|text| parts.iter().all(|part| text.contains(part)))
}

/// The codes of an answer's findings.
pub fn codes(answer: &Value) -> Vec<&str> {
    let findings = answer["findings"].as_array().into_iter().flatten();
    findings.filter_map(|finding| finding["code"].as_str()).collect()
}

/// Waits until a watched service has such a finding, and gives the answer that had it.
#[track_caller]
pub fn await_finding(server: &Server, service: &str, code: &str, parts: &[&str]) -> Value {
    let mut answer = Value::Null;
    for _ in 0..120 {
        answer = server.get(&format!("findings?service={service}"));
        if says(&answer, code, parts) {
            return answer;
        }
        std::thread::sleep(std::time::Duration::from_secs(1));
    }
    panic!("{service} has no {code} that says {parts:?}: {answer}");
}

/// `heapgauge run` on a command, after these flags of its own.
pub fn under_run(flags: &[&str], command: &Command) -> Command {
    let mut outer = binary("heapgauge");
    outer.env_remove("JAVA_TOOL_OPTIONS").env_remove("JDK_JAVA_OPTIONS");
    outer.arg("run").args(flags).arg("--").arg(command.get_program()).args(command.get_args());
    outer
}

/// A `heapgauge` command that needs no server.
pub fn on_files(arguments: &[&str]) -> Finished {
    run(binary("heapgauge").args(arguments))
}
