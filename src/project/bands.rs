//! Ranges of IDs, so that rows made on different branches never share one.
//!
//! SQLite hands out IDs above the highest that a table has ever held. So a branch that receives
//! rows from above its own band would go on into another's, and must move to a fresh one. Each such
//! move of `main` skips its own room, which is why that is kept small:
//!
//! ```text
//! used IDs | room for main | band of a | band of b |   free   | spare of a | spare of b |
//! ```
//!
//! A wide band costs nothing until `main` has to pass it. So when `a` is merged, `main` goes on right
//! after the rows that `a` made, and `a` moves aside to a narrow band:
//!
//! ```text
//! used IDs                  | room for main | a | free | band of b |
//! ```
//!
//! A band that nobody has any more is free again, as far as it is above every ID that was merged.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use super::{Band, Branch, MAIN, Project, Record, Span};
use crate::Result;

/// JavaScript, and so the block editor, rounds integers above this.
const CEILING: i64 = 1 << 53;
/// A young table's growth is not known yet. Below half this ID, main has half of what is left below it.
const YOUNG: i64 = 20_000;
/// Main's least room. With a merged branch's band, it is about the most with which 50 merges end
/// below 100,000.
const LEAST_ROOM: i64 = 1650;
/// The first two open branches get this part of the largest band, and each further one half as much.
/// A merged branch gets this part of the smallest.
const BAND_PARTS: i64 = 8;
/// Main has room for this many times its recent growth.
const MARGIN: i64 = 4;
/// A band takes at most this part of the IDs that the column's type has left.
const SHARES: i64 = 64;
/// Another branch's counters only help to place a band, and are not worth waiting for.
const PEEK_TIMEOUT: Duration = Duration::from_millis(100);

type ByTable<T> = BTreeMap<String, T>;

/// What the other branches have of one table.
#[derive(Clone, Debug, Default)]
pub struct Neighbours {
    bands: Vec<Band>,
    /// For each branch that has left its bands: from the end of the last one, to its counter.
    strays: Vec<Span>,
    /// Main's counter, and the end of its band.
    main: Option<(i64, i64)>,
    /// By branch.
    counters: BTreeMap<String, i64>,
    /// The branch that is being merged has made rows since it was captured.
    is_source_writing: bool,
}

/// The bands of one branch, and all that new ones depend on. Maps are by table name in lower case.
#[derive(Clone, Debug, Default)]
pub struct Bands {
    /// The size of the largest band.
    pub size: i64,
    /// The size of the smallest, if they differ.
    pub min_size: Option<i64>,
    pub is_main: bool,
    /// No ID up to this one is handed out again.
    pub tops: ByTable<i64>,
    pub own: ByTable<Band>,
    /// The branch's counters in its last snapshot.
    pub recorded: ByTable<i64>,
    /// How many IDs main has used of late.
    pub growth: ByTable<i64>,
    /// The highest ID that the type of the key is meant to hold, where that is narrow.
    pub ceilings: ByTable<i64>,
    pub neighbours: Arc<ByTable<Neighbours>>,
}

/// Tables that are to share a band.
pub struct Claim<'a> {
    pub tables: &'a [&'a str],
    /// The highest ID that any of them has held.
    pub highest: i64,
}

impl Claim<'_> {
    fn most(&self, of: &ByTable<i64>) -> i64 {
        self.tables.iter().filter_map(|table| of.get(*table)).max().copied().unwrap_or(0)
    }
}

impl Bands {
    /// The bands of the branch `name`, as the records of `branches` have them.
    pub fn among(branches: &[Branch], name: &str) -> Self {
        let (mut bands, mut neighbours) = (Self::default(), ByTable::<Neighbours>::new());
        for branch in branches {
            if branch.name == MAIN {
                bands.growth = branch.growth.iter().flat_map(|it| it.ids.clone()).collect();
            }
            if branch.name == name {
                bands.own.clone_from(&branch.bands);
                continue;
            }
            for (table, band) in &branch.bands {
                neighbours.entry(table.clone()).or_default().bands.push(*band);
            }
        }
        Self { is_main: name == MAIN, neighbours: Arc::new(neighbours), ..bands }
    }

