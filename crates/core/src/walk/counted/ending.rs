//! Tells the end of a list of overlapping pages from what only looks like it.
//!
//! The end is a short page that joins the covered part and adds nothing: one snapshot shows both the last known
//! record and that none follows. Where pages have been irregular, or the server promises more, a few requests
//! beyond it must come back empty too.

use everypage_job::Action;

use super::{
    Aim, Counted,
    grid::{Place, Unit},
    join::UNSTABLE,
};
use crate::{
    Error,
    refusal::Refusal,
    walk::context::{Context, Fetched, Proof, Stop, identity, is_round},
};

/// How many empty pages outweigh a promise of more, after regular pages and after ragged ones.
const EMPTY_PAGES: u32 = 3;
const EMPTY_PAGES_IF_RAGGED: u32 = 50;
/// So many short pages in a row suggest a list that grows as fast as it is asked.
const TRICKLES: u32 = 20;

#[derive(Default)]
pub struct Ending {
    /// Requests beyond the likely end that found nothing new.
    pub probes: u32,
    pub promised: bool,
    /// The likely end is a full page that came again.
    was_full: bool,
    /// The last record of the likely end.
    last_record: Option<u64>,
    /// A request beyond it was doubted once already.
    doubted: bool,
    /// The refusal of a page that is taken for the end until a later one turns up.
    pub hole: Option<Refusal>,
    /// Records turned up beyond the likely end once already.
    revived: bool,
    /// The last page ended exactly at its count. Once may be a count of the page, not of the list.
    counted_out: bool,
    /// Short pages in a row that each brought more, weighted by how little.
    trickles: u32,
    /// The list was seen to end before this position, so whatever lies past it came or moved there during the run.
    pub horizon: Option<u64>,
    /// How often a position inside the covered part gave nothing, with no shift to explain it.
    pub stuck: u32,
    /// A smaller size, to get at the last records under a cap on offset plus size.
    pub squeeze: Option<u64>,
}

fn last_record(fetched: &Fetched, cx: &Context) -> Option<u64> {
    fetched.rows().last().map(|row| identity(row, cx.keyed()))
}

impl Counted {
    pub(super) fn moved_on(&mut self, place: Place, fetched: &Fetched, cx: &mut Context) {
        let Ending { counted_out: counted_out_before, squeeze, horizon, .. } = self.ending;

        self.record(place, fetched, cx);
        let short = self.is_short(place, fetched, cx);
        let is_scant = fetched.len() * 4 < self.full(cx) + 4 * self.overlap(cx);
        let trickles =
            if short && (is_scant || !self.ragged) { self.ending.trickles + if is_scant { 7 } else { 1 } } else { 0 };

        let counted_out = fetched.page.total == Some(self.frontier) && fetched.page.more != Some(true);
        self.ending = Ending { trickles, horizon, counted_out, squeeze, ..Ending::default() };
        let is_past_horizon = short && horizon.is_some_and(|horizon| self.frontier >= horizon);
        let unlinked = fetched.page.linked == Some(false);
        self.aim = Aim::Onward;
        if self.is_final(fetched) || is_past_horizon || (counted_out && (short || unlinked || counted_out_before)) {
            self.finish(cx);
        } else if place.start >= self.last_start(cx) {
            self.finish_range(cx);
        } else if horizon.is_none() && trickles >= if self.ragged { 4 * TRICKLES } else { TRICKLES } {
            // Far enough that a list which is growing does not get there first.
            self.ending.trickles = 0;
            self.aim = Aim::Far(self.frontier + fetched.len() * 3 / 2);
        }
    }

    /// A lead joined the covered part and added nothing.
    pub(super) fn stood_still(&mut self, place: Place, fetched: &Fetched, settled: bool, cx: &mut Context) {
        let repeated = !matches!(self.aim, Aim::Search(_) | Aim::Repair)
            && fetched.page.total.is_none_or(|total| total <= place.start + fetched.len() || self.futile > 3)
            && place.start > 0
            && self.last.as_ref().is_some_and(|last| last.fingerprint == fetched.fingerprint(cx.keyed()));
        // Known records beyond the likely end show that it was only a short page in the covered part.
        let is_further =
            matches!(self.aim, Aim::Beyond(_)) && !repeated && last_record(fetched, cx) != self.ending.last_record;
        if self.is_final(fetched) {
            self.note_reach(place, fetched, cx);
            self.finish(cx);
        } else if place.start >= self.last_start(cx) && matches!(self.aim, Aim::Onward) {
            self.finish_range(cx);
        } else if is_further && !self.is_hopeless() {
            (self.ragged, self.aim) = (true, Aim::Onward);
        } else if let (Aim::Beyond(_), true) = (&self.aim, repeated || self.is_short(place, fetched, cx)) {
            if repeated && !self.is_short(place, fetched, cx) {
                cx.tally.weaken(
                    Proof::Word,
                    "the server repeats its last page, so the end is not proved; a `total` would prove it",
                );
            }
            self.probe_on(place, 2, cx);
        } else if repeated || self.is_short(place, fetched, cx) {
            self.likely_end(place, fetched, settled && !repeated, cx);
        } else if self.is_hopeless() {
            cx.tally.gap("the list grew at its start faster than it could be read".into());
            self.finish(cx);
        } else {
            let (full, estimate) = (self.full(cx), self.frontier.saturating_sub(self.overlap(cx)));
            match &mut self.aim {
                Aim::Search(search) if self.frontier > place.start + fetched.len() => {
                    search.hit(place.start, estimate, full)
                }
                aim => *aim = Aim::Onward,
            }
        }
    }

