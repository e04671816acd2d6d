//! After a sweep: is another needed, and if not, what can be said of the result?

use everypage_job::Style;
use serde::{Deserialize, Serialize};

use super::{
    context::{Context, Proof},
    tally::Census,
};
use crate::{Verdict, verdict::thousands};

#[derive(Clone, Serialize, Deserialize)]
pub struct Judgement {
    pub verdict: Verdict,
    pub reasons: Vec<String>,
    pub expected: Option<u64>,
}

pub enum Next {
    /// `cautious`: the last sweep fell short, so take no short cut.
    Sweep {
        cautious: bool,
    },
    Done(Judgement),
}

/// The count, if there is one that describes what was walked.
fn census(cx: &Context) -> Option<Census> {
    let guessed = !matches!(cx.plan.reading.total, everypage_page::Choice::Stated(_)) && !cx.plan.has_total_url();
    let counts_a_page = |census: &Census| {
        guessed && census.high <= cx.lessons.sizer.full(None) && census.high < cx.tally.sweep.distinct
    };
    cx.tally.census.filter(|census| !cx.tally.sweep.uncountable && !counts_a_page(census))
}

/// Whether there are fewer distinct records than the count, churn and `max_drift` can explain.
pub fn is_short(cx: &Context) -> bool {
    // Only what shifted can have been missed by right. A count that merely jumps about excuses no more than its range.
    census(cx).is_some_and(|census| {
        let churn = cx.tally.shifted + census.moved.min(census.high - census.low + census.moved / 4);
        cx.tally.sweep.unreached > 0 || census.low > cx.tally.distinct + churn + cx.plan.max_drift.of(census.low)
    })
}

fn names_a_change(field: &str) -> bool {
    ["update", "modif", "change", "edit", "last", "sync", "mtime", "modstamp"]
        .iter()
        .any(|word| field.to_lowercase().contains(word))
}

pub fn judge(cx: &Context) -> Next {
    let (tally, sweep, census) = (&*cx.tally, &cx.tally.sweep, census(cx));
    let short = is_short(cx);
    let steady_match = census.is_some_and(|census| census.moved == 0 && census.last == tally.distinct);
    // A sweep that found only known records, as many as the list had when it began, found that very list.
    let swept_clean = sweep.number > 0 && sweep.fresh == 0 && census.is_some() && sweep.total == Some(sweep.distinct);
    let still_finding = sweep.number == 0 || sweep.fresh_inside > 0;

    let may_sweep = sweep.number + 1 < cx.plan.sweeps && cx.keyed() && sweep.flags.is_empty() && sweep.gaps.is_empty();
    let key_in_doubt = sweep.number == 0
        && !tally.twins.is_empty()
        && !cx.lessons.volatile
        && !steady_match
        && tally.shifted == 0
        && cx.plan.reading.order.first().and_then(|field| field.last()).is_none_or(|field| {
            // In a list by the time of the last change, records move by right.
            !names_a_change(field) && tally.twins.iter().any(|twin| twin.moved)
        });
    let could_be_proved = census.is_some() && !swept_clean && sweep.fresh > 0 && sweep.number < 2;
    let open = sweep.proof == Proof::Open && (still_finding || could_be_proved);
    if may_sweep
        && ((short && (sweep.number == 0 || sweep.fresh_inside > 0 || (sweep.fresh > 0 && sweep.unreached == 0)))
            || open
            || key_in_doubt)
    {
        return Next::Sweep { cautious: short };
    }

    let mut reasons = sweep.flags.clone();
    let within_allowance =
        census.is_some_and(|census| tally.distinct + cx.plan.max_drift.of(census.high) >= census.high);
    if !within_allowance {
        reasons.extend(sweep.gaps.iter().cloned());
    }
    let counts = census.map(|census| {
        format!(
            "the server counts {} records, and {} distinct ones arrived",
            thousands(census.last),
            thousands(tally.distinct)
        )
    });
    if short {
        let hint = if cx.lessons.null_bounds { "; bounds hide records whose field is null" } else { "" };
        reasons.extend(counts.iter().map(|counts| format!("{counts}{hint}; `max_drift` allows a gap")));
    }
    if sweep.proof == Proof::Open && sweep.number > 0 && sweep.fresh_inside > 0 {
        reasons.push(format!(
            "sweep {} still found {} records that the earlier ones had missed",
            sweep.number + 1,
            sweep.fresh_inside
        ));
    }
    let expected = census.map(|census| census.last);
    if !reasons.is_empty() {
        return Next::Done(Judgement { verdict: Verdict::Incomplete, reasons, expected });
    }

    let proved = match sweep.proof {
        // A record that came and went may stand in for one in the gap. A keyset sees too little change to rule that out.
        _ if !sweep.gaps.is_empty() => {
            steady_match && cx.plan.style != Style::Keyset && tally.shifted == 0 && tally.twins.is_empty()
        }
        Proof::Seams => true,
        Proof::Word => steady_match || swept_clean,
        Proof::Open => swept_clean,
    };
    if !proved {
        reasons.extend(sweep.gaps.iter().cloned());
        reasons.extend(match census {
            Some(census) if census.moved > 0 => Some("the count changed during the walk, so it proves nothing; a keyset would prove the result".into()),
            Some(_) if steady_match && sweep.gaps.is_empty() => Some("the count matches, but pages that cannot overlap are proved only by a further sweep over records with a key".into()),
            Some(_) => None,
            None => sweep.doubt.clone(),
        });
    }
    if census
        .is_some_and(|census| census.moved == 0 && census.last != tally.distinct && (tally.shifted == 0 || !proved))
    {
        reasons.extend(counts);
    }
    Next::Done(Judgement { verdict: if proved { Verdict::Complete } else { Verdict::Unverified }, reasons, expected })
}
