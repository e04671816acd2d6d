//! Pages that cannot overlap, and so are taken one after another on trust.

use super::{
    Counted,
    grid::{Place, Unit},
    seam::Print,
};
use crate::{
    Error,
    refusal::Refusal,
    walk::context::{Context, Fetched, Proof, Stop, is_round},
};

/// So many pages in a row with nothing new mean that the list is going round.
const STALE_PAGES: u32 = 50;

impl Counted {
    pub(super) fn take_blind(&mut self, place: Place, fetched: &Fetched, cx: &mut Context) -> Result<(), Error> {
        let by_pages = matches!(self.grid.unit, Unit::Pages(_));
        let end = place.start + if by_pages { 1 } else { fetched.len() };
        if place.start < self.frontier && end <= self.frontier {
            return Ok(());
        }
        if fetched.len() == 0 {
            self.skip_empty_page(place, fetched, cx);
            return Ok(());
        }
        let repeated = self.last.as_ref().is_some_and(|last| last.fingerprint == fetched.fingerprint(cx.keyed()));
        let counted_out = self.is_counted_out();
        if self.starts_over(place, fetched, cx) || (repeated && (counted_out || fetched.is_distinctive(cx.keyed()))) {
            return self.came_round(fetched, cx);
        }
        if let Some(refusal) = self.ending.hole.take() {
            self.frontier -= self.grid.extent(place, cx);
            return Err(Error::Failed(format!("a page in the middle of the list is missing: {refusal}")));
        }
        if self.pages == 0 {
            self.remember_head(fetched);
        } else {
            cx.tally.weaken(Proof::Open, OPEN);
        }
        let rows = &fetched.rows()[if by_pages { 0 } else { self.frontier.saturating_sub(place.start) as usize }..];
        let firsts = cx.admit(fetched, rows.iter(), self.pass)?.firsts;
        let stale = firsts == 0 || (repeated && fetched.page.total.is_none());
        let stale_pages = if stale { self.futile + 1 } else { 0 };
        self.records += firsts;
        self.trail.extend(rows.iter().map(Print::of));
        self.frontier = end;
        self.ragged |= std::mem::take(&mut self.ending.probes) > 0;
        self.record(place, fetched, cx);
        self.futile = stale_pages;

        let seems_last = self.is_short(place, fetched, cx) || fetched.page.linked == Some(false);
        let counted_out = fetched.page.total == Some(self.records) && fetched.page.more != Some(true);
        if self.is_final(fetched) || (seems_last && counted_out) {
            self.finish(cx);
        } else if place.start >= self.last_start(cx) {
            self.finish_range(cx);
        } else if stale_pages >= STALE_PAGES {
            cx.tally.gap(format!(
                "{STALE_PAGES} pages in a row brought nothing new: does the server read {}?",
                cx.parameter()
            ));
            self.finish(cx);
        }
        Ok(())
    }

    fn is_counted_out(&self) -> bool {
        self.last.as_ref().and_then(|last| last.total).is_some_and(|total| total <= self.records)
    }

    /// An empty page ends the list, unless the server says otherwise.
    fn skip_empty_page(&mut self, place: Place, fetched: &Fetched, cx: &mut Context) {
        let total = fetched.page.total.or(self.last.as_ref().and_then(|last| last.total));
        let patience = match total {
            _ if self.is_final(fetched) || place.start >= self.last_start(cx) => 0,
            Some(total) if total <= self.records => 0,
            _ if self.promises_more(fetched) || fetched.page.linked == Some(true) => self.patience(cx),
            Some(_) => 3,
            // A server that filters after paging can leave a whole page empty.
            None => 2 * u32::from(self.ragged || self.last.as_ref().is_some_and(|last| !last.short && last.len > 1)),
        };
        self.ending.probes += 1;
        if self.ending.probes < patience {
            self.frontier = place.start + self.grid.extent(place, cx);
        } else {
            self.finish_blind(cx);
        }
    }

    /// The first page, or the last, came again.
    fn came_round(&mut self, fetched: &Fetched, cx: &mut Context) -> Result<(), Error> {
        let Some(last) = &self.last else { return Ok(()) };
        let has_grown = last.total.zip(fetched.page.total).is_some_and(|(before, now)| before < now);
        if self.pages == 1 && (has_grown || !self.has_seen_head) {
            self.stop = Some(Stop::Lost(format!(
                "the first page came again, so the list has moved or the server ignores {}",
                cx.parameter()
            )));
            return Ok(());
        }
        let guessed_zero = self.grid.origin == 0 && cx.lessons.first_page.is_some() && self.grid.disguise.is_none();
        if self.pages == 1 && guessed_zero {
            // The list changed between the two requests that told page 0 from page 1.
            cx.lessons.first_page = Some(1);
            self.stop = Some(Stop::Lost("page 0 is page 1".into()));
            return Ok(());
        }
        let fits_one_page = match last.total {
            Some(total) => total <= self.records,
            None if self.grid.unit == Unit::Offsets => last.len == 1 && last.size != Some(1),
            None => !is_round(last.len) && last.size != Some(last.len),
        };
        if self.pages == 1 && (!fits_one_page || fetched.page.more == Some(true)) {
            return Err(Error::Failed(format!(
                "every request gives the first page, so the server ignores {}: check its name in the API's documentation",
                cx.parameter()
            )));
        }
        cx.tally.weaken(Proof::Word, "the server ends the list by repeating a page; a `total` would prove the result");
        self.finish_blind(cx);
        Ok(())
    }

    pub(super) fn refused_blind(&mut self, place: Place, refusal: Refusal, cx: &mut Context) -> Result<(), Error> {
        let after_short_page = !self.ragged && self.last.as_ref().is_some_and(|last| last.short);
        // Neither a count nor a link has said that this page exists.
        let unannounced = self.grid.disguise.is_none() && self.last.as_ref().is_none_or(|last| last.total.is_none());
        let is_settled = self.is_counted_out() || after_short_page || self.ending.probes > 0;
        if is_settled && refusal.is_about_the_request() {
            self.finish_blind(cx);
        } else if refusal.says_nothing_there() || (unannounced && refusal.hints_past_the_end()) {
            if place.start >= self.last_start(cx) {
                self.finish_blind(cx);
                return Ok(());
            }
            // It is the end only if the page after it is missing too.
            (self.ending.probes, self.ending.hole) = (1, Some(refusal));
            self.frontier = place.start + self.grid.extent(place, cx);
        } else {
            return self.cut_off(refusal, cx);
        }
        Ok(())
    }

    /// Ends on a reply that shares no record with the pages before it.
    fn finish_blind(&mut self, cx: &mut Context) {
        // One page is one snapshot, but if it was full, a record may have slipped back into it from the next.
        if let Some(last) = self.last.as_ref().filter(|last| !last.short && last.total != Some(last.len)) {
            if is_round(last.len) || last.size == Some(last.len) {
                cx.tally.weaken(Proof::Open, OPEN);
                if self.pages == 1 && self.grid.unit == Unit::Offsets && cx.lessons.cannot_overlap && last.len > 1 {
                    let name = cx.parameter();
                    cx.tally.gap(format!("one full page came, and no other offset works; if {name} counts pages, write `{{{{page}}}}` for it"));
                }
            } else if last.size.is_none() && last.len > 1 {
                cx.tally.weaken(Proof::Word, OPEN);
            }
        }
        self.finish(cx);
    }
}

const OPEN: &str = "pages cannot be made to overlap; a `total`, or a page size of our choosing, would prove the result";
