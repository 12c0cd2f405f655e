//! What a trace tells of device memory, against a plain array of bytes.
#![allow(clippy::unwrap_used)]

use clrewind_format::history::{Contents, History, Inputs};
use clrewind_format::words::Bytes;
use clrewind_format::*;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

const SIZE: u64 = 64;

fn command(id: usize, queue: u64, waits: &[u64], op: Op) -> Command {
    let waits = waits.iter().copied().map(CommandId).collect();
    Command {
        id: CommandId(id as u64),
        call: CallIndex(0),
        queue: QueueId(queue),
        waits,
        blocking: false,
        op,
    }
}

/// A trace with buffers 1 and 2, and in-order queues 1 and 2.
fn trace(commands: &[Command], captures: &[Capture]) -> Trace {
    trace_with(commands, |writer| captures.iter().for_each(|capture| writer.push(capture).unwrap()))
}

fn trace_with(commands: &[Command], more: impl FnOnce(&mut Writer)) -> Trace {
    let file = tempfile::NamedTempFile::new().unwrap();
    let mut writer = Writer::create(file.reopen().unwrap()).unwrap();
    for number in [1, 2] {
        let (id, context) = (BufferId(number), ContextId(1));
        writer
            .push(&Object::Memory(Memory {
                packet_bytes: 0,
                id,
                context,
                flags: 0,
                size: SIZE,
                parent: BufferId(0),
                root: id,
                offset: 0,
                image: None,
                address: 0,
                born: CommandId(0),
            }))
            .unwrap();
        writer
            .push(&Object::Queue(Queue {
                id: QueueId(number),
                context,
                device: DeviceId(1),
                properties: 0,
            }))
            .unwrap();
    }
    commands.iter().for_each(|command| writer.push(command).unwrap());
    more(&mut writer);
    writer.flush().unwrap();
    Trace::open(file.path()).unwrap()
}

fn dispatch(number: u64, buffers: &[u64]) -> Op {
    let args = buffers.iter().map(|&id| Arg::Memory(BufferId(id))).collect();
    Op::Dispatch(Dispatch {
        id: DispatchId(number),
        kernel: KernelId(1),
        stack: StackId(0),
        range: NdRange::default(),
        args,
        indirect: Vec::new(),
    })
}

fn op() -> impl Strategy<Value = Op> {
    let corner = || (1..3u64, 0..4u64, 0..4u64);
    (0..7u8, corner(), corner(), 1..5u64, 1..5u64, any::<[u8; 16]>()).prop_map(
        |(kind, a, b, width, rows, bytes)| {
            let region = |(id, x, y)| Region {
                memory: BufferId(id),
                origin: [x, y, 0],
                extent: [width, rows, 1],
                row_pitch: 8,
                slice_pitch: 0,
            };
            match kind {
                0 | 1 => Op::Write {
                    to: region(a),
                    data: Some(Blob::Inline(bytes[..(width * rows) as usize].into())),
                    unmap: false,
                },
                2 | 3 => Op::Fill {
                    to: Region::linear(BufferId(a.0), 4 * a.1, 8 * width),
                    pattern: Bytes(bytes[..4].into()),
                },
                4 | 5 => Op::Copy { from: region(a), to: region(b) },
                _ => dispatch(0, &[a.0]),
            }
        },
    )
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 200, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn contents_agree_with_an_array(ops in prop::collection::vec(op(), 1..25)) {
        let commands: Vec<_> = ops.into_iter().enumerate().map(|(id, op)| command(id, 1, &[], op)).collect();
        let trace = trace(&commands, &[]);
        let (history, mut contents) = (History::new(&trace).unwrap(), Contents::default());
        let mut model = [[Some(0u8); SIZE as usize]; 3];
        let offsets = |region: &Region| history.locate(region).unwrap().1.runs().flatten().map(|at| at as usize).collect::<Vec<_>>();
        for (position, command) in commands.iter().enumerate() {
            contents.finish(&history, command, position).unwrap();
            let (to, bytes): (Region, Vec<Option<u8>>) = match &command.op {
                Op::Write { to, data: Some(Blob::Inline(bytes)), .. } | Op::Fill { to, pattern: bytes } => (*to, bytes.iter().copied().map(Some).collect()),
                Op::Copy { from, to } => (*to, offsets(from).into_iter().map(|at| model[from.memory.0 as usize][at]).collect()),
                op => (Region::linear(history.writes(op)[0], 0, SIZE), vec![None]),
            };
            offsets(&to).into_iter().zip(bytes.iter().cycle()).for_each(|(at, byte)| model[to.memory.0 as usize][at] = *byte);
        }
        for (id, at) in [1, 2].into_iter().flat_map(|id| (0..SIZE).map(move |at| (BufferId(id), at))) {
            let rows = history.locate(&Region::linear(id, at, 1)).unwrap().1;
            let found = contents.is_known(id, rows).then(|| contents.read(&trace, id, rows).unwrap()[0]);
            prop_assert_eq!(found, model[id.0 as usize][at as usize]);
        }
    }
}

