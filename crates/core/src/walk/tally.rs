//! What the walk of one list has counted and could not prove.

use serde::{Deserialize, Serialize};

use super::{context::Proof, trace::Trace};
use crate::mark::Mark;

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Tally {
    /// Distinct records seen in this run.
    pub distinct: u64,
    /// By how many places, in all, the list was seen to shift.
    pub shifted: u64,
    pub census: Option<Census>,
    pub sweep: Sweep,
    /// An earlier attempt fell short, so this one takes no short cut.
    pub cautious: bool,
    /// Keys that came with two contents: records that changed, or a key that is none.
    pub twins: Vec<Twin>,
    /// How many records had been seen when a cursor was last refused for no clear reason.
    pub refused_at: Option<u64>,
    /// Where the next incremental run can start.
    pub mark: Mark,
    /// The walk is one part of a divided one, which judges them all together.
    #[serde(default)]
    pub is_part: bool,
    /// The trace of the window whose reply is being handled.
    #[serde(skip)]
    pub trace: Trace,
}

/// One pass over the whole list.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Sweep {
    /// From 0.
    pub number: u32,
    /// The ledger pass that it began with.
    pub pass: u32,
    pub distinct: u64,
    /// Records that no earlier sweep saw.
    pub fresh: u64,
    /// Those of them with known records on both sides, which mere growth at an end does not explain.
    pub fresh_inside: u64,
    fresh_since_known: Option<u64>,
    /// The count when it began.
    pub total: Option<u64>,
    /// Records that the last reply of a window counted beyond its end.
    pub unreached: u64,
    pub proof: Proof,
    /// Why the proof is weaker than `Seams`.
    pub doubt: Option<String>,
    /// Places where records are likely missing, unless a count shows otherwise.
    pub gaps: Vec<String>,
    /// Reasons for `incomplete` that no count outweighs.
    pub flags: Vec<String>,
    /// The walk covered a range that the count does not describe.
    pub uncountable: bool,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Census {
    pub low: u64,
    pub high: u64,
    pub last: u64,
    /// The sum of its changes.
    pub moved: u64,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Twin {
    pub key: u64,
    pub contents: [u64; 2],
    /// The sweep that met both. Its own replies can show them again, since they arrive in any order.
    #[serde(default)]
    pub sweep: u32,
    /// Which of the contents a later sweep has met again. Both can only be two records.
    pub again: [bool; 2],
    /// They differ in the bound's field too.
    pub moved: bool,
}

/// So many reasons of a kind tell the story.
const REASONS: usize = 5;

impl Tally {
    pub fn count(&mut self, total: u64) {
        self.sweep.total.get_or_insert(total);
        let census = self.census.get_or_insert(Census { low: total, high: total, last: total, moved: 0 });
        census.moved += census.last.abs_diff(total);
        (census.low, census.high, census.last) = (census.low.min(total), census.high.max(total), total);
    }

    /// Counts a record that is new to this sweep.
    pub fn meet(&mut self, fresh: bool) {
        let sweep = &mut self.sweep;
        sweep.distinct += 1;
        if fresh {
            self.distinct += 1;
            sweep.fresh += 1;
            sweep.fresh_since_known = sweep.fresh_since_known.map(|count| count + 1);
        } else {
            sweep.fresh_inside += sweep.fresh_since_known.replace(0).unwrap_or(0);
        }
    }

    pub fn weaken(&mut self, proof: Proof, doubt: impl Into<String>) {
        if proof > self.sweep.proof {
            (self.sweep.proof, self.sweep.doubt) = (proof, Some(doubt.into()));
        }
    }

    pub fn gap(&mut self, reason: String) {
        add_reason(&mut self.sweep.gaps, reason);
    }

    pub fn flag(&mut self, reason: String) {
        add_reason(&mut self.sweep.flags, reason);
    }

    /// How many records the list may have gained or lost unseen.
    pub fn churn(&self) -> u64 {
        self.shifted + self.census.map_or(0, |census| census.moved)
    }
}

pub fn add_reason(reasons: &mut Vec<String>, reason: String) {
    if reasons.len() < REASONS && !reasons.contains(&reason) {
        reasons.push(reason);
    }
}

impl Sweep {
    pub fn new(number: u32, pass: u32) -> Self {
        Self { number, pass, ..Self::default() }
    }
}
