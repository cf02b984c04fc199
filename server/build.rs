//! Generates the types of the formats that other tools read, with protox, so that building needs
//! no `protoc`.

use std::error::Error;

use prost::Message;

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=proto");
    let descriptors = protox::compile(["querier.proto", "settings.proto"], ["proto"])?;
    pbjson_build::Builder::new()
        .register_descriptors(&descriptors.encode_to_vec())?
        .ignore_unknown_fields()
        .build(&[".querier", ".settings", ".pprof"])?;
    Ok(prost_build::Config::new().compile_fds(descriptors)?)
}
