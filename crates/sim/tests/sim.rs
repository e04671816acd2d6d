use everypage_sim::{Sabotage, Settings, Summary, Violation, simulate, sweep};

fn quick_sweep(runs: u64, sabotage: Option<Sabotage>) -> Summary {
    sweep(0..runs, Settings { sabotage, trace: false }, 2)
}

#[test]
fn the_promise_holds() {
    let summary = quick_sweep(2000, None);
    assert!(summary.violations.is_empty(), "{summary}");
    // A harvest that never said `complete` would keep the promise too.
    for style in ["offset", "keyset on id", "keyset on time", "compound keyset"] {
        let tally = &summary.styles[style];
        assert!(tally.complete * 10 >= tally.runs * 8 && tally.crashes > 0, "{style}\n{summary}");
    }
}

/// Each shows a coincidence that fewer than one run in ten thousand meets.
#[test]
fn the_promise_holds_in_rare_worlds() {
    for seed in [
        111_650, 113_867, 124_579, 145_877, 155_297, 188_790, 190_541, 205_468, 221_615, 242_011, 277_151, 324_540,
        342_266, 400_667, 493_747, 496_379, 499_132, 499_364, 538_368, 726_236, 737_844, 739_300,
    ] {
        let summary = sweep(seed..seed + 1, Settings::default(), 1);
        assert!(summary.violations.is_empty(), "{summary}");
    }
}

#[test]
fn a_seed_repeats_itself() {
    for seed in 0..50 {
        assert_eq!(simulate(seed, Settings::default()), simulate(seed, Settings::default()), "seed {seed}");
    }
}

#[test]
fn lost_ledger_commits_are_caught_as_repeats() {
    let summary = quick_sweep(300, Some(Sabotage::DropLedger));
    assert!(summary.violations.values().any(|violation| matches!(violation, Violation::Repeated(_))), "{summary}");
}

#[cfg(feature = "sabotage")]
#[test]
fn unproved_seams_are_caught_as_gaps() {
    let summary = quick_sweep(300, Some(Sabotage::TrustSeams));
    assert!(summary.violations.values().any(|violation| matches!(violation, Violation::Missing(_))), "{summary}");
}
