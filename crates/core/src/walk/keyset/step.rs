//! How a span moves on: which bound to ask from, and what the reply proves.
//!
//! On a unique field, a request from the last value leaves no gap. Where values can tie, it is made from the value
//! before, and must give a record of the last page again. The end is a reply that has such a record and nothing new.

use everypage_contract::{Ask, Bound};
use everypage_page::Row;
use serde::{Deserialize, Serialize};

use super::{
    Order, Terrain,
    span::{Pending, Span, Witness},
};
use crate::{
    Error,
    refusal::Refusal,
    walk::{
        context::{Context, Fetched, Proof, Want, is_round},
        direction::spell,
    },
};

/// So many disagreements with our order are put to the test before the server's collation is trusted.
const ORDER_TESTS: u32 = 3;
const LAST_LEAP: u32 = 2;

#[derive(Clone, Serialize, Deserialize)]
pub enum Step {
    /// From the last value.
    At,
    /// From this rung of the ladder.
    Back(usize),
    /// From where the last page was asked.
    Again,
    /// From a made-up value past the last, ever further, to get out of a tie.
    Past(u32),
    /// From a record that is less than the one before it. A filter by value gives that one again.
    Inversion { from: Vec<Bound>, greater: Witness, greatest: Vec<Bound> },
}

impl Step {
    /// Whether a reply can hold no record from before the ladder's rungs.
    fn goes_forward(&self) -> bool {
        matches!(self, Self::At | Self::Back(1))
    }
}

/// What has been tried since the span last moved.
#[derive(Default)]
pub struct Attempt {
    /// A reply had known records and nothing after them; true if it looked full.
    stalled: Option<bool>,
    was_short: bool,
    retried: bool,
    /// A request from the last value gave nothing.
    nothing_beyond: bool,
    pub last_was_short: bool,
    /// Short pages in a row, and how many of them were the same request growing.
    trickles: u32,
    growths: u32,
}

struct Reply<'a> {
    fetched: &'a Fetched,
    /// The records that have a value.
    rows: Vec<&'a Row>,
    asked: Pending,
    short: bool,
    proven_page: u64,
}

impl Reply<'_> {
    fn looks_full(&self) -> bool {
        let len = self.fetched.len();
        let is_cap = len > 1 && (len == self.proven_page || (len > self.proven_page && is_round(len)));
        !self.short && (is_cap || self.asked.size == Some(len))
    }
}

impl Span {
    fn bound(&self, terrain: &Terrain, cx: &Context) -> Option<Vec<Bound>> {
        match &self.step {
            Step::At => self.last().map(<[Bound]>::to_vec),
            Step::Back(rung) => Some(self.ladder.get(*rung).map_or(&self.from, |rung| &rung.value).clone()),
            Step::Again => Some(self.from.clone()),
            Step::Past(leap) => match self.last()? {
                [last] => Some(vec![terrain.direction.nudge(last, 1000_i128.pow(*leap), cx)?]),
                _ => None,
            },
            Step::Inversion { from, .. } => Some(from.clone()),
        }
    }

    pub fn poll(&mut self, terrain: &Terrain, cx: &mut Context) -> Option<Want> {
        if self.done || self.pending.is_some() {
            return None;
        }
        // What led to a leap is not in the checkpoint, and without it the tie that is left behind would go unreported.
        if matches!(self.step, Step::Past(_)) && self.attempt.stalled.is_none() {
            self.step = Step::At;
        }
        let bound = self.bound(terrain, cx).unwrap_or_else(|| self.from.clone());
        let want = cx.want(terrain.ask(bound.clone(), cx), false);
        self.pending = Some(Pending { id: want.id, bound, size: want.ask.size });
        Some(want)
    }

    pub fn resize(&mut self, terrain: &Terrain, cx: &Context) -> Option<Ask> {
        let pending = self.pending.as_mut()?;
        pending.size = cx.size();
        Some(terrain.ask(pending.bound.clone(), cx))
    }

