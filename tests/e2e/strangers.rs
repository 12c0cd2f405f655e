//! Traces that are damaged, or made to do harm.

use crate::hostile;
use crate::scratch::*;
use clrewind_format::file::Event;
use clrewind_format::log::Log;
use clrewind_format::*;

fn with_seeds(rounds: u64, read: fn(&[u8]) -> usize, length: usize) {
    let answered = (0..rounds).filter(|&seed| {
        let mut random = fastrand::Rng::with_seed(seed);
        let input = Vec::from_iter((0..random.usize(1..=length)).map(|_| random.u8(..)));
        std::panic::catch_unwind(|| read(&input) > 1).unwrap_or_else(|_| panic!("with seed {seed}"))
    });
    assert!(
        (1..rounds).contains(&(answered.count() as u64)),
        "they should be neither all refused nor all taken"
    );
}

#[test]
fn forged_events_cause_no_panic() {
    with_seeds(400, hostile::trace, 24);
}

#[test]
fn forged_logs_cause_no_panic() {
    with_seeds(400, hostile::log, 24);
}

#[test]
fn no_expression_causes_a_panic() {
    with_seeds(1500, hostile::expression, 6);
}

#[test]
fn any_cut_or_flip_is_named_and_never_shows_as_a_wrong_value() {
    let (scratch, mut random) = (Scratch::with_sample(), fastrand::Rng::with_seed(3));
    let intact = std::fs::read(scratch.path(TRACE)).unwrap();
    let look = || {
        scratch.offline(
            "debug",
            &[
                "--item",
                "100,37",
                "--batch",
                "-ex",
                "c",
                "-ex",
                "p out[y * width + x]",
                "-ex",
                "p in[5]",
            ],
        )
    };
    let (expected, mut opened) = (look().exits(0).out, 0);
    scratch.offline("verify", &[]).exits(0);
    for round in 0..60 {
        let (mut bytes, at) = (intact.clone(), random.usize(8..intact.len()));
        if round % 3 == 0 {
            bytes.truncate(at)
        } else {
            bytes[at] ^= 1 << random.u8(..8)
        }
        std::fs::write(scratch.path(TRACE), bytes).unwrap();
        scratch.offline("verify", &[]).exits(1).says("damaged: ");
        for name in ["info", "calls", "dispatches"] {
            assert!((0..=2).contains(&scratch.offline(name, &[]).status), "{name} at {at}");
        }
        let seen = look();
        assert!(
            seen.out
                .lines()
                .filter(|line| line.starts_with("out[") || line.starts_with("in["))
                .all(|line| expected.contains(line) || line.contains("unavailable")),
            "{seen:?}"
        );
        opened += usize::from(seen.status == 0);
    }
    assert!(opened > 5);
}

/// Writes the sample anew, with its notes changed.
fn forge(scratch: &Scratch, change: impl Fn(&mut Writer, &mut Note)) {
    fn copy<E: Event>(from: &Trace, to: &mut Writer) {
        from.events::<E>().for_each(|own| to.push(&own.unwrap()).unwrap());
    }
    let sample = Trace::open(own("traces/sobel.cltrace").as_ref()).unwrap();
    let mut writer = Writer::create(std::fs::File::create(scratch.path(TRACE)).unwrap()).unwrap();
    for mut note in sample.events::<Note>().flatten() {
        note.blobs().into_iter().for_each(|blob| writer.copy(&sample, blob).unwrap());
        change(&mut writer, &mut note);
        writer.push(&note).unwrap();
    }
    for command in sample.events::<Command>().flatten() {
        if let Op::Write { data: Some(data), .. } = &command.op {
            writer.copy(&sample, data).unwrap();
        }
    }
    sample
        .events::<Capture>()
        .flatten()
        .flat_map(|own| own.data)
        .for_each(|data| writer.copy(&sample, &data).unwrap());
    [copy::<Object>, copy::<Command>, copy::<Capture>, copy::<Completion>, copy::<Call>]
        .iter()
        .for_each(|copy| copy(&sample, &mut writer));
    writer.flush().unwrap();
}

