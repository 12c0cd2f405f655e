//! Traces and expressions that any bytes steer, and all that reads them. The seeded tests and the
//! targets in `fuzz/` share this. Checksums would stop plain flips at the door, so these change what
//! lies behind them.

use clrewind_debug::{Console, Error, Found, LogSource, Session};
use clrewind_format::file::{Event, FrameKind};
use clrewind_format::history::{History, verify};
use clrewind_format::log::{Log, Query, Search};
use clrewind_format::words::{DecodeError, Decoder, Encoder, Words};
use clrewind_format::*;
use std::rc::Rc;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, LazyLock};

const SAMPLE_BYTES: &[u8] = include_bytes!("../../traces/sobel.cltrace");
const COMMANDS: &str = "step 9;info locals;info args;bt;lanes x;next;finish;p in[3]@4;x/4 out;watch out[0];c;why out[37*160+101];\
    why $1;history top;rs 3;list;item 101,37;find x > 1;break 7;rc;info log;info host;goto end;break clFinish;c";

static SAMPLE: LazyLock<Trace> = LazyLock::new(|| {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(file.path(), SAMPLE_BYTES).unwrap();
    Trace::open(file.path()).unwrap()
});

/// The logs that a trace holds, and no device.
pub struct Stored(pub Rc<Trace>);

impl LogSource for Stored {
    fn log(&mut self, dispatch: DispatchId, item: Option<[u64; 3]>) -> Result<Found, Error> {
        let found = self
            .stored(dispatch)
            .into_iter()
            .find(|own| item.is_none_or(|item| own.1.index_of(item).is_some()));
        found.ok_or(Error::Offline("there is no device".into()))
    }
    fn stored(&mut self, _: DispatchId) -> Vec<Found> {
        self.0.events::<Log>().flatten().map(|log| (self.0.clone(), Rc::new(log))).collect()
    }
    fn search(&mut self, _: DispatchId, _: &Query) -> Result<Search, Error> {
        Err(Error::Offline("there is no device".into()))
    }
    fn save(&mut self) -> Result<String, Error> {
        Err(Error::Offline("there is no device".into()))
    }
    fn interrupt(&self) -> Arc<AtomicBool> {
        Arc::default()
    }
}

/// A session in this process, on a log that is stored for dispatch 0.
pub fn stored_session(trace: &Rc<Trace>, item: [u64; 3]) -> Session<'_> {
    Session::open(trace, Box::new(Stored(trace.clone())), DispatchId(0), Some(item)).unwrap()
}

/// An event of the same kind as `E`, as its words.
struct Raw<E>(Encoder, std::marker::PhantomData<E>);

impl<E> Words for Raw<E> {
    fn encode(&self, out: &mut Encoder) {
        out.words.extend(&self.0.words);
        out.text.extend(&self.0.text);
    }
    fn decode(_: &mut Decoder) -> Result<Self, DecodeError> {
        Err(DecodeError::Malformed)
    }
}

impl<E: Event> Event for Raw<E> {
    const KIND: FrameKind = E::KIND;
}

/// Each six bytes of `input` are one change: which of `parts`, where in it, how, and by what.
fn changes(input: &[u8], part: usize, parts: usize) -> impl Iterator<Item = (usize, u8, u64)> {
    let own = input
        .as_chunks::<6>()
        .0
        .iter()
        .take(16)
        .filter(move |own| usize::from(own[0]) % parts == part);
    own.map(|own| {
        (
            usize::from(own[1]) | usize::from(own[2]) << 8,
            own[3],
            u64::from(own[4]) << (own[5] % 8 * (own[5] / 32 + 1)),
        )
    })
}

fn changed(old: u64, how: u8, by: u64) -> u64 {
    [
        by,
        old.wrapping_add(by),
        old.wrapping_sub(by),
        old ^ by,
        !by,
        old.wrapping_add(1),
        old.wrapping_sub(1),
        0,
    ][usize::from(how % 8)]
}

fn copy<E: Event>(writer: &mut Writer, events: Vec<E>, input: &[u8], part: usize) {
    let encoded = |event: &E| {
        let mut encoder = Encoder::default();
        encoder.set(event);
        encoder
    };
    let mut all = Vec::from_iter(events.iter().map(encoded));
    let count = all.iter().map(|own| own.words.len()).sum::<usize>().max(1);
    for (at, how, by) in changes(input, part, 7) {
        all.iter_mut()
            .flat_map(|own| &mut own.words)
            .nth(at % count)
            .into_iter()
            .for_each(|word| *word = changed(*word, how, by));
    }
    all.into_iter().for_each(|own| writer.push(&Raw::<E>(own, Default::default())).unwrap());
}

