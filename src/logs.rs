//! Where value logs and searches come from: the trace, then the user's cache, then a device.

use crate::cli::How;
use crate::folders;
use crate::opened::{self, Opened};
use crate::output::{Meter, count, quoted, tell};
use anyhow::{Context, Result, anyhow, bail};
use clrewind_debug::{Error, Found, LogSource, Sampled, search_stored};
use clrewind_format::log::{Log, Query, Search};
use clrewind_format::{DispatchId, Trace, Writer, commas};
use clrewind_instrument::Edit;
use clrewind_replay::{Focus, Replayer, Setup, Timing};
use std::fs::File;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

const CACHE_BYTES: u64 = 2 << 30;

pub struct Logs {
    opened: Opened,
    how: How,
    edit: Edit,
    /// The logs in the trace that suit `how`.
    stored: Vec<Rc<Log>>,
    /// The files of the cache that have been used and not saved. They stay readable if it drops them.
    unsaved: Vec<(PathBuf, Rc<Trace>)>,
    replayer: Option<Replayer>,
    pub meter: Meter,
    /// Whether the command is one whose job it is to run the trace, whoever recorded it.
    pub may_run: bool,
    /// Whether nothing is to run, whoever recorded it.
    pub is_offline: bool,
}

fn fits(log: &Log, dispatch: DispatchId, focus: Focus) -> bool {
    log.dispatch == dispatch
        && match focus {
            Focus::Item(item) => log.index_of(item).is_some(),
            Focus::Group(group) => log.group == group,
            Focus::Default => log.index_of(log.first_fault.unwrap_or(log.range.offset)).is_some(),
            Focus::All => true,
        }
}

/// The logs in `trace` that are intact, the newest first, and last those that a budget cut short.
pub fn all_in(trace: &Trace) -> Vec<Log> {
    let mut logs: Vec<Log> = trace.events().flatten().collect();
    logs.reverse();
    logs.sort_by_key(|log| log.is_rationed);
    logs
}

fn hash(value: impl std::hash::Hash) -> u64 {
    BuildHasherDefault::<DefaultHasher>::default().hash_one(value)
}

/// The flags with which `log` stores the answer to `query`.
fn flags_for(query: &Query) -> String {
    match query {
        Query::Writers { argument, span } => {
            format!("--writers {argument}:{}..{}", span.start, span.end)
        }
        Query::Paths => "--all".into(),
        Query::Findings { item } => format!("--item {} --findings", commas(item)),
        Query::Probe { place, expression, condition } => {
            let condition =
                (!condition.is_empty()).then(|| format!(" --where={}", quoted(condition)));
            format!(
                "--at {} --expr={}{}",
                quoted(place),
                quoted(expression),
                condition.unwrap_or_default()
            )
        }
    }
}

impl Logs {
    pub fn new(opened: Opened, how: How) -> Result<Logs> {
        let (edit, (unsaved, replayer, meter)) = (how.edited.read()?, Default::default());
        let mut logs = Logs {
            opened,
            how,
            edit,
            stored: Vec::new(),
            unsaved,
            replayer,
            meter,
            may_run: false,
            is_offline: false,
        };
        if logs.is_usual() {
            logs.stored = all_in(&logs.opened.trace).into_iter().map(Rc::new).collect();
        }
        Ok(logs)
    }

    /// Whether no option asks for something that the trace's own answers were not taken with.
    fn is_usual(&self) -> bool {
        let How { local, budget, place, .. } = &self.how;
        local.is_none() && budget.is_none() && place.device.is_none() && self.edit.is_empty()
    }

    pub fn find_stored(&self, dispatch: DispatchId, focus: Focus) -> Option<Found> {
        Some((
            self.opened.trace.clone(),
            self.stored.iter().find(|log| fits(log, dispatch, focus))?.clone(),
        ))
    }

    pub fn setup(&self, dispatch: DispatchId) -> Setup {
        Setup {
            dispatch: dispatch.0,
            local: self.how.local,
            budget: self.how.budget,
            edit: self.edit.clone(),
            sparing: 0,
        }
    }

    /// How the names of a dispatch's files in the cache start.
    fn cache_prefix(&self, dispatch: DispatchId) -> String {
        let variables = std::env::vars_os();
        let variables: Vec<_> = variables
            .filter(|own| clrewind_format::affects_drivers(&own.0.to_string_lossy()))
            .collect();
        let built = std::env::current_exe().and_then(|path| path.metadata()?.modified()).ok();
        let variant = hash((built, &self.how.place.device, self.setup(dispatch), variables));
        format!("{:016x}-{dispatch}-{variant:016x}-", self.opened.trace.id())
    }

