//! The requests about one trace, and what is kept from one to the next.

use super::bench::Bench;
use super::compiler::Compiler;
use super::logbook::Logbook;
use super::machine::Machine;
use super::player::Player;
use super::skim::Skim;
use super::stride::Walk;
use super::verdict::Trial;
use super::{Failure, Result, Surveyor, changes, check, logger, search, verify};
use crate::protocol::{Crashes, Job, Reply, Request, Setup, Timing};
use clrewind_format::log::Query;
use clrewind_format::words::Words;
use clrewind_format::{BufferId, BuildId, DispatchId, Trace};
use std::fs::File;
use std::path::Path;
use std::time::Instant;

pub struct Jobs<'a> {
    machine: Machine<'a>,
    survey: Surveyor<'a>,
    compiler: Compiler,
    /// The dispatch whose inputs are on the device.
    bench: Option<Bench>,
    last_logs: Option<Trace>,
    walk: Option<Walk<'a>>,
    skim: Option<Skim<'a>>,
}

impl<'a> Jobs<'a> {
    pub fn new(machine: Machine<'a>, survey: Surveyor<'a>) -> Self {
        Jobs {
            machine,
            survey,
            compiler: Compiler::default(),
            bench: None,
            last_logs: None,
            walk: None,
            skim: None,
        }
    }

    pub fn serve(&mut self, request: Request) -> Result<Reply> {
        self.bench.take_if(
            |bench| !matches!(&request, Request::Instrument { setup, .. } if *setup == bench.setup),
        );
        if let Request::Replay(plan) = request {
            return verify::replay(&mut self.machine, self.survey, plan).map(Reply::Report);
        }
        let (machine, survey) = (&mut self.machine, (self.survey)()?);
        match request {
            Request::Try { edit, dispatch, crashes } => {
                changes::try_edit(machine, &mut self.compiler, survey, (&edit, dispatch), &crashes)
                    .map(Reply::Report)
            }
            Request::Instrument { setup, job, output, crashes } => {
                self.instrument(setup, job, &output, crashes).map(Reply::Timing)
            }
            Request::Check(plan) => {
                let caller = machine.caller;
                let report = |checked, _| caller.send(&Reply::Checked(checked));
                check::run((machine, &mut self.compiler, survey), &plan, report)
                    .map(|()| Reply::Done)
            }
            Request::Rebuild { dispatch, memories, before, output } => {
                let (mut player, command) =
                    Player::at(machine, survey.dispatch(DispatchId(dispatch))?)?;
                if !before {
                    player.execute(&command)?;
                }
                let mut file = File::create(output)?;
                for memory in memories {
                    std::io::Write::write_all(&mut file, &player.read(BufferId(memory))?)?;
                }
                Ok(Reply::Done)
            }
            Request::Build { build, binary } => match machine.program(BuildId(build)) {
                Ok(program) => {
                    binary
                        .map(|path| Result::<_>::Ok(std::fs::write(path, program.binary()?)?))
                        .transpose()?;
                    Ok(Reply::Done)
                }
                Err(Failure::Build(failure)) => Ok(Reply::Text(failure)),
                Err(failure) => Err(failure),
            },
            Request::Flatten(build) => {
                self.compiler.flatten(machine, BuildId(build)).map(Reply::Text)
            }
            Request::Fitness => super::fitness::assess(machine).map(Reply::Fitness),
            Request::Skim { from } => {
                self.skim.take_if(|_| from == 0);
                let skim = self.skim.get_or_insert_with(|| Skim::new(machine.history, survey));
                let stretch = skim.stretch(machine, survey);
                // What is still queued must not print during the next job.
                machine.finish().and(stretch).map(Reply::Stretch)
            }
            Request::Stride(mut stride) => {
                let fresh = stride.plan.take().map(|plan| Walk::new(machine.history, survey, plan));
                self.walk = fresh.or(self.walk.take());
                self.walk
                    .as_mut()
                    .map_or(Ok(Vec::new()), |walk| walk.stride(machine, stride))
                    .map(Reply::Turns)
            }
            Request::Devices | Request::Open { .. } | Request::Replay(_) => {
                Err(Failure::Fatal("a trace is already open".into()))
            }
        }
    }

    fn instrument(
        &mut self,
        setup: Setup,
        job: Job,
        output: &Path,
        crashes: Crashes,
    ) -> Result<Timing> {
        let (started, machine, compiler) = (Instant::now(), &mut self.machine, &mut self.compiler);
        if let Job::Search { query, .. } = &job
            && let Some(Query::Findings { item }) = Query::from_file(query)
        {
            self.bench = None;
            let found = check::search((machine, compiler, (self.survey)()?), setup, item, crashes)?;
            return Logbook::answer(output, &found).map(|()| Timing::default());
        }
        let bench = match &mut self.bench {
            Some(bench) => bench,
            empty => empty.insert(Bench::new(machine, compiler, (self.survey)()?, setup)?),
        };
        bench.is_optimised = crashes.instrumented.is_none();
        let timing = Timing { prepare: started.elapsed().as_secs_f64(), ..Timing::default() };
        let mut trial = Trial { bench, machine, compiler, crashes, timing };
        match job {
            Job::Log(focus) => {
                let mut log = |trial: &mut Trial| {
                    let mut book = Logbook::new(output, self.last_logs.take())?;
                    logger::log(trial, &mut book, focus)?;
                    Result::<_>::Ok(book.writer.flush().map(|()| book.may_share_structs)?)
                };
                // The plain kernel may suffer from a driver's fault that the copies hide.
                for copies_structs in [false, true, true] {
                    if !log(&mut trial)?
                        || std::mem::replace(&mut trial.bench.copies_structs, copies_structs)
                            == copies_structs
                    {
                        break;
                    }
                }
                self.last_logs = Trace::open(output).ok();
            }
            Job::Repeat => trial.timing.varies = trial.varies()?,
            Job::Search { query, samples } => {
                let query = Query::from_file(&query)
                    .ok_or(std::io::Error::from(std::io::ErrorKind::InvalidData))?;
                let create = |[values, marks]: [_; 2]| {
                    std::io::Result::Ok([File::create(values)?, File::create(marks)?])
                };
                let found = search::search(&mut trial, query, samples.map(create).transpose()?)?;
                Logbook::answer(output, &found)?;
            }
        }
        Ok(trial.timing)
    }
}
