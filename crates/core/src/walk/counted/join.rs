//! Closes the seam between the covered part and a page, and repairs it when the list has shifted.

use super::{
    Aim, Counted,
    grid::{Place, Unit},
    seam::{Likeness, Overlap, Print},
    search::Search,
};
use crate::{
    Error,
    walk::context::{Context, Fetched, Proof, Stop, is_round},
};

/// So many of the list's first records are kept, to recognise its start.
const HEAD: usize = 16;
/// After so many leads that got nowhere, or returns to the start, a seam is left open for a further sweep.
const MOST_FUTILE: u32 = 100;
const MOST_RELAPSES: u32 = 4;

pub(super) const UNSTABLE: &str =
    "the order is unstable: records change places between replies; sorting by a unique field would prove the result";

pub enum Joined {
    /// The page continues the covered part, and was admitted.
    Onward,
    /// It lies within the covered part. `settled`: it ends where that ends, and nothing was inserted before it.
    Within {
        settled: bool,
    },
    Not,
}

fn prints(fetched: &Fetched) -> Vec<Print> {
    fetched.rows().iter().map(Print::of).collect()
}

/// How records are recognised, whether or not they have changed.
fn sameness(cx: &Context) -> Likeness {
    if cx.keyed() { Likeness::Key } else { Likeness::Content }
}

impl Counted {
    pub(super) fn join(
        &mut self,
        place: Place,
        fetched: &Fetched,
        lead: bool,
        cx: &mut Context,
    ) -> Result<Joined, Error> {
        let (page, keyed) = (prints(fetched), cx.keyed());
        if self.pages == 0 && place.start == 0 {
            self.remember_head(fetched);
            return self.leap(place, fetched, 0, cx);
        }
        let expected = self.frontier.saturating_sub(place.start) as usize;
        #[cfg(feature = "sabotage")]
        if cx.admission.trusts_seams && page.len() > expected {
            return self.leap(place, fetched, expected, cx);
        }
        // With no key, what a page shares with one that it was not meant to overlap may only look alike.
        let is_apart = !keyed && expected == 0 && cx.tally.shifted == 0 && matches!(self.aim, Aim::Onward);
        let overlap =
            if cx.lessons.unstable || is_apart { None } else { self.evidence(place, fetched, &page, expected, cx)? };
        cx.lessons.unstable |= overlap.as_ref().is_some_and(|overlap| overlap.shuffled);
        if cx.lessons.unstable {
            cx.tally.weaken(Proof::Open, UNSTABLE);
            // Anchors mean nothing now. A wide overlap catches most of what changes places, and sweeps the rest.
            return match place.start + fetched.len() > self.frontier {
                _ if place.start > self.frontier && !lead => Ok(Joined::Not),
                true => self.leap(place, fetched, expected, cx),
                false => cx
                    .admit(fetched, fetched.rows().iter().filter(|_| keyed), self.pass)
                    .map(|_| Joined::Within { settled: true }),
            };
        }
        let Some(overlap) = overlap else { return Ok(Joined::Not) };
        if overlap.ambiguous {
            cx.tally.weaken(
                Proof::Word,
                "records have no key and many are alike, so seams cannot be proved; a `key` would prove the result",
            );
        }

        let trail_left = self.trail.len() - 1 - overlap.last.1;
        let beyond = &overlap.unmatched[overlap.unmatched.partition_point(|&at| at <= overlap.last.0)..];
        // If the trail goes on past the anchors, its end is gone, or else this page is an older view.
        let onward = !beyond.is_empty() && (lead || trail_left == 0 || (keyed && beyond.len() >= trail_left));
        // Without a key, a stranger among known records may be one of them that has changed.
        let rows = match keyed {
            true => (0..overlap.first.0).chain(overlap.unmatched.iter().copied()),
            false => (0..0).chain(beyond[..if onward { beyond.len() } else { 0 }].iter().copied()),
        };
        self.records += cx.admit(fetched, rows.map(|at| &fetched.rows()[at]), self.pass)?.firsts;
        let trail_end = place.start + (overlap.last.0 + 1 + trail_left) as u64;
        if onward || lead {
            self.note_shift(trail_end as i64 - self.frontier as i64, cx);
        }
        let settled = trail_left == 0 && trail_end <= self.frontier;
        if onward && (cx.keyed() || trail_left == 0) {
            self.trail.continue_with(&page, &overlap);
        } else if onward {
            self.trail.extend(beyond.iter().map(|&at| page[at]));
        }
        if onward {
            self.frontier = place.start + fetched.len();
            cx.lessons.has_overlapped |= place.start > 0;
            return Ok(Joined::Onward);
        }
        if lead {
            self.frontier = trail_end;
        }
        Ok(Joined::Within { settled })
    }

