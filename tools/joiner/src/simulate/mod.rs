//! `joiner simulate`: the input and a timeline -> [`Prepared`] -> one or two runs of `joiner_sim` -> [`Simulation`].
//!
//! `workloads` and `storage` complete the input. `timeline` reads `documents`, gives each the form of an `event`, and checks it
//! against the `objects` that exist by then. `prometheus` makes a timeline of a cluster's history instead.

mod documents;
mod event;
mod flags;
mod objects;
mod prometheus;
mod storage;
mod timeline;
mod workloads;

use std::collections::BTreeSet;
use std::path::Path;
use std::time::Duration;

use joiner_manifests::Diagnostic;
use joiner_model::Timestamp;
use joiner_sim::{Action, CommitmentAdvice, Event, Report, Scenario};
use joiner_state::Kind;
use serde_json::Value;

pub(crate) use flags::SimulationFlags;
pub(crate) use prometheus::Bill;

use crate::load::{Start, Variant, load_start};
use crate::words::span;
use crate::{Failure, Loaded, Options, terminal};
use objects::Objects;
use prometheus::Replay;
use timeline::{ReadError, Timeline};

/// Long enough for the first nodes to boot and their pods to start.
const WARM_UP: Duration = Duration::from_secs(600);
/// Monday, 2026-01-05, at midnight UTC: when manifests, which have no date, are simulated.
const UNDATED: Timestamp = Timestamp::constant(1_767_571_200, 0);

/// Input that has passed every check.
pub(crate) struct Prepared<'a> {
    pub(crate) loaded: Loaded,
    start: Start,
    timeline: Option<Timeline>,
    replay: Option<Replay>,
    flags: &'a SimulationFlags,
    /// When the warm-up ends.
    date: Timestamp,
    warm_up: Duration,
    duration: Duration,
}

pub(crate) struct Simulation {
    pub(crate) loaded: Loaded,
    /// When the warm-up ended.
    pub(crate) date: Timestamp,
    pub(crate) warm_up: Duration,
    pub(crate) seed: u64,
    pub(crate) report: Report,
    pub(crate) advice: Option<CommitmentAdvice>,
    /// The same run without the edits, if there are any.
    pub(crate) unedited: Option<Report>,
    /// Of the nodes that really ran, if history was replayed.
    pub(crate) actual: Option<Bill>,
}

/// Reads a timeline as for a cluster that is empty at the start. Returns how many events it has.
pub fn check_timeline(path: &Path) -> Result<usize, Failure> {
    let timeline = Timeline::read(path, Objects::new([].into_iter(), "default"), None)?;
    let read_error = ReadError::default();
    let events = timeline.events(read_error.clone()).map(Iterator::count);
    let unreadable = |error: std::io::Error| Diagnostic::in_file("", format!("cannot be read back: {error}"));
    read_error
        .take()
        .map_or(events, Err)
        .map_err(|error| Failure { errors: vec![unreadable(error)], warnings: Vec::new() })
}

impl<'a> Prepared<'a> {
    pub(crate) fn read(options: &Options, flags: &'a SimulationFlags) -> Result<Self, Failure> {
        let refuse = |error| Failure { errors: vec![error], warnings: Vec::new() };
        let stdin = Path::new("-");
        if flags.timeline.as_deref() == Some(stdin) && options.files.iter().any(|file| file == stdin) {
            let message = "-f and --timeline cannot both read standard input; put one of them in a file";
            return Err(refuse(Diagnostic::in_file("", message)));
        }
        let (mut loaded, mut start) = load_start(options)?;
        for (key, object) in start.objects.iter().chain(&start.edits) {
            let diagnose = |(field, message)| Diagnostic { object: key.to_string(), field, message, ..<_>::default() };
            objects::run_time(object).map_err(diagnose).map_err(refuse)?;
        }
        let warnings = loaded.warnings.clone();
        let fail = |message| Failure { errors: vec![Diagnostic::in_file("", message)], warnings: warnings.clone() };
        let (end, length) = (start.now.unwrap_or_else(Timestamp::now), flags.duration.unwrap_or(flags::DAY));
        let mut history = flags.history.read(end, length, options.request_timeout).map_err(fail)?;
        history.iter_mut().for_each(|history| history.take_jobs(&mut start));
        loaded.notes.extend(workloads::prepare(&mut start.objects));
        storage::complete(&mut start.objects);

        let mut timeline = flags.timeline.as_deref().map(|path| {
            let Start { objects, edits, edited, namespace, .. } = &start;
            let all = objects.values().chain(edits.values()).chain(&edited.classes).chain(&edited.assumed_pool);
            Timeline::read(path, Objects::new(all, namespace), flags.duration)
        });
        match &mut timeline {
            Some(Ok(timeline)) => {
                loaded.warnings.append(&mut timeline.warnings);
                loaded.notes.append(&mut timeline.notes);
            }
            Some(Err(failure)) => drop(failure.warnings.splice(..0, loaded.warnings.drain(..))),
            None if history.is_some() => {}
            None => loaded.notes.push("There is no --timeline, so the load never changes.".to_owned()),
        }
        let timeline = timeline.transpose()?;

        let duration = flags.duration.unwrap_or(flags::DAY.max(timeline.as_ref().map_or(Duration::ZERO, |it| it.end)));
        let has_nodes = start.objects.keys().any(|key| key.kind == Kind::Node);
        let warm_up = flags.warm_up.unwrap_or(if has_nodes && history.is_none() { Duration::ZERO } else { WARM_UP });
        let commitments = loaded.unedited.as_ref().unwrap_or(&loaded.snapshot).commitments.clone();
        let mut replay =
            history.map(|history| history.replay(&mut start, &commitments, warm_up)).transpose().map_err(fail)?;
        loaded.notes.extend(replay.iter_mut().flat_map(|replay| replay.notes.drain(..)));
        let date = replay.as_ref().map(|it| it.date).or_else(|| date(options, &start, warm_up, duration)).ok_or_else(
            || refuse(Diagnostic::in_file("", "the simulation must lie between the years 1970 and 9000; set --now")),
        )?;
        Ok(Self { loaded, start, timeline, replay, flags, date, warm_up, duration })
    }

