//! Builds the layer, so that the `clrewind` binary can carry it.

use std::env::{var, var_os};
use std::hash::{DefaultHasher, Hasher};
use std::path::PathBuf;
use std::process::Command;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    for input in ["layer", "wire", "../format/src", "../format/Cargo.toml", "../Cargo.lock"] {
        println!("cargo::rerun-if-changed={input}");
    }
    // A target folder of its own, since the outer build holds the lock on the usual one.
    let (folder, target) =
        (PathBuf::from(var_os("OUT_DIR").ok_or("no OUT_DIR")?).join("layer"), var("TARGET")?);
    let status = Command::new(var_os("CARGO").ok_or("no CARGO")?)
        .args([
            "build",
            "--locked",
            "--package",
            "clrewind-layer",
            "--profile",
            "layer",
            "--target",
            &target,
            "--target-dir",
        ])
        .arg(&folder)
        .env_remove("RUSTC_WORKSPACE_WRAPPER")
        .env_remove("CARGO_BUILD_BUILD_DIR")
        .status()?;
    if !status.success() {
        return Err("the layer did not build".into());
    }
    let (layer, mut hasher) =
        (folder.join(target).join("layer/libclrewind_layer.so"), DefaultHasher::new());
    hasher.write(&std::fs::read(&layer)?);
    println!("cargo::rustc-env=CLREWIND_LAYER={}", layer.display());
    println!("cargo::rustc-env=CLREWIND_LAYER_HASH={:016x}", hasher.finish());
    Ok(())
}
