//! A trace that a command has opened: picking a dispatch in it, and getting it run.

use crate::cli::{Where, Which};
use crate::output::{Meter, quoted, tell};
use crate::{folders, trust};
use anyhow::{Context, Result, bail};
use clrewind_analyze::Lab;
use clrewind_format::history::{DispatchState, History, Notes, Survey};
use clrewind_format::{Dispatch, DispatchId, Op, Trace, commas};
use clrewind_replay::{Replayer, Settings};
use signal_hook::consts::{SIGINT, SIGTERM};
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

const HEADER_CACHE_BYTES: u64 = 256 << 20;

#[derive(Clone)]
pub struct Opened {
    pub path: PathBuf,
    pub trace: Rc<Trace>,
    /// Ends any wait for a device once it is set.
    pub interrupt: Arc<AtomicBool>,
}

impl Opened {
    pub fn new(path: &Path) -> Result<Opened> {
        let trace = Trace::open(path).with_context(|| path.display().to_string())?;
        Ok(Opened { path: path.to_owned(), trace: Rc::new(trace), interrupt: Arc::default() })
    }

    pub fn history(&self) -> Result<History<'_>> {
        History::new(&self.trace).with_context(|| self.path.display().to_string())
    }

    /// Makes Ctrl-C and SIGTERM end waits, so that no half-written file stays behind.
    pub fn catch_signals(&self) -> Result<()> {
        for signal in [SIGINT, SIGTERM] {
            signal_hook::flag::register(signal, self.interrupt.clone())?;
        }
        Ok(())
    }

    /// Fails if one of those has come.
    pub fn heed_signals(&self) -> Result<(), clrewind_replay::Error> {
        if self.interrupt.load(Relaxed) { Err(clrewind_replay::Error::Interrupted) } else { Ok(()) }
    }

    /// A command line of `clrewind` about this trace.
    pub fn command(&self, name: &str, rest: &str) -> String {
        format!("clrewind {name} {} {rest}", quoted(&self.path)).trim_end().to_owned()
    }

    /// Whether a command that is not meant to run the trace may do so.
    pub fn may_run(&self, place: &Where) -> bool {
        place.device.is_some() || trust::is_local(&self.trace)
    }

    pub fn replayer(&self, place: &Where, meter: &Meter) -> Result<Replayer> {
        Ok(self.lab(place.timeout, meter)?.replayer(place.device.as_ref()))
    }

    /// `timeout` is in seconds.
    pub fn lab(&self, timeout: Option<u64>, meter: &Meter) -> Result<Lab> {
        let mut notes = Notes::read(&self.trace)?;
        let dropped = Vec::from_iter(notes.confine());
        let (mut variables, is_confined) =
            (notes.run.driver_variables, !dropped.is_empty() && !trust::is_local(&self.trace));
        if is_confined {
            tell(format_args!(
                "note: the trace was not recorded here, so these build options are left out: {}",
                dropped.join(" ")
            ));
        }
        if variables.iter().all(|variable| std::env::var_os(&variable.name).is_some())
            || !trust::is_local(&self.trace)
        {
            variables.clear();
        }
        let headers = folders::cache("headers")?;
        folders::trim(&headers, HEADER_CACHE_BYTES);
        let (worker, timeout, meter) =
            (std::env::current_exe()?, timeout.map(Duration::from_secs), meter.clone());
        let (trace, interrupt) = (self.path.clone(), self.interrupt.clone());
        let settings = Settings {
            worker,
            trace,
            device: None,
            variables,
            headers,
            cache: None,
            is_confined,
            timeout,
            interrupt,
        };
        Ok(Lab { settings, progress: Rc::new(move |progress| meter.show(progress)) })
    }
}

/// The dispatches that `which` allows, in order.
pub fn matching<'s>(
    history: &History,
    survey: &'s Survey,
    which: &Which,
) -> Result<Vec<&'s DispatchState>> {
    let name =
        |state: &DispatchState| history.kernel(state.kernel).map_or("", |kernel| &kernel.name);
    let all = match which.dispatch {
        Some(id) => std::slice::from_ref(survey.dispatch(DispatchId(id))?),
        None => &survey.dispatches,
    };
    let found: Vec<_> = all
        .iter()
        .filter(|state| which.kernel.as_ref().is_none_or(|wanted| name(state) == wanted))
        .collect();
    match (&which.kernel, which.dispatch, all.first()) {
        (Some(wanted), Some(id), Some(state)) if found.is_empty() => {
            bail!("dispatch {id} runs kernel `{}`, not `{wanted}`", name(state))
        }
        (Some(wanted), ..) if found.is_empty() => {
            let names: Vec<_> =
                all.iter().map(name).collect::<BTreeSet<_>>().into_iter().take(30).collect();
            bail!(
                "the trace has no dispatch of kernel `{wanted}`; it has: {}",
                if names.is_empty() { "none".into() } else { names.join(", ") }
            )
        }
        _ => Ok(found),
    }
}

/// The dispatches in these ranges, or with none all, that run this kernel, or any.
pub fn among<'s>(
    history: &History,
    survey: &'s Survey,
    ranges: &[std::ops::RangeInclusive<u64>],
    kernel: &Option<String>,
) -> Result<Vec<&'s DispatchState>> {
    ranges.iter().try_for_each(|range| survey.dispatch(DispatchId(*range.start())).map(drop))?;
    let mut all = matching(history, survey, &Which { dispatch: None, kernel: kernel.clone() })?;
    all.retain(|state| ranges.is_empty() || ranges.iter().any(|range| range.contains(&state.id.0)));
    if all.is_empty() && !ranges.is_empty() {
        bail!("none of those dispatches runs that kernel")
    } else {
        Ok(all)
    }
}

/// The dispatch that failed, else the first, of those that `which` allows.
pub fn choose(history: &History, survey: &Survey, which: &Which) -> Result<DispatchState> {
    let found = matching(history, survey, which)?;
    match found.iter().find(|state| Some(state.id) == survey.failed).or(found.first()) {
        Some(state) => Ok(**state),
        None => Ok(*survey.dispatch(DispatchId(0))?),
    }
}

pub fn dispatch(history: &History, id: DispatchId) -> Result<Dispatch> {
    let found = history.schedule().map_while(Result::ok).find_map(|command| match command.op {
        Op::Dispatch(dispatch) if dispatch.id == id => Some(dispatch),
        _ => None,
    });
    // The survey knows why it is missing.
    found.with_context(|| match history.survey().and_then(|survey| survey.dispatch(id).copied()) {
        Err(error) => error.to_string(),
        Ok(_) => format!("dispatch {id} is not in the trace"),
    })
}

pub fn check_item(dispatch: &Dispatch, item: [u64; 3]) -> Result<()> {
    let range = &dispatch.range;
    if !range.contains(item) {
        let last =
            [0, 1, 2].map(|d| range.offset[d].saturating_add(range.global[d]).saturating_sub(1));
        let given = if item[range.used(&item).len()..].iter().all(|&id| id == 0) {
            range.used(&item)
        } else {
            &item
        };
        bail!(
            "dispatch {} has no work-item {}; it has {} to {}",
            dispatch.id,
            commas(given),
            commas(range.used(&range.offset)),
            commas(range.used(&last))
        );
    }
    Ok(())
}