    /// The overlap, if it is enough to rule out that its records merely moved here.
    fn evidence(
        &self,
        place: Place,
        fetched: &Fetched,
        page: &[Print],
        expected: usize,
        cx: &mut Context,
    ) -> Result<Option<Overlap>, Error> {
        let strict = if cx.keyed() { Likeness::Unchanged } else { Likeness::Content };
        let loose = (cx.keyed() && cx.lessons.volatile).then_some(Likeness::Key);
        for likeness in std::iter::once(strict).chain(loose) {
            let Some(overlap) = self.trail.overlap(page, expected, likeness) else { continue };
            let wanted = match likeness {
                Likeness::Key => 3,
                _ if overlap.exact && cx.tally.shifted == 0 => 1,
                _ => 2,
            };
            let possible = (self.full(cx) as usize * 3 / 4).min(self.trail.len()).max(1);
            let possible =
                if overlap.exact && self.grid.unit == Unit::SizedPages { possible.min(expected) } else { possible };
            // Unseen records ahead of the anchors are what a page looks like when the anchors moved into it.
            let mut strangers = 0;
            for row in &fetched.rows()[..overlap.first.0] {
                strangers += usize::from(!overlap.shuffled && !cx.seen(fetched, row)?);
            }
            let from_start = place.start == 0 && cx.keyed();
            if from_start || overlap.anchors >= wanted.min(possible) + 3 * strangers {
                return Ok(Some(overlap));
            }
        }
        Ok(None)
    }

    fn note_shift(&mut self, shift: i64, cx: &mut Context) {
        // A page that is older than the last shows the list as it was, and so undoes a shift that was counted.
        let is_older = self.joining < self.latest;
        self.latest = self.latest.max(self.joining);
        self.drift *= 0.97;
        if shift == 0 {
            return;
        }
        self.shifts = [self.shifts[1], shift];
        self.ending.stuck = 0;
        self.ending.horizon = self.ending.horizon.map(|horizon| horizon.saturating_add_signed(shift));
        self.ahead.note_shift();
        cx.tally.shifted += shift.unsigned_abs();
        // One large shift, as after a purge, says little about the next seam.
        self.drift = self.drift.max((-shift as f32).min(self.drift + 4.0));
        cx.findings.moved += u64::from(!is_older);
        cx.findings.recovered =
            cx.findings.recovered.saturating_add_signed(if is_older { -shift } else { (-shift).max(0) });
    }

    /// Takes a page on trust, from its record number `skip` on.
    pub(super) fn leap(
        &mut self,
        place: Place,
        fetched: &Fetched,
        skip: usize,
        cx: &mut Context,
    ) -> Result<Joined, Error> {
        let skip = if cx.keyed() { 0 } else { skip };
        self.records += cx.admit(fetched, fetched.rows().iter().skip(skip), self.pass)?.firsts;
        self.trail.restart(&prints(fetched));
        self.frontier = place.start + fetched.len();
        Ok(Joined::Onward)
    }

    /// Leaves the seam before this page open.
    pub(super) fn leap_over_seam(&mut self, place: Place, fetched: &Fetched, cx: &mut Context) -> Result<(), Error> {
        cx.tally.weaken(Proof::Open, "pages could not be joined, because the list shifts too fast or has no fixed order; a keyset or a sort by a unique field would prove the result");
        let before = (self.frontier, self.records);
        self.leap(place, fetched, self.frontier.saturating_sub(place.start) as usize, cx)?;
        self.aim = Aim::Onward;
        // The last page can fail to join too, and to take it for progress would be to ask for it for ever.
        match (self.frontier, self.records) == before && self.is_short(place, fetched, cx) {
            true => self.likely_end(place, fetched, false, cx),
            false => self.moved_on(place, fetched, cx),
        }
        Ok(())
    }

    /// A seam needs repair: overlap more, and run less far ahead.
    pub(super) fn shake(&mut self, cx: &mut Context) {
        cx.findings.repairs += 1;
        self.drift += 1.5;
        (self.ahead.shaken, self.ahead.calm) = (true, 0);
    }

    pub(super) fn is_hopeless(&self) -> bool {
        self.relapses > MOST_RELAPSES || self.futile > MOST_FUTILE >> self.seams_given_up.min(3)
    }

    /// A lead brought records, but none that joins the trail.
    pub(super) fn missed(&mut self, place: Place, fetched: &Fetched, cx: &mut Context) -> Result<(), Error> {
        if matches!(self.aim, Aim::Beyond(_) | Aim::Far(_)) {
            return self.found_beyond(place, fetched, cx);
        }
        if self.grid.unit == Unit::SizedPages && !cx.lessons.has_overlapped && self.futile > 6 {
            self.give_up_overlap(cx);
            return Ok(());
        }
        // Some positions lie on a border of every page size.
        let cannot_straddle = matches!(self.aim, Aim::Onward) && place.start == self.frontier && self.futile < 2;
        if self.is_hopeless() || cannot_straddle {
            self.seams_given_up += u32::from(!cannot_straddle);
            return self.leap_over_seam(place, fetched, cx);
        }
        let page = prints(fetched);
        let mut known = 0;
        for row in fetched.rows() {
            known += u64::from(cx.seen(fetched, row)?);
        }
        let trail_is_ahead = known * 2 > fetched.len() && self.trail.shares(&page, sameness(cx)) == 0;
        let given_up = matches!(&self.aim, Aim::Search(search) if search.given_up);
        if place.start == 0 && (given_up || !trail_is_ahead) {
            return self.back_at_start(place, fetched, known, cx);
        }
        self.search_on(place, trail_is_ahead, cx);
        Ok(())
    }

