//! A partial merge ships things without their past. This puts that past back into a base.
//!
//! If a post reached one side in a part and the other side in a whole merge, the graph shows no
//! ancestor that has it. It would then look new, and come back to a side that had deleted it.

use super::base::History;
use super::graph::Id;
use super::sites::{Base, Sites, Spot};
use super::trail::{Fate, Renamed};
use crate::Result;
use crate::plan::{Place, Side, Sides};

impl<S: Sites> History<S> {
    /// Adds to the base the things that one side got in a part, and the other from the same origin.
    pub(super) fn add_shipped(&self, base: &mut Base<S::State>, heads: Sides<&[Id]>) -> Result<()> {
        let mut parts = self.ancestry.parts().peekable();
        let Some(seen) = parts.peek().map(|_| heads.map(|it| self.ancestry.ancestors(it))) else {
            return Ok(());
        };
        for (part, whole) in parts {
            let has =
                |side: Side| seen[side].contains(&part) && !seen[side.other()].contains(&part);
            let Some(side) = Side::BOTH.into_iter().find(|side| has(*side)) else { continue };
            let more = [heads[side], &[whole]].concat();
            let wider = Sides::seen_from(side, &more[..], heads[side.other()]);
            if self.ancestry.nearest_common(wider.source, wider.target) == base.ancestors {
                continue;
            }
            let (wider, _) = self.common(wider)?;
            let places = self.sites.changes(&base.state, &wider.state)?;
            let places = Vec::from_iter(&places);
            let known = self.sites.digests(&base.state, &places)?;
            let shipped = self.sites.digests(&self.sites.stored(part)?.state, &places)?;
            let (names, mut spots) = (self.locate(part, heads[side], &places)?, Vec::new());
            for (nth, place) in places.into_iter().enumerate() {
                let is_renamed =
                    |it: &Renamed| place.thing().as_ref() == Some(&it.base) && it.is_moved();
                let is_plain = names[nth].0 == *place && !wider.earlier.iter().any(is_renamed);
                if known[nth].is_none() && shipped[nth].is_some() && is_plain {
                    spots.push(Spot {
                        base: place.clone(),
                        from: place.clone(),
                        to: place.clone(),
                    });
                    let Some(name) = Place::thing(place) else { continue };
                    let is_lost = |it: &Renamed| it.base == name && it.on(side.other()).is_none();
                    let there =
                        Sides::seen_from(side, names[nth].1, !wider.earlier.iter().any(is_lost));
                    let fate = |side| {
                        if there[side] {
                            Fate::Called(name.clone())
                        } else {
                            Fate::Gone(name.clone())
                        }
                    };
                    base.earlier.push(Renamed { sides: Side::BOTH.map(fate), base: name.clone() });
                }
            }
            let old = base.state.clone();
            base.disputed.extend(self.sites.replay(
                &mut base.state,
                [&old, &wider.state],
                &spots,
            )?);
        }
        Ok(())
    }
}