    /// True if the span moved on.
    pub fn take(&mut self, fetched: &Fetched, terrain: &mut Terrain, cx: &mut Context) -> Result<bool, Error> {
        let size = cx.size();
        let asked = self.pending.take().unwrap_or_else(|| Pending { id: 0, bound: self.from.clone(), size });
        let short = fetched.len() < cx.lessons.sizer.full(asked.size);
        let reply = Reply {
            fetched,
            rows: fetched.rows().iter().filter(|row| !row.order.is_empty()).collect(),
            asked,
            short,
            proven_page: cx.lessons.proven_page,
        };
        if let Some(words) = &fetched.page.partial {
            cx.tally.flag(format!("the server flagged its result as partial: {words}"));
        }
        if let Step::Inversion { greater, greatest, .. } = &self.step {
            if greater.is_in(fetched) {
                terrain.order = Order::Unsorted;
                self.ladder = vec![Witness { record: 0, value: greatest.clone() }];
            }
            self.step = self.usual_step(false, terrain, cx);
            return Ok(true);
        }
        if terrain.order == Order::Unsorted {
            return self.take_unsorted(&reply, terrain, cx);
        }
        let Some(last) = self.last() else { return self.take_first(&reply, terrain, cx) };

        let onward = match reply.rows.last() {
            Some(row) if !cx.renders_alike(&row.order, last) => {
                let is_known = self.ladder.iter().any(|rung| rung.value == row.order);
                let rises = terrain.direction.compare(&row.order, last).is_gt();
                if !rises && !is_known && terrain.order == Order::Ours && self.step.goes_forward() {
                    terrain.distrust_order(0, cx);
                }
                (rises && terrain.order == Order::Ours) || (!is_known && !cx.seen_in(terrain.pass, fetched, row)?)
            }
            _ => false,
        };
        if !self.joins(&reply, onward, terrain, cx) {
            return Ok(false);
        }
        if onward {
            self.advance(&reply, terrain, cx)?;
        } else {
            self.admit(&reply, terrain, cx)?;
            self.stall(&reply, terrain, cx)?;
        }
        Ok(onward)
    }

    pub fn refused(&mut self, refusal: Refusal, terrain: &Terrain, cx: &mut Context) -> Result<(), Error> {
        self.pending = None;
        // Some servers refuse a value that no record has any more, or one that nothing follows.
        match self.step {
            _ if self.ladder.is_empty() || !refusal.is_about_the_request() => return Err(refusal.into()),
            Step::Past(_) => self.end_in_tie(cx),
            Step::At if self.attempt.stalled.is_some() && (refusal.says_nothing_there() || self.attempt.was_short) => {
                self.end_in_tie(cx)
            }
            Step::At if self.attempt.stalled.is_none() => self.step = Step::Back(1),
            Step::Back(rung) if rung < self.ladder.len() => self.step = Step::Back(rung + 1),
            Step::Inversion { .. } => self.step = self.usual_step(false, terrain, cx),
            _ => return Err(refusal.into()),
        }
        Ok(())
    }

    fn take_first(&mut self, reply: &Reply, terrain: &mut Terrain, cx: &mut Context) -> Result<bool, Error> {
        if !reply.rows.is_empty() {
            self.advance(reply, terrain, cx)?;
            return Ok(true);
        }
        let fields = cx.plan.reading.order.iter().map(|field| field.join(".")).collect::<Vec<_>>().join(", ");
        if reply.fetched.len() > 0 && !reply.fetched.is_final() {
            return Err(Error::Failed(format!(
                "no record of the first page has a number or text in `{fields}`, so there is nothing to page by"
            )));
        }
        if reply.fetched.page.more == Some(true) {
            cx.tally.gap("the first page is empty, although the server promises more".into());
        }
        self.admit(reply, terrain, cx)?;
        self.done = true;
        Ok(false)
    }

    /// Whether the reply goes on from the span with no gap. If not, the next step is set.
    fn joins(&mut self, reply: &Reply, onward: bool, terrain: &mut Terrain, cx: &mut Context) -> bool {
        let (fetched, unique) = (reply.fetched, terrain.is_unique(cx));
        let meets = || self.tie.iter().chain(&self.ladder).any(|witness| witness.is_in(fetched));
        let stalled = self.attempt.stalled.is_some();
        match self.step {
            Step::At if reply.rows.is_empty() && stalled => return true,
            Step::At if unique && !reply.rows.is_empty() => return true,
            // A bound that is rounded may take in the end of a tie without its start.
            Step::At
                if !unique && (self.tie[0].is_in(fetched) || ((cx.plan.bounds.verbatim || stalled) && meets())) =>
            {
                terrain.inclusive = true;
                return true;
            }
            Step::At | Step::Past(_) if stalled && onward => {
                // The tie may have been the end of the list until just now.
                if std::mem::replace(&mut self.attempt.retried, true) {
                    self.lose_tie(cx);
                    return true;
                }
                self.step = Step::Back(1);
            }
            Step::At if stalled => return true,
            Step::At => {
                terrain.inclusive &= reply.rows.is_empty();
                self.attempt.nothing_beyond = reply.rows.is_empty() && fetched.page.more != Some(true);
                self.step = Step::Back(1);
            }
            Step::Back(rung) if rung < self.ladder.len() => {
                if meets() || (unique && onward) {
                    terrain.inclusive |= self.ladder[rung].is_in(fetched);
                    return true;
                }
                self.step = Step::Back(rung + 1);
            }
            _ => return true,
        }
        false
    }