    pub(super) fn search_on(&mut self, place: Place, trail_is_ahead: bool, cx: &mut Context) {
        let full = self.full(cx);
        let mut search = match std::mem::take(&mut self.aim) {
            Aim::Search(search) => search,
            aim => {
                if !matches!(aim, Aim::Repair) {
                    self.shake(cx);
                }
                Search::new(full)
            }
        };
        search.missed(place.start, trail_is_ahead, full);
        self.aim = Aim::Search(search);
    }

    /// No anchor is left but the start of the list.
    fn back_at_start(&mut self, place: Place, fetched: &Fetched, known: u64, cx: &mut Context) -> Result<(), Error> {
        let page = prints(fetched);
        self.aim = Aim::Onward;
        if !cx.keyed() {
            // With no record recognised even here, content differs in every reply.
            cx.lessons.cannot_overlap |= known == 0 && !cx.lessons.has_overlapped;
            self.stop = Some(Stop::Lost("the list shifted, and its records have no key".into()));
            return Ok(());
        }
        // A record or two may just have been edited.
        let all_changed = self.head.shares(&page, Likeness::Key) * 2 > self.head.len()
            && self.head.shares(&page, Likeness::Unchanged) == 0;
        if all_changed && !cx.lessons.volatile {
            (cx.lessons.volatile, self.drift, self.ahead.shaken) = (true, 0.0, false);
            return Ok(());
        }
        // A list that drains as it is read has only new records at its start, and that is no setback.
        self.relapses += u32::from(known > 0);
        cx.tally.shifted += self.frontier;
        cx.findings.moved += 1;
        self.remember_head(fetched);
        self.ahead.slots.clear();
        self.leap(place, fetched, 0, cx)?;
        self.moved_on(place, fetched, cx);
        Ok(())
    }

    /// Whether a page from further on begins with the list's first records.
    pub(super) fn starts_over(&self, place: Place, fetched: &Fetched, cx: &Context) -> bool {
        let first: Vec<Print> = fetched.rows().iter().take(HEAD).map(Print::of).collect();
        place.start > 0
            && !first.is_empty()
            && self.head.begins(&first, sameness(cx))
            && fetched.is_distinctive(cx.keyed())
    }

    /// Empty, or wrapped round to the first page.
    pub(super) fn holds_nothing(&self, place: Place, fetched: &Fetched, cx: &Context) -> bool {
        fetched.len() == 0 || self.starts_over(place, fetched, cx)
    }

    /// Whether the server rounds the position, or picks its own size where the size is part of the address.
    pub(super) fn ignores_overlap(&self, place: Place, fetched: &Fetched, cx: &Context) -> bool {
        let oversized = self.grid.unit == Unit::SizedPages && place.size.is_some_and(|size| fetched.len() > size);
        let is_cut = self.is_short(place, fetched, cx)
            && (fetched
                .page
                .total
                .is_some_and(|total| total > place.start + place.size.unwrap_or(0) && fetched.len() > 0)
                || self.ragged);
        let undersized = self.grid.unit == Unit::SizedPages && is_cut && !is_round(place.start + fetched.len());
        self.pages > 0
            && (oversized || undersized || (!cx.lessons.has_overlapped && self.starts_over(place, fetched, cx)))
    }

    /// Whether a page from within the covered part is what a server gives that has its default for any odd size.
    pub(super) fn seems_to_pick_its_size(&self, place: Place, fetched: &Fetched, cx: &Context) -> bool {
        let ends_early = place.start + fetched.len() + self.full(cx) / 2 < self.frontier;
        self.grid.unit == Unit::SizedPages
            && place.start > 0
            && self.is_short(place, fetched, cx)
            && is_round(fetched.len())
            && (ends_early || !cx.lessons.has_overlapped)
    }

    pub(super) fn give_up_overlap(&mut self, cx: &mut Context) {
        if self.grid.disguise.is_some() && self.grid.unit == Unit::Offsets {
            return self.hand_off(cx);
        }
        cx.lessons.cannot_overlap = true;
        self.stop = Some(Stop::Lost("the server does not serve pages that overlap".into()));
    }

    pub(super) fn remember_head(&mut self, fetched: &Fetched) {
        let page = prints(fetched);
        self.head.restart(&page[..page.len().min(HEAD)]);
        self.has_seen_head = true;
    }
}
