//! Finds out whether pages are numbered from 0 or from 1, by asking for both.

use std::collections::HashSet;

use everypage_contract::Ask;
use serde::{Deserialize, Serialize};

use super::{Counted, Grid, Unit};
use crate::{
    Error,
    walk::context::{Answer, Context, Fetched, Id, Proof, Want, identity},
};

#[derive(Default, Serialize, Deserialize)]
pub struct Origin {
    #[serde(skip)]
    pending: Option<(Id, Option<u64>)>,
    /// What page 1 gave, and the size that it was asked with.
    #[serde(skip)]
    one: Option<(Answer, Option<u64>)>,
    /// What page 0 gave, and its size, while page 1 is asked for again.
    #[serde(skip)]
    zero: Option<(Box<Fetched>, Option<u64>)>,
}

impl Origin {
    /// The walk by page numbers that begin at `origin`.
    pub fn counted(origin: u64, size: Option<u64>, cx: &mut Context) -> Counted {
        // In a range of pages, the size decides which records are meant.
        let sized = cx.plan.sized && origin <= 1 && cx.plan.stop.is_none() && !cx.lessons.cannot_overlap;
        let unit = if sized { Unit::SizedPages } else { Unit::Pages(size) };
        Counted::new(Grid { unit, origin, disguise: None }, cx.admission.new_pass(), cx)
    }

    pub fn wants(&self, id: Id) -> bool {
        self.pending.is_some_and(|pending| pending.0 == id)
    }

    pub fn poll(&mut self, cx: &mut Context) -> Option<Want> {
        if self.pending.is_some() {
            return None;
        }
        let ask = self.ask(cx);
        let want = cx.want(ask, self.one.is_some());
        self.pending = Some((want.id, want.ask.size));
        Some(want)
    }

    pub fn resize(&mut self, id: Id, cx: &Context) -> Option<Ask> {
        let ask = Some(self.ask(cx)).filter(|_| self.one.is_none() && self.zero.is_none())?;
        self.pending = Some((id, ask.size));
        Some(ask)
    }

    fn ask(&self, cx: &Context) -> Ask {
        match &self.one {
            None => Ask { page: Some(1), size: self.zero.as_ref().map_or(cx.size(), |zero| zero.1), ..Ask::default() },
            Some((Answer::Page(_), size)) => Ask { page: Some(0), size: *size, ..Ask::default() },
            Some(_) => Ask { page: Some(0), size: cx.size(), ..Ask::default() },
        }
    }

    /// Gives the walk once both pages have answered.
    pub fn handle(&mut self, answer: Answer, cx: &mut Context) -> Result<Option<Counted>, Error> {
        let size = self.pending.take().and_then(|pending| pending.1);
        let (zero, (one, size_of_one)) = match (answer, self.one.take(), self.zero.take()) {
            (Answer::Refused(refusal), None, _) if !refusal.is_about_the_request() => return Err(refusal.into()),
            (one, None, None) => {
                self.one = Some((one, size));
                return Ok(None);
            }
            (one, None, Some((zero, _))) => (Answer::Page(zero), (one, size)),
            (Answer::Page(zero), Some((Answer::Page(one), _)), _) if may_have_slid(&zero, &one, cx) => {
                self.zero = Some((zero, size));
                return Ok(None);
            }
            (zero, Some(one), _) => (zero, one),
        };
        let (origin, first, size, learned) = match (zero, one) {
            // A server that was out for a moment looks the same. Page 1 is waited for, so asking both again tells.
            (Answer::Failed, Answer::Page(_)) if !std::mem::replace(&mut cx.lessons.page_zero_failed, true) => {
                return Ok(None);
            }
            (Answer::Page(zero), Answer::Page(one)) if precedes(&zero, &one, cx) => (0, zero, size, true),
            (Answer::Page(zero), Answer::Refused(_)) => (0, zero, size, false),
            (zero, Answer::Page(one)) => {
                if !matches!(&zero, Answer::Page(_))
                    && !matches!(&zero, Answer::Refused(no) if no.is_about_the_request())
                {
                    cx.tally.weaken(
                        Proof::Word,
                        "page 0 kept failing, so pages were taken to begin at 1; `start` would settle it",
                    );
                }
                let learned = one.len() > 0 && !matches!(zero, Answer::Failed);
                (1, one, size_of_one, learned)
            }
            (_, Answer::Refused(refusal)) => return Err(refusal.into()),
            (_, Answer::Failed) => return Ok(None),
        };
        if learned {
            cx.lessons.first_page = Some(origin);
        }
        let mut counted = Self::counted(origin, size, cx);
        counted.begin_with(size, &first, cx)?;
        Ok(Some(counted))
    }
}

/// Whether page 1 may have slid into page 0 between the two requests. Asking for it again tells, and is worth it
/// even with no sign of change where the answer will serve many lists.
fn may_have_slid(zero: &Fetched, one: &Fetched, cx: &Context) -> bool {
    let start = |page: &Fetched| (page.rows().first().map(|row| identity(row, cx.keyed())), page.page.total);
    let serves_many = cx.plan.for_each.is_some() || cx.plan.incremental;
    one.len() > 0 && !precedes(zero, one, cx) && (serves_many || (zero.len() > 0 && start(zero) != start(one)))
}

/// Whether page 0 is a page of its own, and not page 1 under another name.
fn precedes(zero: &Fetched, one: &Fetched, cx: &Context) -> bool {
    let known: HashSet<u64> = one.rows().iter().map(|row| identity(row, cx.keyed())).collect();
    let shared = zero.rows().iter().filter(|row| known.contains(&identity(row, cx.keyed()))).count();
    if cx.keyed() {
        shared * 2 < zero.rows().len()
    } else {
        zero.len() > 0 && zero.fingerprint(false) != one.fingerprint(false)
    }
}
