//! Random kernels. Each is also run here, and every value at every statement must be the logged one.

use crate::hostile::stored_session;
use crate::kernels::record_kernel;
use clrewind_debug::{Direction, Motion, Reason};
use fastrand::Rng;
use std::rc::Rc;

const ITEMS: u32 = 4;

/// Four scalars, an array, a vector and a counter.
const NAMES: [&str; 13] =
    ["v0", "v1", "v2", "v3", "a[0]", "a[1]", "a[2]", "a[3]", "w.x", "w.y", "w.z", "w.w", "n"];
const COUNTER: usize = 12;

#[derive(Default)]
struct Item {
    values: [u32; 13],
    /// The line and the values before each simple statement.
    seen: Vec<(u32, [u32; 13])>,
}

#[derive(PartialEq)]
enum Flow {
    Next,
    Break,
    Continue,
    Goto,
}

type Value = Rc<dyn Fn(&mut Item) -> u32>;
type Effect = Box<dyn Fn(&mut Item) -> Flow>;

struct Generator {
    rng: Rng,
    lines: Vec<String>,
    /// Whether this statement has its side effect yet.
    has_counted: bool,
}

impl Generator {
    fn expression(&mut self, depth: u32) -> (String, Value) {
        let choice = self.rng.u32(..if depth == 0 { 4 } else { 11 });
        let (slot, literal) = (self.rng.usize(..COUNTER), self.rng.u32(..40));
        match choice {
            0 => return (format!("{literal}u"), Rc::new(move |_| literal)),
            1 if !std::mem::replace(&mut self.has_counted, true) => {
                return (
                    "n++".into(),
                    Rc::new(|item| (item.values[COUNTER], item.values[COUNTER] += 1).0),
                );
            }
            1..4 => return (NAMES[slot].into(), Rc::new(move |item| item.values[slot])),
            _ => {}
        }
        let [(x, a), (y, b), (z, c)] = [(); 3].map(|()| self.expression(depth - 1));
        match choice {
            4 => (
                format!("a[{x} & 3]"),
                Rc::new(move |item| {
                    let at = a(item) as usize % 4;
                    item.values[4 + at]
                }),
            ),
            5 => (format!("in[{x} & 15]"), Rc::new(move |item| (a(item) & 15) * 7)),
            6 => (
                format!("({x} & 1 ? {y} : {z})"),
                Rc::new(move |item| if a(item) & 1 == 1 { b(item) } else { c(item) }),
            ),
            7 => (
                format!("(uint)({x} & 2 && {y} & 1 || {z} & 4)"),
                Rc::new(move |item| {
                    u32::from(a(item) & 2 != 0 && b(item) & 1 != 0 || c(item) & 4 != 0)
                }),
            ),
            8 => (format!("({x}, {y})"), Rc::new(move |item| (a(item), b(item)).1)),
            9 => {
                (format!("blend({x}, {y})"), Rc::new(move |item| a(item).wrapping_mul(3) ^ b(item)))
            }
            _ => (
                format!("({x} * {y} - {z})"),
                Rc::new(move |item| a(item).wrapping_mul(b(item)).wrapping_sub(c(item))),
            ),
        }
    }

    fn line(&mut self, text: String) -> u32 {
        self.lines.push(text);
        self.lines.len() as u32
    }

    fn fresh(&mut self) -> (String, Value) {
        self.has_counted = false;
        self.expression(2)
    }

    fn assignment(&mut self) -> Effect {
        let (slot, (text, value)) = (self.rng.usize(..COUNTER), self.fresh());
        let (text, change): (_, fn(&mut [u32; 13], usize, u32)) = match self.rng.u32(..5) {
            0 => (format!("{} = {text};", NAMES[slot]), |values, slot, value| values[slot] = value),
            1 => {
                (format!("{} ^= {text};", NAMES[slot]), |values, slot, value| values[slot] ^= value)
            }
            2 => (format!("a[{text} & 3]--;"), |values, _, value| {
                values[4 + value as usize % 4] = values[4 + value as usize % 4].wrapping_sub(1)
            }),
            3 => (format!("w.wy = (uint2)(w.y, {text});"), |values, _, value| {
                (values[11], values[9]) = (values[9], value)
            }),
            _ => (format!("put(&v2, {text});"), |values, _, value| values[2] = value),
        };
        let line = self.line(text);
        Box::new(move |item| {
            item.seen.push((line, item.values));
            let value = value(item);
            change(&mut item.values, slot, value);
            Flow::Next
        })
    }

    fn block(&mut self, depth: u32, in_loop: bool) -> Effect {
        let effects: Vec<_> =
            (0..self.rng.u32(1..4)).map(|_| self.statement(depth, in_loop)).collect();
        Box::new(move |item| {
            effects
                .iter()
                .map(|effect| effect(item))
                .find(|flow| *flow != Flow::Next)
                .unwrap_or(Flow::Next)
        })
    }

