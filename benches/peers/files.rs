//! Merging files, beside Git.

use fastrand::Rng;

use crate::data::{MAKE_SITE, seed, words};
use crate::measure::{MERGE, ROUNDS, Samples, folder, forkpress, shell};

const CHANGED: usize = 100;

pub fn merge(count: usize) {
    let folder = folder();
    let (root, mut random) = (folder.path(), Rng::with_seed(seed()));
    shell(root, MAKE_SITE);
    let listed = || {
        shell(root, "cd site; find . -type f -not -path '*/database/*' -not -name wp-config.php")
    };
    for number in listed().lines().count()..count {
        let path = root.join(format!(
            "site/wp-content/plugins/p{}/{}/{number}.php",
            number / 600,
            number / 12
        ));
        let lines: Vec<_> =
            (0..random.usize(10..250)).map(|_| words(&mut random, 60) + "\n").collect();
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, lines.concat()).unwrap();
    }
    // The drop-in belongs to each copy, and never merges.
    let merges = |path: &&str| path.ends_with(".php") && *path != "./wp-content/db.php";
    let mut paths: Vec<_> = listed().lines().filter(merges).map(String::from).collect();
    random.shuffle(&mut paths);
    forkpress(root, "init --from site");
    forkpress(root, "branch create work");
    shell(root, "mv site git-main; cd git-main; rm -r wp-content/database; git init -qb main; git config gc.auto 0
                 git add -Af; git commit -qm base; git worktree add -qb work ../git-work; sleep 2; git status -s; git -C ../git-work status -s");

    let [mut booting, mut plain, mut git]: [Samples; 3] = Default::default();
    for round in 0..2 * ROUNDS {
        let (boots, ours) = if round % 2 == 0 { (true, &mut booting) } else { (false, &mut plain) };
        let config = format!("[hooks]\nboot_check = {boots}\n");
        std::fs::write(root.join(".forkpress/config.toml"), config).unwrap();
        for branch in ["main", "work"] {
            for path in paths.split_off(paths.len() - CHANGED) {
                let text = [
                    std::fs::read(root.join(branch).join(&path)).unwrap(),
                    format!("// {}\n", words(&mut random, 60)).into(),
                ]
                .concat();
                for copy in [branch.into(), format!("git-{branch}")] {
                    std::fs::write(root.join(copy).join(&path), &text).unwrap();
                }
            }
        }
        assert_eq!(ours.forkpress(root, MERGE)["changes"]["files"], CHANGED);
        git.shell(root, "git -C git-work commit -qam work; cd git-main; git commit -qam main; git merge -q --no-edit work");
    }
    shell(
        root,
        "diff -r -x .ht-forkpress-sandbox -I .ht-forkpress-sandbox -x .git -x database main git-main",
    );
    booting.report(&format!("merge, {CHANGED} PHP files a side among {count}"), &[("git", &git)]);
    plain.report("the same without the boot check", &[("git", &git)]);
}
