//! Merging, comparing and taking back rows.

use std::path::Path;
use std::time::Duration;

use crate::data::{Content, Shape, branch_again, run_sql};
use crate::measure::{DATABASE, MERGE, ROUNDS, Samples, binary, folder, forkpress, python, shell};

#[derive(Clone, Copy, PartialEq)]
pub enum Twist {
    None,
    /// No large file is in the page cache.
    Cold,
    /// The source was vacuumed after its edits.
    Vacuumed,
}

const EVICT: &str =
    "sync; find . -type f -size +100k -exec dd if={} iflag=nocache count=0 status=none \\;";

/// These peers time themselves, so that Python's start is not held against them.
fn time_python(samples: &mut Samples, folder: &Path, arguments: &str) {
    rustix::fs::sync();
    samples.times.push(Duration::from_secs_f64(python(folder, arguments).parse().unwrap()));
}

pub fn merge(rows: usize, edits: usize, twists: &[(Shape, Twist)]) {
    let folder = folder();
    let root = folder.path();
    let mut content = Content::project(root, rows);
    shell(
        root,
        &format!("for copy in oracle session sqldiff; do cp site/{DATABASE} $copy.db; done"),
    );
    python(root, "dolt-import oracle.db");
    for &(shape, twist) in twists {
        content.shape = shape;
        let size = format!("{rows} rows, {edits} edits{}", shape.name());
        merge_rounds(root, &mut content, edits, twist, &size);
    }
    let expected = python(root, "digest oracle.db");
    let ours = format!("digest main/{DATABASE}");
    for result in [&ours, "digest session.db", "digest sqldiff.db", "dolt-digest"] {
        assert_eq!(python(root, result), expected, "{result}");
    }
}

fn merge_rounds(root: &Path, content: &mut Content, edits: usize, twist: Twist, size: &str) {
    let [mut ours, mut dolt, mut session, mut sqldiff, mut our_diff, mut their_diff]: [Samples; 6] =
        Default::default();
    let prepare = || (twist == Twist::Cold).then(|| shell(root, EVICT));
    for _ in 0..ROUNDS {
        shell(root, "cp oracle.db base.db; cp oracle.db source.db");
        let [target, source] = content.edit_both(root, edits);
        let copies = [
            ("main", &target, &["oracle", "session", "sqldiff"][..]),
            ("work", &source, &["oracle", "source"]),
        ];
        for (branch, script, copies) in copies {
            copies.iter().for_each(|copy| run_sql(&root.join(format!("{copy}.db")), script));
            std::fs::write(root.join(format!("{branch}.sql")), script).unwrap();
        }
        python(root, "dolt-edit");
        if twist == Twist::Vacuumed {
            run_sql(&root.join("work").join(DATABASE), "VACUUM");
            run_sql(&root.join("source.db"), "VACUUM");
        }

        if twist == Twist::None {
            let found =
                our_diff.forkpress(root, "branch diff work")["rows"].as_array().unwrap().len();
            let statements = their_diff.shell(root, "sqldiff --primarykey base.db source.db | grep -c '^[A-Z]* .*\\bwp_[a-z]* \\|^INSERT INTO wp_'");
            assert!(found > edits * 9 / 10 && statements.trim().parse::<usize>().unwrap() >= found);
        }
        prepare();
        assert_eq!(ours.forkpress(root, MERGE)["status"], "completed");
        prepare();
        time_python(&mut dolt, root, "dolt-merge");
        prepare();
        time_python(&mut session, root, "session-merge");
        prepare();
        sqldiff.shell(
            root,
            "sqldiff --primarykey --transaction base.db source.db | sqlite3 -bail sqldiff.db",
        );
        branch_again(root);
    }
    let how = match twist {
        Twist::None => "",
        Twist::Cold => ", cold cache",
        Twist::Vacuumed => ", vacuumed source",
    };
    ours.report(
        &format!("merge, {size}{how}"),
        &[("doltlite", &dolt), ("session", &session), ("sqldiff", &sqldiff)],
    );
    if twist == Twist::None {
        our_diff.report(&format!("`branch diff`, {size}"), &[("sqldiff", &their_diff)]);
    }
}

