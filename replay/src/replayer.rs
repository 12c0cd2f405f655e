//! The jobs that a worker does, each seen through to a result whatever the driver does.

use crate::client::{Worker, unexpected};
use crate::protocol::*;
use crate::{DeviceChoice, Ending, Error};
use clrewind_format::compare::Tolerance;
use clrewind_format::history::{History, Survey};
use clrewind_format::log::Query;
use clrewind_format::words::Words;
use clrewind_format::{BuildId, DispatchId, EnvVar, Memory};
use clrewind_instrument::Edit;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

/// How long a dispatch that never finished in the recording gets, unless the user says.
pub(crate) const PATIENCE: Duration = Duration::from_secs(30);

/// How and where a trace is run.
#[derive(Debug, Clone)]
pub struct Settings {
    /// The program that serves as the worker.
    pub worker: PathBuf,
    /// The trace.
    pub trace: PathBuf,
    /// The device; none for the recorded one.
    pub device: Option<DeviceChoice>,
    /// The recorded variables. Pass them only for a trace that was recorded here.
    pub variables: Vec<EnvVar>,
    /// A folder of the user's own, for the headers that the driver reads.
    pub headers: PathBuf,
    /// A folder for drivers to keep their caches in, in place of the user's.
    pub cache: Option<PathBuf>,
    /// Whether drivers get only the build options that are known to be harmless.
    pub is_confined: bool,
    /// How long kernels may run without progress.
    pub timeout: Option<Duration>,
    /// Ends any wait once it is set.
    pub interrupt: Arc<AtomicBool>,
}

/// Runs one trace's work. The worker stays between jobs, with what it has built.
pub struct Replayer {
    settings: Settings,
    worker: Option<Worker>,
    /// Whether the worker is yet to say that it has opened the trace.
    is_opening: bool,
    /// Whether the next request has been sent already.
    is_ahead: bool,
    /// By dispatch.
    crashes: std::collections::BTreeMap<Option<u64>, Crashes>,
    progress: Box<dyn FnMut(&Progress)>,
}

impl Replayer {
    /// Starts nothing yet.
    pub fn new(settings: Settings, progress: impl FnMut(&Progress) + 'static) -> Replayer {
        Replayer {
            settings,
            worker: None,
            is_opening: false,
            is_ahead: false,
            crashes: Default::default(),
            progress: Box::new(progress),
        }
    }

    /// Sends a request, to a worker that is started if need be. [`Self::listen`] gets the reply.
    pub(crate) fn send(&mut self, request: &Request) -> Result<(), Error> {
        let Settings { worker: program, trace, device, variables, headers, interrupt, .. } =
            &self.settings;
        let worker = match &mut self.worker {
            Some(worker) => worker,
            empty => {
                let has_hooks = matches!(request, Request::Instrument { .. } | Request::Check(_));
                let caches = self.settings.cache.iter().flat_map(|own| {
                    ["HOME", "XDG_CACHE_HOME", "POCL_CACHE_DIR"].map(|name| (name, own.as_path()))
                });
                let worker = empty.insert(Worker::start(
                    program,
                    device.as_ref(),
                    (variables, caches.collect()),
                    interrupt.clone(),
                    has_hooks,
                )?);
                self.is_opening = true;
                worker.send(&Request::Open {
                    trace: trace.clone(),
                    device: device.clone(),
                    headers: headers.clone(),
                    is_confined: self.settings.is_confined,
                })?;
                worker
            }
        };
        Ok(worker.send(request)?)
    }

    pub(crate) fn ask(
        &mut self,
        request: &Request,
        patience: Option<Duration>,
    ) -> Result<Reply, Error> {
        if !std::mem::take(&mut self.is_ahead) {
            self.send(request)?;
        }
        self.listen(patience)
    }

    /// The next reply.
    pub(crate) fn listen(&mut self, patience: Option<Duration>) -> Result<Reply, Error> {
        let mut worker = self.worker.take().ok_or(Error::Interrupted)?;
        if std::mem::take(&mut self.is_opening) {
            worker.listen(None, &mut self.progress)?;
        }
        let reply = worker.listen(self.settings.timeout.or(patience), &mut self.progress);
        self.worker =
            matches!(reply, Ok(_) | Err(Error::Refused(_) | Error::Lacking(_))).then_some(worker);
        reply
    }

