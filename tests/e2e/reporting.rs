//! `extract`, `export` and `reduce`.

use crate::diffing::{BAD, FLAG, recorded};
use crate::scratch::*;
use clrewind_format::log::Log;
use clrewind_format::*;
use serde_json::json;

pub fn launched(source: &str) -> Scratch {
    let scratch = Scratch::new();
    launch(&scratch, source).exits(0);
    scratch
}

pub fn launch(scratch: &Scratch, source: &str) -> Done {
    std::fs::write(scratch.path("k.cl"), source).unwrap();
    scratch.record(&[PYTHON, &own("tests/programs/launch.py"), "k.cl"])
}

/// Runs a command that writes a trace, which then takes the place of the folder's own.
#[track_caller]
fn shrink(scratch: &Scratch, name: &str, flags: &[&str]) -> serde_json::Value {
    let report = scratch.run(name, &[flags, &["-o", "small", "--json"]].concat()).exits(0).json();
    std::fs::rename(scratch.path("small"), scratch.path(TRACE)).unwrap();
    scratch.offline("verify", &[]).exits(0);
    report
}

/// Every frame's body and every chunk of data, unpacked until nothing in it is packed.
fn unpacked(scratch: &Scratch) -> String {
    let (trace, mut open, mut all) =
        (scratch.trace(), vec![std::fs::read(scratch.path(TRACE)).unwrap()], Vec::new());
    let written = trace
        .events::<Command>()
        .flatten()
        .filter_map(|own| if let Op::Write { data, .. } = own.op { data } else { None });
    let notes = Vec::from_iter(trace.events::<Note>().flatten());
    let logged =
        trace.events::<Log>().flatten().flat_map(|own| Vec::from_iter(own.blobs().cloned()));
    let blobs = written
        .chain(trace.events::<Capture>().flatten().flat_map(|own| own.data))
        .chain(logged)
        .chain(notes.iter().flat_map(Note::blobs).cloned());
    open.extend(blobs.map(|blob| trace.read(&blob).unwrap()));
    while let Some(bytes) = open.pop() {
        for at in (0..bytes.len()).filter(|&at| bytes[at..].starts_with(b"\x28\xB5\x2F\xFD")) {
            let length = zstd::zstd_safe::find_frame_compressed_size(&bytes[at..]).unwrap_or(0);
            open.extend(zstd::decode_all(&bytes[at..at + length]));
        }
        all.extend(bytes);
    }
    // Short strings lie in columns of numbers.
    String::from_utf8_lossy(&all).into_owned()
        + &format!("{notes:?}")
        + &format!("{:?}", Vec::from_iter(trace.events::<Object>()))
}

#[track_caller]
fn make(scratch: &Scratch, folder: &str) -> Done {
    Done::of(&mut scratch.command(&["make", "-C", folder, "run", &format!("PYTHON={PYTHON}")]))
}

#[test]
fn one_dispatch_of_a_long_run_steps_with_no_device() {
    let scratch = Scratch::new();
    scratch
        .record_with(
            &["--snapshot", "none"],
            &[&scratch.compile("tests/programs/drivers.c"), "clean", "200"],
        )
        .exits(0);
    let dump = |flags: &[&str]| {
        scratch
            .run("dump", &[&["--dispatch", "100", "--arg", "bytes", "-o", "-"], flags].concat())
            .exits(0)
            .out
    };
    let before = [dump(&["--before"]), dump(&[])];
    let report = shrink(&scratch, "extract", &["--dispatch", "98..100", "--item", "37"]);
    assert!(report["markdown"].as_str().unwrap().contains("--dispatch 100 --item 3"), "{report}");
    assert_eq!(
        (before, scratch.replays(&[])["unchecked"].clone()),
        ([dump(&["--before"]), dump(&[])], json!(0))
    );
    scratch.expect_value(&["--item", "37"], "10", 1, "v", &json!("nan"));
    scratch.run("diff", &["--device", BAD]).exits(1).says("v != v");
}

#[test]
fn a_crash_stays_in_an_extract_and_an_export() {
    let scratch = Scratch::new();
    scratch.record(&[&scratch.compile("tests/programs/trouble.c"), "segfault"]).exits(139);
    scratch.run("export", &["-o", "c"]).exits(0);
    make(&scratch, "c").exits(2).says("Segmentation fault");
    assert_eq!(
        shrink(&scratch, "extract", &["--obfuscate", "--scrub-data"])["failure"]["kind"],
        "crash"
    );
    assert_eq!(
        scratch.run("replay", &["--json"]).exits(1).json()["mismatches"][0]["signal"],
        "SIGSEGV"
    );
    assert!(is_close(
        &scratch.debug(&[], &["continue"])[0],
        &json!({"reason": "fault", "at": {"item": [37, 0, 0]}})
    ));
}

