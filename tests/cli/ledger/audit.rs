use super::fleet::{Fleet, column};

fn used_ledger() -> (Fleet, String, String) {
    let fleet = Fleet::site();
    let agent = fleet.agent("a");
    let intent = fleet.claimed(&agent, "file:x");
    (fleet, agent, intent)
}

fn findings(fleet: &Fleet, flags: &str) -> Vec<String> {
    let answer = fleet.run(format!("events audit {flags}").trim());
    answer.error(5, "AUDIT_FAILED");
    assert_eq!(answer.data(5)["valid"], false);
    column(&answer.data(5)["findings"], "kind")
}

#[test]
fn finds_each_kind_of_tampering() {
    let cut = "DELETE FROM events WHERE seq = 3";
    let cut_and_hidden = format!(
        "{cut}; UPDATE head SET (seq, event_hash) = (SELECT seq, event_hash FROM events WHERE seq = 2)"
    );
    for (sql, kind) in [
        ("UPDATE events SET payload = '{}' WHERE seq = 2", "ledger_event_edited"),
        ("UPDATE events SET agent_id = NULL WHERE seq = 3", "ledger_event_edited"),
        ("DELETE FROM events WHERE seq = 2", "ledger_chain_broken"),
        (cut, "ledger_tail_cut"),
        (&cut_and_hidden, "ledger_record_edited"),
        ("UPDATE intents SET status = 'DISCARDED'", "ledger_record_edited"),
        ("UPDATE intents SET body = replace(body, 'ACTIVE', 'RELEASED')", "ledger_record_edited"),
        ("UPDATE agents SET body = 'garbage'", "ledger_record_edited"),
        ("INSERT INTO resolutions VALUES ('cfl_3_2', 'RESOLVED', '{}')", "ledger_record_edited"),
        ("DELETE FROM anchors", "ledger_record_edited"),
        ("INSERT INTO anchors VALUES (1, 'file/y/', 2, 'agt_x')", "ledger_record_edited"),
        ("DELETE FROM intents", "ledger_record_missing"),
        ("DROP TABLE changesets", "ledger_unreadable"),
    ] {
        let (fleet, ..) = used_ledger();
        fleet.sql().execute_batch(sql).unwrap();
        assert!(findings(&fleet, "").contains(&kind.into()), "{sql}");
    }
}

#[test]
fn later_writes_do_not_cover_tampering_up() {
    for sql in [
        "UPDATE intents SET body = replace(body, '\"s\"', '\"z\"')",
        "DELETE FROM events WHERE seq = 3",
    ] {
        let (fleet, agent, intent) = used_ledger();
        fleet.sql().execute_batch(sql).unwrap();
        fleet.ok(&format!("work start {intent} --agent {agent}"));
        assert!(findings(&fleet, "").contains(&"ledger_record_edited".into()), "{sql}");
    }
}

#[test]
fn a_known_head_shows_a_ledger_that_was_put_back() {
    let (fleet, ..) = used_ledger();
    let backup = fleet.root.join("backup");
    fleet.sql().execute("VACUUM INTO ?", [backup.to_str()]).unwrap();
    fleet.agent("b");
    let flag = format!("--known-head {}", fleet.audit()["head_hash"].as_str().unwrap());
    fleet.agent("c");
    fleet.ok(&format!("events audit {flag}"));
    std::fs::rename(backup, fleet.home().database()).unwrap();
    assert_eq!(findings(&fleet, &flag), ["ledger_tail_cut"]);
}

#[test]
fn an_idle_ledger_is_whole_in_one_file_and_its_log_is_void() {
    let (fleet, ..) = used_ledger();
    let ledger = fleet.home().database().to_owned();
    let log = forkpress::project::beside(&ledger, "-wal");
    let read = |path| std::fs::read(path).unwrap();
    fleet.agent("b");
    let (copy, head, void) = (read(&ledger), fleet.audit()["head_hash"].take(), read(&log));
    fleet.ok("status");
    assert_eq!(read(&log), void, "a reader wrote");
    fleet.agent("c");
    assert_ne!(fleet.audit()["head_hash"], head);

    std::fs::write(&ledger, copy).unwrap();
    assert_eq!(fleet.audit()["head_hash"], head);
    // Another program's SQLite must ignore the log too.
    fleet.agent("d");
    let last = "SELECT event_hash FROM head";
    let found: String = fleet.sql().query_row(last, [], |row| row.get(0)).unwrap();
    assert_eq!(fleet.audit()["head_hash"], found);
}

#[test]
fn a_wrecked_file_is_damage_and_a_newer_one_is_refused_by_name() {
    let (fleet, ..) = used_ledger();
    fleet.sql().execute_batch("PRAGMA user_version = 2").unwrap();
    assert!(fleet.refused("status", "UNSUPPORTED_FORMAT").contains("version 2"));
    for content in ["", "not a database, but long enough to be taken for one"] {
        fleet.write(".forkpress/ledger.sqlite", content);
        assert_eq!(findings(&fleet, ""), ["ledger_unreadable"]);
        fleet.run("agent register --name a").error(5, "CORRUPT_STORE");
    }
}
