//! A list as windows of its bound's field, each paged on its own.
//!
//! It begins as one window, and a job without bounds never has another. Windows are [narrow]ed where the server cuts
//! them off, and [carve]d to run side by side. They always overlap, so it does not matter whether a bound is inclusive.

mod carve;
mod divide;
mod narrow;

use everypage_contract::Ask;
use serde::{Deserialize, Serialize};

use self::carve::Rest;
use super::{
    context::{Answer, Context, Fetched, Id, Proof, Stop, Want, is_round},
    direction::Range,
    pager::Pager,
    trace::Trace,
};
use crate::Error;

/// How often a window may start over with nothing gained since the last time, and in all.
const FRUITLESS_RESTARTS: u32 = 4;
const MOST_RESTARTS: u32 = 20;
/// Depth caps that are met in practice, besides whole thousands.
const SMALL_CAPS: [u64; 4] = [250, 300, 500, 2500];

#[derive(Serialize, Deserialize)]
pub struct Windows {
    /// In the server's order, as far as that is known.
    open: Vec<Window>,
    rest: Option<Rest>,
    /// The count of the whole range. A narrower window that gives the same has a count that ignores bounds.
    whole_total: Option<u64>,
    /// The most records that the server lets one window have.
    depth: Option<u64>,
    pages: u64,
    /// Why the whole list must be walked again.
    pub lost: Option<String>,
}

#[derive(Serialize, Deserialize)]
struct Window {
    range: Range,
    role: Role,
    /// Made when the window's turn comes.
    pager: Option<Pager>,
    trace: Trace,
    #[serde(skip)]
    restarts: Restarts,
    #[serde(skip)]
    lineage: narrow::Lineage,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
enum Role {
    Whole,
    Part,
    /// Cut at made-up values, to save time.
    Carved,
    /// Begins at a tie that the last window ended in. If the bound is strict, the rest of that tie is out of reach.
    FromTie(String),
}

#[derive(Default)]
struct Restarts {
    all: u32,
    fruitless: u32,
    distinct: u64,
}

impl Window {
    fn new(range: Range, role: Role) -> Self {
        Self {
            range,
            role,
            pager: None,
            trace: Trace::default(),
            restarts: Restarts::default(),
            lineage: Default::default(),
        }
    }

    fn awaiting(mut self, record: u64, cx: &Context) -> Self {
        self.trace.awaited = cx.keyed().then_some(record);
        self
    }

    fn wants(&self, id: Id) -> bool {
        self.pager.as_ref().is_some_and(|pager| pager.wants(id))
    }

    /// How deep into the window the server let us go.
    fn reach(&self) -> u64 {
        self.trace.reach.map_or(self.records(), |reach| reach.0)
    }

    fn records(&self) -> u64 {
        self.pager.as_ref().map_or(0, Pager::records)
    }
}

impl Windows {
    pub fn new(range: Range) -> Self {
        let open = vec![Window::new(range, Role::Whole)];
        Self { open, rest: None, whole_total: None, depth: None, pages: 0, lost: None }
    }

    pub fn is_done(&self) -> bool {
        self.open.is_empty() && self.rest.is_none()
    }

    pub fn wants(&self, id: Id) -> bool {
        self.open.iter().any(|window| window.wants(id))
    }

    pub fn poll(&mut self, eager: bool, cx: &mut Context) -> Option<Want> {
        if self.open.is_empty() || (eager && self.may_carve_more(cx)) {
            self.carve_next(cx);
        }
        // Without a key, the records that two windows share are told apart only by taking the windows in turn.
        let side_by_side = if cx.keyed() && !cx.admission.ordered() { cx.width.max(1) } else { 1 };
        self.open.iter_mut().take(side_by_side).find_map(|window| {
            let mut want = window.pager.get_or_insert_with(|| Pager::new(cx)).poll(eager, self.depth, cx)?;
            want.ask = window.range.apply(want.ask);
            Some(want)
        })
    }

