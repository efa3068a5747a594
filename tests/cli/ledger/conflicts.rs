use std::collections::BTreeSet;

use forkpress::ledger::{ConflictStatus, PublishIntent, RegisterAgent};
use serde_json::json;

use super::fleet::{Fleet, LONG, column, id};

#[test]
fn every_spelling_of_a_path_is_the_same_ground() {
    let fleet = Fleet::repository();
    fleet.git("", "worktree add ../side");
    fleet.intent(&fleet.agent("a"), "file:src/lib.rs=modify");
    let severities = |scope: &str| {
        column(&fleet.ok(&format!("conflicts check --scope file:{scope}"))["conflicts"], "severity")
    };
    let (here, side) =
        (fleet.root.join("src/lib.rs"), fleet.root.with_file_name("side").join("src"));
    for path in [
        "./src//lib.rs",
        "docs/../src/lib.rs",
        "src",
        "src/**",
        "**/*.rs",
        ".",
        here.to_str().unwrap(),
        side.to_str().unwrap(),
    ] {
        assert_eq!(severities(&format!("{path}=replace")), ["HIGH"], "{path}");
    }
    assert_eq!(severities("src/lib.rs=add"), ["MEDIUM"]);
    for path in ["src/lib.rs.bak", "SRC/lib.rs", "**/*.css", "k=v.txt"] {
        assert!(severities(path).is_empty(), "{path}");
    }
}

#[test]
fn an_agent_never_conflicts_with_itself_and_a_retry_adds_nothing() {
    let fleet = Fleet::repository();
    let agent = fleet.agent("a");
    let first = fleet.intent(&agent, "file:x=replace --scope file:y");
    let retry = fleet.publish(&agent, "file:y --scope file:./x=replace");
    assert_eq!((id(&retry["intent"]), &retry["already_published"]), (first, &json!(true)));
    assert_eq!(fleet.publish(&agent, "file:x=remove")["conflicts"], json!([]));
    assert_eq!(fleet.audit()["last_seq"], 3);
}

#[test]
fn a_site_has_posts_options_and_tables() {
    let fleet = Fleet::site();
    fleet.intent(&fleet.agent("a"), "post:042=replace --scope option:blogname=modify");
    let other = fleet.agent("b");
    let kinds = |scope| column(&fleet.publish(&other, scope)["conflicts"], "kind");
    assert_eq!(kinds("post:42=remove"), ["divergent_rewrite"]);
    assert_eq!(kinds("table:wp_options=migrate"), ["destructive_vs_additive"]);
    assert!(kinds("post:4=remove").is_empty());
    let absolute = format!("file:{}/draft/wp-content/x.php", fleet.root.display());
    assert_eq!(fleet.publish(&other, &absolute)["intent"]["scopes"][0]["key"], "wp-content/x.php");
    assert_eq!(fleet.ok("work query --scope post:42").as_array().unwrap().len(), 2);
}

#[test]
fn a_conflict_shows_whether_its_other_owner_is_alive_and_can_be_resolved() {
    let fleet = Fleet::repository();
    let (dead, alive, late) = (fleet.agent("dead"), fleet.agent("alive"), fleet.agent("late"));
    fleet.intent(&dead, "file:x=replace");
    fleet.wait(LONG);
    fleet.intent(&alive, "file:x=add");
    let found = fleet.publish(&late, "file:x=add")["conflicts"].take();
    let owner = |n: usize| {
        (found[n]["other_owner"]["name"].clone(), found[n]["other_owner"]["alive"].clone())
    };
    assert_eq!(
        [owner(0), owner(1)],
        [(json!("alive"), json!(true)), (json!("dead"), json!(false))]
    );

    let resolve =
        format!("conflicts resolve {} --agent {late} --resolution r --rationale w", id(&found[0]));
    assert_eq!(fleet.ok(&resolve)["status"], "RESOLVED");
    fleet.refused(&resolve, "INVALID_TRANSITION");
    assert_eq!(column(&fleet.ok("conflicts list --status resolved"), "id"), [id(&found[0])]);
    assert_eq!(
        column(&fleet.ok("conflicts check --intent S")["conflicts"], "kind"),
        ["duplicate_work"; 3]
    );
    fleet.audit();
}

#[test]
fn claims_overlap_while_both_are_live() {
    let fleet = Fleet::repository();
    let (a, b) = (fleet.agent("a"), fleet.agent("b"));
    let first = fleet.claimed(&a, "file:src");
    let second = fleet.intent(&b, "file:other");
    let claim =
        || fleet.ok(&format!("work claim --intent {second} --agent {b} --scope file:src/lib.rs"));
    let taken = claim();
    assert_eq!(column(&taken["warnings"], "kind"), ["overlapping_claim"]);
    assert_eq!(fleet.ok(&format!("work release {first} --agent {a}"))["status"], "INTENT");
    let renewed = claim();
    assert_eq!(renewed["warnings"], json!([]));
    assert_eq!(id(&renewed["claims"][0]), id(&taken["claims"][0]));
    fleet.audit();
}

/// The index only narrows the search: it must lose no pair that comparing all of them finds.
#[test]
fn the_list_agrees_with_comparing_every_pair() {
    let fleet = Fleet::site();
    let mut ledger = fleet.ledger();
    let mut register = |_| {
        ledger.register(&RegisterAgent { name: "a".into(), ..Default::default() }).unwrap().agent.id
    };
    let agents: Vec<_> = (0..4).map(&mut register).collect();
    let mut random = fastrand::Rng::with_seed(7);
    let (mut open, mut expected) = (Vec::<forkpress::ledger::Intent>::new(), BTreeSet::new());
    let mut ended = BTreeSet::new();
    for n in 0..120 {
        let names: Vec<_> =
            (0..random.usize(1..4)).map(|_| ["a", "a-b", "a0", "b"][random.usize(..4)]).collect();
        let intent = PublishIntent {
            agent_id: agents[random.usize(..4)].clone(),
            task: "t".into(),
            summary: n.to_string(),
            scopes: vec![format!("file:{}", names.join("/")).as_str().into()],
            ..Default::default()
        };
        let intent = ledger.publish(&intent).unwrap().intent;
        for other in open.iter().filter(|other| other.agent_id != intent.agent_id) {
            let [a, b] =
                [&intent, other].map(|side| std::path::Path::new(&side.scopes[0].scope.key));
            if a.starts_with(b) || b.starts_with(a) {
                expected.insert((intent.id.clone(), other.id.clone()));
            }
        }
        open.push(intent);
        if random.bool() {
            let gone = open.swap_remove(random.usize(..open.len()));
            ended.insert(ledger.discard(&gone.agent_id, &gone.id, "done").unwrap().id);
        }
    }
    let list = |status: Option<ConflictStatus>| {
        let all = ledger.conflicts(status.map(ConflictStatus::as_str), 100_000).unwrap().items;
        all.into_iter()
            .map(|c| (c.source_intent_id.unwrap(), c.target_intent_id))
            .collect::<BTreeSet<_>>()
    };
    assert_eq!(list(None), expected);
    expected.retain(|(a, b)| !ended.contains(a) && !ended.contains(b));
    assert!(expected.len() > 20);
    assert_eq!(list(Some(ConflictStatus::Open)), expected);
    assert_eq!(fleet.ok("status --limit 5")["truncated"], json!(["intents", "conflicts"]));
    fleet.audit();
}
