//! The real binary, on a site where IDs, slugs and upload names collide whenever they can.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::engine::Engine;
use super::model::{MAIN, Outcome, Values};
use super::play::Player;
use super::steps::{BRANCHES, Branch, Step, Thing, Winner};
use super::support::Project;

/// Each thing, its value and its name. The value of an upload is in its file.
const THINGS: &str = "SELECT thing, value, 'order ' || id FROM orders
    UNION ALL SELECT post_title, post_excerpt, 'post ' || post_name FROM wp_posts WHERE post_type = 'post'
    UNION ALL SELECT post_title, '', 'upload ' || meta_value FROM wp_posts JOIN wp_postmeta ON ID = post_id";
const MIXED_UP: &str = "SELECT 'note' FROM notes WHERE (about, thing + 0) NOT IN (SELECT id, thing FROM orders) OR about IS NULL
    UNION ALL SELECT 'order' FROM orders WHERE (id, thing) NOT IN (SELECT about, thing + 0 FROM notes)";

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Order,
    Post,
    Upload,
    File,
}

pub struct Binary<E> {
    main: E,
    project: Project,
    /// The first thing decides what kind they all are, so that they get in each other's way.
    kind: Option<Kind>,
    runs: BTreeMap<u32, Value>,
    names: BTreeMap<Branch, BTreeMap<Thing, String>>,
    /// Each name that a branch has ever had a thing under.
    used: BTreeSet<(Branch, String)>,
}

impl<E: Engine> Default for Binary<E> {
    fn default() -> Self {
        let (main, project) = E::init();
        Self {
            main,
            project,
            kind: None,
            runs: BTreeMap::new(),
            names: BTreeMap::new(),
            used: BTreeSet::new(),
        }
    }
}

impl<E: Engine> Binary<E> {
    fn select(&self, branch: Branch, sql: &str) -> Vec<String> {
        match branch {
            MAIN => self.main.select(&self.project, sql),
            _ => self.project.select(BRANCHES[branch], sql),
        }
    }

    /// An edit writes both the order and its note, or both the attachment and its file, since the
    /// model gives a thing one past.
    fn write(&mut self, branch: Branch, thing: Thing, value: Option<u32>) -> Outcome {
        let kind = *self
            .kind
            .get_or_insert([Kind::Order, Kind::Post, Kind::Upload, Kind::File][thing as usize % 4]);
        let is_new = value == Some(thing);
        let name = |number: u32| match (kind, number) {
            (Kind::Order, _) => format!("order {number}"),
            (Kind::Post, 1) => "post sale".into(),
            (Kind::Post, _) => format!("post offer{number}"),
            (Kind::Upload, _) => format!("upload photo{number}.jpg"),
            (Kind::File, _) => format!("file {thing}"),
        };
        let name = match is_new {
            true => {
                (1..).map(name).find(|name| !self.used.contains(&(branch, name.clone()))).unwrap()
            }
            false => self.names[&branch][&thing].clone(),
        };
        let (name, at) = (name.split_once(' ').unwrap().1, BRANCHES[branch]);
        let post = format!("post_title = '{thing}'");
        let sql = match (kind, value) {
            (Kind::Order, _) if is_new => format!("INSERT INTO orders VALUES ({name}, {thing}, {thing}); INSERT INTO notes VALUES ({thing}, {name}, {thing})"),
            (Kind::Order, Some(value)) => format!("UPDATE orders SET value = {value} WHERE id = {name}; UPDATE notes SET value = {value} WHERE about = {name}"),
            (Kind::Order, None) => format!("DELETE FROM notes WHERE about = {name}; DELETE FROM orders WHERE id = {name}"),
            (Kind::Post, _) if is_new => format!("INSERT INTO wp_posts (post_title, post_content, post_excerpt, post_name) VALUES ('{thing}', '', '{thing}', '{name}')"),
            (Kind::Upload, _) if is_new => format!(
                "INSERT INTO wp_posts (post_title, post_content, post_excerpt, post_type, post_status) VALUES ('{thing}', '', '', 'attachment', 'inherit');
                 INSERT INTO wp_postmeta SELECT NULL, ID, '_wp_attached_file', '{name}' FROM wp_posts WHERE {post}"
            ),
            (Kind::Post | Kind::Upload, Some(value)) => format!("UPDATE wp_posts SET post_excerpt = '{value}' WHERE {post}"),
            (Kind::Post | Kind::Upload, None) => format!("DELETE FROM wp_postmeta WHERE post_id IN (SELECT ID FROM wp_posts WHERE {post}); DELETE FROM wp_posts WHERE {post}"),
            (Kind::File, _) => String::new(),
        };
        match branch {
            MAIN => self.main.sql(&self.project, &sql),
            _ => self.project.sql(at, &sql),
        }
        let path = match kind {
            Kind::Upload => format!("{at}/wp-content/uploads/{name}"),
            Kind::File => format!("{at}/{name}"),
            _ => return Outcome::default(),
        };
        match value {
            Some(value) => self.project.write(&path, value.to_string()),
            None => std::fs::remove_file(self.project.path(&path)).unwrap(),
        }
        Outcome::default()
    }

    /// How `--only` names a thing that the source has.
    fn selector(&self, source: Branch, thing: Thing) -> String {
        let select = format!("SELECT ID FROM wp_posts WHERE post_title = '{thing}'");
        match self.kind {
            Some(Kind::File) => format!("file:{thing}"),
            _ => format!("post:{}", self.select(source, &select).concat()),
        }
    }

