//! The table of commands.

use super::{Answer, Console, find};
use crate::Direction::{Backward, Forward};
use crate::Motion::{Continue, Finish, Next, Step};
use crate::Result;

type Handler = fn(&mut Console, &str) -> Result<Answer>;

pub struct Command {
    pub name: &'static str,
    pub aliases: &'static [&'static str],
    usage: &'static str,
    /// One line, and then what only `help NAME` shows.
    help: &'static str,
    /// Whether an empty line repeats it.
    pub repeats: bool,
    pub run: Handler,
}

const fn once(
    name: &'static str,
    aliases: &'static [&'static str],
    usage: &'static str,
    help: &'static str,
    run: Handler,
) -> Command {
    Command { name, aliases, usage, help, repeats: false, run }
}

const fn repeating(
    name: &'static str,
    aliases: &'static [&'static str],
    usage: &'static str,
    help: &'static str,
    run: Handler,
) -> Command {
    Command { repeats: true, ..once(name, aliases, usage, help, run) }
}

const PRINT_HELP: &str = "Show a C expression as of this step
Swizzles, members, indexing, casts, pointers, enumerators and macros without parameters all work.
`p[2]@8` is eight elements from p[2]. FORMAT is x, o, t (binary), d, u or c.
Functions: get_global_id and its like, as_TYPE, convert_TYPE, min, max, fmin, fmax, clamp, abs,
fabs, floor, ceil, trunc, round, isnan, isinf, isfinite, any, all.";

const BREAK_HELP: &str = "Stop each time this work-item reaches a statement
With a breakpoint on a kernel or on a function of the API, such as clEnqueueReadBuffer, `continue`
and `reverse-continue` go on through the whole trace.";

const WATCH_HELP: &str = "Stop where an expression changes, in whichever work-item writes it
Forward it stops just after the write, and backward just before. An element such as `tile[i]` is the
one that it means now. `pixel(IMAGE, X, Y)` is a pixel of an image.";

const WHY_HELP: &str = "Go to the statement or call that wrote a value, and show what it read
It follows memory into other work-items, earlier dispatches and copies. `why $2` goes on with the
second operand that it listed. `pixel(IMAGE, X, Y)` is a pixel of an image.";

const FIND_HELP: &str = "Go to the first work-item of the whole range in which a condition holds
`find min EXPR`, `find max EXPR` and `find nan EXPR` go to the one with such a value, and take
`if COND` too. The line is the current one, unless `at` names another. The device evaluates the
expressions, so they may call any built-in function that changes nothing.";