#[test]
fn an_export_tells_a_driver_that_differs() {
    let mut scratch = recorded(&["clean"]);
    for (folder, flags) in [("in c", &[][..]), ("in python", &["--python"])] {
        scratch.variables.clear();
        scratch.run("export", &[&["--dispatch", "1", "-o", folder], flags].concat()).exits(0);
        scratch.run("export", &["-o", folder]).exits(2).says("--force");
        make(&scratch, folder).exits(0).says("No difference");
        scratch.variables.push((FLAG.0, FLAG.1.into()));
        make(&scratch, folder).exits(2).says("number 25 is nan, and was 0");
    }
    scratch.run("export", &["-o", ".", "--force"]).exits(2).says("no export's");
}

#[test]
fn every_kind_of_argument_exports() {
    for kernel in
        ["tests/findings/images.cl", "tests/kernels/pointers.cl", "tests/kernels/types.cl"]
    {
        let scratch = launched(&std::fs::read_to_string(own(kernel)).unwrap());
        scratch.run("export", &["-o", "c"]).exits(0);
        scratch.run("export", &["-o", "python", "--python"]).exits(0);
        assert!(!make(&scratch, "c").exits(0).err.contains("warning: "), "{kernel}");
        make(&scratch, "python").exits(0);
    }
}

#[test]
fn a_buffer_over_shared_memory_exports() {
    let scratch = Scratch::new();
    scratch.record(&[&scratch.compile("tests/programs/features.c"), "buffer_over_svm"]).exits(0);
    for flags in [&["-o", "c"][..], &["-o", "python", "--python"]] {
        scratch.run("export", flags).exits(0);
        make(&scratch, flags[1]).exits(0).says("No difference");
    }
}

#[test]
fn a_failing_build_is_exported_and_reduced() {
    let scratch = Scratch::new();
    let source = std::fs::read_to_string(own("tests/findings/sound-reduce.cl")).unwrap();
    launch(&scratch, &source.replace("sum += in[i]", "sum += nowhere[i]")).exits(1);
    scratch.run("export", &["-o", "c"]).exits(0);
    make(&scratch, "c").exits(2).says("nowhere");
    let report = shrink(&scratch, "reduce", &[]);
    assert!(
        report["after"]["lines"].as_u64().unwrap() <= 3
            && report["failure"]["message"].as_str().unwrap().contains("nowhere"),
        "{report}"
    );
}

const PRIVATE: &str = r#"// range: 64 / 16
// options: -DSECRET_GAIN=3 -I HEADERS
// arg: frombuffer(b"... laitnedifnoc"[::-1] * 16, float32).copy()
// arg: blank(1024)
#include "secret_header.h"
typedef struct { float x; float secret_field; } SecretType;  // by mirabel
enum { SECRET_ENUM = 2 };
__kernel void secret_other(__global int *p) { *p = 12345678; }
__kernel void test(__global const float *secret_input, __global float *secret_output)
{
    float4 length = (float4)(secret_input[get_global_id(0)]);
    SecretType secret_local = { length.x, SECRET_GAIN };
    if (0) { secret_local.x = 87654321; }
    if (length.y < 0) goto secret_label;
    secret_output[get_global_id(0)] = min(secret_helper(secret_local.x), secret_local.secret_field * SECRET_ENUM);
secret_label:
    if (length.z == 1.5f) printf("secret text %d\n", 1);
}
"#;

#[test]
fn what_is_private_is_gone_from_every_unpacked_byte() {
    let scratch = Scratch::new();
    let folder = tempfile::tempdir().unwrap();
    let headers = folder.path().join("home/mirabel/work");
    std::fs::create_dir_all(&headers).unwrap();
    std::fs::write(
        headers.join("secret_header.h"),
        "float secret_helper(float secret_value) { return secret_value / 2; }\n",
    )
    .unwrap();
    launch(&scratch, &PRIVATE.replace("HEADERS", headers.to_str().unwrap())).exits(0);
    let whole = std::fs::read(scratch.path(TRACE)).unwrap();
    let always =
        ["mirabel", "launch.py", &std::env::var("HOME").map(|home| home + "/").unwrap(), "тест"];
    let ways: [(&[&str], &[&str], &str); 4] = [
        (&[], &[], "secret_helper"),
        (&["--obfuscate"], &["secret", "Secret", "SECRET", "12345678", "87654321"], "confidential"),
        (&["--scrub-data"], &["confidential"], "secret_helper"),
        (
            &["--binary-only", "--obfuscate"],
            &["secret", "SECRET", "get_global_id(0)"],
            "confidential",
        ),
    ];
    assert!(always[..2].iter().all(|word| unpacked(&scratch).contains(word)));
    for (flags, gone, kept) in ways {
        std::fs::write(scratch.path(TRACE), &whole).unwrap();
        let report = shrink(&scratch, "extract", flags);
        let text = unpacked(&scratch) + report["markdown"].as_str().unwrap();
        assert_eq!(
            Vec::from_iter(always.iter().chain(gone).filter(|word| text.contains(**word))),
            [&""; 0],
            "with {flags:?}"
        );
        assert!(text.contains(kept) && scratch.replays(&[])["identical"] != 0, "with {flags:?}");
        assert_eq!(
            report["notes"].to_string().contains("binary still reveals"),
            flags.contains(&"--binary-only")
        );
        assert!(scratch.offline("info", &["--json"]).json()["reveals"]["command_line"].is_null());
    }
}

