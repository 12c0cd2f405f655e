//! Where value logs come from: the trace, then the user's cache, then a device.

use crate::cli::How;
use crate::folders;
use crate::opened::{self, Opened};
use crate::output::Meter;
use anyhow::{Context, Result, bail};
use clrewind_debug::LogSource;
use clrewind_format::log::Log;
use clrewind_format::{DispatchId, Trace, commas};
use clrewind_replay::{Focus, LogRequest, Replayer, Timing};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::rc::Rc;

const CACHE_BYTES: u64 = 2 << 30;

/// A log, and the trace that holds its data.
pub type Found = (Rc<Trace>, Log);

pub struct Logs {
    opened: Opened,
    how: How,
    replayer: Option<Replayer>,
    meter: Meter,
}

fn fits(log: &Log, dispatch: DispatchId, focus: Focus) -> bool {
    log.dispatch == dispatch
        && match focus {
            Focus::Item(item) => log.index_of(item).is_some(),
            Focus::Group(group) => log.group == group,
            Focus::Default => log.index_of(log.first_fault.unwrap_or(log.range.offset)).is_some(),
        }
}

/// The logs in `trace` that are intact, the newest first, and last those that a budget cut short.
pub fn all_in(trace: &Trace) -> Vec<Log> {
    let mut logs: Vec<Log> = trace.events().flatten().collect();
    logs.reverse();
    logs.sort_by_key(|log| log.is_rationed);
    logs
}

impl Logs {
    pub fn new(opened: Opened, how: How) -> Logs {
        Logs { opened, how, replayer: None, meter: Meter::default() }
    }

    /// The logs in the trace. None of them was taken the way that options may now ask for.
    fn stored(&self) -> Vec<Log> {
        let How { local, budget, source, place } = &self.how;
        if local.is_some() || source.is_some() || budget.is_some() || place.device.is_some() {
            Vec::new()
        } else {
            all_in(&self.opened.trace)
        }
    }

    pub fn find_stored(&self, dispatch: DispatchId, focus: Focus) -> Option<Found> {
        Some((
            self.opened.trace.clone(),
            self.stored().into_iter().find(|log| fits(log, dispatch, focus))?,
        ))
    }

    /// How the names of a dispatch's cached logs start.
    fn cache_prefix(&self, dispatch: DispatchId) -> String {
        let variables: Vec<_> = std::env::vars_os()
            .filter(|variable| clrewind_format::affects_drivers(&variable.0.to_string_lossy()))
            .collect();
        let built = std::env::current_exe().and_then(|path| path.metadata()?.modified()).ok();
        let variant = BuildHasherDefault::<DefaultHasher>::default().hash_one((
            built,
            &self.how.place.device,
            self.how.local,
            self.how.budget,
            self.how.source.as_ref().map(|path| std::fs::read(path).ok()),
            variables,
        ));
        format!("{:016x}-{dispatch}-{variant:016x}-", self.opened.trace.id())
    }

    fn find_cached(&self, dispatch: DispatchId, focus: Focus) -> Option<Found> {
        let prefix = self.cache_prefix(dispatch);
        let entries = folders::cache("logs").ok()?.read_dir().ok()?.flatten();
        let traces = entries
            .filter(|entry| entry.file_name().to_string_lossy().starts_with(&prefix))
            .flat_map(|entry| Trace::open(&entry.path()));
        traces.into_iter().find_map(|trace| {
            all_in(&trace)
                .into_iter()
                .find(|log| fits(log, dispatch, focus))
                .map(|log| (Rc::new(trace), log))
        })
    }

    /// Runs the dispatch. The log stays in the cache.
    pub fn take(&mut self, dispatch: DispatchId, focus: Focus) -> Result<(Found, Timing)> {
        let (folder, prefix) = (folders::cache("logs")?, self.cache_prefix(dispatch));
        let file = tempfile::NamedTempFile::new_in(&folder)?;
        let replayer = match &mut self.replayer {
            Some(replayer) => replayer,
            None => self.replayer.insert(self.opened.replayer(&self.how.place, &self.meter)?),
        };
        let logged = replayer.log(
            LogRequest {
                dispatch: dispatch.0,
                focus,
                local: self.how.local,
                budget: self.how.budget,
                source: self.how.source.clone(),
            },
            file.path(),
        );
        self.meter.clear();
        let logged = logged?;
        let trace = Trace::open(file.path())?;
        file.persist(folder.join(format!("{prefix}{}.cltrace", commas(&logged.group))))?;
        folders::trim(&folder, CACHE_BYTES);
        let log = all_in(&trace).pop().context("the worker wrote no log")?;
        Ok(((Rc::new(trace), log), logged.timing))
    }

    fn get(&mut self, dispatch: DispatchId, item: Option<[u64; 3]>) -> Result<Found> {
        let focus = item.map_or(Focus::Default, Focus::Item);
        // Someone stored it to be looked at, so with no work-item given, any stored log will do.
        let any_stored = || {
            Some((
                self.opened.trace.clone(),
                self.stored().into_iter().find(|log| log.dispatch == dispatch && item.is_none())?,
            ))
        };
        if let Some(found) = self
            .find_stored(dispatch, focus)
            .or_else(any_stored)
            .or_else(|| self.find_cached(dispatch, focus))
        {
            return Ok(found);
        }
        let history = self.opened.history()?;
        let recorded = opened::dispatch(&history, history.survey()?.dispatch(dispatch)?)?;
        item.map_or(Ok(()), |item| opened::check_item(&recorded, item))?;
        let flags = item.map_or(format!("--dispatch {dispatch}"), |item| {
            format!("--dispatch {dispatch} --item {}", commas(recorded.range.used(&item)))
        });
        let stored = self.stored().into_iter().take(5).map(|log| {
            format!(
                "\nnote: it has one for `--dispatch {} --item {}` and the rest of that work-group",
                log.dispatch,
                commas(log.range.used(&log.item_at(0)))
            )
        });
        let (stored, store) = (stored.collect::<String>(), self.opened.command("log", &flags));
        if self.replayer.is_none() && !self.opened.may_run(&self.how.place) {
            bail!(
                "the trace has no value log for that, and it was not recorded here, so its kernels do not run unasked{stored}\n\
                 help: if you trust it, `{store}` runs it and stores the log; `--device` here runs it too"
            );
        }
        let lacks_means = |error: &anyhow::Error| {
            ["not on this machine", "needs clang"]
                .iter()
                .any(|words| error.to_string().contains(words))
        };
        self.take(dispatch, focus).map(|taken| taken.0).map_err(|error| match lacks_means(&error) {
            true => anyhow::anyhow!("{error:#}{stored}\nhelp: on a machine that can run it, `{store}` stores the log in the trace"),
            false => error,
        })
    }
}

impl LogSource for Logs {
    fn log(
        &mut self,
        dispatch: DispatchId,
        item: Option<[u64; 3]>,
    ) -> clrewind_debug::Result<Found> {
        self.get(dispatch, item).map_err(|error| clrewind_debug::Error::NoLog(format!("{error:#}")))
    }
}
