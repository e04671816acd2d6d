//! Where the next lead request goes, how large it is, and how far it overlaps the covered part.

use super::{
    Counted,
    grid::{Place, Unit},
    search::Search,
};
use crate::walk::context::Context;

/// What the next lead is for.
#[derive(Clone, Default)]
pub enum Aim {
    #[default]
    Onward,
    /// A page fetched ahead did not join: step well back into the covered part.
    Repair,
    Search(Search),
    /// Checks of a likely end; see [ending].
    Beyond(u64),
    /// Where a list that never stops growing has yet to reach.
    Far(u64),
}

impl Counted {
    /// The size to ask for at `from`.
    pub(super) fn size(&self, from: u64, cx: &Context) -> Option<u64> {
        let size = cx.size().or(self.stated_size())?;
        let size = self.ending.squeeze.map_or(size, |squeeze| size.min(squeeze));
        // Where the size is part of the address, one that may be clamped is safe only for the first page.
        let untested_is_safe = self.pages == 0 || (from < size && cx.lessons.sizer.is_trying());
        Some(if self.grid.unit != Unit::SizedPages || untested_is_safe {
            size
        } else {
            cx.lessons.sizer.full(Some(size))
        })
    }

    pub(super) fn full(&self, cx: &Context) -> u64 {
        cx.lessons.sizer.full(self.size(self.frontier, cx))
    }

    /// How many records a page should share with the one before it.
    pub(super) fn overlap(&self, cx: &Context) -> u64 {
        if self.is_blind(cx) || self.pages == 0 {
            return 0;
        }
        let full = self.full(cx);
        let least = match full {
            _ if cx.lessons.volatile => 3,
            100.. => 3,
            40.. => 2,
            // One record may just look like the one that was there before a shift.
            _ if !cx.keyed() => 2,
            _ => 1 + u64::from(cx.tally.shifted > 0),
        };
        let for_ties = if cx.lessons.unstable { full / 4 } else { 0 };
        let wanted = (least + (self.drift * 1.75) as u64).max(for_ties) << cx.tally.sweep.number.min(16);
        let most = if cx.tally.sweep.number > 0 || full < 20 { full * 3 / 4 } else { full / 2 };
        wanted.min(most).max(1)
    }

    /// The last start that `stop` allows: the one that a plain loop would end on.
    pub(super) fn last_start(&self, cx: &Context) -> u64 {
        let stop = cx.plan.stop.filter(|_| self.grid.disguise.is_none());
        let stride = if self.grid.unit == Unit::Offsets { self.full(cx) } else { 1 };
        stop.map_or(u64::MAX, |stop| stop.saturating_sub(self.grid.origin) / stride * stride)
    }

    pub(super) fn lead_place(&self, cx: &Context) -> Place {
        let from = match &self.aim {
            Aim::Onward => {
                // A list that keeps shifting by about a page is caught only by aiming where it will be.
                let [a, b] = self.shifts;
                let lead = if a.signum() == b.signum() { a.signum() * a.abs().min(b.abs()) } else { 0 };
                self.frontier.saturating_add_signed(lead).saturating_sub(self.overlap(cx))
            }
            Aim::Repair => self.frontier.saturating_sub(self.overlap(cx).max(self.full(cx) / 2)),
            Aim::Search(search) => search.next,
            Aim::Beyond(from) | Aim::Far(from) => *from,
        };
        let from = from.min(self.last_start(cx));
        let place = |from| self.grid.place(from, self.size(from, cx));
        if self.grid.unit != Unit::SizedPages || !matches!(self.aim, Aim::Onward) {
            return place(from);
        }
        // On a grid, the page that covers `from` may end at the frontier: then the overlap has to give.
        let advances = |place: &Place| place.start + place.size.unwrap_or(0) > self.frontier;
        (from..self.frontier).map(place).find(advances).unwrap_or_else(|| place(from.max(self.frontier)))
    }
}
