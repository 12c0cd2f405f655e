//! The editor's and the browser's front ends. Their tests are in `tests/front`.

use crate::scratch::*;

fn on_the_demo(script: &str) {
    let scratch = Scratch::new();
    std::fs::copy(own("examples/sobel/sobel.cl"), scratch.path("sobel.cl")).unwrap();
    ["trouble", "drivers"]
        .iter()
        .for_each(|name| _ = scratch.compile(&format!("tests/programs/{name}.c")));
    scratch.record(&[&scratch.compile("examples/sobel/sobel.c"), "sobel.cl"]).exits(1);
    scratch.node(&[&own(script)]).exits(0).says("# fail 0");
}

#[test]
fn the_editor() {
    on_the_demo("tests/front/editor.js");
}

#[test]
fn the_browser() {
    on_the_demo("tests/front/browser.js");
}