#[test]
fn inputs_are_exact_derived_or_unverified() {
    let whole = Region::linear(BufferId(1), 0, SIZE);
    let ops = [
        dispatch(0, &[1]),
        dispatch(1, &[1, 2]),
        Op::Read { from: whole, map: 0 },
        dispatch(2, &[1]),
        dispatch(3, &[2]),
    ];
    let commands: Vec<_> =
        ops.into_iter().enumerate().map(|(id, op)| command(id, 1, &[], op)).collect();
    let read = Capture {
        command: CommandId(2),
        before: false,
        region: whole,
        data: Some(Blob::digest(&[0; SIZE as usize])),
    };
    let trace = trace(&commands, &[read]);
    let inputs: Vec<_> = History::new(&trace)
        .unwrap()
        .survey()
        .unwrap()
        .dispatches
        .iter()
        .map(|state| state.inputs())
        .collect();
    assert_eq!(inputs, [Inputs::Exact, Inputs::Derived, Inputs::Exact, Inputs::Unverified]);
}

#[test]
fn what_waits_for_a_user_event_runs_after_its_signal() {
    let commands = [
        command(1, 0, &[], Op::UserEvent),
        command(2, 1, &[1], Op::Marker),
        command(3, 1, &[], Op::Marker),
        command(4, 2, &[], Op::Marker),
        command(5, 0, &[], Op::Signal { event: CommandId(1), status: 0 }),
        command(6, 2, &[], Op::Marker),
    ];
    let trace = trace(&commands, &[]);
    let order: Vec<_> =
        History::new(&trace).unwrap().schedule().map(|command| command.unwrap().id.0).collect();
    assert_eq!(order, [1, 4, 5, 2, 3, 6]);
}

#[test]
fn a_completion_with_no_time_before_a_failed_wait_is_a_gpus_crash() {
    for (status, failed) in [(0, None), (-36, Some(DispatchId(1)))] {
        let commands = [0, 1, 2].map(|at| command(at + 1, 1, &[], dispatch(at as u64, &[1])));
        let trace = trace_with(&commands, |writer| {
            for (command, duration) in commands.iter().zip([Some(3), None, None]) {
                writer
                    .push(&Completion { command: command.id, status: 0, start: 0, duration })
                    .unwrap();
            }
            writer
                .push(&Call {
                    returned: Some(Returned { status, ..Returned::default() }),
                    ..Call::default()
                })
                .unwrap();
        });
        assert_eq!(History::new(&trace).unwrap().survey().unwrap().failed, failed);
    }
}

#[test]
fn a_stacks_foremost_frames_are_the_programs_own() {
    let frame = |file: Option<&str>| HostFrame {
        file: file.map(Into::into),
        line: file.map(|_| 1),
        ..HostFrame::default()
    };
    let stack = [
        frame(None),
        frame(Some("/usr/include/boost/compute/kernel.hpp")),
        frame(Some("main.cpp")),
    ];
    for length in 1..=3 {
        assert_eq!(HostFrame::foremost(&stack[..length]), [&stack[length - 1]]);
    }
}
