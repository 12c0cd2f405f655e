//! Loaders unload layers at exit, while calls and callbacks still arrive.

fn main() {
    println!("cargo::rustc-link-arg-cdylib=-Wl,-z,nodelete");
}