    /// Ends the worker, whatever it is doing.
    pub(crate) fn dismiss(&mut self) {
        self.worker = None;
    }

    /// Replays everything, or one dispatch, and compares it with the recording. A crash or a hang
    /// ends the replay, and is reported as a mismatch.
    pub fn replay(
        &mut self,
        history: &History,
        dispatch: Option<DispatchId>,
        tolerance: Tolerance,
    ) -> Result<Report, Error> {
        // A run that ended well needs no survey to tell that nothing failed.
        let ended_well = history.notes.exit == Some(clrewind_format::Exit::Code(0));
        let survey = (!ended_well).then(|| history.survey()).transpose()?;
        let failed = survey
            .as_ref()
            .and_then(|survey| survey.dispatch(survey.failed?).ok())
            .map(|state| state.position);
        let mut plan = Plan {
            dispatch: dispatch.map(|id| id.0),
            careful_from: failed.unwrap_or(usize::MAX),
            stop_at: usize::MAX,
            tolerance,
        };
        let mut crash = None;
        loop {
            let error = match self.ask(&Request::Replay(plan), failed.map(|_| PATIENCE)) {
                Ok(Reply::Report(mut report)) => {
                    report.mismatches.extend(crash);
                    return Ok(report);
                }
                Ok(other) => return Err(unexpected(other)),
                Err(error) => error,
            };
            let Error::Crashed { ending, during, .. } = &error else { return Err(error) };
            let (dispatch, position) = match during.activity {
                Activity::Running { dispatch, position } => {
                    (Some(DispatchId(dispatch)), Some(position))
                }
                Activity::Building { position, .. } => (None, Some(position)),
                _ => (None, None),
            };
            crash = Some(describe_crash(history, survey.as_ref(), dispatch, ending, &error)?);
            match position {
                // Once more up to there, for the outcomes.
                Some(position) if position < plan.stop_at => plan.stop_at = position,
                None if plan.careful_from > 0 => plan.careful_from = 0,
                _ => return Ok(Report { mismatches: Vec::from_iter(crash), ..Report::default() }),
            }
        }
    }

    /// After a crash, asks again: without a kernel that was only run to compare with, or with an
    /// instrumented one not optimised. Optimisers have faults that the hooks can bring out.
    fn ask_past_crashes(
        &mut self,
        dispatch: Option<u64>,
        request: impl Fn(Crashes) -> Request,
        patience: Option<Duration>,
    ) -> Result<Reply, Error> {
        loop {
            let crashes = self.crashes.entry(dispatch).or_default().clone();
            let reply = self.ask(&request(crashes), patience);
            let Err(Error::Crashed { ending, during, .. }) = &reply else { return reply };
            match (during.activity, self.crashes.entry(dispatch).or_default()) {
                (Activity::Comparing, Crashes { plain: crash @ None, .. })
                | (Activity::Instrumented, Crashes { instrumented: crash @ None, .. })
                | (Activity::Original, Crashes { original: crash @ None, .. }) => {
                    *crash = Some(ending.to_string())
                }
                _ => return reply,
            }
        }
    }

    fn instrument(&mut self, setup: &Setup, job: Job, output: &Path) -> Result<Timing, Error> {
        let request = |crashes| Request::Instrument {
            setup: setup.clone(),
            job: job.clone(),
            output: output.to_owned(),
            crashes,
        };
        match self.ask_past_crashes(Some(setup.dispatch), request, None)? {
            Reply::Timing(timing) => Ok(timing),
            other => Err(unexpected(other)),
        }
    }

    /// Takes value logs, and writes them to the empty file `output` as a trace of their own.
    pub fn log(&mut self, setup: &Setup, focus: Focus, output: &Path) -> Result<Timing, Error> {
        self.instrument(setup, Job::Log(focus), output)
    }

    /// Starts that without waiting. The same call of [`Self::log`] must come next.
    pub fn start_log(&mut self, setup: &Setup, focus: Focus, output: &Path) -> Result<(), Error> {
        let crashes = self.crashes.entry(Some(setup.dispatch)).or_default().clone();
        self.send(&Request::Instrument {
            setup: setup.clone(),
            job: Job::Log(focus),
            output: output.to_owned(),
            crashes,
        })?;
        self.is_ahead = true;
        Ok(())
    }