    /// Notes where a branch really is. It may have outgrown or lost its band.
    pub fn note_counters(&mut self, branch: &Branch, counters: ByTable<i64>) {
        let neighbours = Arc::make_mut(&mut self.neighbours);
        for (table, counter) in counters {
            let band = branch.bands.get(&table);
            let neighbours = neighbours.entry(table).or_default();
            neighbours.counters.insert(branch.name.clone(), counter);
            if branch.name == MAIN {
                neighbours.main = Some((counter, band.map_or(0, |band| band.end)));
            } else if !band.is_some_and(|band| band.holds(counter)) {
                let ends = band.into_iter().flat_map(Band::spans).map(|span| span.end);
                let start = ends.filter(|end| *end <= counter).max().unwrap_or(counter);
                neighbours.strays.push(Span { start, end: counter });
            }
        }
    }

    /// Notes the counters that were `captured` of a branch before [`Self::note_counters`] read them.
    /// One that writes even as it is merged is kept as far from new bands as the largest band would.
    pub fn note_pace(&mut self, branch: &Branch, captured: &ByTable<i64>) {
        for (table, neighbours) in Arc::make_mut(&mut self.neighbours) {
            let [now, then] = [neighbours.counters.get(&branch.name), captured.get(table)];
            if let Some(band) = branch.bands.get(table).filter(|_| then.is_some() && now > then) {
                neighbours.is_source_writing = true;
                neighbours.strays.push(Span { start: band.end, end: band.end + self.size / 2 });
            }
        }
    }

    fn others(&self, table: &str) -> impl Iterator<Item = &Band> {
        self.neighbours.get(table).into_iter().flat_map(|neighbours| &neighbours.bands)
    }

    /// Whether the table's next ID may be one that another branch uses. Main may outgrow its band.
    pub fn is_stray(&self, table: &str, counter: i64) -> bool {
        match self.own.get(table) {
            Some(band) if !self.is_main || counter < band.end => !band.holds(counter),
            _ => self.others(table).any(|band| band.holds(counter)),
        }
    }

    /// Whether the table must move, though it got no rows from elsewhere.
    pub fn is_at_risk(&self, table: &str, counter: i64) -> bool {
        let ahead = self.growth.get(table).map_or(0, |ids| (*ids).min(self.size / MARGIN));
        let is_close = |band: &Band| (0..ahead).contains(&band.start.saturating_sub(counter));
        self.is_stray(table, counter)
            || self.recorded.get(table).is_some_and(|recorded| counter < *recorded)
            || self.is_main && self.others(table).any(is_close)
    }

    /// Keeps the IDs up to `id` from being handed out again.
    pub fn spend(&mut self, table: &str, id: i64) {
        // Above the ceiling there are no bands, and one such row must not end them for all branches.
        if id > 0 && id < CEILING {
            let top = self.tops.entry(table.into()).or_default();
            *top = id.max(*top);
        }
    }

    /// SQLite does not enforce a type, so IDs may be beyond it already.
    fn ceiling(&self, claim: &Claim<'_>) -> i64 {
        let ceilings = claim.tables.iter().filter_map(|table| self.ceilings.get(*table).copied());
        ceilings.filter(|ceiling| claim.highest < *ceiling).fold(CEILING, i64::min)
    }

    fn least(&self) -> i64 {
        self.min_size.unwrap_or(self.size).min(self.size)
    }

    /// The size of a band at `start` for a table that is expected to need `wanted` IDs.
    fn size_at(&self, claim: &Claim<'_>, start: i64, wanted: i64) -> i64 {
        let size = wanted.clamp(self.least(), self.size);
        size.min(self.ceiling(claim).saturating_sub(start) / SHARES).max(1)
    }

    fn room_for_main(&self, claim: &Claim<'_>, counter: i64) -> i64 {
        let while_young = if counter < YOUNG / 2 { (YOUNG - counter.max(0)) / 2 } else { 0 };
        let by_growth = claim.most(&self.growth).saturating_mul(MARGIN);
        self.size_at(claim, counter, by_growth.max(while_young).max(LEAST_ROOM))
    }

