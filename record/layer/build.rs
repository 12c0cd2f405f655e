//! Builds the layer's one C file, and keeps the library loaded.

fn main() {
    println!("cargo::rerun-if-changed=src/printed.c");
    cc::Build::new().file("src/printed.c").flag("-Wno-unused-parameter").compile("printed");
    // Loaders unload layers at exit, while calls and callbacks still arrive.
    println!("cargo::rustc-link-arg-cdylib=-Wl,-z,nodelete");
}