    /// Writes the answer to `query` in the same way. A probe writes each work-item's first value
    /// and its marks to the two files of `samples`.
    pub fn search(
        &mut self,
        setup: &Setup,
        query: &Query,
        samples: Option<[PathBuf; 2]>,
        output: &Path,
    ) -> Result<Timing, Error> {
        self.instrument(setup, Job::Search { query: query.to_file(), samples }, output)
    }

    /// Runs edited source on the recorded inputs, and reports each change as a mismatch.
    pub fn try_edit(
        &mut self,
        history: &History,
        edit: &Edit,
        dispatch: Option<DispatchId>,
    ) -> Result<Report, Error> {
        let request = |crashes| Request::Try {
            edit: edit.clone(),
            dispatch: dispatch.map(|id| id.0),
            crashes,
        };
        let patience = history.survey()?.failed.map(|_| PATIENCE);
        match self.ask_past_crashes(None, request, patience) {
            Ok(Reply::Report(report)) => Ok(report),
            Ok(other) => Err(unexpected(other)),
            Err(error) => {
                let Error::Crashed { ending, during, .. } = &error else { return Err(error) };
                let Activity::Running { dispatch, .. } = during.activity else { return Err(error) };
                let crash =
                    describe_crash(history, None, Some(DispatchId(dispatch)), ending, &error)?;
                Ok(Report { mismatches: vec![crash], ..Report::default() })
            }
        }
    }

    /// Whether plain runs of a dispatch differ from each other, as far as a moment of them shows.
    pub fn varies(&mut self, setup: &Setup) -> Result<bool, Error> {
        Ok(self.instrument(setup, Job::Repeat, Path::new(""))?.varies)
    }

    /// Builds one program, and writes what the device makes of it to `binary`. Returns why that fails.
    pub fn build(
        &mut self,
        build: BuildId,
        binary: Option<&Path>,
    ) -> Result<Option<String>, Error> {
        match self.ask(
            &Request::Build { build: build.0, binary: binary.map(Path::to_owned) },
            Some(PATIENCE),
        )? {
            Reply::Text(failure) => Ok(Some(failure)),
            _ => Ok(None),
        }
    }

    /// The source behind a build as one text, preprocessed as the device does it.
    pub fn flatten(&mut self, build: BuildId) -> Result<String, Error> {
        match self.ask(&Request::Flatten(build.0), None)? {
            Reply::Text(text) => Ok(text),
            other => Err(unexpected(other)),
        }
    }

    /// The bytes of some buffers or images before or after a dispatch, as a replay gives them.
    pub fn rebuild(
        &mut self,
        dispatch: DispatchId,
        memories: &[Memory],
        before: bool,
    ) -> Result<Vec<Vec<u8>>, Error> {
        let (mut file, ids) =
            (tempfile::NamedTempFile::new()?, memories.iter().map(|own| own.id.0).collect());
        self.ask(
            &Request::Rebuild {
                dispatch: dispatch.0,
                memories: ids,
                before,
                output: file.path().to_owned(),
            },
            None,
        )?;
        let read = |own: &Memory| {
            let mut bytes = vec![0; own.whole().rows(own).map_or(0, |rows| rows.bytes()) as usize];
            Ok(std::io::Read::read_exact(&mut file, &mut bytes).map(|()| bytes)?)
        };
        memories.iter().map(read).collect()
    }
}

fn describe_crash(
    history: &History,
    survey: Option<&Survey>,
    dispatch: Option<DispatchId>,
    ending: &Ending,
    error: &Error,
) -> Result<Mismatch, Error> {
    let kernel = match dispatch {
        Some(id) => Some(history.kernel(history.survey()?.dispatch(id)?.kernel)?.name.clone()),
        None => None,
    };
    let as_recorded = dispatch.is_some() && survey.is_some_and(|survey| survey.failed == dispatch);
    Ok(Mismatch {
        kind: ending.mishap(),
        dispatch: dispatch.map(|id| id.0),
        kernel,
        signal: if let Ending::Signal(name) = ending { Some(name.clone()) } else { None },
        message: format!(
            "{error}{}",
            if as_recorded { "\n  it did not finish in the recording either" } else { "" }
        ),
        ..Mismatch::default()
    })
}