    fn note_used(&mut self, path: PathBuf, trace: Trace) -> Rc<Trace> {
        self.unsaved.retain(|own| own.0 != path);
        self.unsaved.push((path, Rc::new(trace)));
        self.unsaved[self.unsaved.len() - 1].1.clone()
    }

    fn find_cached(&mut self, dispatch: DispatchId, focus: Focus) -> Option<Found> {
        let (folder, prefix) = (folders::cache("logs").ok()?, self.cache_prefix(dispatch));
        let mut names = folder
            .read_dir()
            .ok()?
            .flatten()
            .filter_map(|entry| entry.file_name().into_string().ok());
        let (path, trace, log) = names.find_map(|name| {
            let (first, size) = name.strip_prefix(&prefix)?.strip_suffix(".cltrace")?.split_once('+')?;
            let [first, size] = [first, size].map(|triple| clrewind_format::parse_triple(triple, 0).ok());
            let (first, size) = first.zip(size)?;
            if matches!(focus, Focus::Item(item) if (0..3).any(|d| item[d].wrapping_sub(first[d]) >= size[d])) {
                return None;
            }
            let trace = Trace::open(&folder.join(&name)).ok()?;
            let log = all_in(&trace).into_iter().find(|log| fits(log, dispatch, focus))?;
            Some((folder.join(name), trace, log))
        })?;
        Some((self.note_used(path, trace), Rc::new(log)))
    }

    /// Has the worker fill a file, which then stays in the cache under the name that `name` gives it.
    fn work(
        &mut self,
        dispatch: DispatchId,
        job: impl FnOnce(&mut Replayer, &Setup, &Path) -> Result<Timing, clrewind_replay::Error>,
        name: impl FnOnce(&Trace) -> Option<String>,
    ) -> Result<(Rc<Trace>, Timing)> {
        let (folder, prefix, setup) =
            (folders::cache("logs")?, self.cache_prefix(dispatch), self.setup(dispatch));
        let file = tempfile::NamedTempFile::new_in(&folder)?;
        let replayer = match &mut self.replayer {
            Some(replayer) => replayer,
            None => self.replayer.insert(self.opened.replayer(&self.how.place, &self.meter)?),
        };
        let timing = job(replayer, &setup, file.path());
        self.meter.clear();
        let (timing, trace) = (timing?, Trace::open(file.path())?);
        let path = folder.join(format!(
            "{prefix}{}.cltrace",
            name(&trace).context("the worker wrote no answer")?
        ));
        file.persist(&path)?;
        folders::trim(&folder, CACHE_BYTES);
        Ok((self.note_used(path, trace), timing))
    }

    /// Runs the dispatch, and returns the logs of `focus`.
    pub fn take(&mut self, dispatch: DispatchId, focus: Focus) -> Result<(Vec<Found>, Timing)> {
        let mut logs = Vec::new();
        let name = |trace: &Trace| {
            logs = trace.events::<Log>().flatten().collect();
            let Log { range, group, .. } = logs.first()?;
            let size = if focus == Focus::All { range.global } else { range.size_of(*group) };
            Some(format!("{}+{}", commas(&range.first_of(*group)), commas(&size)))
        };
        let (trace, timing) =
            self.work(dispatch, |replayer, setup, path| replayer.log(setup, focus, path), name)?;
        Ok((logs.into_iter().map(|log| (trace.clone(), Rc::new(log))).collect(), timing))
    }

    /// Runs the dispatch to answer `query`. A probe's values and marks go to `samples`.
    pub fn ask(
        &mut self,
        dispatch: DispatchId,
        query: &Query,
        samples: Option<[PathBuf; 2]>,
    ) -> Result<(Search, Timing)> {
        let name = format!("{:016x}", hash(flags_for(query)));
        let (trace, timing) = self.work(
            dispatch,
            |replayer, setup, path| replayer.search(setup, query, samples, path),
            |_| Some(name),
        )?;
        Ok((trace.events().next().context("the worker wrote no answer")??, timing))
    }

    /// The answer to `query`, if the trace or the cache has it.
    pub fn find_search(&mut self, dispatch: DispatchId, query: &Query) -> Option<Search> {
        let find = |trace: &Trace| {
            trace
                .events::<Search>()
                .flatten()
                .find(|own| (own.dispatch, &own.query) == (dispatch, query))
        };
        self.is_usual().then(|| find(&self.opened.trace)).flatten().or_else(|| {
            let name =
                format!("{}{:016x}.cltrace", self.cache_prefix(dispatch), hash(flags_for(query)));
            let path = folders::cache("logs").ok()?.join(name);
            let trace = Trace::open(&path).ok()?;
            find(&self.note_used(path, trace))
        })
    }

