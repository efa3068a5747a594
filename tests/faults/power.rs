//! Power cuts on a loop image of the test's own. A kill keeps the page cache, so only these can
//! show a missing sync.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use tempfile::TempDir;

use crate::campaign::{Tally, after, share};
use crate::failpoints::passes;
use crate::fault::Fault;
use crate::oracle::{Verdict, judge};
use crate::scene::{Scene, scenes};
use crate::support::{Answer, Project};
use crate::syscalls::{SYNCS, calls, trace};

const FILESYSTEMS: [&str; 2] = ["ext4", "xfs"];

struct Disk {
    filesystem: &'static str,
    image: PathBuf,
    mount: PathBuf,
    _folder: TempDir,
}

#[track_caller]
fn run(program: &str, options: &[&str], paths: &[&Path]) -> String {
    let answer = Answer::of(Command::new(program).args(options).args(paths));
    assert_eq!(answer.code, 0, "{program}: {answer:#?}");
    answer.stdout.trim().into()
}

impl Disk {
    fn new(filesystem: &'static str) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let root = folder.path().canonicalize().unwrap();
        let (image, mount) = (root.join("image"), root.join("mount"));
        // The least that XFS accepts is 300 MB.
        std::fs::File::create(&image).unwrap().set_len(320 << 20).unwrap();
        std::fs::create_dir(&mount).unwrap();
        run(&format!("mkfs.{filesystem}"), &["-q"], &[&image]);
        run("mount", &["-o", "loop"], &[&image, &mount]);
        Self { filesystem, image, mount, _folder: folder }
    }

    /// The shutdown call hits whichever filesystem holds the path.
    fn assert_own_loop(&self) {
        let device = |path: &Path| path.metadata().unwrap().dev();
        run("mountpoint", &["-q"], &[&self.mount]);
        assert_ne!(device(&self.mount), device(Path::new("/")), "refusing: the same device as /");
        let source = run("findmnt", &["-no", "SOURCE", "--mountpoint"], &[&self.mount]);
        let number = source.strip_prefix("/dev/loop").map(str::parse::<u32>);
        assert!(matches!(number, Some(Ok(_))), "refusing: {source} is no loop device");
        let image = run("losetup", &["-nO", "BACK-FILE"], &[Path::new(&source)]);
        assert_eq!(Path::new(&image), self.image, "refusing: not our image");
    }

    /// Unsynced data is lost. With `keep_log`, unsynced names and sizes survive without it.
    fn cut(&self, keep_log: bool, close_files: impl FnOnce()) {
        self.assert_own_loop();
        run(
            "xfs_io",
            &["-x", "-c", if keep_log { "shutdown -f" } else { "shutdown" }],
            &[&self.mount],
        );
        close_files();
        run("umount", &[], &[&self.mount]);
        run("mount", &["-o", "loop"], &[&self.image, &self.mount]);
    }

    fn trial(
        &self,
        scene: &Scene,
        keep_log: bool,
        choice: usize,
        disturb: impl FnOnce(&Project) -> Answer,
    ) -> Verdict {
        let project = scene.copy_in(&self.mount);
        forkpress::durable::sync_filesystem(&self.mount).unwrap();
        let answer = disturb(&project);
        assert!(matches!(answer.code, 0 | 137), "{answer:#?}");
        self.cut(keep_log, || project.kill_sites());
        judge(scene, &project, &answer, choice).map_err(after(&answer))
    }
}

impl Drop for Disk {
    fn drop(&mut self) {
        let _ = Command::new("umount").arg(&self.mount).status();
    }
}

fn cut_at(what: &'static str, usual: u64, moments: impl Fn(&Scene) -> Vec<Fault>) {
    let (scenes, disks, mut runs) = (scenes(), FILESYSTEMS.map(Disk::new), Vec::new());
    for scene in &scenes {
        for fault in moments(scene) {
            for disk in &disks {
                runs.extend([false, true].map(|keep_log| (scene, fault.clone(), disk, keep_log)));
            }
        }
    }
    let mut tally = Tally::of(what);
    for (choice, (scene, fault, disk, keep_log)) in share(runs, usual).into_iter().enumerate() {
        let label =
            format!("{} on {}, {fault:?}, log kept: {keep_log}", scene.name, disk.filesystem);
        let disturb = |project: &Project| fault.run(project, scene.command);
        tally.add(&label, || disk.trial(scene, keep_log, choice, disturb).map(|()| true));
    }
    tally.conclude();
}

#[test]
#[ignore = "needs root"]
fn a_cut_at_any_failpoint_is_survived() {
    let kill = |pass| Fault::Failpoint(pass, "kill");
    cut_at("power cuts at failpoints", 30, |scene| passes(scene).into_iter().map(kill).collect());
}

#[test]
#[ignore = "needs root"]
fn what_was_acknowledged_survives_a_cut() {
    cut_at("power cuts after success", 30, |_| vec![Fault::None]);
}

/// Each publish writes over the ledger's log, on top of what the one before left unsynced.
#[test]
#[ignore = "needs root and strace"]
fn the_ledger_keeps_what_it_acknowledged() {
    for disk in FILESYSTEMS.map(Disk::new) {
        let project = Project::empty_in(&disk.mount);
        run("git", &["init", "-q"], &[&project.root]);
        let agent = project.ok("agent register --name a")["id"].take();
        forkpress::durable::sync_filesystem(&disk.mount).unwrap();
        let publish = |task: String| {
            format!("intent publish --agent {} --task {task} --summary s", agent.as_str().unwrap())
        };
        let (mut acknowledged, mut kills) = (Vec::new(), 0);
        for (sync, keep_log) in (1..=6).flat_map(|sync| [(sync, false), (sync, true)]) {
            let mut first = project.ok(&publish(format!("first-{sync}-{keep_log}")));
            acknowledged.push(first["intent"]["id"].take());
            let kill = [format!("{SYNCS}:signal=KILL:when={sync}")];
            match trace(&project, &publish(format!("next-{sync}-{keep_log}")), false, &kill).0 {
                answer if answer.code == 137 => kills += 1,
                answer => acknowledged.push(answer.data(0)["intent"]["id"].take()),
            }
            disk.cut(keep_log, || ());
            project.ok("events audit");
            for id in &acknowledged {
                project.ok(&format!("intent show {}", id.as_str().unwrap()));
            }
        }
        assert!((2..12).contains(&kills), "{kills} runs were killed, on {}", disk.filesystem);
    }
}

/// The control: the same trial must fail once syncs do nothing.
#[test]
#[ignore = "needs root and strace"]
fn a_removed_sync_is_noticed() {
    let scene = &scenes()[0];
    for disk in FILESYSTEMS.map(Disk::new) {
        let trial = |injections: &[String]| {
            let disturb = |project: &Project| trace(project, scene.command, true, injections).0;
            std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| {
                disk.trial(scene, false, 0, disturb)
            }))
            .unwrap_or_else(|_| Err("unreadable".into()))
        };
        assert_eq!(trial(&[]), Ok(()));
        assert!(trial(&[format!("{SYNCS}:retval=0")]).is_err(), "on {}", disk.filesystem);

        let syncs =
            calls(scene, &scene.copy_in(&disk.mount)).into_iter().filter(|call| call.is_sync());
        let noticed = syncs.into_iter().find_map(|sync| {
            let disturb = |project: &Project| sync.disturb(scene, project, "retval=0", false).0;
            Some((sync.label(), disk.trial(scene, false, 0, disturb).err()?))
        });
        let (sync, violation) = noticed.expect("no single sync is missed");
        println!("on {}, without {sync}: {violation:.150}", disk.filesystem);
    }
}