    /// The lowest free span above `floor`, of the size that `size` gives for its start.
    fn find(&self, claim: &Claim<'_>, floor: i64, size: impl Fn(i64) -> i64) -> Option<Span> {
        let mut taken = Vec::new();
        for table in claim.tables {
            taken.extend(self.others(table).chain(self.own.get(*table)).flat_map(Band::spans));
            let strays = self.neighbours.get(*table).into_iter().flat_map(|it| &it.strays);
            taken.extend(strays.map(|&Span { start, end }| {
                let room = self.size_at(claim, end, end.saturating_sub(start));
                Span { start, end: end.saturating_add(room) }
            }));
        }
        taken.sort_by_key(|span| span.start);
        let mut start = floor;
        for span in taken {
            if span.start < start.checked_add(size(start))? {
                start = start.max(span.end);
            }
        }
        let end = start.checked_add(size(start)).filter(|end| *end <= self.ceiling(claim))?;
        Some(Span { start, end })
    }

    /// Where a span may start that is not for main: above every used ID, and main's room.
    fn floor(&self, claim: &Claim<'_>, main: i64) -> Option<i64> {
        let known = claim.tables.iter().filter_map(|table| self.neighbours.get(*table)?.main);
        let (counter, end) = known.fold((main, 0), |a, b| (a.0.max(b.0), a.1.max(b.1)));
        let room = self.room_for_main(claim, counter);
        // Rounded, so that a few more rows on main change no plan.
        let step = 10i64.pow(room.ilog10().saturating_sub(1));
        let above_main = counter.checked_add(room + step - 1)? / step * step;
        Some(above_main.max(end).max(claim.highest).max(claim.most(&self.tops)))
    }

    /// Moves the tables to one fresh band. `None` if their IDs are already too high for that.
    pub fn claim(&mut self, claim: &Claim<'_>) -> Option<Band> {
        let spent = claim.highest.max(claim.most(&self.recorded));
        claim.tables.iter().for_each(|table| self.spend(table, spent));
        let band = if self.is_main {
            let floor = claim.highest.max(claim.most(&self.tops));
            let Span { start, end } =
                self.find(claim, floor, |at| self.room_for_main(claim, at))?;
            Band { start, end, spare: None }
        } else {
            self.band_for_a_branch(claim)?
        };
        self.own.extend(claim.tables.iter().map(|table| ((*table).into(), band)));
        Some(band)
    }

    fn band_for_a_branch(&self, claim: &Claim<'_>) -> Option<Band> {
        // Whoever has the table without a band, as main at first, goes on from its highest ID.
        let is_known =
            |table: &&str| self.neighbours.get(*table).is_some_and(|it| it.main.is_some());
        let main = if claim.tables.iter().all(is_known) { 0 } else { claim.highest };
        let floor = self.floor(claim, main)?;
        let open = |table: &&str| self.others(table).filter(|band| band.end > floor).count();
        let halvings = claim.tables.iter().map(open).max().unwrap_or(0).saturating_sub(1).min(62);
        let wanted = claim.most(&self.growth).max((self.size / BAND_PARTS) >> halvings);
        self.with_spare(claim, self.find(claim, floor, |at| self.size_at(claim, at, wanted)))
    }

    fn with_spare(&self, claim: &Claim<'_>, span: Option<Span>) -> Option<Band> {
        let Span { start, end } = span?;
        // Far enough that the branch is usually gone, or has moved, before main has to skip it.
        let left = self.ceiling(claim) - end;
        let distance = (2 * self.size).max(20 * self.room_for_main(claim, end.max(YOUNG)));
        let size = (5 * self.size / 2).min(left / (SHARES / 4));
        let spare = self.find(claim, end + distance.min(left / 4), |_| size).filter(|_| size > 0);
        Some(Band { start, end, spare })
    }

