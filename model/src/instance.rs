//! One process lifetime, and the rules for naming it.

use std::collections::BTreeMap;

use crate::limits;

/// One lifetime of one observed process. Every batch carries it whole.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Instance {
    /// The service that the process belongs to.
    pub service: String,
    /// Names this lifetime within the service.
    pub id: String,
    /// What selectors match. Labels from later batches are added, but never replace earlier ones.
    pub labels: BTreeMap<String, String>,
    /// When the process started, or the earliest time known of it.
    pub started_ns: i64,
    /// Set once the process, or the watch on it, has ended.
    pub end: Option<End>,
}

/// The end of an [`Instance`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct End {
    /// When it ended.
    pub time_ns: i64,
    /// How it ended.
    pub reason: EndReason,
}

/// How an [`Instance`] ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EndReason {
    /// The process is gone, and nothing says why.
    Unknown,
    /// The process shut down.
    Exited,
    /// The kernel killed it for lack of memory.
    OomKilled,
    /// Its heap or metaspace ran out.
    OutOfMemory,
    /// The agent stopped watching; the process may still run.
    Detached,
}

impl EndReason {
    /// The name that is stored and shown.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Unknown => "unknown",
            Self::Exited => "exited",
            Self::OomKilled => "oom_killed",
            Self::OutOfMemory => "out_of_memory",
            Self::Detached => "detached",
        }
    }
}

/// Why an [`Instance`] cannot be stored.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct InstanceError(String);

impl Instance {
    /// Checks the service name, the id and the labels.
    pub fn validate(&self) -> Result<(), InstanceError> {
        Self::validate_service(&self.service)?;
        check_identifier("the instance id", &self.id)?;
        if self.labels.len() > limits::LABELS {
            let (count, limit) = (self.labels.len(), limits::LABELS);
            return Err(InstanceError(format!("there are {count} labels; the limit is {limit}")));
        }
        self.labels.iter().try_for_each(|(name, value)| Self::validate_label(name, value))
    }

    /// Checks a service name.
    pub fn validate_service(name: &str) -> Result<(), InstanceError> {
        check_identifier("the service name", name)
    }

    /// Checks one label.
    pub fn validate_label(name: &str, value: &str) -> Result<(), InstanceError> {
        check_identifier("a label name", name)?;
        if name.starts_with("__") {
            return Err(InstanceError(format!("label {name:?}: names starting __ are reserved")));
        }
        check_text(&format!("the value of label {name:?}"), value, limits::NAME_BYTES)
    }
}

fn check_identifier(what: &str, text: &str) -> Result<(), InstanceError> {
    if text.is_empty() {
        return Err(InstanceError(format!("{what} is empty")));
    }
    check_text(what, text, limits::IDENTIFIER_BYTES)?;
    if text.contains(char::is_control) {
        return Err(InstanceError(format!("{what} holds a control character: {text:?}")));
    }
    // Queries trim their parameters, so a name with a space at either end could never be asked for.
    if text.trim() != text {
        return Err(InstanceError(format!("{what} begins or ends with a space: {text:?}")));
    }
    Ok(())
}

fn check_text(what: &str, text: &str, limit: usize) -> Result<(), InstanceError> {
    if text.len() > limit {
        return Err(InstanceError(format!("{what} is {} bytes; the limit is {limit}", text.len())));
    }
    if text.contains('\0') {
        return Err(InstanceError(format!("{what} holds a NUL character")));
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn refusals_name_the_cause() {
        let long = "x".repeat(1025);
        for (name, value, message) in [
            ("", "v", "a label name is empty"),
            ("a\nb", "v", r#"a label name holds a control character: "a\nb""#),
            ("pod ", "v", r#"a label name begins or ends with a space: "pod ""#),
            ("__name__", "v", r#"label "__name__": names starting __ are reserved"#),
            ("pod", &long, r#"the value of label "pod" is 1025 bytes; the limit is 1024"#),
            ("pod", "a\0", r#"the value of label "pod" holds a NUL character"#),
        ] {
            assert_eq!(Instance::validate_label(name, value).unwrap_err().to_string(), message);
        }
        assert_eq!(Instance::validate_label("otel.scope.name", "Zürich \"1\"\n"), Ok(()));
    }
}