    fn statement(&mut self, depth: u32, in_loop: bool) -> Effect {
        let (choice, rounds, (text, value)) = (self.rng.u32(..8), self.rng.u32(1..4), self.fresh());
        let repeat = |body: Effect| -> Effect {
            Box::new(move |item| {
                match (0..rounds)
                    .map(|_| body(item))
                    .find(|flow| matches!(flow, Flow::Break | Flow::Goto))
                {
                    Some(Flow::Goto) => Flow::Goto,
                    _ => Flow::Next,
                }
            })
        };
        let mut nested = |opening: String, closing: &str, in_loop| {
            self.line(opening);
            (self.block(depth.saturating_sub(1), in_loop), self.line(closing.into())).0
        };
        match choice {
            0 if in_loop => {
                self.line(format!(
                    "if (!({text} & 3)) {};",
                    ["break", "continue", "goto done"][rounds as usize - 1]
                ));
                Box::new(move |item| match (value(item) & 3, rounds) {
                    (1.., _) => Flow::Next,
                    (_, 1) => Flow::Break,
                    (_, 2) => Flow::Continue,
                    _ => Flow::Goto,
                })
            }
            _ if depth == 0 => self.assignment(),
            1 => {
                let (then, otherwise) = (
                    nested(format!("if ({text} & 1) {{"), "}", in_loop),
                    nested("else {".into(), "}", in_loop),
                );
                Box::new(
                    move |item| if value(item) & 1 == 1 { then(item) } else { otherwise(item) },
                )
            }
            2 => repeat(nested(format!("for (int k = 0; k < {rounds}; k++) {{"), "}", true)),
            3 => repeat(nested(format!("{{ int k = {rounds}; do {{"), "} while (--k); }", true)),
            4 => {
                let (first, rest) = (
                    nested(format!("switch ({text} % 3) {{ case 0: ;"), "", false),
                    nested("case 1: ;".into(), "}", false),
                );
                Box::new(move |item| match value(item) % 3 {
                    0 => Some(first(item))
                        .filter(|flow| *flow != Flow::Next)
                        .unwrap_or_else(|| rest(item)),
                    1 => rest(item),
                    _ => Flow::Next,
                })
            }
            _ => self.assignment(),
        }
    }
}

/// A kernel, and what each of its work-items sees. Between its parts, they trade values.
fn generate(seed: u64) -> (String, Vec<Item>) {
    let start = format!(
        "// range: {ITEMS} / {ITEMS}
// arg: arange(16, dtype=uint32) * 7
// arg: zeros({ITEMS}, uint32)
uint blend(uint a, uint b) {{ return a * 3 ^ b; }}
void put(uint *to, uint value) {{ *to = value; }}
__kernel void test(__global const uint *in, __global uint *out) {{
__local uint tile[{ITEMS}];
uint id = get_local_id(0), v0 = id, v1 = 0, v2 = 0, v3 = 0, a[4] = {{0}}, n = 0; uint4 w = 0;"
    );
    let mut generator = Generator {
        rng: Rng::with_seed(seed),
        lines: start.lines().map(str::to_owned).collect(),
        has_counted: false,
    };
    let mut items: Vec<_> = (0..ITEMS).map(|_| Item::default()).collect();
    items.iter_mut().zip(0..).for_each(|(item, id)| item.values[0] = id);
    for part in 0..4 {
        let first = generator.lines.len();
        let body = generator.block(3, false);
        generator.lines[first..]
            .iter_mut()
            .for_each(|line| *line = line.replace("done", &format!("done{part}")));
        generator
            .line(format!("done{part}: tile[id] = v0 + v1 + id; barrier(CLK_LOCAL_MEM_FENCE);"));
        generator.line(format!("v3 = tile[(id + 1) % {ITEMS}]; barrier(CLK_LOCAL_MEM_FENCE);"));
        items.iter_mut().for_each(|item| _ = body(item));
        let tile: Vec<_> = items
            .iter()
            .zip(0..)
            .map(|(item, id)| item.values[0].wrapping_add(item.values[1]).wrapping_add(id))
            .collect();
        items
            .iter_mut()
            .zip(tile.iter().cycle().skip(1))
            .for_each(|(item, traded)| item.values[3] = *traded);
    }
    generator.line(
        "out[id] = v0 + v1 + v2 + v3 + a[0] + a[1] + a[2] + a[3] + w.x + w.y + w.z + w.w + n; }"
            .into(),
    );
    (generator.lines.join("\n"), items)
}

fn check(seeds: std::ops::Range<u64>) {
    let (folder, mut compared) = (tempfile::tempdir().unwrap(), 0);
    for seed in seeds {
        let ((source, items), path) = (generate(seed), folder.path().join("random.cl"));
        std::fs::write(&path, &source).unwrap();
        let scratch = record_kernel(path.to_str().unwrap());
        let logged = scratch.run("log", &[]);
        assert!(logged.out.contains("identical"), "seed {seed}: {logged:?}\n{source}");
        let (trace, lines) = (
            scratch.trace(),
            Vec::from_iter(items.iter().flat_map(|item| &item.seen).map(|seen| seen.0)),
        );
        for (id, item) in (0..).zip(&items) {
            let (mut session, mut logged) = (stored_session(&trace, [id, 0, 0]), Vec::new());
            while session.travel(Motion::Step, Direction::Forward).unwrap() != Reason::End {
                let line = session.location().line;
                let mut value =
                    |name| session.evaluate(name).unwrap().0.to_string().parse::<u32>().unwrap();
                logged.extend(lines.contains(&line).then(|| (line, NAMES.map(&mut value))));
            }
            assert_eq!(logged, item.seen, "seed {seed}, work-item {id}:\n{source}");
            compared += logged.len();
        }
    }
    assert!(compared > 200);
}

#[test]
fn logged_values_are_those_computed_here() {
    check(0..6);
}

#[test]
#[ignore = "takes minutes; scripts/sweep runs it"]
fn so_are_those_of_many_more_kernels() {
    check(6..106);
}
