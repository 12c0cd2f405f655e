//! Opening the debugger, for any front end.

use crate::cli::{Bounds, How, Which};
use crate::logs::{self, Logs};
use crate::opened::{self, Opened};
use crate::output::Meter;
use anyhow::Result;
use clrewind_analyze::Twin;
use clrewind_debug::{Console, Session};
use clrewind_format::DispatchId;
use clrewind_format::history::{History, Survey};
use clrewind_replay::DeviceChoice;

/// Where a session starts, and how it gets its logs.
#[derive(clap::Args, Clone, Default)]
pub struct Start {
    #[command(flatten)]
    pub which: Which,
    /// The work-item's global id [default: one that faulted, else a stored one, else the first]
    #[arg(long, value_name = "X[,Y[,Z]]", value_parser = crate::cli::ids)]
    pub item: Option<[u64; 3]>,
    #[command(flatten)]
    pub how: How,
    /// Show this second device's values too, and stop `continue` where they differ
    #[arg(long, value_name = "WHERE[,NAME=VALUE...]", conflicts_with_all = ["source", "options"])]
    pub against: Option<DeviceChoice>,
    #[command(flatten)]
    pub bounds: Bounds,
}

/// What a second device needs of the trace.
pub type Run<'a> = Option<(History<'a>, Survey)>;

impl Start {
    /// The dispatch that failed, else the first. But a stranger's trace can only show its stored logs.
    pub fn dispatch(&self, opened: &Opened) -> Result<DispatchId> {
        if let (Some(id), None) = (self.which.dispatch, &self.which.kernel) {
            return Ok(DispatchId(id));
        }
        let history = opened.history()?;
        let survey = history.survey()?;
        let (chosen, logs) =
            (opened::choose(&history, &survey, &self.which)?.id, logs::all_in(&opened.trace));
        let allowed = opened::matching(&history, &survey, &self.which)?;
        let logged = allowed
            .iter()
            .map(|state| state.id)
            .find(|&id| logs.iter().any(|log| log.dispatch == id));
        let can_show =
            || logs.iter().any(|log| log.dispatch == chosen) || opened.may_run(&self.how.place);
        Ok(logged.filter(|_| !can_show()).unwrap_or(chosen))
    }

    pub fn run<'a>(&self, opened: &'a Opened) -> Result<Run<'a>> {
        let history = self.against.is_some().then(|| opened.history()).transpose()?;
        history.map(|history| Ok(history.survey().map(|survey| (history, survey))?)).transpose()
    }

    pub fn logs(&self, opened: &Opened, meter: Meter) -> Result<Logs> {
        let mut logs = Logs::new(opened.clone(), self.how.clone())?;
        (logs.may_run, logs.meter) = (self.against.is_some(), meter);
        Ok(logs)
    }

    pub fn open<'a>(
        &self,
        opened: &'a Opened,
        run: &'a Run<'a>,
        meter: Meter,
    ) -> Result<Console<'a>> {
        let (logs, place) = (Box::new(self.logs(opened, meter)?), &self.how.place);
        let mut session = Session::open(&opened.trace, logs, self.dispatch(opened)?, self.item)?;
        if let Some((device, (history, survey))) = self.against.clone().zip(run.as_ref()) {
            let twin = Twin::new(
                opened.lab(place.timeout, &Meter::hidden())?,
                (history, survey),
                (place.device.clone(), device),
            );
            session.compare_with(Box::new(twin), self.bounds.into())?;
        }
        Ok(Console::new(session))
    }
}
