//! Devices to run a trace on, and logs that are taken there as they are asked for.

use crate::{Excerpt, Result};
use clrewind_debug::{self as debug, Found, LogSource};
use clrewind_format::history::{History, Survey};
use clrewind_format::log::{Log, Query, Search};
use clrewind_format::{DispatchId, Trace};
use clrewind_replay::{self as replay, DeviceChoice, Focus, Progress, Replayer, Settings, Setup};
use std::path::Path;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use tempfile::NamedTempFile;

/// All that running one trace takes.
#[derive(Clone)]
pub struct Lab {
    /// How it runs on the recorded device.
    pub settings: Settings,
    /// Gets every worker's progress.
    pub progress: Rc<dyn Fn(&Progress)>,
}

impl Lab {
    /// Runs the trace on `device`, or on the recorded one.
    pub fn replayer(&self, device: Option<&DeviceChoice>) -> Replayer {
        let (mut settings, progress) =
            (Settings { device: device.cloned(), ..self.settings.clone() }, self.progress.clone());
        settings.variables.retain(|_| device.is_none());
        Replayer::new(settings, move |now| progress(now))
    }

    /// The same for a trace that was made from this one.
    pub fn of(&self, trace: &Path) -> Lab {
        Lab {
            settings: Settings { trace: trace.to_owned(), ..self.settings.clone() },
            ..self.clone()
        }
    }

    /// What the second of two `devices` leaves in `memory`, from the inputs that `dispatch` has on the first.
    pub fn twin_result(
        &self,
        run: (&History, &Survey),
        dispatch: DispatchId,
        memory: clrewind_format::Memory,
        devices: [Option<&DeviceChoice>; 2],
    ) -> Result<Vec<u8>> {
        let (lab, _file) = self.pinned(run, dispatch, &mut self.replayer(devices[0]))?;
        Ok(lab.replayer(devices[1]).rebuild(dispatch, &[memory], false)?.concat())
    }

    /// A lab in which `dispatch` has, on any device, the inputs that it has with `replayer`. The file
    /// must outlive it.
    pub(crate) fn pinned(
        &self,
        (history, survey): (&History, &Survey),
        dispatch: DispatchId,
        replayer: &mut Replayer,
    ) -> Result<(Lab, Option<NamedTempFile>)> {
        if survey.dispatch(dispatch)?.since.is_none() {
            return Ok((self.clone(), None));
        }
        let file = Excerpt::cut((history, survey), &[dispatch], Some(replayer))?.to_scratch()?;
        Ok((self.of(file.path()), Some(file)))
    }
}

/// Logs that are taken as they are asked for, and kept in no cache.
pub(crate) struct Live {
    /// None to make do with `logs`.
    replayer: Option<Replayer>,
    setup: Setup,
    logs: Vec<Found>,
    /// A log that has been started.
    ahead: Option<([u64; 3], NamedTempFile)>,
    interrupt: Arc<AtomicBool>,
}

fn failed(error: replay::Error) -> debug::Error {
    match error {
        replay::Error::Interrupted => debug::Error::Interrupted,
        error => debug::Error::Failed(error.to_string()),
    }
}

fn scratch() -> debug::Result<NamedTempFile> {
    NamedTempFile::new().map_err(|error| failed(error.into()))
}

impl Live {
    pub fn new(lab: &Lab, device: Option<&DeviceChoice>, dispatch: DispatchId) -> Live {
        let (setup, interrupt) =
            (Setup { dispatch: dispatch.0, ..Setup::default() }, lab.settings.interrupt.clone());
        Live {
            replayer: Some(lab.replayer(device)),
            setup,
            logs: Vec::new(),
            ahead: None,
            interrupt,
        }
    }

    /// Only the logs that the trace holds.
    pub fn stored(lab: &Lab, dispatch: DispatchId) -> Result<Live> {
        let trace = Rc::new(Trace::open(&lab.settings.trace)?);
        let logs = trace
            .events::<Log>()
            .flatten()
            .filter(|own| own.dispatch == dispatch)
            .map(|log| (trace.clone(), Rc::new(log)));
        Ok(Live { replayer: None, logs: logs.collect(), ..Live::new(lab, None, dispatch) })
    }

    /// See [`clrewind_instrument::Request::sparing`].
    pub fn spare(&mut self, sparing: u8) {
        _ = self.catch_up();
        (self.setup.sparing, self.logs) = (sparing, Vec::new());
    }

    pub fn varies(&mut self) -> debug::Result<bool> {
        let setup = self.setup.clone();
        self.device()?.varies(&setup).map_err(failed)
    }