    /// Frees the rest of each band of `source` in which it has made rows above this branch's `own`
    /// counter, so that a merge need not skip it. Returns the bands that `source` must move to.
    pub fn move_aside(
        &mut self,
        source: &Branch,
        captured: &ByTable<i64>,
        own: &ByTable<i64>,
        twin: &dyn Fn(&str) -> Option<String>,
    ) -> ByTable<Band> {
        let mut moves = ByTable::new();
        for (table, old) in source.bands.iter().filter(|_| source.name != MAIN) {
            let twin = twin(table).filter(|twin| source.bands.get(twin) == Some(old));
            let tables = Vec::from_iter([table].into_iter().chain(&twin).map(String::as_str));
            let highest = Claim { tables: &tables, highest: 0 }.most(captured);
            let claim = Claim { tables: &tables, highest };
            let can_move = |table: &&str| {
                let is_writing = self.neighbours.get(*table).is_some_and(|it| it.is_source_writing);
                captured.contains_key(*table) && !moves.contains_key(*table) && !is_writing
            };
            if highest <= old.start.max(claim.most(own)) || !tables.iter().all(can_move) {
                continue;
            }
            let mut moved = self.clone();
            moved.replace_neighbour(&claim, old, None);
            let [least, most] = [self.least(), self.size].map(|it| (it / BAND_PARTS).max(1));
            let size = highest.saturating_sub(old.start).clamp(least, most);
            let floor = moved.floor(&claim, if self.is_main { highest } else { 0 });
            let span = floor.and_then(|floor| moved.find(&claim, floor, |_| size));
            if let Some(new) = moved.with_spare(&claim, span).filter(|_| self.least() < self.size) {
                self.replace_neighbour(&claim, old, Some(new));
                tables.iter().for_each(|table| self.spend(table, highest));
                moves.extend(tables.iter().map(|table| ((*table).into(), new)));
            }
        }
        moves
    }

    fn replace_neighbour(&mut self, claim: &Claim<'_>, old: &Band, new: Option<Band>) {
        for table in claim.tables {
            let neighbours =
                Arc::make_mut(&mut self.neighbours).entry((*table).into()).or_default();
            neighbours.bands.retain(|band| band != old);
            neighbours.bands.extend(new);
            neighbours.strays.retain(|span| span.end != claim.highest);
        }
    }

    /// IDs that no branch has or will hand out.
    pub fn reserve(&mut self, claim: &Claim<'_>) -> Option<Span> {
        let floor = self.floor(claim, claim.highest)?;
        let span = self.find(claim, floor, |at| self.size_at(claim, at, 0))?;
        claim.tables.iter().for_each(|table| self.spend(table, span.end));
        Some(span)
    }

    /// For a copy whose new rows are to be merged into this branch while that goes on writing.
    #[must_use]
    pub fn for_a_copy(&self) -> Self {
        Self { is_main: false, ..self.clone() }
    }
}