#[test]
fn memory_that_nothing_wrote_is_zeroed_unless_it_is_read() {
    // The driver hands out again what the program has just freed.
    let head = "// range: 4 / 4\n// arg: [cl.Buffer(context, 32, hostbuf=b'leftover' * 512) for _ in range(50)].clear() or blank(4096)\n// arg: zeros(1, int32)\n";
    let scratch = launched(&format!(
        "{head}__kernel void test(__global long *p, __global int *awaited) {{ p[get_global_id(0)] = p[100] > 0; }}\n"
    ));
    assert!(unpacked(&scratch).contains("leftoverleftover"));
    let dump = |flags: &[&str]| {
        scratch.run("dump", &[&["--arg", "p", "--force", "-o", "raw"], flags].concat()).exits(0);
        std::fs::read(scratch.path("raw")).unwrap()
    };
    let (recorded, mut expected) = (dump(&[]), vec![0; 4096]);
    assert_eq!(shrink(&scratch, "extract", &[])["failure"]["kind"], "uninitialized");
    assert!(!unpacked(&scratch).contains("leftoverleftover"));
    expected[800..808].copy_from_slice(&recorded[800..808]);
    assert_eq!(dump(&["--before"]), expected);
    expected[..32].copy_from_slice(&recorded[..32]);
    assert_eq!(dump(&[]), expected);
}

#[test]
fn a_miscompile_and_a_finding_are_reduced_and_stay_sound() {
    let scratch = recorded(&["clean"]);
    scratch.run("reduce", &["-o", "small", "--dispatch", "0"]).exits(2).says("no failure");
    let report = shrink(&scratch, "reduce", &["--dispatch", "1", "--device", "0", "--device", BAD]);
    assert!(
        report["after"]["lines"].as_u64().unwrap() <= 8
            && report["after"]["items"].as_u64().unwrap() <= 4,
        "{report}"
    );
    scratch.run("diff", &["--device", BAD]).exits(1).says("v != v");
    assert!(
        scratch.run("check", &["--json"]).json()["findings"]
            .as_array()
            .unwrap()
            .iter()
            .all(|own| own["kind"] == "nan")
    );

    let scratch = launched(
        "// range: 64 / 16\n// arg: ones(64, int32)\n// arg: ones(64, int32)\n__kernel void test(__global int *a, __global int *b) {\n int i = get_global_id(0);\n a[i] *= 2;\n if (i > 0) a[i] += b[i - 1];\n a[i] += b[i + 1];\n}\n",
    );
    let report = shrink(&scratch, "reduce", &[]);
    assert!(
        is_close(
            &report,
            &json!({"failure": {"kind": "out-of-bounds", "item": [63, 0, 0]}, "after": {"items": 1}})
        ),
        "{report}"
    );
}

#[test]
fn a_test_command_decides_and_an_interrupt_keeps_the_best() {
    let scratch = recorded(&["clean"]);
    scratch
        .run("reduce", &["-o", "small", "--test", "false"])
        .exits(2)
        .says("does not exit with status 0");
    let test =
        "echo >> tries; [ $(wc -l < tries) = 8 ] && kill -INT $PPID; grep -q tile $CLREWIND_SOURCE";
    let report = shrink(&scratch, "reduce", &["--dispatch", "1", "--test", test]);
    assert!(
        report["notes"].to_string().contains("interrupted")
            && report["markdown"].as_str().unwrap().contains("tile"),
        "{report}"
    );
    assert!(report["after"]["lines"].as_u64().unwrap() < 15);
}

#[test]
fn a_source_that_crashes_clang_too_is_reduced_by_lines() {
    let scratch = Scratch::new();
    let padding: String =
        (0..6).map(|n| format!("int f{n}(int x) {{ return x + {n}; }}\n")).collect();
    launch(
        &scratch,
        &format!(
            "// range: 1 / 1\n{padding}#pragma clang __debug crash\n{}",
            padding.replace(" f", " g")
        ),
    );
    let report = shrink(&scratch, "reduce", &[]);
    assert_eq!(
        (&report["failure"]["kind"], &report["after"]["lines"]),
        (&json!("crash"), &json!(1)),
        "{report}"
    );
}

#[test]
fn a_crash_is_put_down_to_the_kernels_own_fault() {
    let scratch = Scratch::new();
    scratch.record(&[&scratch.compile("tests/programs/trouble.c"), "segfault"]);
    scratch.run("extract", &["-o", "small"]).exits(0).says("the kernel has a fault of its own");
    let unread = r#""$0" check "$1" --brief --json | true; exit ${PIPESTATUS[0]}"#;
    Done::of(&mut scratch.command(&["bash", "-c", unread, CLREWIND, TRACE])).exits(1);
}
