//! The commands that copy a site, and the quick ones on a small site.

use crate::data::{MAKE_SITE, run_sql};
use crate::measure::{DATABASE, ROUNDS, Samples, folder, forkpress, shell};

pub fn run() {
    let folder = folder();
    let root = folder.path();
    shell(root, MAKE_SITE);
    let [mut init, mut git, mut create, mut copy]: [Samples; 4] = Default::default();
    for round in 0..ROUNDS {
        let project = root.join(round.to_string());
        std::fs::create_dir(&project).unwrap();
        init.forkpress(&project, "init --from ../site");
        git.shell(
            &project,
            "cp -a ../site git; cd git; git init -q; git add -Af; git -c gc.auto=0 commit -qm base",
        );
        create.forkpress(&project, "branch create work");
        copy.shell(&project, "cp -a main copy; sync -f copy");
        shell(&project, "diff -r -x .ht.sqlite ../site work");
    }
    let filesystem = shell(root, "findmnt -no FSTYPE -T .");
    init.report("`init --from`, a fresh site", &[("cp, git add, git commit", &git)]);
    create.report(
        &format!("`branch create`, a fresh site, on {}", filesystem.trim()),
        &[("cp and sync", &copy)],
    );
}

pub fn small_commands() {
    let folder = folder();
    let root = folder.path();
    shell(root, MAKE_SITE);
    forkpress(root, "init --from site");
    forkpress(root, "branch create work");
    let commands = [
        "status",
        "branch list",
        "branch diff work",
        "merge work --into main --dry-run",
        "merge work --into main",
        "branch undo",
        "branch reset work --from main --force",
        "branch history",
        "recover-crash",
        "gc",
    ];
    let mut samples = commands.map(|_| Samples::default());
    for round in 0..ROUNDS {
        run_sql(
            &root.join("work").join(DATABASE),
            &format!("UPDATE wp_posts SET post_title = '{round}'"),
        );
        std::fs::write(root.join("work/wp-content/note.txt"), round.to_string()).unwrap();
        for (command, samples) in commands.iter().zip(&mut samples) {
            assert_ne!(samples.forkpress(root, command)["status"], "up_to_date");
        }
    }
    commands
        .iter()
        .zip(samples)
        .for_each(|(command, samples)| samples.report(&format!("`{command}`, a fresh site"), &[]));
}
