//! Printing and writing files. Text from a trace is a stranger's, so it never reaches a terminal
//! with its control codes.

use anyhow::{Context, Result, bail};
use clrewind_replay::Progress;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use std::borrow::Cow;
use std::fmt::Display;
use std::io::{self, BufWriter, StdoutLock, Write};
use std::path::Path;
use std::time::Duration;
use tempfile::NamedTempFile;

pub fn harmless(text: &str) -> Cow<'_, str> {
    let is_code = |c: char| c.is_control() && c != '\n' && c != '\t';
    if !text.contains(is_code) {
        return text.into();
    }
    text.chars()
        .map(|c| if is_code(c) { c.escape_default().to_string() } else { c.into() })
        .collect::<String>()
        .into()
}

/// Standard output, which goes on into nothing once its reader has left, if it `has_verdict`.
struct Pipe {
    out: StdoutLock<'static>,
    has_verdict: bool,
}

impl Pipe {
    fn despite_closing<T>(&self, result: io::Result<T>, done: T) -> io::Result<T> {
        let is_closed =
            result.as_ref().is_err_and(|error| error.kind() == io::ErrorKind::BrokenPipe);
        if is_closed && self.has_verdict { Ok(done) } else { result }
    }
}

impl Write for Pipe {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let result = self.out.write(bytes);
        self.despite_closing(result, bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        let result = self.out.flush();
        self.despite_closing(result, ())
    }
}

/// Standard output, for results.
pub struct Out(BufWriter<Pipe>);

impl Out {
    /// For a command whose exit status counts, whether or not anyone reads on.
    pub fn new() -> Out {
        Out(BufWriter::with_capacity(
            64 << 10,
            Pipe { out: io::stdout().lock(), has_verdict: true },
        ))
    }

    /// For one that may stop when its reader does.
    pub fn listing() -> Out {
        let mut out = Out::new();
        out.0.get_mut().has_verdict = false;
        out
    }

    pub fn text(&mut self, text: &str) -> io::Result<()> {
        self.0.write_all(harmless(text).as_bytes())
    }

    pub fn line(&mut self, line: impl Display) -> io::Result<()> {
        self.text(&format!("{line}\n"))
    }

    /// JSON lets the control codes from 127 on stand, and some terminals obey those.
    fn value(&mut self, value: &impl serde::Serialize) -> io::Result<()> {
        let text = serde_json::to_string(value)?;
        if text.is_ascii() && !text.contains('\x7F') {
            return self.0.write_all(text.as_bytes());
        }
        text.chars().try_for_each(|c| {
            if c.is_control() {
                write!(self.0, "\\u{:04x}", u32::from(c))
            } else {
                write!(self.0, "{c}")
            }
        })
    }

    /// One value, on one line.
    pub fn json(&mut self, value: &impl serde::Serialize) -> io::Result<()> {
        self.value(value)?;
        self.0.write_all(b"\n")
    }

    /// The element of an array with this index. [`Out::end_array`] follows the last.
    pub fn element(&mut self, index: usize, value: &impl serde::Serialize) -> io::Result<()> {
        self.0.write_all(if index == 0 { b"[" } else { b",\n" })?;
        self.value(value)
    }

    pub fn end_array(&mut self, count: usize) -> io::Result<()> {
        self.0.write_all(if count == 0 { b"[]\n" } else { b"]\n" })
    }

    pub fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}

/// Prints a message to standard error.
pub fn tell(message: impl Display) {
    _ = writeln!(io::stderr(), "{}", harmless(&message.to_string()));
}

/// Says what a device lacks.
pub fn tell_lacks(device: &clrewind_replay::Fitness) {
    for lack in &device.lacks {
        let dispatches = ranges(lack.dispatches.iter().copied().take(1000));
        tell(format_args!(
            "note: {} lacks {}, which these dispatches may need: {dispatches}",
            device.name, lack.what
        ));
    }
}

/// `1 dispatch`, `2 dispatches`.
pub fn count(number: u64, noun: &str) -> String {
    format!(
        "{number} {noun}{}",
        if number == 1 {
            ""
        } else if noun.ends_with("ch") {
            "es"
        } else {
            "s"
        }
    )
}

