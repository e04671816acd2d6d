//! Offsets on lists that hold still, behind servers that mislead.

use everypage_core::Verdict::{Complete, Unverified};
use serde_json::{Value, json};

use crate::rig::*;

#[test]
fn every_length_near_a_page_border_is_whole() {
    for cap in [2, 3, 10, 100] {
        for count in (0..4).chain(cap - 1..cap + 3).chain(2 * cap - 4..2 * cap + 2).chain([7 * cap]) {
            let data = rows(count);
            walk(OFFSET, json!({}), |q| ok(q.window(&data, cap))).is(&data, Complete);
            walk(OFFSET, json!({}), |q| ok(json!({"items": q.window(&data, cap), "total": count}))).is(&data, Complete);
            walk("/i?offset={{offset}}", json!({}), |q| ok(q.window(&data, cap))).is(&data, Complete);
        }
    }
}

#[test]
fn pages_of_one_record_are_swept() {
    let data = rows(7);
    walk(OFFSET, json!({}), |q| ok(q.window(&data, 1))).is(&data, Unverified);
}

#[test]
fn the_size_grows_to_what_is_honoured() {
    let data = rows(20_000);
    walk(OFFSET, json!({}), |q| ok(q.window(&data, 750))).is(&data, Complete).costs_at_most(36);
}

#[test]
fn a_refused_size_is_lowered() {
    let data = rows(1500);
    for (cap, words) in
        [(250, "limit must be between 1 and 250"), (50, "bad request"), (25, "limit is too large"), (100, "nope")]
    {
        let serve = |q: &Query| if q.num("limit") > cap { refuse(400, words) } else { ok(q.window(&data, cap)) };
        walk(OFFSET, json!({}), serve).is(&data, Complete);
        walk(OFFSET, json!({"page_size": 500}), serve).is(&data, Complete);
    }
}

#[test]
fn a_size_that_is_too_large_may_give_the_default() {
    let data = rows(5000);
    let serve = |q: &Query| ok(slice(&data, q.num("offset"), if q.num("limit") > 200 { 10 } else { q.num("limit") }));
    walk(OFFSET, json!({}), serve).is(&data, Complete).costs_at_most(70);
}

#[test]
fn a_page_may_be_larger_than_asked_for() {
    let data = rows(1234);
    walk(OFFSET, json!({"page_size": 10}), |q| ok(slice(&data, q.num("offset"), 150)))
        .is(&data, Complete)
        .costs_at_most(16);
    walk(OFFSET, json!({"page_size": 10}), |q| ok(slice(&data, q.num("offset"), 9999))).is(&data, Complete);
}

#[test]
fn a_server_that_ignores_paging_but_counts_is_whole() {
    let data = rows(230);
    walk(OFFSET, json!({}), |_| ok(json!({"items": data, "total": 230}))).is(&data, Complete);
}

#[test]
fn an_ignored_offset_is_named() {
    for count in [37, 100] {
        walk("/i?skipp={{offset}}&limit={{size}}", json!({}), |_| ok(rows(count).into()))
            .objects("`skipp`")
            .costs_at_most(8);
    }
}

#[test]
fn offsets_that_must_be_aligned_are_swept() {
    let data = rows(430);
    let body = |from| json!({"items": slice(&data, from, 100), "total": 430});
    let keys = json!({"page_size": 100});
    walk(OFFSET, keys.clone(), |q| ok(body(q.num("offset") / 100 * 100))).is(&data, Complete);
    let strict = |q: &Query| {
        if q.num("offset").is_multiple_of(100) { ok(body(q.num("offset"))) } else { refuse(400, "unaligned") }
    };
    walk(OFFSET, keys, strict).is(&data, Complete);
}

#[test]
fn the_end_may_be_a_refusal_a_null_or_a_wrap() {
    for count in [1, 300, 301, 350] {
        let data = rows(count);
        let ends = [
            || refuse(400, "bad offset"),
            || refuse(404, "gone"),
            || refuse(416, ""),
            || ok(json!({"items": null})),
            || refuse(500, "index out of range"),
        ];
        for end in &ends[..if count == 1 { 4 } else { 5 }] {
            let serve =
                |q: &Query| if q.num("offset") >= count { end() } else { ok(json!({"items": q.window(&data, 100)})) };
            walk(OFFSET, json!({}), serve).is(&data, Complete);
        }
        let wrap = |q: &Query| ok(slice(&data, if q.num("offset") >= count { 0 } else { q.num("offset") }, 100));
        walk(OFFSET, json!({}), wrap).covers(1..=count);
    }
}

#[test]
fn a_server_that_repeats_its_last_page_ends() {
    let data = rows(450);
    walk(OFFSET, json!({}), |q| ok(slice(&data, q.num("offset").min(350), 100)))
        .is(&data, Unverified)
        .costs_at_most(24);
}

#[test]
fn short_pages_in_the_middle_are_not_the_end() {
    let data = rows(1500);
    for seed in 0..120 {
        let mut random = fastrand::Rng::with_seed(seed);
        walk(OFFSET, json!({}), |q| ok(q.window(&data, random.usize(1..=100)))).covers(1..=1500);
    }
}