    /// True if the reply reaches past the far bound.
    fn admit(&mut self, reply: &Reply, terrain: &Terrain, cx: &mut Context) -> Result<bool, Error> {
        if self.waits {
            self.held.push(reply.fetched.clone());
        } else if terrain.admit(reply.fetched, cx)? > 0 && !terrain.inclusive {
            let tie = reply.rows.iter().take_while(|row| Some(row.order.as_slice()) == self.last()).count();
            cx.findings.recovered += tie.saturating_sub(self.tie_length) as u64;
        }
        let passed = reply.rows.last().is_some_and(|row| !terrain.holds(row, cx));
        cx.tally.sweep.uncountable |= passed;
        Ok(passed)
    }

    fn advance(&mut self, reply: &Reply, terrain: &mut Terrain, cx: &mut Context) -> Result<(), Error> {
        let fetched = reply.fetched;
        let passed_far_bound = self.admit(reply, terrain, cx)?;
        let attempt = std::mem::take(&mut self.attempt);
        let grew = matches!(self.step, Step::Again) && !self.ladder.is_empty();
        let (size, len) = self.last_page.unwrap_or((None, u64::MAX));
        let grew = grew && fetched.len() > len;
        terrain.ragged |= attempt.last_was_short && !reply.short && !grew;
        cx.lessons.uneven |= attempt.last_was_short || (size == reply.asked.size && len < fetched.len());
        if !grew && len == fetched.len() && !reply.short {
            cx.lessons.proven_page = len;
        }
        terrain.pages += 1;
        size.inspect(|&size| cx.lessons.sizer.clamped(size, len));
        self.last_page = Some((reply.asked.size, fetched.len()));
        self.reach(&reply.rows, reply.asked.bound.clone(), terrain.is_unique(cx), cx);
        self.attempt.last_was_short = reply.short;
        if reply.short || grew {
            (self.attempt.trickles, self.attempt.growths) =
                (attempt.trickles + 1, if grew { attempt.growths + 1 } else { 0 });
        }
        if reply.looks_full() && fetched.rows().last().is_some_and(|row| row.order.is_empty()) && !fetched.is_final() {
            cx.tally.gap(
                "a page ends in records with no value in the bound's field, and bounds hide the rest of them".into(),
            );
        }

        // A list that grows as fast as it is asked never gives an empty reply. But when the same request keeps
        // giving more, without filling a page, it was the list that ended there each time.
        let regular = cx.lessons.sizer.is_established() && !terrain.ragged;
        let (trickles_to_test, growths_to_end) = if regular { (3, 3) } else { (6, 8) };
        let is_odd = !is_round(fetched.len()) && reply.asked.size != Some(fetched.len());
        let inversion = self.inversion(reply, terrain, cx);
        if fetched.is_final() || (passed_far_bound && inversion.is_none()) || self.attempt.growths >= growths_to_end {
            self.done = true;
        } else if let Some(inversion) = inversion {
            self.step = inversion;
        } else if self.attempt.trickles >= trickles_to_test
            || grew
            || (is_odd && terrain.pages >= 16 && terrain.pages.is_power_of_two())
        {
            self.step = Step::Again;
        } else {
            self.step =
                self.usual_step(reply.short || !reply.looks_full() && !cx.lessons.sizer.is_established(), terrain, cx);
        }
        Ok(())
    }

    /// Where the end is `likely` next, asking from one record back confirms it in the same request.
    fn usual_step(&self, likely: bool, terrain: &Terrain, cx: &Context) -> Step {
        let from_last = terrain.is_unique(cx) && (!likely || self.ladder.len() < 2);
        if from_last || terrain.inclusive || terrain.order == Order::Unsorted { Step::At } else { Step::Back(1) }
    }

    /// The test to make, if the page does not run the way that we would sort it.
    fn inversion(&self, reply: &Reply, terrain: &mut Terrain, cx: &mut Context) -> Option<Step> {
        let direction = terrain.direction;
        let falls = |pair: &&[&Row]| {
            direction.compare(&pair[1].order, &pair[0].order).is_lt()
                && !cx.renders_alike(&pair[0].order, &pair[1].order)
        };
        let tests = if let Order::Foreign(tests) = terrain.order { tests } else { 0 };
        let pair = reply.rows.windows(2).find(falls).filter(|_| tests < ORDER_TESTS)?;
        terrain.distrust_order(tests + 1, cx);
        let greatest = reply.rows.iter().map(|row| &row.order).max_by(|a, b| direction.compare(a, b))?.clone();
        Some(Step::Inversion { from: pair[1].order.clone(), greater: Witness::of(pair[0]), greatest })
    }

