//! The commands that only read, on the sample trace and with no driver.

use crate::scratch::*;
use serde_json::json;

#[test]
fn the_sample_opens_whole() {
    let scratch = Scratch::with_sample();
    let info = scratch.offline("info", &["--json"]).exits(0).json();
    assert_eq!(
        (&info["format_version"], &info["complete"], &info["exit"], &info["dispatches"]),
        (&json!(1), &json!(true), &json!({"code": 1}), &json!(1))
    );
    assert_eq!(
        scratch.offline("calls", &["--json"]).json().as_array().unwrap().len(),
        info["calls"]
    );
    let dispatch = &scratch.offline("dispatches", &["--json"]).json()[0];
    assert_eq!(
        (&dispatch["kernel"], &dispatch["global"], &dispatch["inputs"]),
        (&json!("sobel"), &json!([160, 96]), &json!("exact"))
    );
    assert_eq!(scratch.replays(&["--device", POCL])["unchecked"], 0);
}

#[test]
fn buffers_dump_as_numpy_pictures_and_bytes() {
    let scratch = Scratch::with_sample();
    for (arg, file) in [("out", "out.npy"), ("1", "out.PNG"), ("in", "in.raw")] {
        scratch.offline("dump", &["--arg", arg, "-o", file]).exits(0);
    }
    let script = "import cv2, numpy as np
out, picture = np.load('out.npy'), cv2.imread('out.PNG', cv2.IMREAD_UNCHANGED)
print(out.dtype, out.shape, out[37 * 160 + 100], picture.shape, (picture.ravel() == out).all(), np.fromfile('in.raw', np.uint8).max())";
    assert_eq!(
        Done::of(&mut scratch.command(&[PYTHON, "-c", script])).exits(0).out,
        "uint8 (15360,) 112 (96, 160) True 220\n"
    );
    scratch.offline("dump", &["--arg", "in", "-o", "in.raw"]).exits(2).says("--force");
    scratch.offline("dump", &["--arg", "width", "-o", "x"]).exits(2).says("0 `in`, 1 `out`");
}

#[test]
fn a_macro_made_kernel_dumps_by_name_and_an_image_by_shape() {
    let scratch = Scratch::new();
    scratch.record(&[PYTHON, &own("tests/cases/macro-kernels/host.py")]).exits(0);
    scratch
        .run("dump", &["--kernel", "map_int", "--arg", "out", "-o", "a.npy"])
        .exits(0)
        .says("8 of int32");
    scratch.record(&[&scratch.compile("tests/workloads/volume.c"), "8", "6", "4"]).exits(0);
    scratch
        .offline("dump", &["--arg", "scan", "--before", "-o", "b.npy"])
        .exits(0)
        .says("4x6x8 of float32");
}

#[test]
fn wrong_input_gets_its_cause() {
    let scratch = Scratch::with_sample();
    scratch.offline("debug", &["--kernel", "blur"]).exits(2).says("it has: sobel");
    scratch.offline("debug", &["--dispatch", "4"]).exits(2).says("only dispatch 0");
    scratch.offline("debug", &["--item", "160,0"]).exits(2).says("it has 0,0 to 159,95");
    scratch.offline("debug", &["--item", "1;2"]).exits(2).says("such as 100,37");
    scratch.offline("debug", &["--item", "0,0"]).exits(2).says("--dispatch 0 --item 0,0");
    scratch.offline("log", &["--item", "0,0"]).exits(2).says("apt install");
    scratch.clrewind(&["info", "absent"]).exits(2).says("absent: No such file");
    scratch.clrewind(&["info", &own("Cargo.toml")]).exits(2).says("not a trace");
    scratch.clrewind(&["info", "empty"]).exits(2).says("not a trace");
}

#[test]
fn a_trace_that_is_cut_short_opens_as_incomplete() {
    let scratch = Scratch::with_sample();
    let bytes = std::fs::read(scratch.path(TRACE)).unwrap();
    std::fs::write(scratch.path(TRACE), &bytes[..1000]).unwrap();
    let info = scratch.offline("info", &["--json"]).exits(0).json();
    assert_eq!((&info["complete"], &info["exit"]), (&json!(false), &json!(null)));
}

#[test]
fn control_codes_in_a_trace_stay_text() {
    let scratch = Scratch::new();
    scratch.record(&["true", "\x1b]0;title\x07"]).exits(0);
    assert!(!scratch.offline("info", &[]).says("title").out.contains(['\x1b', '\x07']));
}

#[test]
fn devices_lists_what_is_there_and_what_is_missing() {
    let mut scratch = Scratch::new();
    assert_eq!(
        scratch.clrewind(&["devices", "--json"]).exits(0).json()["devices"][0]["platform"],
        "Portable Computing Language"
    );
    scratch.driver = scratch.path("empty").to_str().unwrap().into();
    scratch.clrewind(&["devices"]).says("apt install pocl-opencl-icd");
}