#[rustfmt::skip]
pub const COMMANDS: &[Command] = &[
    repeating("step", &["s"], "[N]", "Go to the next statement, into calls", |console, rest| console.travel(Step, Forward, rest)),
    repeating("next", &["n"], "[N]", "Go to the next statement, over calls", |console, rest| console.travel(Next, Forward, rest)),
    repeating("finish", &["fin"], "", "Run until this function returns", |console, rest| console.travel(Finish, Forward, rest)),
    repeating("continue", &["c"], "[N]", "Run to a breakpoint, a fault or the end", |console, rest| console.travel(Continue, Forward, rest)),
    repeating("reverse-step", &["rs"], "[N]", "Go to the statement before, into calls", |console, rest| console.travel(Step, Backward, rest)),
    repeating("reverse-next", &["rn"], "[N]", "Go to the statement before, over calls", |console, rest| console.travel(Next, Backward, rest)),
    repeating("reverse-finish", &["rf"], "", "Go back to where this function was called", |console, rest| console.travel(Finish, Backward, rest)),
    repeating("reverse-continue", &["rc"], "[N]", "Run back to a breakpoint, a fault or the start", |console, rest| console.travel(Continue, Backward, rest)),
    once("goto", &[], "STEP|start|end", "Go to any step of this work-item", |console, rest| console.goto(rest)),
    once("item", &[], "[X[,Y[,Z]]]", "Switch to another work-item, at the same visit to this statement", |console, rest| console.item(rest)),
    once("dispatch", &[], "[N]", "Switch to another dispatch", |console, rest| console.dispatch(rest)),
    once("break", &["b", "br"], "[[FILE:]LINE|FUNCTION|KERNEL|API_CALL] [if COND]", BREAK_HELP, |console, rest| console.add_breakpoint(rest, false)),
    once("tbreak", &[], "[[FILE:]LINE|FUNCTION] [if COND]", "Stop there once", |console, rest| console.add_breakpoint(rest, true)),
    once("watch", &["wa"], "EXPR [if COND]", WATCH_HELP, |console, rest| console.watch(rest)),
    once("catch", &[], "findings", "Stop at each statement in which `clrewind check` finds a fault of this work-item", |console, rest| console.catch(rest)),
    once("delete", &["d"], "[N...]", "Delete breakpoints; all, if none is named", |console, rest| console.delete(rest)),
    once("disable", &["dis"], "[N...]", "Turn breakpoints off", |console, rest| console.enable(rest, false)),
    once("enable", &[], "[N...]", "Turn breakpoints on", |console, rest| console.enable(rest, true)),
    once("print", &["p", "inspect", "output"], "[/FORMAT] EXPR", PRINT_HELP, |console, rest| console.print(rest)),
    once("display", &["disp"], "[/FORMAT] [EXPR]", "Show an expression at every stop", |console, rest| console.display(rest)),
    once("undisplay", &[], "[N...]", "Stop showing expressions", |console, rest| console.undisplay(rest)),
    once("x", &[], "[/COUNT FORMAT SIZE] POINTER", "Show memory\nFORMAT is as for `print`, or f. SIZE is b, h, w or g; without it, the pointer's own type counts.", |console, rest| console.examine(rest)),
    once("whatis", &["ptype"], "EXPR", "Show an expression's type", |console, rest| console.whatis(rest)),
    once("history", &["hi"], "EXPR", "Show every value that an expression takes, with the step and line", |console, rest| console.history(rest)),
    once("why", &[], "EXPR|$N", WHY_HELP, |console, rest| console.why(rest)),
    once("lanes", &[], "EXPR", "Show an expression across the work-group, and who took another branch", |console, rest| console.lanes(rest)),
    once("find", &[], "COND|min EXPR|max EXPR|nan EXPR [at [FILE:]LINE] [if COND]", FIND_HELP, |console, rest| console.find(rest)),
    once("save", &[], "", "Store in the trace what has been logged so far, for use with no device", |console, _| Ok((console.session.source.save()? + "\n").into())),
    once("info", &["i"], "locals|args|breakpoints|display|log|host", "Show variables, breakpoints, how this log was taken, or the host's stack and buffers", |console, rest| console.info(rest)),
    once("backtrace", &["bt", "where"], "", "Show the open calls", |console, rest| console.backtrace(rest)),
    once("frame", &["f"], "[N]", "Select a frame, or show the selected one", |console, rest| console.frame(rest)),
    repeating("up", &[], "[N]", "Select the caller's frame", |console, rest| console.shift_frame(rest, 1)),
    repeating("down", &[], "[N]", "Select the callee's frame", |console, rest| console.shift_frame(rest, -1)),
    repeating("list", &["l"], "[[FILE:]LINE[,LINE]|FUNCTION|-]", "Show source", |console, rest| console.list(rest)),
    once("help", &["h"], "[COMMAND]", "List the commands, or explain one", |_, rest| help(rest)),
    once("quit", &["q", "exit"], "", "Leave", |_, _| Ok(Answer { quits: true, ..Answer::default() })),
];

fn help(word: &str) -> Result<Answer> {
    let names = |command: &Command| {
        [command.name].iter().chain(command.aliases.first()).copied().collect::<Vec<_>>().join(", ")
    };
    if word.is_empty() {
        let row = |command: &Command| {
            format!("  {:22}{}\n", names(command), command.help.lines().next().unwrap_or_default())
        };
        return Ok(COMMANDS
            .iter()
            .map(row)
            .chain(["An empty line repeats a motion. `help COMMAND` says more.\n".into()])
            .collect::<String>()
            .into());
    }
    let command = find(word)?;
    Ok(format!("{} {}\n{}\n", names(command), command.usage, command.help).into())
}