    /// Does `work` on the device, if that is allowed. `flags` make `log` store its result.
    fn unasked<T>(
        &mut self,
        flags: &str,
        what: &str,
        work: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
        if self.is_offline {
            bail!(Error::Offline(format!("there is no {what}")));
        }
        let store = self.opened.command("log", flags);
        if self.replayer.is_none() && !self.may_run && !self.opened.may_run(&self.how.place) {
            bail!(Error::Offline(format!(
                "the trace has no {what}, and it was not recorded here, so its kernels do not run unasked{}\n\
                 help: if you trust it, `{store}` runs it and stores that; `--device` here runs it too",
                self.describe_stored()
            )));
        }
        work(self).map_err(|error| self.explain(error, &store))
    }

    fn describe_stored(&self) -> String {
        let describe = |log: &Rc<Log>| {
            let item = commas(log.range.used(&log.item_at(0)));
            format!(
                "\nnote: it has a log for `--dispatch {} --item {item}` and the rest of that work-group",
                log.dispatch
            )
        };
        self.stored.iter().take(5).map(describe).collect()
    }

    fn explain(&self, error: anyhow::Error, store: &str) -> anyhow::Error {
        let text = format!("{error:#}");
        match matches!(error.downcast_ref(), Some(clrewind_replay::Error::Lacking(_))) {
            true => anyhow!(Error::Offline(format!(
                "{text}{}\nhelp: on a machine that can run it, `{store}` stores that in the trace",
                self.describe_stored()
            ))),
            false => error,
        }
    }

    /// Answers a probe on the device, or with none from what is stored. Each work-item's value and marks
    /// come with it if it `samples`.
    pub fn probe(
        &mut self,
        dispatch: DispatchId,
        query: &Query,
        samples: bool,
    ) -> Result<(Search, Option<Timing>, Sampled)> {
        let (flags, scratch) =
            (if samples { "--all".into() } else { flags_for(query) }, tempfile::tempdir()?);
        let paths = samples.then(|| ["values", "marks"].map(|name| scratch.path().join(name)));
        let ask = |logs: &mut Logs| logs.ask(dispatch, query, paths.clone());
        match self.unasked(
            &format!("--dispatch {dispatch} {flags}"),
            "value logs of every work-group",
            ask,
        ) {
            Ok((search, timing)) => {
                let read = |[values, marks]: [PathBuf; 2]| {
                    std::io::Result::Ok([std::fs::read(values)?, std::fs::read(marks)?])
                };
                Ok((search, Some(timing), paths.map(read).transpose()?.unwrap_or_default()))
            }
            Err(error) if matches!(error.downcast_ref(), Some(Error::Offline(_))) => {
                let known = self.find_search(dispatch, query).filter(|_| !samples);
                let found = known.map_or_else(
                    || search_stored(self, dispatch, query),
                    |own| Ok(Some((own, Sampled::default()))),
                )?;
                found.map(|(search, sampled)| (search, None, sampled)).ok_or(error)
            }
            Err(error) => Err(error),
        }
    }

    fn get(&mut self, dispatch: DispatchId, item: Option<[u64; 3]>) -> Result<Found> {
        let focus = item.map_or(Focus::Default, Focus::Item);
        // Someone stored it to be looked at, so with no work-item given, any stored log will do.
        let stored = self
            .find_stored(dispatch, focus)
            .or_else(|| self.find_stored(dispatch, Focus::All).filter(|_| item.is_none()));
        if let Some(found) = stored.or_else(|| self.find_cached(dispatch, focus)) {
            return Ok(found);
        }
        let mut flags = format!("--dispatch {dispatch}");
        let history = self.opened.history()?;
        let recorded = opened::dispatch(&history, dispatch)?;
        if let Some(item) = item {
            opened::check_item(&recorded, item)?;
            flags += &format!(" --item {}", commas(recorded.range.used(&item)));
        }
        self.unasked(&flags, "value log for that", |logs| {
            Ok(logs.take(dispatch, focus)?.0.swap_remove(0))
        })
    }

