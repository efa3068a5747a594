//! Merging WordPress's `cron` option: `time => hook => argument hash => event`, then `version`.
//!
//! Times move whenever a site is visited, so a job is known by its hook and argument hash.

use std::collections::{BTreeSet, HashMap, HashSet};

use super::dispute::{OnDispute, SOURCE, TARGET, pick};
use super::order::interleave;
use super::php;
use super::tree::{Entry, Key, Node, Shape};

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Job<'a> {
    hook: &'a Key<'a>,
    arguments: &'a Key<'a>,
    /// Set for a one-off event: the same hook and arguments at another time are another job.
    once_at: Option<i64>,
}

#[derive(Clone, Copy, PartialEq)]
struct Event<'a> {
    time: i64,
    job: Job<'a>,
    definition: &'a Node<'a>,
}

/// Merges the `cron` option.
///
/// One-off events of both sides are kept, unless one side ran or cancelled them. A recurring
/// event is taken from one side only: the one that rescheduled or cancelled it, else the target.
/// Two different schedules for it are a dispute.
pub fn merge_cron(
    base: Option<&[u8]>,
    source: &[u8],
    target: &[u8],
    on_dispute: OnDispute,
) -> Option<Vec<u8>> {
    on_dispute.merge(base, source, target, || merge_jobs(base, source, target, on_dispute))
}

fn merge_jobs(
    base: Option<&[u8]>,
    source: &[u8],
    target: &[u8],
    on_dispute: OnDispute,
) -> Option<Vec<u8>> {
    let base = base.filter(|base| !base.is_empty()).unwrap_or(b"a:0:{}");
    let versions = [php::parse(base)?, php::parse(source)?, php::parse(target)?];
    let [base, source, target] = versions.each_ref().map(events);
    let events = [base?, source?, target?];

    let mut jobs: HashMap<Job, [Vec<Event>; 3]> = HashMap::new();
    for (version, events) in events.iter().enumerate() {
        events.iter().for_each(|event| jobs.entry(event.job).or_default()[version].push(*event));
    }
    let winners: HashMap<Job, usize> = jobs
        .iter()
        .map(|(job, runs)| Some((*job, winner(runs).or(on_dispute.winner())?)))
        .collect::<Option<_>>()?;
    let mut kept = Vec::new();
    for side in [TARGET, SOURCE] {
        kept.extend(events[side].iter().filter(|event| winners[&event.job] == side));
    }

    let mut merged = php::array();
    merged.entries = timetable(kept)?;
    merged.entries.extend(settings(&versions, on_dispute)?);
    Some(Node::from(merged).to_bytes())
}

fn events<'a>(cron: &'a Node<'a>) -> Option<Vec<Event<'a>>> {
    let array = |node: &'a Node<'a>| {
        node.as_collection().filter(|found| found.shape == Shape::PhpArray).map(|_| node.entries())
    };
    let mut events = Vec::new();
    for (key, hooks) in array(cron)? {
        let Some(time) = key.as_int() else { continue };
        for (hook, by_arguments) in array(hooks)? {
            for (arguments, definition) in array(by_arguments)? {
                let schedule = definition.get("schedule")?.as_bytes();
                let once_at = schedule.is_none_or(|name| name.is_empty()).then_some(time);
                events.push(Event { time, job: Job { hook, arguments, once_at }, definition });
            }
        }
    }
    Some(events)
}

/// The side whose entries for one job are kept.
fn winner(runs: &[Vec<Event>; 3]) -> Option<usize> {
    fn side<T: PartialEq>([base, source, target]: [T; 3]) -> Option<usize> {
        Some(if *pick(&base, &source, &target)? == target { TARGET } else { SOURCE })
    }
    let definitions = runs.each_ref().map(|events| {
        let mut all: Vec<_> = events.iter().map(|event| event.definition.encoded()).collect();
        all.sort();
        all
    });
    // From the strictest comparison down: with times, without, and ignoring double entries.
    side(runs.each_ref())
        .or_else(|| side(definitions.each_ref()))
        .or_else(|| side(definitions.each_ref().map(BTreeSet::from_iter)))
}

/// The entries of the option for `events`. WordPress stops at the first time that is not yet due,
/// so they must be sorted.
fn timetable<'a>(mut events: Vec<&Event<'a>>) -> Option<Vec<Entry<'a>>> {
    let mut places = HashSet::new();
    if !events.iter().all(|e| places.insert((e.time, e.job.hook, e.job.arguments))) {
        return None;
    }
    // Hooks that are due together run in the order they were scheduled.
    let mut ranks = HashMap::new();
    for (rank, event) in events.iter().enumerate() {
        ranks.entry((event.time, event.job.hook)).or_insert(rank);
    }
    events.sort_by_key(|event| (event.time, ranks[&(event.time, event.job.hook)]));

    let array = |key: Key<'a>, entries: Vec<Entry<'a>>| {
        Entry::new(key, php::array().with_entries(entries).into())
    };
    let hook = |events: &[&Event<'a>]| {
        let entry = |e: &&Event<'a>| Entry::new(e.job.arguments.clone(), e.definition.clone());
        array(events[0].job.hook.clone(), events.iter().map(entry).collect())
    };
    let time = |events: &[&Event<'a>]| {
        let hooks = events.chunk_by(|a, b| a.job.hook == b.job.hook);
        array(events[0].time.into(), hooks.map(hook).collect())
    };
    Some(events.chunk_by(|a, b| a.time == b.time).map(time).collect())
}

/// The entries that are not times, such as `version`.
fn settings<'a>(versions: &[Node<'a>; 3], on_dispute: OnDispute) -> Option<Vec<Entry<'a>>> {
    let named = versions
        .each_ref()
        .map(|cron| cron.entries().filter(|(key, _)| key.as_int().is_none()).collect::<Vec<_>>());
    let keys = |side: usize| named[side].iter().map(|(key, _)| *key).collect::<Vec<_>>();
    let values = named.each_ref().map(|named| named.iter().copied().collect::<HashMap<_, _>>());
    let mut entries = Vec::new();
    for key in interleave(&keys(TARGET), &keys(SOURCE)) {
        let [base, source, target] = values.each_ref().map(|values| values.get(key).copied());
        entries.extend(
            on_dispute.pick(base, source, target)?.map(|v| Entry::new(key.clone(), v.clone())),
        );
    }
    Some(entries)
}