/// What knowing WordPress costs: the same merges, of tables with names that no rule recognises.
pub fn without_rules(rows: usize, edits: usize) {
    const TABLES: &str = "SELECT name FROM sqlite_schema WHERE type = 'table' AND name GLOB 'wp_*'";
    let (known, unknown) = (folder(), folder());
    let mut content = Content::project(known.path(), rows);
    shell(unknown.path(), &format!("cp -a '{}/site' .", known.path().display()));
    let tables = shell(unknown.path(), &format!("sqlite3 site/{DATABASE} \"{TABLES}\""));
    let renames = tables.lines().map(|name| format!("ALTER TABLE {name} RENAME TO {name}_x;"));
    run_sql(&unknown.path().join("site").join(DATABASE), &renames.collect::<String>());
    forkpress(unknown.path(), "init --from site");
    forkpress(unknown.path(), "branch create work");
    let (roots, mut samples) = ([known.path(), unknown.path()], <[Samples; 2]>::default());
    for round in 0..3 * ROUNDS {
        for (branch, script) in ["main", "work"].iter().zip(content.edit_both(roots[0], edits)) {
            let rename =
                |it: String, name| it.replace(&format!(" {name} "), &format!(" {name}_x "));
            run_sql(&roots[1].join(branch).join(DATABASE), &tables.lines().fold(script, rename));
        }
        let written = [round % 2, 1 - round % 2].map(|side| {
            samples[side].forkpress(roots[side], MERGE)["changes"]["rows"].as_u64().unwrap()
        });
        assert!(written.iter().all(|rows| *rows as usize > edits * 9 / 10));
        roots.into_iter().for_each(branch_again);
    }
    let work = format!("merge with WordPress's rules, {rows} rows, {edits} edits a side");
    samples[0].report(&work, &[("without them", &samples[1])]);
}

pub fn beside_a_writer(rows: usize, edits: usize) {
    let folder = folder();
    let (root, size) = (folder.path(), format!("{rows} rows, {edits} edits"));
    let mut content = Content::project(root, rows);
    let (mut merges, mut waits) = (Samples::default(), Samples::default());
    for _ in 0..ROUNDS {
        content.edit_both(root, edits);
        crate::visitors::beside(root, &mut content, &mut waits, || {
            assert_eq!(merges.forkpress(root, MERGE)["status"], "completed");
        });
        branch_again(root);
    }
    merges.report(&format!("merge into a busy site, {size}"), &[]);
    waits.report("its writer's longest wait", &[]);
}

pub fn recover(rows: usize, edits: usize) {
    let folder = folder();
    let root = folder.path();
    let mut content = Content::project(root, rows);
    let (main, expected) =
        (format!("digest main/{DATABASE}"), python(root, &format!("digest site/{DATABASE}")));
    run_sql(&root.join("work").join(DATABASE), &content.edits(edits, 1));
    let [mut back, mut undo, mut restore]: [Samples; 3] = Default::default();
    for _ in 0..ROUNDS {
        let failpoint =
            "FORKPRESS_TEST_FAILPOINT=before-metadata-commit FORKPRESS_TEST_FAILPOINT_ACTION=exit";
        shell(root, &format!("{failpoint} '{}' {MERGE} || [[ $? == 86 ]]", binary()));
        let settled = back.forkpress(root, "recover-crash --restore-target-db --restore-files");
        assert_eq!(settled["settled"][0]["status"], "rolled_back");
        assert_eq!(forkpress(root, MERGE)["status"], "completed");
        assert_eq!(undo.forkpress(root, "branch undo")["status"], "completed");
        restore.shell(root, &format!("cp site/{DATABASE} restored.db && sync restored.db"));
    }
    assert_eq!(python(root, &main), expected);
    back.report(
        &format!("`recover-crash`, {rows} rows, {edits} edits"),
        &[("cp and sync", &restore)],
    );
    undo.report("`branch undo`, the same", &[("cp and sync", &restore)]);
}