/// The sample with `events` changed in their words, and `records` in the bytes of the log's table and tiles.
fn forged(events: &[u8], records: &[u8]) -> Rc<Trace> {
    fn all<E: Event>() -> Vec<E> {
        SAMPLE.events().flatten().collect()
    }
    let file = tempfile::NamedTempFile::new().unwrap();
    let (mut writer, mut logs) = (Writer::create(file.reopen().unwrap()).unwrap(), all::<Log>());
    let (notes, commands, captures) = (all::<Note>(), all::<Command>(), all::<Capture>());
    let written = commands
        .iter()
        .filter_map(|own| if let Op::Write { data, .. } = &own.op { data.as_ref() } else { None });
    let blobs = notes
        .iter()
        .flat_map(Note::blobs)
        .chain(written)
        .chain(captures.iter().flat_map(|own| &own.data))
        .chain(logs.iter().flat_map(Log::blobs));
    { blobs }.try_for_each(|blob| writer.copy(&SAMPLE, blob)).unwrap();
    let Log { table, tiles, .. } = &mut logs[0];
    for (part, blob) in
        [table, &mut tiles[0].data].into_iter().enumerate().filter(|_| !records.is_empty())
    {
        let mut bytes = zstd::decode_all(&SAMPLE.read(blob).unwrap()[..]).unwrap();
        let count = bytes.len();
        changes(records, part, 2).for_each(|(at, how, by)| {
            bytes[at % count] = changed(bytes[at % count].into(), how, by) as u8
        });
        *blob = writer.store(&zstd::bulk::compress(&bytes, 1).unwrap()).unwrap();
    }
    copy(&mut writer, notes, events, 0);
    copy(&mut writer, all::<Object>(), events, 1);
    copy(&mut writer, commands, events, 2);
    copy(&mut writer, captures, events, 3);
    copy(&mut writer, all::<Completion>(), events, 4);
    copy(&mut writer, all::<Call>(), events, 5);
    copy(&mut writer, logs, events, 6);
    writer.flush().unwrap();
    Rc::new(Trace::open(file.path()).unwrap())
}

/// Runs the commands, and returns how many had an answer.
fn converse<'c>(trace: &Rc<Trace>, commands: impl Iterator<Item = &'c str>) -> usize {
    let Ok(session) = Session::open(trace, Box::new(Stored(trace.clone())), DispatchId(0), None)
    else {
        return 0;
    };
    let mut console = Console::new(session);
    _ = console.greeting();
    commands.filter(|command| console.execute(command).error.is_none()).count()
}

/// Reads and steps a trace with changed events. Returns how many commands had an answer.
pub fn trace(input: &[u8]) -> usize {
    let trace = forged(input, &[]);
    _ = verify(&trace);
    trace.events::<Call>().flatten().for_each(|call| _ = call.to_string());
    if let Ok(history) = History::new(&trace) {
        for state in history.survey().iter().flat_map(|own| &own.dispatches) {
            let memories = (1..3)
                .map(BufferId)
                .filter(|&id| history.memory(id).is_ok_and(|own| own.size < 1 << 26));
            memories.for_each(|id| {
                _ = [true, false].map(|before| history.stored_bytes(state.position, id, before))
            });
        }
    }
    converse(&trace, COMMANDS.split(';'))
}

/// Likewise with a changed value log.
pub fn log(input: &[u8]) -> usize {
    converse(&forged(&[], input), COMMANDS.split(';'))
}

/// Likewise with an expression, of which each byte from 128 on is a word of the language.
pub fn expression(input: &[u8]) -> usize {
    const WORDS: &str = "in out x y width edge (float4) (uchar*) (long) (ulong) (half) (double2) sizeof as_int( convert_char4_sat( clamp( \
        get_global_id( pixel( min( abs( isnan( any( 0x7fffffffffffffff 1e308 -2147483648 1.5f .xy .s0f .hi [ ] ( ) << >> @ $1 ->";
    thread_local!(static TRACE: Rc<Trace> = forged(&[], &[]));
    let words = Vec::from_iter(WORDS.split(' '));
    let spell = |&byte: &u8| {
        if byte < 128 {
            char::from(byte).to_string()
        } else {
            format!(" {} ", words[usize::from(byte) % words.len()])
        }
    };
    let text: String = input.iter().map(spell).collect();
    let commands = ["print ", "print/x ", "x/3 ", "whatis ", "break 26 if "]
        .map(|command| format!("{command}{text}"));
    TRACE.with(|trace| {
        converse(trace, ["goto end"].into_iter().chain(commands.iter().map(String::as_str)))
    })
}
