//! The supervisor process: runs one server, and meters it for each trial that its node assigns.

use std::io;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use ringlab_engine::host::ProcessTree;
use ringlab_engine::{
    Entry, Error, Nanos, Ready, Report, Result, ServerKind, Supervision, WarningKind,
};

use super::program::Program;
use super::{FromSupervisor, ToSupervisor};
use crate::exec::process::{spawn_detached, take_program_name};
use crate::exec::protocol::{Assignment, Control, FromTrial, ProcessResult};
use crate::exec::wire::{self, BEAT, Line, TIMEOUT_SECONDS};
use crate::model::find_workload;

/// A kept server may use this share of a CPU between its trials, beyond closing its connections.
const IDLE_SHARE: f64 = 0.05;
const CLOSING_TIME: Duration = Duration::from_millis(10);

/// What the thread that listens to the node shares with the main one.
#[derive(Default)]
struct Shared {
    ready: Mutex<Option<Ready>>,
    /// The node has closed its pipe, or has fallen silent.
    is_dismissed: AtomicBool,
}

#[derive(Default)]
struct Supervisor {
    shared: Arc<Shared>,
    program: Option<Program>,
    /// A server that was already running.
    process: Option<ProcessTree>,
    trials: u64,
    /// When a kept server's last trial ended, and its CPU time then.
    idle_since: Option<(Instant, Nanos)>,
}

pub(crate) fn run_supervisor(workloads: &[Entry]) -> Result<()> {
    take_program_name();
    let mut supervisor = Supervisor::default();
    for assignment in listen(Arc::clone(&supervisor.shared))? {
        if !supervisor.serve(find_workload(workloads, &assignment.workload)?, &assignment) {
            return Ok(());
        }
    }
    supervisor.program.map_or(Ok(()), |mut program| program.end().map(drop))
}

/// Gives the assignments, and hands each control to the trial that is ready.
fn listen(shared: Arc<Shared>) -> Result<Receiver<Box<Assignment>>> {
    let ((to_main, assignments), (sender, lines)) = (mpsc::channel(), mpsc::channel());
    spawn_detached(move || drop(wire::receive(io::stdin()).try_for_each(|own| sender.send(own))))?;
    spawn_detached(move || {
        shared.dispatch(&lines, &to_main);
        shared.is_dismissed.store(true, Ordering::SeqCst);
        shared.ready().iter().for_each(Ready::stop);
    })?;
    Ok(assignments)
}

/// If the node has ended, this process is about to be dismissed.
fn send(message: &FromSupervisor) {
    let _ = wire::send(io::stdout().lock(), message);
}

impl Shared {
    fn dispatch(&self, lines: &Receiver<Line<ToSupervisor>>, to_main: &Sender<Box<Assignment>>) {
        let mut silent_beats = 0;
        // Longer than the controller's timeout, so that the controller is the one to report it.
        while silent_beats < TIMEOUT_SECONDS + 2 {
            let line = lines.recv_timeout(BEAT);
            silent_beats = if line.is_ok() { 0 } else { silent_beats + 1 };
            match (line, &*self.ready()) {
                (Err(RecvTimeoutError::Disconnected), _) => return,
                (Ok(Line::Alive), _) => send(&FromSupervisor::Alive),
                (Ok(Line::Message(ToSupervisor::Run(assignment))), _) => {
                    drop(to_main.send(assignment));
                }
                (Ok(Line::Message(ToSupervisor::Control(control))), Some(ready)) => match control {
                    Control::Start(time, _) => ready.start_at(time),
                    Control::Prepare => ready.prepare(),
                    Control::Stop => ready.stop(),
                    Control::Sums(_) | Control::Release => {}
                },
                _ => {}
            }
        }
    }

    fn ready(&self) -> MutexGuard<'_, Option<Ready>> {
        self.ready.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn go_on(&self) -> Result<()> {
        if self.is_dismissed.load(Ordering::SeqCst) {
            return Err(Error::Failed("its trial was given up".to_owned()));
        }
        Ok(())
    }
}

