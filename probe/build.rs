//! Compiles this crate's sources once more, as the shared library that the crate embeds.
//!
//! Stable Cargo cannot make one package's library an input of another, and `cargo install`
//! installs only programs.

use std::env;
use std::error::Error;
use std::process::Command;

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=src");
    println!("cargo::rustc-check-cfg=cfg(shared_library)");
    if env::var("CARGO_CFG_TARGET_OS")? != "linux" {
        return Ok(());
    }
    let mut rustc = Command::new(env::var("RUSTC")?);
    rustc.args(["src/lib.rs", "--crate-name=heapgauge_probe", "--crate-type=cdylib"]);
    rustc.args(["--edition=2024", "--cfg=shared_library", "--cap-lints=allow"]);
    rustc.args(["--target", &env::var("TARGET")?, "--out-dir", &env::var("OUT_DIR")?]);
    // Panics must unwind, so that the probe can catch them before they reach the JVM. musl targets
    // link statically by default, and cannot make a shared library that way.
    rustc.args(["-Cpanic=unwind", "-Ctarget-feature=-crt-static"]);
    rustc.args(["-Copt-level=3", "-Clto", "-Ccodegen-units=1", "-Cstrip=symbols"]);
    rustc.args(env::var("RUSTC_LINKER").map(|linker| format!("-Clinker={linker}")));
    if !rustc.status()?.success() {
        return Err("the probe's shared library did not compile".into());
    }
    Ok(())
}