    pub(crate) fn run(self) -> Result<Simulation, String> {
        let unedited = self.start.unedited.as_ref().map(|it| self.play(it, false, " without the edits")).transpose()?;
        let report = self.play(&self.start.edited, true, if unedited.is_some() { " with the edits" } else { "" })?;
        let Self { mut loaded, date, warm_up, flags, replay, .. } = self;
        loaded
            .notes
            .extend(report.halted_drifts.iter().map(|(pool, why)| format!("At the end, in pool {pool}, {why}.")));
        Ok(Simulation {
            loaded,
            date,
            warm_up,
            seed: flags.seed,
            advice: flags.commitment_discount.map(|discount| report.cheapest_commitment(discount)),
            report,
            unedited,
            actual: replay.and_then(|it| it.bill),
        })
    }

    fn play(&self, variant: &Variant, with_edits: bool, caption: &str) -> Result<Report, String> {
        let unreadable = |error| format!("cannot read the timeline's temporary copy: {error}; check $TMPDIR");
        let read_error = ReadError::default();
        let events = self.timeline.as_ref().map(|it| it.events(read_error.clone())).transpose().map_err(unreadable)?;
        let events = events.into_iter().flatten().chain(self.replay.as_ref().map(Replay::events).into_iter().flatten());
        let objects = variant.classes.iter().chain(&variant.assumed_pool).chain(self.start.objects.values());
        let scenario = Scenario {
            objects: objects.cloned().collect(),
            cloud: variant.cloud.clone(),
            planning: self.start.planning.clone(),
            timeline: match with_edits {
                true => Box::new(self.edits().into_iter().chain(events)),
                false => Box::new(events.filter(self.applies_without_edits(variant))),
            },
            start: self.date,
            warm_up: self.warm_up,
            duration: self.duration,
            seed: self.flags.seed,
            delays: self.flags.delays(),
        };
        let (total, length) = ((self.warm_up + self.duration).as_secs_f64(), span(self.duration.as_secs_f64()));
        let mut shown = None;
        let report = joiner_sim::simulate(scenario, |done| {
            let percent = (100.0 * done.as_secs_f64() / total) as u32;
            if shown.replace(percent) != Some(percent) {
                terminal::progress(format!("Simulating {length}{caption}: {percent}%"));
            }
        });
        read_error.take().map_or(report.map_err(|error| error.to_string()), |error| Err(unreadable(error)))
    }

    /// They are applied when the warm-up ends, so that all that they cause is counted.
    fn edits(&self) -> Vec<Event> {
        let apply = |(key, edit): (&joiner_state::ObjectKey, &Value)| Event {
            at: Duration::ZERO,
            action: Action::Apply(workloads::as_applied(key.kind, edit.clone(), self.start.objects.get(key))),
            origin: format!("the edit of {key}"),
        };
        let drift = |(key, reason): (&joiner_state::ObjectKey, &String)| {
            let metadata =
                serde_json::json!({"name": key.name, "annotations": {joiner_model::keys::SIMULATED_DRIFT: reason}});
            let api_version = key.kind.api_resource().api_version;
            let patch = serde_json::json!({"apiVersion": api_version, "kind": key.kind.name(), "metadata": metadata});
            Event {
                at: Duration::ZERO,
                action: Action::Patch(patch),
                origin: format!("the edit of the class of {key}"),
            }
        };
        self.start.drifted.iter().map(drift).chain(self.start.edits.iter().map(apply)).collect()
    }

    /// Leaves out the events about objects that only the edits create.
    fn applies_without_edits(&self, unedited: &Variant) -> impl FnMut(&Event) -> bool + use<> {
        let Start { objects, edits, edited, .. } = &self.start;
        let new = edits.iter().filter(|(key, _)| !objects.contains_key(key)).map(|(_, edit)| edit);
        let mut absent = BTreeSet::from_iter(new.chain(&edited.classes).map(objects::name));
        for object in unedited.classes.iter().chain(&unedited.assumed_pool) {
            absent.remove(&objects::name(object));
        }
        move |event| match &event.action {
            Action::Apply(object) => {
                absent.remove(&objects::name(object));
                true
            }
            Action::Patch(object) | Action::Delete(object) => !absent.contains(&objects::name(object)),
            Action::Interruption { .. } | Action::Shortage { .. } => true,
        }
    }
}

/// When the warm-up ends. It begins when the input was read or, for a dump, when its newest object was created.
fn date(options: &Options, start: &Start, warm_up: Duration, duration: Duration) -> Option<Timestamp> {
    let created = |object: &Value| object["metadata"]["creationTimestamp"].as_str()?.parse::<Timestamp>().ok();
    let is_given = options.planning_flags.iter().any(|flag| flag.starts_with("--now="));
    let date = match start.now.or_else(|| start.objects.values().filter_map(created).max()) {
        Some(now) if is_given => now,
        Some(read) => read.checked_add(warm_up).ok()?,
        None => UNDATED,
    };
    let (first, last) = (date.checked_sub(warm_up).ok()?, date.checked_add(duration).ok()?);
    (first >= Timestamp::UNIX_EPOCH && last < "9000-01-01T00:00:00Z".parse().ok()?).then_some(date)
}
