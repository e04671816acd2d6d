//! Lists that are addressed by counting: offsets and page numbers.
//!
//! The covered part grows from the start of the list, one joined page at a time. Pages further on are fetched
//! [ahead] and wait their turn. Whenever none of them will do, one *lead* request is made for exactly what is needed,
//! and only its reply can start a [search] or end the walk on a refusal.

mod ahead;
mod aim;
mod blind;
mod ending;
mod grid;
mod join;
mod origin;
mod prefetch;
mod seam;
mod search;

use everypage_contract::Ask;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use self::{ahead::Ahead, aim::Aim, ending::Ending, grid::Place, join::Joined, seam::Trail};
pub use self::{
    grid::{Grid, Unit},
    origin::Origin,
};
use super::context::{Answer, Context, Fetched, Id, Proof, Stop, Want};
use crate::Error;

#[derive(Serialize, Deserialize)]
pub struct Counted {
    grid: Grid,
    pass: u32,
    /// The position just past the covered part, as of the latest reply that showed it.
    frontier: u64,
    /// Pages that moved the frontier, and the records that they added.
    pages: u64,
    records: u64,
    trail: Trail,
    /// The list's first records.
    head: Trail,
    /// Pages do not overlap, so no seam can be proved.
    blind: bool,
    /// The recent shift towards the start between neighbouring pages, which the overlap must absorb.
    drift: f32,
    /// How often the trail was lost for good, and the walk went back to the start.
    relapses: u32,
    last: Option<Last>,
    /// A short page was followed by more records, so being short says little here.
    ragged: bool,
    pub stop: Option<Stop>,
    /// The disguise was not what it seemed, and a chain must go on from this real pointer.
    pub handoff: Option<Value>,
    #[serde(skip)]
    lead: Option<Lead>,
    #[serde(skip)]
    aim: Aim,
    #[serde(skip)]
    ahead: Ahead,
    #[serde(skip)]
    ending: Ending,
    /// `head` is of this process, and not of a run that may be long past.
    #[serde(skip)]
    has_seen_head: bool,
    /// Leads since the frontier last moved.
    #[serde(skip)]
    futile: u32,
    /// Each one halves the patience for the next, since the list must be swept again anyway.
    #[serde(skip)]
    seams_given_up: u32,
    /// The last two shifts that they showed.
    #[serde(skip)]
    shifts: [i64; 2],
    /// The request whose page is being joined, and the latest one whose page has been.
    #[serde(skip)]
    joining: Id,
    #[serde(skip)]
    latest: Id,
}

/// The page that last moved the frontier.
#[derive(Serialize, Deserialize)]
struct Last {
    size: Option<u64>,
    len: u64,

    short: bool,
    fingerprint: u64,
    total: Option<u64>,
    next: Option<Value>,
}

struct Lead {
    id: Id,
    place: Place,
}

impl Counted {
    pub fn new(grid: Grid, pass: u32, cx: &Context) -> Self {
        Self {
            blind: matches!(grid.unit, Unit::Pages(_)) || cx.lessons.cannot_overlap,
            grid,
            pass,
            frontier: 0,
            pages: 0,
            records: 0,
            trail: Trail::default(),
            head: Trail::default(),
            drift: 0.0,
            relapses: 0,
            last: None,
            ragged: false,
            stop: None,
            handoff: None,
            lead: None,
            aim: Aim::Onward,
            ahead: Ahead::default(),
            ending: Ending::default(),
            has_seen_head: false,
            futile: 0,
            seams_given_up: 0,
            shifts: [0; 2],
            joining: 0,
            latest: 0,
        }
    }

    /// Takes the list's first page, which was fetched before its style was known.
    pub fn begin_with(&mut self, size: Option<u64>, fetched: &Fetched, cx: &mut Context) -> Result<(), Error> {
        self.take_lead(Place { start: 0, size }, fetched, cx)
    }

    pub fn records(&self) -> u64 {
        self.records
    }

    pub fn pass(&self) -> u32 {
        self.pass
    }

    pub fn last_size(&self) -> Option<u64> {
        self.last.as_ref()?.size
    }