    pub(super) fn likely_end(&mut self, place: Place, fetched: &Fetched, settled: bool, cx: &mut Context) {
        self.note_reach(place, fetched, cx);
        let end = place.start + fetched.len();
        let counted_out = fetched.page.total == Some(end);
        self.ending.promised = self.promises_more(fetched) && !counted_out;
        if counted_out || self.is_final(fetched) || (settled && cx.trusts_short_page(fetched) && !self.ending.promised)
        {
            return self.finish(cx);
        }
        (self.ending.probes, self.ending.was_full) = (0, !self.is_short(place, fetched, cx));
        self.ending.last_record = last_record(fetched, cx);
        // A page on a grid can begin before the place that it is asked to cover, so it has to aim past it.
        self.aim = Aim::Beyond(if self.grid.unit == Unit::SizedPages { end + self.full(cx) / 2 } else { end });
    }

    /// A request beyond the likely end found nothing new. `least` such requests settle it.
    fn probe_on(&mut self, place: Place, least: u32, cx: &mut Context) {
        self.ending.probes += 1;
        let needed = if self.ending.promised { self.patience(cx) } else { least };
        if self.ending.probes < needed && place.start < self.last_start(cx) {
            self.aim = Aim::Beyond(place.start + self.grid.extent(place, cx));
            return;
        }
        if self.ending.promised {
            cx.tally.weaken(
                Proof::Word,
                "the server promised more after its last record; a `total` would prove the result",
            );
        }
        self.finish(cx);
    }

    /// How many empty pages in a row end a list that promises more.
    pub(super) fn patience(&self, cx: &Context) -> u32 {
        let regular = !self.ragged && cx.lessons.sizer.is_established();
        if regular { EMPTY_PAGES } else { EMPTY_PAGES_IF_RAGGED }
    }

    /// Beyond the likely end there are records that do not join: the list has just grown, or it has holes.
    pub(super) fn found_beyond(&mut self, place: Place, fetched: &Fetched, cx: &mut Context) -> Result<(), Error> {
        if matches!(self.aim, Aim::Beyond(_)) && std::mem::replace(&mut self.ending.revived, true) {
            self.ragged = true;
            return self.leap_over_seam(place, fetched, cx);
        }
        self.ragged |= matches!(self.aim, Aim::Far(_));
        self.aim = Aim::Onward;
        Ok(())
    }

    /// A check of the end holds no anchor, so an outage or a shift can fool it. Asking for the last page and then
    /// checking again tells. True if that is to be done.
    pub(super) fn doubts_check(&mut self) -> bool {
        let doubts = matches!(self.aim, Aim::Beyond(_)) && !std::mem::replace(&mut self.ending.doubted, true);
        if doubts {
            self.aim = Aim::Onward;
        }
        doubts
    }