impl Supervisor {
    /// Runs one trial, and says whether the server is kept for another.
    fn serve(&mut self, workload: &Entry, assignment: &Assignment) -> bool {
        let mut result = self.measure(workload, assignment);
        *self.shared.ready() = None;
        let is_kept = result.as_ref().is_ok_and(|report| report.failure.is_none())
            && self.trials < workload.trials_per_server(&assignment.params);
        if let Some(program) = &mut self.program {
            if is_kept {
                self.idle_since = Some((Instant::now(), program.tree.cpu_time()));
            } else {
                match (program.end(), &mut result) {
                    (Ok(true), Ok(report)) => report.warn_as(
                        WarningKind::Configuration,
                        "it had to be killed, which adds a second to each trial; have all its \
                         processes exit on SIGTERM",
                    ),
                    (Err(error), Ok(report)) => report.fail(error.to_string()),
                    (Err(error), Err(first)) => *first = Error::Failed(format!("{first}; {error}")),
                    (Ok(_), _) => {}
                }
            }
            send(&FromSupervisor::Trial(FromTrial::Printed(program.take_output())));
        }
        let result = match result {
            Ok(report) => ProcessResult::Measured(Box::new(report)),
            Err(Error::Unavailable(cause)) => ProcessResult::Skipped(cause),
            Err(error) => ProcessResult::Failed(error.to_string()),
        };
        send(&FromSupervisor::Ended { result, is_kept });
        is_kept
    }

    fn measure(&mut self, workload: &Entry, assignment: &Assignment) -> Result<Report> {
        let point = &assignment.params;
        let plan = workload.outside_plan(point, assignment.site)?;
        let (tree, address) = match (workload.server_kind(point), &self.program) {
            (Some(ServerKind::Process(pid)), _) => {
                let address = plan.target.expect("--target-pid needs --target");
                (*self.process.insert(ProcessTree::of(pid)?), address)
            }
            (_, Some(kept)) => (kept.tree, kept.listener.address),
            (Some(ServerKind::Command(command)), None) => {
                let wrapper = workload.commands_of(point).wrapper;
                let program = self.program.insert(Program::start(command, wrapper, &plan)?);
                program.await_listener(workload.server_timeout(point), || self.shared.go_on())?;
                (program.tree, program.listener.address)
            }
            _ => return Err(Error::Usage("the point has no outside server".to_owned())),
        };
        self.check()?;
        let busy_share = self.idle_since.map(|(since, used)| {
            let used = Duration::from_nanos(tree.cpu_time().saturating_sub(used));
            used.saturating_sub(CLOSING_TIME).div_duration_f64(since.elapsed())
        });
        let mut report = plan.meter(tree, address, self)?;
        self.trials += 1;
        if workload.trials_per_server(point) > 1 {
            report.set_effective("server_trial", self.trials);
        }
        if let Some(share) = busy_share.filter(|&share| share > IDLE_SHARE) {
            let message = format!(
                "between its trials it used {:.0}% of a CPU, which disturbs those of other points; \
                 leave out --keep-server, or give it --cpus of its own",
                100.0 * share
            );
            report.warn_as(WarningKind::Configuration, message);
        }
        Ok(report)
    }
}

impl Supervision for Supervisor {
    fn check(&mut self) -> Result<()> {
        if self.process.is_some_and(|process| !process.is_alive()) {
            return Err(Error::Failed("the process of --target-pid has exited".to_owned()));
        }
        self.program.as_mut().map_or(Ok(()), Program::check)?;
        self.shared.go_on()
    }

    fn on_ready(&mut self, ready: Ready) {
        let announcement = ready.announcement();
        *self.shared.ready() = Some(ready);
        send(&FromSupervisor::Trial(FromTrial::Ready(announcement)));
    }

    fn on_prepared(&mut self) {
        send(&FromSupervisor::Trial(FromTrial::Prepared));
    }

    fn on_metered(&mut self) {
        send(&FromSupervisor::Trial(FromTrial::Metered));
    }
}