    /// The page size that the server's own next URL states.
    pub fn stated_size(&self) -> Option<u64> {
        self.grid.disguise.as_ref()?.size()
    }

    pub fn wants(&self, id: Id) -> bool {
        self.stop.is_none()
            && (self.lead.as_ref().is_some_and(|lead| lead.id == id)
                || self.ahead.slots.values().any(|slot| slot.id == id))
    }

    /// No page is fetched ahead from past `depth`, where the server has cut off other windows.
    pub fn poll(&mut self, eager: bool, depth: Option<u64>, cx: &mut Context) -> Option<Want> {
        if self.stop.is_some() {
            return None;
        }
        if self.lead.is_none() && !self.awaits_page_ahead() {
            let place = self.lead_place(cx);
            // Many servers fail on a position past their end, which is just what a check of the end asks for.
            let is_check = matches!(self.aim, Aim::Beyond(_) | Aim::Far(_)) && !self.ending.promised;
            let want = cx.want(self.grid.ask(place, cx), is_check);
            self.lead = Some(Lead { id: want.id, place });
            return Some(want);
        }
        eager.then(|| self.poll_ahead(depth, cx)).flatten()
    }

    /// The same request with the sizer's new, smaller size. `None` where the size is part of the address.
    pub fn resize(&mut self, id: Id, cx: &Context) -> Option<Ask> {
        let lead = self.lead.as_ref().filter(|lead| lead.id == id)?;
        if let Unit::Pages(size) = &mut self.grid.unit {
            // In a range of pages, the size decides which records are meant.
            if self.pages > 0 || self.grid.origin > 1 || cx.plan.stop.is_some() {
                return None;
            }
            *size = cx.size();
        }
        let place = match self.aim {
            Aim::Onward => self.lead_place(cx),
            _ => self.grid.place(lead.place.start, self.size(lead.place.start, cx)),
        };
        self.lead = Some(Lead { id, place });
        Some(self.grid.ask(place, cx))
    }

    pub fn handle(&mut self, id: Id, answer: Answer, cx: &mut Context) -> Result<(), Error> {
        self.joining = id;
        match (self.lead.take_if(|lead| lead.id == id), answer) {
            (Some(lead), Answer::Page(fetched)) if self.disguise_holds(lead.place, &fetched, cx) => {
                self.take_lead(lead.place, &fetched, cx)?;
            }
            (Some(_), Answer::Page(_)) => self.hand_off(cx),
            (Some(lead), Answer::Refused(refusal)) => self.refused(lead.place, refusal, cx)?,
            (Some(lead), Answer::Failed) => {
                if !self.doubts_check() {
                    self.nothing_at(lead.place, false, None, cx)?;
                }
            }
            (None, answer) => self.hold(id, answer, cx),
        }
        self.take_pages_ahead(cx)
    }

    fn is_blind(&self, cx: &Context) -> bool {
        self.blind || (self.pages > 0 && self.full(cx) == 1)
    }

    fn take_lead(&mut self, place: Place, fetched: &Fetched, cx: &mut Context) -> Result<(), Error> {
        if self.is_blind(cx) {
            return self.take_blind(place, fetched, cx);
        }
        if self.ignores_overlap(place, fetched, cx) {
            self.give_up_overlap(cx);
            return Ok(());
        }
        self.futile += 1;
        if fetched.last && fetched.len() == 0 && matches!(self.aim, Aim::Onward | Aim::Repair) {
            if place.start > 0 {
                cx.tally.weaken(Proof::Word, "a rule ended the list; a `total` would prove the result");
            }
            self.finish(cx);
            return Ok(());
        }
        if self.holds_nothing(place, fetched, cx) {
            if cx.lessons.uneven && cx.tally.shifted > 0 && self.doubts_check() {
                return Ok(());
            }
            return self.nothing_at(place, self.promises_more(fetched), None, cx);
        }
        match self.join(place, fetched, true, cx)? {
            Joined::Onward => self.moved_on(place, fetched, cx),
            Joined::Within { settled: false } if self.seems_to_pick_its_size(place, fetched, cx) => {
                self.give_up_overlap(cx)
            }
            Joined::Within { settled } => self.stood_still(place, fetched, settled, cx),
            Joined::Not => self.missed(place, fetched, cx)?,
        }
        Ok(())
    }