    fn device(&mut self) -> debug::Result<&mut Replayer> {
        self.catch_up()?;
        self.replayer.as_mut().ok_or(debug::Error::Offline("the trace has no log of it".into()))
    }

    fn catch_up(&mut self) -> debug::Result<()> {
        if let Some(((item, file), replayer)) = self.ahead.take().zip(self.replayer.as_mut()) {
            replayer.log(&self.setup, Focus::Item(item), file.path()).map_err(failed)?;
            let trace = Rc::new(Trace::open(file.path())?);
            self.logs
                .extend(trace.events::<Log>().flatten().map(|log| (trace.clone(), Rc::new(log))));
        }
        Ok(())
    }

    fn find(&self, item: [u64; 3]) -> Option<Found> {
        self.logs.iter().find(|own| own.1.index_of(item).is_some()).cloned()
    }

    fn start(&mut self, item: [u64; 3]) -> debug::Result<()> {
        if self.find(item).is_none() && self.ahead.as_ref().is_none_or(|own| own.0 != item) {
            let (file, setup) = (scratch()?, self.setup.clone());
            self.device()?.start_log(&setup, Focus::Item(item), file.path()).map_err(failed)?;
            self.ahead = Some((item, file));
        }
        Ok(())
    }
}

impl LogSource for Live {
    fn log(&mut self, _: DispatchId, item: Option<[u64; 3]>) -> debug::Result<Found> {
        let item = item.unwrap_or_default();
        self.start(item).and_then(|()| self.catch_up())?;
        self.find(item).ok_or(debug::Error::Failed("the worker wrote no log".into()))
    }

    fn prepare(&mut self, _: DispatchId, item: [u64; 3]) {
        // It fails again when the log is asked for.
        _ = self.start(item);
    }

    fn stored(&mut self, _: DispatchId) -> Vec<Found> {
        self.logs.clone()
    }

    fn search(&mut self, _: DispatchId, query: &Query) -> debug::Result<Search> {
        let (file, setup) = (scratch()?, self.setup.clone());
        self.device()?.search(&setup, query, None, file.path()).map_err(failed)?;
        let found = Trace::open(file.path())?.events().next();
        Ok(found.ok_or(debug::Error::Failed("the worker wrote no answer".into()))??)
    }

    fn save(&mut self) -> debug::Result<String> {
        Err(debug::Error::Invalid("these logs are not kept".into()))
    }

    fn interrupt(&self) -> Arc<AtomicBool> {
        self.interrupt.clone()
    }
}

/// Logs from a second device, of dispatches with the inputs that they have on the first.
pub struct Twin<'a> {
    lab: Lab,
    run: (&'a History<'a>, &'a Survey),
    devices: (Option<DeviceChoice>, DeviceChoice),
    current: Option<(Live, Option<NamedTempFile>)>,
}

impl<'a> Twin<'a> {
    /// The first of the `devices` is none for the recorded one.
    pub fn new(
        lab: Lab,
        run: (&'a History<'a>, &'a Survey),
        devices: (Option<DeviceChoice>, DeviceChoice),
    ) -> Self {
        Twin { lab, run, devices, current: None }
    }

    fn live(&mut self, dispatch: DispatchId) -> debug::Result<&mut Live> {
        self.current.take_if(|own| own.0.setup.dispatch != dispatch.0);
        Ok(match &mut self.current {
            Some(own) => &mut own.0,
            empty => {
                let pinned = self.lab.pinned(
                    self.run,
                    dispatch,
                    &mut self.lab.replayer(self.devices.0.as_ref()),
                );
                let (lab, file) =
                    pinned.map_err(|error| debug::Error::Failed(error.to_string()))?;
                &mut empty.insert((Live::new(&lab, Some(&self.devices.1), dispatch), file)).0
            }
        })
    }
}

impl LogSource for Twin<'_> {
    fn log(&mut self, dispatch: DispatchId, item: Option<[u64; 3]>) -> debug::Result<Found> {
        self.live(dispatch)?.log(dispatch, item)
    }

    fn stored(&mut self, _: DispatchId) -> Vec<Found> {
        Vec::new()
    }

    fn search(&mut self, dispatch: DispatchId, query: &Query) -> debug::Result<Search> {
        self.live(dispatch)?.search(dispatch, query)
    }

    fn save(&mut self) -> debug::Result<String> {
        Err(debug::Error::Invalid("a second device's logs are not kept".into()))
    }

    fn interrupt(&self) -> Arc<AtomicBool> {
        self.lab.settings.interrupt.clone()
    }
}
