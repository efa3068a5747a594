//! The commands that copy a site.

use crate::data::MAKE_SITE;
use crate::measure::{ROUNDS, Samples, folder, shell};

pub fn run() {
    let folder = folder();
    let root = folder.path();
    shell(root, MAKE_SITE);
    let [mut init, mut git, mut create, mut copy, mut delete, mut remove]: [Samples; 6] =
        Default::default();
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
        shell(
            &project,
            "diff -r -x .ht-forkpress-sandbox -I .ht-forkpress-sandbox -x .ht.sqlite ../site work",
        );
        delete.forkpress(&project, "branch delete work");
        remove.shell(&project, "rm -r copy; sync -f .");
        shell(&project, "[[ ! -e work ]]");
    }
    let filesystem = shell(root, "findmnt -no FSTYPE -T .");
    init.report("`init --from`, a fresh site", &[("cp, git add, git commit", &git)]);
    create.report(
        &format!("`branch create`, a fresh site, on {}", filesystem.trim()),
        &[("cp and sync", &copy)],
    );
    delete.report("`branch delete`, the same", &[("rm and sync", &remove)]);
}
