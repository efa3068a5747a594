use super::fleet::Fleet;
use crate::support::Answer;

#[test]
fn each_mistake_has_a_code_and_a_hint_and_changes_nothing() {
    let fleet = Fleet::repository();
    let (agent, other) = (fleet.agent("a"), fleet.agent("b"));
    let intent = fleet.intent(&agent, "file:x");
    let before = fleet.audit();
    let publish = format!("intent publish --agent {agent} --task t --summary s");
    let claim = format!("work claim {intent} --agent {agent}");
    let deep = format!("{}1{}", r#"{"a":"#.repeat(126), "}".repeat(126));
    for line in [
        format!("{publish} --scope x"),
        format!("{publish} --scope nonsense:x"),
        format!("{publish} --scope file:"),
        format!("{publish} --scope file:x=replce"),
        format!("{publish} --scope file:../elsewhere"),
        format!("{publish} --scope file:/nowhere/else"),
        format!("{publish} --scope post:1"),
        format!("{publish} --scope file:{}", "x".repeat(2000)),
        format!("{publish} --branch main"),
        format!("{publish} --metadata-json [1]"),
        format!("{publish} --metadata-json {{"),
        format!("{publish} --metadata-json {deep}"),
        format!("{claim} --lease-seconds 0"),
        format!("{claim} --lease-seconds 999999"),
        format!("work discard {intent} --agent {agent} --reason="),
        format!("work adopt {intent} --agent {agent} --reason r"),
        "agent register --name= --model m".into(),
        "agent register --name a --worktree ..".into(),
        "work query --status nonsense".into(),
        "work query --limit 0".into(),
        "conflicts list --status nonsense".into(),
        "conflicts check".into(),
    ] {
        fleet.refused(&line, "INVALID_INPUT");
    }
    for line in [
        format!("{publish} --depends-on int_x"),
        format!("work release {intent} --agent {agent} --scope file:y"),
        format!("conflicts resolve cfl_3_3 --agent {agent} --resolution r --rationale w"),
        "intent publish --agent agt_x --task t --summary s".into(),
        "intent show ';--".into(),
        "work query --agent agt_x".into(),
        "changeset accept chg_x".into(),
    ] {
        fleet.refused(&line, "NOT_FOUND");
    }
    fleet.refused(&format!("work claim {intent} --agent {other}"), "FORBIDDEN");
    fleet.refused(&format!("work start {intent} --agent {agent}"), "INVALID_TRANSITION");
    for flags in
        ["--stale-seconds -1", "--stale-seconds=1.5", "--stale-after -2h", "--stale-after 5"]
    {
        fleet.run(&format!("work reap {flags}")).error(2, "USAGE");
    }
    assert_eq!(
        fleet.ok(&format!("work reap --stale-seconds {}", u64::MAX))["retained"][0]["reason"],
        "owner_active"
    );
    assert_eq!(fleet.audit(), before);
}

#[test]
fn control_characters_never_reach_the_terminal() {
    let fleet = Fleet::repository();
    let nasty = "x\x1b[2J\x07\u{9b}\ry";
    let mut intent = String::new();
    for _ in 0..2 {
        intent = fleet.claimed(&fleet.agent(nasty), &format!("file:{nasty} --rationale {nasty}"));
    }
    for line in [
        "status",
        "agent list",
        "work query",
        "conflicts list",
        &format!("intent show {intent}"),
        &format!("intent show {nasty}"),
        "--json status",
    ] {
        let answer = Answer::of(&mut fleet.command(line));
        let shown = answer.stdout + &answer.stderr;
        assert!(shown.contains("[2J"), "{line}: {shown}");
        assert!(!shown.contains(|c: char| c.is_control() && c != '\n'), "{line}: {shown:?}");
    }
    assert_eq!(fleet.ok("agent list")[0]["name"], nasty);
}
