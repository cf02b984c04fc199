//! A wall clock that steps, for chosen processes alone. It needs libfaketime.

use std::fs;
use std::process::Command;

use tempfile::TempDir;

/// An offset from the true time, which can be changed while processes run.
pub struct FakeClock(TempDir);

impl FakeClock {
    /// A clock that tells the true time for now.
    #[expect(clippy::new_without_default, reason = "it makes a folder")]
    pub fn new() -> Self {
        let clock = Self(TempDir::new().expect("a temporary folder can be made"));
        clock.set("+0");
        clock
    }

    /// Sets the offset, such as `-1h` or `+15d`.
    pub fn set(&self, offset: &str) {
        let [draft, file] = ["draft", "offset"].map(|name| self.0.path().join(name));
        fs::write(&draft, offset).and_then(|()| fs::rename(draft, file)).expect("it is our folder");
    }

    /// Makes a command read this wall clock. Its monotonic clock is not changed.
    pub fn apply<'a>(&self, command: &'a mut Command) -> &'a mut Command {
        command
            .env("LD_PRELOAD", "/usr/$LIB/faketime/libfaketimeMT.so.1")
            .env("FAKETIME_TIMESTAMP_FILE", self.0.path().join("offset"))
            .env("FAKETIME_NO_CACHE", "1")
            .env("FAKETIME_DONT_FAKE_MONOTONIC", "1")
            // Without this, a JVM's timed waits all return at once.
            .env("FAKETIME_FORCE_MONOTONIC_FIX", "0")
    }
}