    pub(super) fn nothing_at(
        &mut self,
        place: Place,
        promised: bool,
        refusal: Option<Refusal>,
        cx: &mut Context,
    ) -> Result<(), Error> {
        self.ending.stuck += u32::from(matches!(self.aim, Aim::Onward | Aim::Repair));
        let stuck = self.ending.stuck > 1 && !matches!(self.aim, Aim::Search(_));
        match self.aim {
            Aim::Far(_) => {
                self.ending.horizon = (!promised).then_some(place.start);
                self.aim = Aim::Onward;
            }
            // On a list that is being pushed along, the first page can turn up at any one position.
            Aim::Beyond(_) => self.probe_on(place, 1 + u32::from(self.ending.was_full), cx),
            _ if promised && (stuck || place.start == 0) => {
                (self.ending.promised, self.ending.revived) = (true, true);
                self.probe_on(place, 1, cx);
            }
            _ if place.start == 0 => self.finish(cx),
            // With no anchors there is nothing to search for. A push can put the first page here once, so ask again.
            _ if cx.lessons.unstable && refusal.is_none() => {
                cx.tally.weaken(Proof::Open, UNSTABLE);
                if stuck { self.finish(cx) } else { self.aim = Aim::Onward }
            }
            _ if !stuck && !self.is_hopeless() => self.search_on(place, false, cx),
            _ if !cx.lessons.has_overlapped => self.give_up_overlap(cx),
            // The end lies on a border of every page size, so no page can show it.
            _ if place.start == self.frontier && self.grid.unit == Unit::SizedPages && refusal.is_none() => {
                cx.tally.weaken(Proof::Open, "no page could be made to overlap the end; a `total` would prove it");
                self.finish(cx);
            }
            _ => match refusal {
                Some(refusal) => return self.cut_off(refusal, cx),
                None => {
                    let number = self.grid.number(place);
                    let reason = format!(
                        "the server gives nothing from {} {number} on, although records are there",
                        cx.parameter()
                    );
                    self.stop = Some(Stop::Capped(reason));
                }
            },
        }
        Ok(())
    }

    pub(super) fn refused(&mut self, place: Place, refusal: Refusal, cx: &mut Context) -> Result<(), Error> {
        let probing = matches!(self.aim, Aim::Beyond(_) | Aim::Far(_));
        let may_be_cap = matches!(self.aim, Aim::Beyond(_)) && (is_round(place.start) || self.ending.was_full);
        let rebuilt = self.grid.disguise.is_some() && !matches!(self.grid.unit, Unit::Pages(_));
        let may_be_our_doing = refusal.is_about_the_request() || (rebuilt && refusal.is_denial());
        let untried = self.pages == 1 && !cx.lessons.has_overlapped && may_be_our_doing;
        if refusal.rule == Some(Action::Restart) {
            self.stop = Some(Stop::Lost(refusal.to_string()));
        } else if place.start == 0 && !untried {
            match refusal.status {
                _ if refusal.rule == Some(Action::Split) => self.stop = Some(Stop::Capped(refusal.to_string())),
                416 => self.finish(cx),
                _ => return Err(refusal.into()),
            }
        } else if rebuilt && self.grid.unit == Unit::Offsets && (untried || refusal.says_expired()) && !probing {
            cx.lessons.offset_is_sealed = untried;
            self.hand_off(cx);
        } else if self.is_blind(cx) {
            self.refused_blind(place, refusal, cx)?;
        } else if untried && !refusal.says_nothing_there() {
            self.give_up_overlap(cx);
        } else if refusal.says_too_deep() && (!probing || may_be_cap) {
            let overlap = self.overlap(cx);
            let far_more =
                self.last.as_ref().and_then(|last| last.total).is_some_and(|total| total > place.start + self.full(cx));
            match place.size.filter(|&size| cx.plan.sized && size > 2 * overlap && size > 4 && !far_more) {
                Some(size) => self.ending.squeeze = Some(size / 2),
                None => self.stop = Some(Stop::Capped(refusal.to_string())),
            }
        } else if refusal.is_about_the_request() || refusal.says_too_deep() {
            self.futile += 1;
            self.nothing_at(place, false, Some(refusal), cx)?;
        } else {
            return Err(refusal.into());
        }
        Ok(())
    }

    /// A refusal short of the end. It is taken for a depth cap if more is known to exist, or a window could pass it.
    pub(super) fn cut_off(&mut self, refusal: Refusal, cx: &Context) -> Result<(), Error> {
        let more_exists = self.last.as_ref().and_then(|last| last.total).is_some_and(|total| total > self.records);
        let has_bounds = cx.plan.bounds.after || cx.plan.bounds.before;
        if !(refusal.says_too_deep() || (refusal.is_about_the_request() && (more_exists || has_bounds))) {
            return Err(refusal.into());
        }
        self.stop = Some(Stop::Capped(refusal.to_string()));
        Ok(())
    }

    pub(super) fn finish(&mut self, cx: &mut Context) {
        if let Some(disguise) = self.grid.disguise.as_ref().filter(|_| self.pages > 1) {
            cx.findings.note(format!("{}, so it was walked as one", disguise.describe()));
        }
        self.ahead.slots.clear();
        self.stop = Some(Stop::End);
    }

    /// `stop` was reached, so the list may go on.
    pub(super) fn finish_range(&mut self, cx: &mut Context) {
        cx.tally.sweep.uncountable = true;
        self.finish(cx);
    }
}