    /// A reply joined the span, and reached no further.
    fn stall(&mut self, reply: &Reply, terrain: &Terrain, cx: &mut Context) -> Result<(), Error> {
        let (fetched, unique) = (reply.fetched, terrain.is_unique(cx));
        let promised = fetched.page.more == Some(true);
        let short_means_end =
            !promised && cx.trusts_short_page(fetched) && (cx.lessons.sizer.is_established() || reply.rows.len() == 1);
        let may_fit_now = !reply.short && cx.size() > reply.asked.size;
        match self.step {
            _ if fetched.is_final() && !reply.rows.is_empty() => self.done = true,
            Step::At | Step::Past(_) if reply.rows.is_empty() => {
                if promised {
                    cx.tally
                        .gap(format!("nothing comes after {}, although the server promises more", self.spell_last()));
                }
                self.end_in_tie(cx);
            }
            _ if reply.rows.is_empty() => {
                if !reply.asked.bound.is_empty() {
                    cx.tally.weaken(
                        Proof::Word,
                        "the last records vanished, so the end is not proved; a `total` would prove it",
                    );
                }
                self.done = true;
            }
            Step::At if reply.short && (unique || (!promised && cx.is_far_from_full(fetched))) => self.done = true,
            Step::Back(_) | Step::Again if reply.short && (short_means_end || self.attempt.nothing_beyond) => {
                self.done = true
            }
            _ if may_fit_now => {}
            // Only a request from just before the last tie shows whether that tie is all there.
            Step::Again if !unique && (!reply.short || promised) && self.ladder.len() > 1 => self.step = Step::Back(1),
            Step::Back(_) | Step::Again => {
                (self.attempt.stalled, self.attempt.was_short) = (Some(!unique && reply.looks_full()), reply.short);
                (self.attempt.trickles, self.step) = (0, Step::At);
            }
            Step::At | Step::Past(_) => {
                let leap = if let Step::Past(leap) = self.step { leap + 1 } else { 0 };
                (self.attempt.stalled, self.attempt.retried) = (Some(reply.looks_full() || promised), !reply.short);
                self.step = Step::Past(leap);
                let stuck = leap > LAST_LEAP || self.bound(terrain, cx).is_none();
                if stuck && self.ladder.len() > 1 && self.ladder.last().is_some_and(|earlier| earlier.is_in(fetched)) {
                    let parameter = cx.parameter();
                    return Err(Error::Failed(format!(
                        "every request gives the same page, so the server ignores {parameter}: check its name in the API's documentation"
                    )));
                } else if stuck {
                    self.end_in_tie(cx);
                }
            }
            Step::Inversion { .. } => {}
        }
        Ok(())
    }

    fn end_in_tie(&mut self, cx: &mut Context) {
        if self.attempt.stalled == Some(true) {
            self.lose_tie(cx);
        }
        self.done = true;
    }

    fn lose_tie(&self, cx: &mut Context) {
        let remedy = "add a second field with `order_by`, or an offset or cursor to page inside the tie";
        cx.tally.gap(format!(
            "a whole page of records shares the value {}, so others that do may be out of reach; {remedy}",
            self.spell_last()
        ));
    }

    fn spell_last(&self) -> String {
        spell(self.last().unwrap_or_default())
    }

    /// All that can be done on a list that is not sorted: go on from the greatest value, and let a count decide.
    fn take_unsorted(&mut self, reply: &Reply, terrain: &Terrain, cx: &mut Context) -> Result<bool, Error> {
        self.admit(reply, terrain, cx)?;
        let direction = terrain.direction;
        let last = self.last().unwrap_or_default();
        let greatest = reply.rows.iter().max_by(|a, b| direction.compare(&a.order, &b.order));
        let further = greatest.filter(|row| direction.compare(&row.order, last).is_gt());
        let field = cx.plan.reading.order.first().map(|field| field.join(".")).unwrap_or_default();
        let reason = format!(
            "the server does not sort by `{field}` in the direction of the walk, so {} skips records; ask it to sort, or use the other bound",
            cx.parameter()
        );
        let (size, len) = self.last_page.unwrap_or_default();
        if further.is_some() || is_round(len) || size == Some(len) || self.from != terrain.range.near(direction) {
            cx.tally.gap(reason);
        } else {
            cx.tally.weaken(Proof::Word, format!("the list seems to fit one page, but {reason}"));
        }
        self.done = further.is_none();
        self.ladder = further.map(|row| Witness::of(row)).into_iter().chain(self.ladder.drain(..)).take(1).collect();
        Ok(false)
    }
}
