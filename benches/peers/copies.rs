//! The commands that copy a site.

use crate::data::MAKE_SITE;
use crate::measure::{ROUNDS, Samples, folder, shell};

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