    /// Opens the trace for adding to it. A log of edited source would pass for the program's own.
    pub fn writer(&self, dispatches: &[DispatchId]) -> Result<Writer> {
        let history = self.opened.history()?;
        for &id in dispatches.iter().filter(|_| !self.edit.is_empty()) {
            let build =
                history.build(history.kernel(opened::dispatch(&history, id)?.kernel)?.build)?;
            if history.notes.sources(build).is_some() {
                bail!(
                    "a log of edited source is not stored, since it would pass for the program's own\nhelp: record the program with the edit in it"
                );
            }
        }
        let file = File::options().read(true).write(true).open(&self.opened.path);
        let file = file.with_context(|| {
            format!(
                "can't add a log to {}, though a copy of it could take one",
                self.opened.path.display()
            )
        })?;
        if file.try_lock().is_err() {
            tell("waiting for another clrewind to finish writing the trace");
        }
        let writer = Writer::append(file)?;
        if writer.id() != self.opened.trace.id() {
            bail!("{} is another recording now", self.opened.path.display());
        }
        Ok(writer)
    }

    pub fn has_unsaved(&self) -> bool {
        !self.unsaved.is_empty()
    }

    /// Adds to the trace what has been used from elsewhere. Returns the numbers of logs and searches.
    pub fn save_to(&mut self, writer: &mut Writer) -> Result<[u64; 2]> {
        let mut counts = [0; 2];
        for (_, trace) in &self.unsaved {
            for log in trace.events::<Log>() {
                let log = log?;
                log.blobs().try_for_each(|blob| writer.copy(trace, blob))?;
                writer.push(&log)?;
                counts[0] += 1;
            }
            for search in trace.events::<Search>() {
                writer.push(&search?)?;
                counts[1] += 1;
            }
            writer.flush()?;
        }
        self.unsaved.clear();
        Ok(counts)
    }

    fn save_all(&mut self) -> Result<String> {
        if self.unsaved.is_empty() {
            return Ok("The trace has everything that has been logged so far.".into());
        }
        let logged = self
            .unsaved
            .iter()
            .filter(|_| !self.edit.is_empty())
            .flat_map(|own| own.1.events::<Log>().flatten());
        let mut writer = self.writer(&Vec::from_iter(logged.map(|log| log.dispatch)))?;
        let [logs, searches] = self.save_to(&mut writer)?;
        self.opened =
            Opened { interrupt: self.opened.interrupt.clone(), ..Opened::new(&self.opened.path)? };
        if self.is_usual() {
            self.stored = all_in(&self.opened.trace).into_iter().map(Rc::new).collect();
        }
        let searches = if searches > 0 {
            format!(" and {}", count(searches, "search"))
        } else {
            String::new()
        };
        Ok(format!(
            "Stored {}{searches} in {}.",
            count(logs, "value log"),
            self.opened.path.display()
        ))
    }
}

fn for_debugger(error: anyhow::Error) -> Error {
    use clrewind_replay::{Activity, Error as Replay};
    match error.downcast_ref() {
        Some(Replay::Interrupted) => Error::Interrupted,
        Some(Replay::Crashed { during, .. }) if during.activity == Activity::Instrumented => {
            Error::Crashed(format!(
                "{error:#}\nnote: that is clrewind's instrumented source, with and without optimisation; other kernels may still work"
            ))
        }
        _ => error.downcast().unwrap_or_else(|error| Error::Failed(format!("{error:#}"))),
    }
}

impl LogSource for Logs {
    fn log(&mut self, dispatch: DispatchId, item: Option<[u64; 3]>) -> Result<Found, Error> {
        self.get(dispatch, item).map_err(for_debugger)
    }

    fn stored(&mut self, dispatch: DispatchId) -> Vec<Found> {
        let own = self.stored.iter().filter(|log| log.dispatch == dispatch);
        own.map(|log| (self.opened.trace.clone(), log.clone())).collect()
    }

    fn search(&mut self, dispatch: DispatchId, query: &Query) -> Result<Search, Error> {
        if let Some(found) = self.find_search(dispatch, query) {
            return Ok(found);
        }
        let flags = format!("--dispatch {dispatch} {}", flags_for(query));
        let what = format!("search of dispatch {dispatch} for that");
        self.unasked(&flags, &what, |logs| Ok(logs.ask(dispatch, query, None)?.0))
            .map_err(for_debugger)
    }

    fn save(&mut self) -> Result<String, Error> {
        self.save_all().map_err(for_debugger)
    }

    fn is_edited(&self) -> bool {
        !self.edit.is_empty()
    }

    fn interrupt(&self) -> Arc<AtomicBool> {
        self.opened.interrupt.clone()
    }
}