fn forge_build(scratch: &Scratch, head: &str, options: &str) {
    let text = head.to_owned() + &std::fs::read_to_string(own("examples/sobel/sobel.cl")).unwrap();
    forge(scratch, |writer, note| {
        if let Note::Build(Build { code: Code::Source(source), options: own, .. }) = note {
            (source.files[0].text, *own) =
                (writer.store(text.as_bytes()).unwrap(), options.as_bytes().into());
        }
    });
}

#[test]
fn no_include_or_option_reaches_outside_the_trace() {
    let scratch = Scratch::new();
    let folder = tempfile::tempdir().unwrap();
    let [secret, made] =
        ["secret.h", "made"].map(|name| folder.path().join(name).display().to_string());
    std::fs::write(&secret, "#error the secret is out\n").unwrap();
    for head in
        [format!("#include \"{secret}\"\n"), format!("#define H #\nH include \"{secret}\"\n")]
    {
        forge_build(&scratch, &head, "");
        for name in ["log", "replay"] {
            let done = scratch.run(name, &["--device", "0"]);
            assert!(done.status > 0 && !(done.out + &done.err).contains("secret is out"));
        }
    }
    forge_build(
        &scratch,
        "",
        &format!(
            "-DA=1 -Xclang -load -Xclang {made} \"-DB=2 -include {secret}\" -o {made} @{secret}"
        ),
    );
    scratch.run("replay", &["--device", "0"]).exits(0).says("left out");
    scratch.run("log", &["--device", "0"]).exits(0);
    assert!(!std::path::Path::new(&made).exists());
}

#[test]
fn names_and_options_stay_data_in_an_export_and_on_the_terminal() {
    let scratch = Scratch::new();
    let nasty =
        "\");system(\"touch${IFS}made\");/*`touch${IFS}made`$(touch${IFS}made)??/\u{1b}[2J\u{9b}\\";
    forge(&scratch, |_, note| match note {
        Note::Build(build) => {
            build.options = "-DA=`touch${IFS}made`$(touch${IFS}made)??/".as_bytes().into()
        }
        Note::Device(device) => device
            .properties
            .all
            .iter_mut()
            .filter(|own| own.name == opencl_sys::CL_DEVICE_NAME)
            .for_each(|own| own.value = nasty.as_bytes().into()),
        Note::Run(run) => run.os = format!("{nasty}\n```\n# heading"),
        _ => {}
    });
    for flags in [&[][..], &["--json"]] {
        assert!(!scratch.offline("info", flags).exits(0).out.contains(['\u{1b}', '\u{9b}']));
    }
    scratch.offline("export", &["-o", "c"]).exits(0);
    let done = Done::of(&mut scratch.command(&["make", "-C", "c", "run"])).exits(0);
    assert!(!done.out.contains('\u{1b}') && !scratch.path("c/made").exists());
    let markdown = scratch.run("extract", &["--device", "0", "-o", "small"]).exits(0).out;
    assert!(markdown.contains("````text") && !markdown.contains('\u{1b}'), "{markdown}");
}

#[test]
fn a_size_past_the_limit_is_refused_at_once() {
    let scratch = Scratch::new();
    forge(&scratch, |_, note| {
        if let Note::Built { log, .. } = note {
            *log = Blob::Stored { size: 1 << 34, chunks: vec![ChunkHash(0); 1 << 16] };
        }
    });
    ["info", "dispatches", "verify"]
        .iter()
        .for_each(|name| _ = scratch.offline(name, &[]).exits(2).says("the limit is"));
}

#[test]
fn logs_that_run_side_by_side_or_are_killed_lose_nothing() {
    let scratch = Scratch::with_sample();
    let start = |group: &str| {
        scratch
            .command(&[CLREWIND, "log", TRACE, "--device", "0", "--group", group])
            .stdout(std::process::Stdio::null())
            .spawn()
            .unwrap()
    };
    let mut all = ["0,0", "1,0", "2,0", "3,0"].map(start);
    std::thread::sleep(std::time::Duration::from_millis(300));
    all[3].kill().unwrap();
    assert_eq!(all.map(|mut own| own.wait().unwrap().success())[..3], [true; 3]);
    assert!(scratch.trace().events::<Log>().map(Result::unwrap).count() >= 4);
    assert_eq!(scratch.offline("verify", &["--json"]).json()["lost"], serde_json::json!([]));
}