impl Project {
    /// For a run that writes the branch `name`. `earlier` are runs that the metadata does not have yet.
    pub fn bands(&self, name: &str, earlier: &[Record]) -> Result<Bands> {
        let (metadata, config) = (self.metadata()?, &self.config);
        let mut branches = metadata.branches()?;
        let born =
            earlier.iter().flat_map(|record| &record.branches).filter(|it| it.before.is_none());
        branches.extend(born.filter_map(|change| change.after.clone()));
        let mut bands = Bands {
            size: config.band_size,
            min_size: Some(config.min_band_size),
            tops: metadata.band_tops()?,
            ..Bands::among(&branches, name)
        };
        for (table, top) in earlier.iter().flat_map(|record| &record.band_tops) {
            bands.spend(table, *top);
        }
        for branch in branches.iter().filter(|branch| branch.name != name) {
            let live = self.live_database_within(&branch.name, PEEK_TIMEOUT);
            let counters = match live.and_then(|live| live.counters()) {
                Err(_) if branch.name == MAIN => {
                    self.stored_database(&metadata.snapshot(branch.head)?)?.counters()?
                }
                counters => counters.unwrap_or_default(),
            };
            bands.note_counters(branch, counters);
        }
        Ok(bands)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn branch(name: &str, band: Option<Band>) -> Branch {
        Branch {
            name: name.into(),
            head: 0,
            parent: None,
            created_at: jiff::Timestamp::UNIX_EPOCH,
            witness: None,
            bands: band.map(|band| ("t".into(), band)).into_iter().collect(),
            token: None,
            file: None,
            growth: None,
            without_personal_data: false,
        }
    }

    /// Each of `others` has a band or none, and a counter.
    fn bands(name: &str, others: &[(&str, Option<Band>, i64)]) -> Bands {
        let branches: Vec<_> = others.iter().map(|(name, band, _)| branch(name, *band)).collect();
        let mut bands =
            Bands { size: 100_000, min_size: Some(750), ..Bands::among(&branches, name) };
        for (branch, (.., counter)) in branches.iter().zip(others) {
            bands.note_counters(branch, [("t".into(), *counter)].into());
        }
        bands
    }

    fn claim(bands: &mut Bands, highest: i64, ceiling: Option<i64>) -> Option<Band> {
        bands.ceilings.extend(ceiling.map(|ceiling| ("t".into(), ceiling)));
        bands.claim(&Claim { tables: &["t"], highest })
    }

    fn band(start: i64, end: i64, spare: i64) -> Option<Band> {
        Some(Band {
            start,
            end,
            spare: (spare > 0).then_some(Span { start: spare, end: spare + 250_000 }),
        })
    }

    #[test]
    fn a_band_takes_the_lowest_free_place_above_mains_room() {
        let main = (MAIN, None, 30_000);
        let first = claim(&mut bands("a", &[main]), 30_000, None);
        assert_eq!(first, band(31_700, 44_200, 244_200));
        let second = claim(&mut bands("b", &[main, ("a", first, 31_700)]), 30_000, None);
        assert_eq!(second, band(44_200, 56_700, 494_200));
        assert_eq!(claim(&mut bands("c", &[main, ("b", second, 44_200)]), 30_000, None), first);
        let others = [main, ("a", first, 31_701), ("b", second, 44_200)];
        assert_eq!(claim(&mut bands("c", &others), 30_000, None), band(56_700, 62_950, 744_200));
        assert_eq!(claim(&mut bands(MAIN, &others[1..]), 31_701, None), band(56_700, 58_350, 0));
    }

    #[test]
    fn a_branch_that_outgrew_its_band_gets_as_much_room_again() {
        let others = [(MAIN, None, 30_000), ("a", band(30_750, 31_500, 231_500), 41_500)];
        assert_eq!(claim(&mut bands("b", &others), 30_000, None), band(51_500, 64_000, 481_500));
    }

    #[test]
    fn main_goes_on_after_a_merged_branchs_rows_unless_that_is_still_writing() {
        let own = band(31_700, 44_200, 244_200);
        for (captured, start, moved) in
            [(31_710, 31_710, band(33_400, 33_493, 233_493)), (31_709, 144_200, None)]
        {
            let (mut bands, source) = (bands(MAIN, &[("a", own, 31_710)]), branch("a", own));
            let counters = [("t".into(), captured)].into();
            bands.note_pace(&source, &counters);
            let moves = bands.move_aside(&source, &counters, &ByTable::new(), &|_| None);
            assert_eq!(moves.get("t").copied(), moved);
            assert_eq!(claim(&mut bands, captured, None), band(start, start + 1650, 0));
        }
    }

    #[test]
    fn growth_widens_bands_and_a_type_narrows_them() {
        let mut busy = bands("a", &[(MAIN, None, 30_000)]);
        busy.growth.insert("t".into(), 15_000);
        assert_eq!(claim(&mut busy, 30_000, None), band(90_000, 105_000, 1_305_000));
        let small = claim(&mut bands("a", &[(MAIN, None, 3)]), 3, Some(255));
        assert_eq!(
            small,
            Some(Band { start: 6, end: 9, spare: Some(Span { start: 70, end: 85 }) })
        );
    }

    #[test]
    fn there_is_no_band_above_the_ceiling() {
        for highest in [CEILING, i64::MAX] {
            assert_eq!(claim(&mut bands("a", &[]), highest, None), None);
            assert_eq!(claim(&mut bands(MAIN, &[]), highest, None), None);
        }
    }
}