#[test]
fn records_filtered_after_paging_all_arrive() {
    let data = rows(1000);
    for hidden in [|id: u64| id.is_multiple_of(7), |id: u64| !id.is_multiple_of(5), |id: u64| (201..=450).contains(&id)]
    {
        let visible = |rows: &[Value]| {
            rows.iter().filter(|row| !hidden(row["id"].as_u64().unwrap())).cloned().collect::<Vec<_>>()
        };
        let serve = |q: &Query| {
            let more = q.num("offset") + q.limit(100) < 1000;
            ok(json!({"items": visible(q.window(&data, 100).as_array().unwrap()), "has_more": more}))
        };
        let outcome = walk(OFFSET, json!({"page_size": 100}), serve);
        outcome.covers(visible(&data).iter().map(|row| row["id"].as_u64().unwrap() as usize)).costs_at_most(120);
    }
}

#[test]
fn an_empty_reply_that_passes_is_not_the_end() {
    let data = rows(900);
    for flaky in 2..12 {
        walk(OFFSET, json!({"page_size": 100}), |q| {
            ok(if q.number == flaky { json!([]) } else { q.window(&data, 100) })
        })
        .is(&data, Complete);
    }
}

#[test]
fn a_promise_of_more_that_never_ends_is_outlasted() {
    let data = rows(350);
    let outcome = walk(OFFSET, json!({}), |q| ok(json!({"items": q.window(&data, 100), "has_more": true})));
    outcome.is(&data, Unverified).costs_at_most(20);
}

#[test]
fn a_depth_cap_is_never_success() {
    let data = rows(2500);
    let loud = |q: &Query| {
        if q.num("offset") + q.limit(100) > 1000 {
            refuse(400, "result window is too large")
        } else {
            ok(q.window(&data, 100))
        }
    };
    walk(OFFSET, json!({}), loud).objects("too large");
    walk(OFFSET, json!({}), |q| if q.num("offset") > 1000 { refuse(400, "no") } else { ok(q.window(&data, 100)) })
        .objects("400");
    walk(OFFSET, json!({}), |q| ok(if q.num("offset") > 1000 { json!([]) } else { q.window(&data, 100) }))
        .objects("gives nothing");
    walk(OFFSET, json!({}), |q| ok(json!({"items": q.window(&data[..1000], 100), "total": 2500}))).objects("2,500");
}

#[test]
fn a_list_just_under_a_depth_cap_is_whole() {
    let data = rows(970);
    let serve = |q: &Query| {
        if q.num("offset") + q.num("limit") > 1000 {
            refuse(400, "result window is too large")
        } else {
            ok(q.window(&data, 100))
        }
    };
    walk(OFFSET, json!({}), serve).is(&data, Complete);
}

#[test]
fn a_heavy_page_gets_through_smaller() {
    let data = rows(3000);
    let is_heavy =
        |q: &Query| (q.num("offset")..q.num("offset") + q.num("limit")).contains(&450) && q.num("limit") > 12;
    let serve = |q: &Query| if is_heavy(q) { refuse(504, "timeout") } else { ok(q.window(&data, 100)) };
    walk(OFFSET, json!({"page_size": 100}), serve).is(&data, Complete).costs_at_most(90);
}

#[test]
fn start_and_stop_mean_what_they_mean_to_a_plain_loop() {
    let data = rows(2000);
    for (stop, end) in [(500, 600), (499, 500), (200, 300), (5000, 2000)] {
        walk(OFFSET, json!({"start": 200, "stop": stop, "page_size": 100}), |q| {
            assert!((200..=stop).contains(&q.num("offset")));
            ok(json!({"items": q.window(&data, 100), "total": 2000}))
        })
        .is(&data[200..end], Complete);
    }
    walk(OFFSET, json!({"start": 1}), |q| ok(json!({"items": slice(&data, q.num("offset") - 1, 100), "total": 2000})))
        .is(&data, Complete);
}

#[test]
fn a_count_of_the_page_is_no_total() {
    let data = rows(450);
    let serve =
        |q: &Query| ok(json!({"items": q.window(&data, 100), "count": q.window(&data, 100).as_array().unwrap().len()}));
    walk(OFFSET, json!({}), serve).is(&data, Complete);
}

#[test]
fn a_stale_total_does_not_end_the_walk() {
    let data = rows(450);
    for total in [100, 296, 300, 440] {
        walk(OFFSET, json!({}), |q| ok(json!({"items": q.window(&data, 100), "total": total}))).covers(1..=450);
    }
}

#[test]
fn an_ordered_output_gets_the_servers_order() {
    let data = rows(9000);
    assert_eq!(Rig::new(OFFSET, json!({})).distant().ordered().run(|q| ok(q.window(&data, 100))).rows, data);
}

#[test]
fn an_outage_does_not_pass_for_the_end() {
    let data = rows(95);
    let serve = |q: &Query| match q.number {
        3 => ok(slice(&data, q.num("offset"), 1)),
        4..=6 => refuse(502, "bad gateway"),
        _ => ok(q.window(&data, 20)),
    };
    walk(OFFSET, json!({"page_size": 20, "concurrency": 1}), serve).is(&data, Complete);
}