/// Rising numbers, with runs joined: `0..3,7`.
pub fn ranges(numbers: impl IntoIterator<Item = u64>) -> String {
    let numbers = Vec::from_iter(numbers);
    let run = |run: &[u64]| {
        if let [first, .., last] = run { format!("{first}..{last}") } else { run[0].to_string() }
    };
    Vec::from_iter(numbers.chunk_by(|a, b| a + 1 == *b).map(run)).join(",")
}

/// A word as it would be typed in a shell.
pub fn quoted(word: &(impl AsRef<std::ffi::OsStr> + ?Sized)) -> String {
    let word = word.as_ref().to_string_lossy();
    shlex::try_quote(&word).map_or_else(|_| word.to_string(), Cow::into_owned)
}

type Listener = dyn Fn(Option<&Progress>);

/// Shows the worker's progress on standard error, if that is a terminal, or hands it to a listener.
#[derive(Clone, Default)]
pub struct Meter(
    std::rc::Rc<std::cell::RefCell<Option<ProgressBar>>>,
    Option<std::rc::Rc<Listener>>,
);

impl Meter {
    /// One that shows nothing.
    pub fn hidden() -> Meter {
        Meter::to(|_| {})
    }

    /// The `listener` gets none when a piece of work has ended.
    pub fn to(listener: impl Fn(Option<&Progress>) + 'static) -> Meter {
        Meter(Default::default(), Some(std::rc::Rc::new(listener)))
    }

    pub fn show(&self, progress: &Progress) {
        if let Some(listener) = &self.1 {
            return listener(Some(progress));
        }
        let mut bar = self.0.borrow_mut();
        let bar = bar.get_or_insert_with(|| {
            let bar = ProgressBar::new_spinner().with_finish(ProgressFinish::AndClear);
            if !bar.is_hidden() {
                bar.enable_steady_tick(Duration::from_millis(100));
            }
            bar
        });
        if bar.is_hidden() {
            return;
        }
        let template = if progress.count.is_some() {
            "{spinner} {msg} [{bar:30}] {pos}/{len} {elapsed}"
        } else {
            "{spinner} {wide_msg} {elapsed}"
        };
        bar.set_style(
            ProgressStyle::with_template(template)
                .unwrap_or_else(|_| ProgressStyle::default_spinner())
                .progress_chars("=> "),
        );
        if let Some((done, total)) = progress.count {
            bar.set_length(total);
            bar.set_position(done);
        }
        bar.set_message(harmless(&progress.text).into_owned());
    }

    pub fn clear(&self) {
        self.0.take().inspect(|bar| bar.finish_and_clear());
        self.1.iter().for_each(|listener| listener(None));
    }
}

/// A file that gets its name only when [`NewFile::keep`] is called, so that a failure leaves
/// nothing behind and replaces nothing. Only its owner can read it.
pub struct NewFile<'a> {
    pub file: NamedTempFile,
    path: &'a Path,
    force: bool,
}

impl<'a> NewFile<'a> {
    pub fn new(path: &'a Path, force: bool) -> Result<Self> {
        match path.metadata() {
            Ok(existing) if !existing.is_file() => bail!("{} is not a plain file", path.display()),
            Ok(_) if !force => bail!("{} exists\nhelp: `--force` replaces it", path.display()),
            _ => {}
        }
        let folder =
            path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
        folder
            .metadata()
            .with_context(|| format!("can't create a file in {}", folder.display()))?;
        let file = tempfile::Builder::new()
            .prefix(".clrewind")
            .tempfile_in(folder)
            .map_err(|error| io::Error::from(error.kind()));
        Ok(NewFile {
            file: file.with_context(|| format!("can't create a file in {}", folder.display()))?,
            path,
            force,
        })
    }

    pub fn keep(self) -> Result<()> {
        let kept = if self.force {
            self.file.persist(self.path)
        } else {
            self.file.persist_noclobber(self.path)
        };
        kept.map(drop)
            .map_err(|error| error.error)
            .with_context(|| format!("can't write {}", self.path.display()))
    }
}
