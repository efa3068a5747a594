//! The ledger's side of branch ChangeSets, with the branch's diff supplied by the test.

use std::sync::{Arc, Mutex};

use forkpress::Code;
use forkpress::ledger::{
    AcceptChangeSet, Changes, Ledger, PublishChangeSet, Scope, ScopeKind, ValidateChangeSet,
};

use super::fleet::Fleet;

#[test]
fn acceptance_pins_a_branch_and_its_merge_commits_it_once() {
    let fleet = Fleet::site();
    let agent_id = fleet.agent("a");
    let intent_id =
        fleet.claimed(&agent_id, "table:wp_posts --scope file:wp-content/themes --branch draft");
    let fingerprint = Arc::new(Mutex::new("first"));
    let current = fingerprint.clone();
    let diff = move |_: &str| {
        let touched = [
            (ScopeKind::Post, "7"),
            (ScopeKind::File, "wp-content/themes/a.css"),
            (ScopeKind::Option, "home"),
        ];
        let touched = touched.map(|(kind, key)| Scope::new(kind, key)).into();
        Ok(Changes { touched, fingerprint: current.lock().unwrap().to_string() })
    };
    let ledger = Ledger::open(&fleet.home().with_branches(Arc::new(diff))).unwrap();
    let request = PublishChangeSet {
        agent_id,
        intent_id: intent_id.clone(),
        summary: "s".into(),
        ..Default::default()
    };
    let changeset = ledger.publish_changeset(&request).unwrap();
    assert_eq!(changeset.undeclared, ["option:home"]);
    assert_eq!(changeset.files, ["wp-content/themes/a.css"]);

    let (changeset_id, command) = (changeset.id.clone(), vec!["pwd".into()]);
    let check = ledger.validate(&ValidateChangeSet { changeset_id, command, ..Default::default() });
    assert!(check.unwrap().stdout.ends_with("/draft\n"));
    let accept = AcceptChangeSet { changeset_id: changeset.id.clone(), ..Default::default() };
    *fingerprint.lock().unwrap() = "second";
    assert_eq!(ledger.accept(&accept).unwrap_err().code, Code::StaleChangeset);
    *fingerprint.lock().unwrap() = "first";
    ledger.accept(&accept).unwrap();
    assert_eq!(ledger.check_merge("draft", "second").unwrap_err().code, Code::StaleChangeset);
    ledger.check_merge("draft", "first").unwrap();
    assert_eq!(ledger.commit(None, &changeset.id, "main").unwrap_err().code, Code::InvalidInput);

    assert_eq!(
        ledger.commit_merged("draft", 3, "second").unwrap().left_open,
        [changeset.id.as_str()]
    );
    let merged = ledger.commit_merged("draft", 4, "first").unwrap();
    assert_eq!(merged.committed, [changeset.id]);
    assert_eq!(fleet.state(&intent_id), "COMMITTED");
    let audit = fleet.audit();
    assert_eq!(ledger.commit_merged("draft", 4, "first").unwrap(), merged);
    assert_eq!(fleet.audit(), audit);
}

#[test]
fn merging_a_branch_without_an_intent_needs_no_ledger() {
    let fleet = Fleet::site();
    fleet.ledger().check_merge("draft", "any").unwrap();
    assert!(fleet.ledger().commit_merged("draft", 1, "any").unwrap().committed.is_empty());
    assert_eq!(fleet.root.join(".forkpress").read_dir().unwrap().count(), 0);
}