    pub fn resize(&mut self, id: Id, cx: &Context) -> Option<Ask> {
        let window = self.open.iter_mut().find(|window| window.wants(id))?;
        Some(window.range.apply(window.pager.as_mut()?.resize(id, cx)?))
    }

    pub fn handle(&mut self, id: Id, answer: Answer, cx: &mut Context) -> Result<(), Error> {
        let Some(at) = self.open.iter().position(|window| window.wants(id)) else { return Ok(()) };
        let window = &mut self.open[at];
        let bounds_refused = match &answer {
            Answer::Page(fetched) if window.role == Role::Whole => {
                count(window, fetched, cx);
                self.whole_total = fetched.page.total.filter(|_| fetched.len() > 0).or(self.whole_total);
                false
            }
            Answer::Refused(refusal) => {
                window.role != Role::Whole && window.trace.pages == 0 && refusal.is_about_the_request()
            }
            _ => false,
        };
        if let Answer::Page(fetched) = &answer
            && fetched.len() == 0
            && fetched.page.partial.is_some()
        {
            window.trace.partial.clone_from(&fetched.page.partial);
        }
        let Some(pager) = &mut window.pager else { return Ok(()) };
        std::mem::swap(&mut window.trace, &mut cx.tally.trace);
        let handled = pager.handle(id, answer, cx);
        std::mem::swap(&mut window.trace, &mut cx.tally.trace);
        let stop = pager.stop().cloned();
        self.pages += 1;
        match (handled, stop) {
            (Err(_), _) if bounds_refused && !cx.lessons.made_up_bounds_fail => self.distrust_made_up_bounds(cx),
            (Err(error), _) => return Err(error),
            (Ok(()), _) if self.open[at].role == Role::Carved && !self.carving_holds(at, cx) => {
                self.distrust_made_up_bounds(cx)
            }
            (Ok(()), Some(stop)) => return self.conclude(at, stop, cx),
            (Ok(()), None) => {
                if !self.narrow_early(at, cx) {
                    self.begin_carving(at, cx);
                }
            }
        }
        Ok(())
    }

    fn distrust_made_up_bounds(&mut self, cx: &mut Context) {
        cx.lessons.made_up_bounds_fail = true;
        self.lost = Some("the server does not honour bounds that we made up".into());
    }

    fn conclude(&mut self, at: usize, stop: Stop, cx: &mut Context) -> Result<(), Error> {
        let window = &self.open[at];
        if window.trace.awaited.is_some() && !matches!(stop, Stop::Lost(_)) {
            match &window.role {
                Role::FromTie(reason) => cx.tally.gap(reason.clone()),
                _ => cx.tally.weaken(Proof::Word, "two windows shared no record; a `total` would prove the result"),
            }
        }
        let partial =
            window.trace.partial.as_ref().map(|words| format!("the server flagged its result as partial: {words}"));
        let replacements = match stop {
            Stop::Lost(reason) => return self.recover(at, reason, cx),
            Stop::End if partial.is_none() && !self.seems_capped(window, cx) => Some(Vec::new()),
            _ => narrow::narrow(window, cx),
        };
        match (&replacements, partial, stop) {
            (Some(windows), ..) if windows.is_empty() => self.note_unreached(window, cx),
            (Some(_), ..) => {
                self.depth = self.depth.max(Some(window.reach()));
                cx.lessons.depth = self.depth;
                cx.findings
                    .note("the server stopped short of the end, so the range was read in narrower windows".into());
            }
            (None, Some(partial), _) => cx.tally.flag(partial),
            (None, None, Stop::Capped(reason)) => {
                let hint = if cx.plan.bounds.after || cx.plan.bounds.before {
                    ""
                } else {
                    "; `{{after.F}}` and `{{before.F}}` bounds let everypage go past a cap"
                };
                cx.tally.gap(format!("the list was cut off after {} records: {reason}{hint}", window.records()));
            }
            (None, None, _) => self.note_unreached(window, cx),
        }
        self.open.splice(at..=at, replacements.unwrap_or_default());
        Ok(())
    }

