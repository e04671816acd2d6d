//! What every style of walk is handed, and what it hands back.

use everypage_contract::{Ask, Bound, Reply};
use everypage_job::{Parent, Plan};
use everypage_page::{Page, Row};
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::Xxh3;

use super::{sizer::Sizer, tally::Tally};
use crate::{
    Error,
    admit::{Admission, Admitted, Scope},
    refusal::Refusal,
    verdict::Findings,
};

/// Names one request of a walk. A reply whose id nobody [wants](super::Walk::wants) any more is dropped.
pub type Id = u64;

pub struct Want {
    pub id: Id,
    pub ask: Ask,
    /// The walk can do without it, so a failure is [`Answer::Failed`] and not the end of the run.
    pub speculative: bool,
}

pub enum Answer {
    Page(Box<Fetched>),
    Refused(Refusal),
    /// A speculative request was given up.
    Failed,
}

#[derive(Clone)]
pub struct Fetched {
    pub page: Page,
    pub reply: Reply,
    /// An earlier attempt may have reached the server.
    pub replayed: bool,
    /// A rule says that the list ends here.
    pub last: bool,
    /// The page holds several versions of one record.
    pub repeats_a_key: bool,
    /// The page follows the one before it by the server's own pointer.
    pub is_link_of_chain: bool,
}

impl Fetched {
    pub fn rows(&self) -> &[Row] {
        &self.page.rows
    }

    pub fn len(&self) -> u64 {
        self.page.rows.len() as u64
    }

    /// The server says that nothing follows this page.
    pub fn is_final(&self) -> bool {
        self.last || self.page.more == Some(false)
    }

    /// Equal for two pages that hold the same records in the same order.
    pub fn fingerprint(&self, keyed: bool) -> u64 {
        let mut hash = Xxh3::new();
        self.rows().iter().for_each(|row| hash.update(&identity(row, keyed).to_le_bytes()));
        hash.digest()
    }

    /// Whether meeting this page twice means something. Without a key, pages of alike records recur by right.
    pub fn is_distinctive(&self, keyed: bool) -> bool {
        let distinct = || self.rows().iter().map(|row| row.content).collect::<std::collections::HashSet<_>>().len();
        keyed || (self.len() > 1 && distinct() * 2 > self.rows().len())
    }
}

/// A short stand-in for a record, good enough to tell it from its neighbours.
pub fn identity(row: &Row, keyed: bool) -> u64 {
    row.key.filter(|_| keyed).map_or(row.content, |key| key as u64)
}

/// Page sizes and depth caps are round numbers. A list's true length seldom is.
pub fn is_round(count: u64) -> bool {
    count >= 10 && (count.is_multiple_of(5) || count.is_power_of_two())
}

/// How well the seams of a walk are closed, best first.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Proof {
    #[default]
    Seams,
    /// Only the server's word holds the pages together. A matching count makes that enough.
    Word,
    /// Records may have slipped between pages. Only further sweeps can find them.
    Open,
}

/// Why a pager has nothing more to ask.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Stop {
    End,
    /// The server lets us go no deeper.
    Capped(String),
    /// The place in the list is lost, as when a cursor expires.
    Lost(String),
}

/// What a stream has learned of its server. It serves all parents, and later incremental runs.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Lessons {
    pub sizer: Sizer,
    pub first_page: Option<u64>,
    #[serde(skip)]
    pub page_zero_failed: bool,
    /// Records differ in every reply, so content cannot vouch for an anchor.
    pub volatile: bool,
    /// Records that tie in the server's sort change places.
    pub unstable: bool,
    /// A short page was followed by more records, so one that holds only known records may just be short.
    pub uneven: bool,
    /// Requests that overlap do not work here.
    pub cannot_overlap: bool,
    pub has_overlapped: bool,
    pub rebuilt_tokens_fail: bool,
    /// The cursor holds an offset, but only the server can make one.
    pub offset_is_sealed: bool,
    pub made_up_bounds_fail: bool,
    /// Whether next URLs must go without the job's plain parameters. `None` until one has worked.
    pub bare_urls: Option<bool>,
    pub count_ignores_bounds: bool,
    /// Where the server last cut a window off.
    pub depth: Option<u64>,
    /// The length of a full page that more records followed, which shows it to be the server's cap.
    pub proven_page: u64,
    /// Some record has no value in the bound's field, so bounds would hide it.
    pub null_bounds: bool,
}

