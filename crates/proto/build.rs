//! Compiles the protos with protox, so that building needs no `protoc`.

use std::{env, error::Error, fs, path::PathBuf};

use protox::prost_reflect::prost_types::field_descriptor_proto::Type;

const FILES: [&str; 14] = [
    "objects",
    "berth",
    "operations",
    "access",
    "sessions",
    "survey",
    "agents",
    "mirror",
    "delivery",
    "observation",
    "plan",
    "foresight",
    "pods",
    "switchboard",
];

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo:rerun-if-changed=proto");
    let mut compiler = protox::Compiler::new(["proto"])?;
    compiler.include_source_info(true).open_files(FILES.map(|name| format!("berth/v1/{name}.proto")))?;
    fs::write(PathBuf::from(env::var("OUT_DIR")?).join("descriptors.bin"), compiler.encode_file_descriptor_set())?;

    // On the wire a string is its bytes. Read as such, a file of 256 MiB is not copied out of its message.
    let mut descriptors = compiler.file_descriptor_set();
    let messages = descriptors.file.iter_mut().flat_map(|file| &mut file.message_type);
    let fields = messages.filter(|message| message.name() == "File").flat_map(|message| &mut message.field);
    fields.filter(|field| field.name() == "text").for_each(|field| field.set_type(Type::Bytes));
    tonic_prost_build::configure()
        .bytes(".berth.v1.File")
        .type_attribute("Credentials", "#[derive(serde::Serialize, serde::Deserialize)] #[serde(default)]")
        .skip_debug([".berth.v1.Credentials"])
        .compile_fds(descriptors)?;
    Ok(())
}