    /// How many records a window that ended without complaint is said to have beyond those it gave.
    fn unreached(&self, window: &Window, cx: &Context) -> Option<u64> {
        let (trace, reach) = (&window.trace, window.reach());
        let counts_more = |total: u64| total.saturating_sub(reach + cx.tally.churn().min(reach / 2));
        let beyond = trace.reach.and_then(|reach| reach.1).or(trace.total.map(counts_more))?;
        let ignores_bounds = match window.role {
            Role::Whole => {
                cx.lessons.count_ignores_bounds && !window.range.is_open() && cx.lessons.depth != Some(reach)
            }
            _ => trace.total >= self.whole_total && self.depth != Some(reach),
        };
        let is_excused = ignores_bounds || cx.tally.sweep.uncountable || beyond <= cx.plan.max_drift.of(reach + beyond);
        Some(if is_excused { 0 } else { beyond })
    }

    fn note_unreached(&self, window: &Window, cx: &mut Context) {
        if window.trace.reach.is_some_and(|reach| reach.1.is_some()) {
            cx.tally.sweep.unreached += self.unreached(window, cx).unwrap_or(0);
        } else if window.role != Role::Whole && self.unreached(window, cx) > Some(0) {
            // Records that were added elsewhere could make up the whole list's count.
            cx.tally.weaken(Proof::Open, "a window gave fewer records than it counted");
        }
    }

    fn seems_capped(&self, window: &Window, cx: &Context) -> bool {
        let reach = window.reach();
        match self.unreached(window, cx) {
            _ if cx.tally.sweep.uncountable || reach == 0 => false,
            Some(beyond) => {
                let is_wary = cx.tally.cautious || cx.tally.sweep.number > 0;
                beyond > 0 && (is_round(reach) || is_wary || cx.lessons.depth == Some(reach))
            }
            None => {
                // With both bounds, a doubt costs only requests: halves need no trust in the order.
                let can_halve = window.role == Role::Whole && cx.plan.bounds.after && cx.plan.bounds.before;
                (can_halve && SMALL_CAPS.contains(&reach)) || reach.is_multiple_of(1000) || self.depth == Some(reach)
            }
        }
    }

    /// The window's place is lost: go on from its last safe bound, or else start it over.
    fn recover(&mut self, at: usize, reason: String, cx: &mut Context) -> Result<(), Error> {
        let window = &mut self.open[at];
        if window.trace.pages > 1
            && let Some(rest) = narrow::rebase(window, false, cx)
        {
            cx.findings.note(format!("{reason}, so the walk went on from its last safe bound"));
            *window = rest;
            return Ok(());
        }
        if !cx.keyed() && window.trace.pages > 0 {
            self.lost = Some(reason);
            return Ok(());
        }
        if window.trace.pages > 1 {
            cx.findings.note(format!("{reason}, so the walk started over"));
        }
        let awaited = window.trace.awaited;
        (window.pager, window.trace) = (None, Trace::default());
        window.trace.awaited = awaited;
        let restarts = &mut window.restarts;
        restarts.all += 1;
        restarts.fruitless = if cx.tally.distinct > restarts.distinct { 0 } else { restarts.fruitless + 1 };
        restarts.distinct = cx.tally.distinct;
        if restarts.fruitless >= FRUITLESS_RESTARTS || restarts.all > MOST_RESTARTS {
            let hint = "starting over did not help; an `{{after.F}}` bound would let the walk go on from there";
            return Err(Error::Failed(format!("{reason}; {hint}")));
        }
        Ok(())
    }
}

/// Takes the count from a reply of the whole range.
fn count(window: &Window, fetched: &Fetched, cx: &mut Context) {
    let Some(total) = fetched.page.total.filter(|_| !cx.plan.has_total_url()) else { return };
    // Past the end some servers count 0, and behind a cursor some count only what is left.
    let past_the_end = window.trace.pages > 0 && fetched.len() == 0;
    let is_chain = window.pager.as_ref().is_some_and(Pager::is_chain);
    let what_is_left = is_chain && window.records() > 0 && window.trace.total == Some(total + window.records());
    if !past_the_end && !what_is_left {
        cx.tally.count(total);
    }
}
