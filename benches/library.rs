//! The libraries' hot paths: `cargo bench --bench library`.
#![allow(clippy::unwrap_used, missing_docs)]

#[allow(dead_code)]
#[path = "../tests/e2e/hostile.rs"]
mod hostile;
#[allow(dead_code)]
#[path = "../tests/e2e/scratch.rs"]
mod scratch;

use clrewind_debug::{Direction, Motion, StepIndex};
use clrewind_format::{Call, Returned, Trace, Writer};
use clrewind_instrument::{Request, Sources, Target, instrument};
use criterion::{Criterion, Throughput, criterion_group, criterion_main};
use scratch::{Scratch, own};
use std::time::Duration;
use tempfile::NamedTempFile;

const CALLS: u64 = 100_000;

fn write(fill: impl FnOnce(&mut Writer)) -> NamedTempFile {
    let file = NamedTempFile::new().unwrap();
    let mut writer = Writer::create(file.reopen().unwrap()).unwrap();
    fill(&mut writer);
    writer.flush().unwrap();
    file
}

fn traces(criterion: &mut Criterion) {
    let call = |at| Call {
        function: 38,
        start: at,
        inputs: vec![1, at % 3, 4],
        returned: Some(Returned { outputs: vec![0, at], ..Returned::default() }),
        ..Call::default()
    };
    let calls: Vec<_> = (0..CALLS).map(call).collect();
    let write_calls = || write(|writer| calls.iter().for_each(|call| writer.push(call).unwrap()));
    let (mut group, file) = (criterion.benchmark_group("calls"), write_calls());
    group.throughput(Throughput::Elements(CALLS));
    group.bench_function("write", |bencher| bencher.iter(write_calls));
    group.bench_function("read", |bencher| {
        bencher.iter(|| Trace::open(file.path()).unwrap().events::<Call>().count())
    });
    group.finish();

    // A smooth signal with a little noise, as a sensor gives.
    let sample =
        |at: u32| (at as f32 / 700.0).sin() + (at.wrapping_mul(0x9E37_79B1) >> 8) as f32 * 1e-10;
    let data: Vec<u8> = (0..8 << 20).flat_map(|at| sample(at).to_le_bytes()).collect();
    let mut blob = None;
    let (mut group, file) =
        (criterion.benchmark_group("floats"), write(|writer| blob = writer.store(&data).ok()));
    group.throughput(Throughput::Bytes(data.len() as u64));
    group.bench_function("write", |bencher| {
        bencher.iter(|| write(|writer| _ = writer.store(&data).unwrap()))
    });
    group.bench_function("read", |bencher| {
        bencher.iter(|| Trace::open(file.path()).unwrap().read(blob.as_ref().unwrap()).unwrap())
    });
}

fn comparing(criterion: &mut Criterion) {
    use clrewind_format::compare::{Number, Pattern, Tolerance};
    let floats = |noise: u32| {
        Vec::from_iter(
            (0..16 << 20).flat_map(|at: u32| ((at as f32).to_bits() ^ (at & noise)).to_le_bytes()),
        )
    };
    let (pattern, plain) = (
        Pattern { size: 4, numbers: vec![Number { offset: 0, size: 4, is_float: true }] },
        floats(0),
    );
    let mut group = criterion.benchmark_group("compare");
    group.throughput(Throughput::Bytes(plain.len() as u64));
    for (name, other) in
        [("equal floats", floats(0)), ("floats that differ in rounding", floats(3))]
    {
        group.bench_function(name, |bencher| {
            bencher.iter(|| pattern.compare(&plain, &other, Tolerance::default()))
        });
    }
}

fn instrumenting(criterion: &mut Criterion) {
    let sobel = std::fs::read_to_string(own("examples/sobel/sobel.cl")).unwrap();
    let long = sobel.replace(
        "    int edge =",
        &("    left += weigh(above[1], here[0], top) * right;\n".repeat(1000) + "    int edge ="),
    );
    let target = Target { address_bits: 64, version: 120, ..Target::default() };
    for (name, text) in [("instrument/27 lines", sobel), ("instrument/1027 lines", long)] {
        let sources = Sources::from_text(text.as_bytes(), b"");
        let request = Request {
            sources: &sources,
            target: &target,
            kernel: "sobel",
            local: None,
            wide_offsets: false,
            backend: &clrewind_instrument::Backend::Log,
            sparing: 0,
            copies_structs: true,
        };
        criterion.bench_function(name, |bencher| bencher.iter(|| instrument(request).unwrap()));
    }
}

fn seeking(criterion: &mut Criterion) {
    let scratch = Scratch::new();
    scratch.record(&[&scratch.compile("tests/workloads/matmul.c")]).exits(0);
    scratch.run("log", &[]).exits(0);
    let trace = scratch.trace();
    let open = || hostile::stored_session(&trace, [100, 0, 0]);
    let (mut session, mut group, mut seed) =
        (open(), criterion.benchmark_group("matmul 512"), 0u64);
    group.bench_function("open the log", |bencher| bencher.iter(open));
    group.bench_function("goto and print", |bencher| {
        bencher.iter(|| {
            seed = (seed + 397) % 1000;
            session.goto(StepIndex(seed + 10)).unwrap();
            session.evaluate("sum + b[k * n + col]").unwrap()
        })
    });
    group.bench_function("step there and back", |bencher| {
        bencher.iter(|| {
            [Direction::Forward, Direction::Backward]
                .map(|direction| session.travel(Motion::Step, direction).unwrap())
        })
    });
    group.bench_function("switch work-item", |bencher| {
        bencher.iter(|| {
            seed = (seed + 397) % 512;
            session.switch_item([seed, 0, 0]).unwrap()
        })
    });
}

criterion_group! {
    name = benches;
    config = Criterion::default().sample_size(10).warm_up_time(Duration::from_millis(500)).measurement_time(Duration::from_secs(2));
    targets = traces, comparing, instrumenting, seeking
}
criterion_main!(benches);