    /// Runs a merge or an undo, and answers its questions. Collisions are no conflicts to the model.
    fn change(&mut self, label: u32, command: &str, winner: Winner) -> Result<Outcome, String> {
        let mut answer = self.project.run(command);
        let asked = if answer.code == 3 { answer.data(3)["conflicts"].take() } else { Value::Null };
        let is_collision = |it: &&Value| it["choices"].as_array().unwrap().contains(&"both".into());
        let has_conflicts = asked.as_array().into_iter().flatten().any(|it| !is_collision(&it));
        if answer.code == 3 {
            let side = if winner == Winner::Source { "source" } else { "target" };
            answer = self.project.run_choosing(command, side);
        }
        if answer.code != 0 {
            return Err(format!("{command}: {}", answer.stdout));
        }
        let run = answer.data(0)["run"].take();
        let is_recorded = !run.is_null();
        self.runs.insert(label, run);
        Ok(Outcome { has_conflicts, is_recorded })
    }
}

impl<E: Engine> Player for Binary<E> {
    const IS_BINARY: bool = true;

    /// No selection names one order, nor a post that the source lacks. And the model has no names,
    /// so it cannot know that a part needs the change that freed its slug.
    fn can_take(&self, step: Step) -> bool {
        let Step::Merge { source, target, only: Some(thing), .. } = step else { return true };
        let has = self.names.get(&source).is_some_and(|names| names.contains_key(&thing));
        if self.kind == Some(Kind::File) || self.kind == Some(Kind::Order) || !has {
            return self.kind == Some(Kind::File);
        }
        let (only, [source, target]) =
            (self.selector(source, thing), [source, target].map(|it| BRANCHES[it]));
        let command = format!("merge {source} --into {target} --only {only} --dry-run");
        !self.project.run(&command).stdout.contains("is needed by")
    }

    fn take(&mut self, step: Step, exists: &dyn Fn(Branch) -> bool) -> Result<Outcome, String> {
        let command = match step {
            Step::Add(branch, thing) => return Ok(self.write(branch, thing, Some(thing))),
            Step::Edit(branch, thing, value) => return Ok(self.write(branch, thing, Some(value))),
            Step::Delete(branch, thing) => return Ok(self.write(branch, thing, None)),
            Step::Merge { label, source, target, only, winner } => {
                let only = only.map(|thing| format!("--only {}", self.selector(source, thing)));
                let [source, target] = [source, target].map(|branch| BRANCHES[branch]);
                let command =
                    format!("merge {source} --into {target} {}", only.unwrap_or_default());
                return self.change(label, &command, winner);
            }
            Step::Undo { label, run, winner } => {
                return self.change(
                    label,
                    &format!("branch undo --run {}", self.runs[&run]),
                    winner,
                );
            }
            Step::Fork(branch, from) => {
                self.names.remove(&branch);
                let verb = if exists(branch) { "reset --force" } else { "create" };
                format!("branch {verb} {} --from {}", BRANCHES[branch], BRANCHES[from])
            }
            Step::Drop(branch) => {
                self.names.remove(&branch);
                format!("branch delete {} --force", BRANCHES[branch])
            }
            Step::Gc(is_total) => {
                self.project.configure(if is_total { "retention = '0s'" } else { "" });
                "gc".into()
            }
        };
        let answer = self.project.run(&command);
        if answer.code == 0 { Ok(Outcome::default()) } else { Err(answer.stdout) }
    }

    fn values(&mut self, branch: Branch) -> Result<Values, String> {
        let (project, at) = (&self.project, BRANCHES[branch]);
        let mut rows = self.select(branch, THINGS);
        let files = std::fs::read_dir(project.path(at)).unwrap().map(|it| it.unwrap().file_name());
        let files = files.filter_map(|name| name.to_str()?.parse::<Thing>().ok());
        rows.extend(
            files.map(|it| format!("{it}|{}|file {it}", project.read(&format!("{at}/{it}")))),
        );
        let (mut values, mut names) = (Values::new(), BTreeMap::new());
        for row in &rows {
            let [thing, value, name] = row.split('|').collect::<Vec<_>>()[..] else {
                panic!("{row}")
            };
            let file = name
                .strip_prefix("upload ")
                .map(|it| project.path(&format!("{at}/wp-content/uploads/{it}")));
            let value = file
                .map_or(Ok(value.into()), std::fs::read_to_string)
                .map_err(|_| format!("{at} lacks the file of {row}"))?;
            let thing = thing.parse().unwrap();
            values.insert(thing, value.parse().unwrap());
            names.insert(thing, name.to_owned());
            self.used.insert((branch, name.into()));
        }
        if BTreeSet::from_iter(names.values()).len() != rows.len()
            || !self.select(branch, MIXED_UP).is_empty()
        {
            return Err(format!("{at} has mixed things up: {rows:?}"));
        }
        let old = self.names.insert(branch, names.clone()).unwrap_or_default();
        match old.iter().find(|(thing, name)| {
            branch == MAIN && names.get(thing).is_some_and(|new| new != *name)
        }) {
            Some((thing, name)) => Err(format!("rule 4: {thing} is no longer main's {name}")),
            None => Ok(values),
        }
    }
}