    /// Notes a page that moved the frontier.
    fn record(&mut self, place: Place, fetched: &Fetched, cx: &mut Context) {
        if let Some(last) = &self.last {
            self.ragged |= last.short && !self.is_short(place, fetched, cx);
            cx.lessons.uneven |= last.short || (last.size == place.size && last.len < fetched.len());
            if let (Some(size), false) = (last.size, matches!(self.grid.unit, Unit::Pages(_))) {
                cx.lessons.sizer.clamped(size, last.len);
            }
        }
        if let Some(total) = fetched.page.total.filter(|_| self.ahead.calm == 0 && !self.ahead.shaken) {
            let end = if let Unit::Pages(size) = self.grid.unit {
                total.div_ceil(cx.lessons.sizer.full(size))
            } else {
                total
            };
            self.ahead.reaches(end);
            self.ahead.ends_before(end);
        }
        self.note_reach(place, fetched, cx);
        let short = self.is_short(place, fetched, cx);
        self.ahead.reaches(self.frontier);
        if short {
            self.ahead.ends_before(self.frontier.saturating_sub(self.overlap(cx)));
        }
        self.ahead.calm += 1;
        self.ahead.pages += 1;
        self.ahead.shaken &= self.ahead.calm < 64;
        self.pages += 1;
        (self.futile, self.shifts) = (0, [0; 2]);
        self.last = Some(Last {
            size: place.size,
            len: fetched.len(),

            short,
            fingerprint: fetched.fingerprint(cx.keyed()),
            total: fetched.page.total.or(self.last.as_ref().and_then(|last| last.total)),
            next: fetched.page.next.clone().filter(|_| self.grid.disguise.is_some()),
        });
    }

    /// One reply is one snapshot, so what its count leaves beyond its last record needs no allowance for churn.
    fn note_reach(&self, place: Place, fetched: &Fetched, cx: &mut Context) {
        let reach = self.grid.depth(place, cx) + fetched.len();
        let beyond = fetched.page.total.map(|total| total.saturating_sub(reach));
        // Pages that do not overlap end on a later reply, by when the last few records may have been deleted.
        let is_telling = |beyond: &u64| !self.blind || *beyond > cx.lessons.sizer.full(place.size);
        cx.tally.trace.reach = Some((reach, beyond.filter(is_telling)));
    }

    fn is_short(&self, place: Place, fetched: &Fetched, cx: &Context) -> bool {
        fetched.len() < cx.lessons.sizer.full(place.size)
    }

    fn is_final(&self, fetched: &Fetched) -> bool {
        let page = &fetched.page;
        fetched.is_final() || (self.grid.disguise.is_some() && page.next.is_none() && page.more.is_none())
    }

    fn promises_more(&self, fetched: &Fetched) -> bool {
        !self.is_final(fetched) && (fetched.page.more == Some(true) || self.grid.disguise.is_some())
    }

    /// Whether the reply's own pointer is the one that counting predicts. A cursor that holds the last id looks like
    /// an offset only until the ids have a gap.
    fn disguise_holds(&self, place: Place, fetched: &Fetched, cx: &Context) -> bool {
        let (Some(disguise), Some(next)) = (&self.grid.disguise, &fetched.page.next) else { return true };
        let number = self.grid.number(place);
        let asked = [place.size.or(self.stated_size()).unwrap_or(0), cx.lessons.sizer.full(place.size)];
        self.pages == 0
            || self.is_final(fetched)
            || disguise.read(next).is_some_and(|read| match self.grid.unit {
                Unit::Offsets => {
                    read == number + fetched.len()
                        || (asked.contains(&read.saturating_sub(number)) && disguise.is_labelled())
                }
                _ => read == number + 1,
            })
    }

    fn hand_off(&mut self, cx: &mut Context) {
        cx.lessons.rebuilt_tokens_fail = true;
        self.handoff = self.last.as_mut().and_then(|last| last.next.take());
        self.stop = Some(Stop::Lost("a rebuilt cursor did not work".into()));
    }
}