pub struct Context<'a> {
    pub plan: &'a Plan,
    pub parent: Option<&'a Parent>,
    pub scope: &'a Scope,
    pub admission: &'a mut Admission,
    pub lessons: &'a mut Lessons,
    pub findings: &'a mut Findings,
    pub tally: &'a mut Tally,
    pub next_id: &'a mut Id,
    /// The most requests that this walk should have under way.
    pub width: usize,
    /// Replies are slow enough that splitting a range pays for its extra requests.
    pub distant: bool,
    /// The walk may be divided among machines, so its spans should lie far apart.
    pub takes_turns: bool,
    pub pointer_is_in_records: bool,
}

impl Context<'_> {
    pub fn want(&mut self, ask: Ask, speculative: bool) -> Want {
        *self.next_id += 1;
        Want { id: *self.next_id, ask, speculative }
    }

    pub fn keyed(&self) -> bool {
        self.admission.key().is_some()
    }

    pub fn size(&self) -> Option<u64> {
        self.plan.sized.then(|| self.lessons.sizer.size())
    }

    /// Whether a short reply with nothing new ends the list, with no request beyond it. Among many parents that
    /// request would cost much, and the others vouch for the server.
    pub fn trusts_short_page(&self, fetched: &Fetched) -> bool {
        !self.lessons.uneven && self.parent.is_some() && self.is_far_from_full(fetched)
    }

    /// A page that is only a little short may be one that the server cut for reasons of its own.
    pub fn is_far_from_full(&self, fetched: &Fetched) -> bool {
        fetched.len() * 2 <= self.lessons.sizer.full(self.size())
    }

    /// Whether a range may be cut up only to save time.
    pub fn may_split(&self) -> bool {
        (self.distant || self.takes_turns)
            && self.width > 2
            && self.keyed()
            && !self.tally.cautious
            && !(self.lessons.null_bounds || self.lessons.made_up_bounds_fail)
    }

    pub fn admit<'r>(
        &mut self,
        fetched: &'r Fetched,
        rows: impl Iterator<Item = &'r Row>,
        pass: u32,
    ) -> Result<Admitted, Error> {
        if let Some(path) = &fetched.page.cut_short {
            self.findings.note(format!("a list inside the records ({path}) says that it was cut short"));
        }
        if !self.plan.reading.order.is_empty() {
            self.lessons.null_bounds |= fetched.rows().iter().any(|row| row.order.is_empty());
        }
        let admitted = self.admission.admit(self.plan, (self.parent, self.scope), fetched, rows, pass, self.tally)?;
        self.tally.trace.observe(fetched, admitted.firsts);
        Ok(admitted)
    }

    /// Whether this run has delivered the record.
    pub fn seen(&mut self, fetched: &Fetched, row: &Row) -> Result<bool, Error> {
        Ok(self.admission.last_pass(self.scope, &fetched.page, row)?.is_some())
    }

    /// Whether `pass` has met the record. Records with no key are counted in passes of their own.
    pub fn seen_in(&mut self, pass: u32, fetched: &Fetched, row: &Row) -> Result<bool, Error> {
        Ok(self.admission.last_pass(self.scope, &fetched.page, row)?.is_some_and(|last| last >= pass))
    }

    /// Whether the server would be told the same for both bounds, which makes them a tie.
    pub fn renders_alike(&self, a: &[Bound], b: &[Bound]) -> bool {
        if a.len() == b.len() && a.iter().zip(b).all(|(a, b)| a.compare(b).is_eq()) {
            return true;
        }
        if self.plan.bounds.verbatim || a.is_empty() || b.is_empty() {
            return false;
        }
        let render = |bound: &[Bound]| {
            let (after, before) = (bound.to_vec(), bound.to_vec());
            let ask = Ask { after, before, offset: Some(0), page: Some(1), size: Some(1), ..Ask::default() };
            let ask = Ask { pointer: self.plan.start.clone(), ..ask };
            self.plan.request(&ask, self.parent).ok().map(|request| (request.url, request.headers, request.body))
        };
        render(a).is_some_and(|a| Some(a) == render(b))
    }

    /// The parameter that carries the position, for messages.
    pub fn parameter(&self) -> String {
        self.plan.position_parameter.as_ref().map_or("the position".into(), |name| format!("`{name}`"))
    }
}
