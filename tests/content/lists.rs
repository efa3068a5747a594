use forkpress::content::{OnDispute, SetOrder, merge_cron, merge_set};

use crate::support::{serialized, text};

fn set(versions: [&str; 3], order: SetOrder) -> Option<String> {
    let [base, source, target] = versions.map(serialized);
    merge_set(Some(base.as_bytes()), source.as_bytes(), target.as_bytes(), order).map(text)
}

#[test]
fn active_plugins_are_a_sorted_set() {
    let versions = [r#"["m","n"]"#, r#"["a","m","n","z"]"#, r#"{"1":"n","2":"b","3":"z"}"#];
    assert_eq!(set(versions, SetOrder::Sorted), Some(serialized(r#"["a","b","n","z"]"#)));
}

#[test]
fn sticky_posts_keep_their_order() {
    assert_eq!(
        set(["[9,5]", "[9,5,3,7]", r#"["5",8,7]"#], SetOrder::Kept),
        Some(serialized(r#"["5",8,3,7]"#))
    );
    assert_eq!(set(["[1]", r#"{"name":1}"#, "[2]"], SetOrder::Kept), None);
}

/// Events as time, hook and schedule; an empty schedule is a one-off.
type Events<'a> = &'a [(u32, &'a str, &'a str)];

fn cron(events: Events) -> String {
    let event = |(_, hook, schedule): &(u32, &str, &str)| {
        let schedule = if schedule.is_empty() { "false".into() } else { format!("\"{schedule}\"") };
        format!(r#""{hook}":{{"hash":{{"schedule":{schedule},"args":[]}}}}"#)
    };
    let times = events.chunk_by(|a, b| a.0 == b.0).map(|due| {
        format!(r#""{}":{{{}}},"#, due[0].0, due.iter().map(event).collect::<Vec<_>>().join(","))
    });
    serialized(&format!(r#"{{{}"version":2}}"#, times.collect::<String>()))
}

#[track_caller]
fn check(base: Events, source: Events, target: Events, expected: Option<Events>) {
    let [base, source, target] = [base, source, target].map(cron);
    let merged = merge_cron(
        Some(base.as_bytes()),
        source.as_bytes(),
        target.as_bytes(),
        OnDispute::Conflict,
    );
    assert_eq!(merged.map(text), expected.map(cron));
}

#[test]
fn a_recurring_event_has_one_entry() {
    let daily = |time| [(time, "tidy", "daily")];
    check(&daily(10), &daily(20), &daily(30), Some(&daily(30)));
    check(&[], &daily(20), &daily(30), Some(&daily(30)));
    check(&daily(10), &[], &daily(30), Some(&[]));
    check(&daily(10), &[(20, "tidy", "hourly")], &daily(30), Some(&[(20, "tidy", "hourly")]));
    check(&daily(10), &[(20, "tidy", "hourly")], &[(30, "tidy", "weekly")], None);
}

#[test]
fn one_off_events_of_both_sides_are_kept_in_time_order() {
    check(
        &[(5, "ran", ""), (50, "old", "")],
        &[(9, "publish", ""), (50, "old", ""), (100, "source", "")],
        &[(5, "ran", ""), (50, "old", ""), (100, "target", ""), (200, "publish", "")],
        Some(&[
            (9, "publish", ""),
            (50, "old", ""),
            (100, "target", ""),
            (100, "source", ""),
            (200, "publish", ""),
        ]),
    );
}

#[test]
fn a_cron_option_of_another_shape_conflicts() {
    let odd = serialized(r#"{"10":{"hook":1}}"#);
    assert_eq!(
        merge_cron(None, odd.as_bytes(), cron(&[(1, "a", "")]).as_bytes(), OnDispute::Conflict),
        None
    );
}
