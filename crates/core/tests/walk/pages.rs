//! Page numbers on lists that hold still.

use everypage_core::Verdict::{Complete, Unverified};
use serde_json::json;

use crate::rig::*;

const FIXED: &str = "/items?page={{page}}";
const SIZED: &str = "/items?page={{page}}&limit={{size}}";

#[test]
fn the_first_page_is_found_either_way() {
    for count in [0, 1, 7, 19, 20, 21, 40, 95, 400] {
        let data = rows(count);
        for first in [0, 1] {
            let page = |q: &Query| slice(&data, q.num("page").saturating_sub(first) * q.limit(20), q.limit(20));
            walk(SIZED, json!({}), |q| ok(page(q))).is(&data, Complete);
            walk(FIXED, json!({}), |q| ok(json!({"items": page(q), "total": count}))).is(&data, Complete);
            walk(FIXED, json!({}), |q| ok(page(q))).covers(1..=count);
        }
    }
}

#[test]
fn page_zero_may_fail_in_any_way() {
    let data = rows(250);
    let zeros = [
        || refuse(400, "page must be positive"),
        || refuse(404, ""),
        || ok(json!({"items": []})),
        || refuse(500, "negative offset"),
    ];
    for zero in zeros {
        walk(SIZED, json!({}), |q| {
            if q.num("page") == 0 { zero() } else { ok(json!({"items": q.page(&data, 100), "total": 250})) }
        })
        .is(&data, Complete);
    }
}

#[test]
fn an_outage_does_not_pass_for_a_page_zero_that_is_not_there() {
    let data = rows(95);
    let serve = |q: &Query| match q.number {
        2..=5 => refuse(502, "bad gateway"),
        _ => ok(slice(&data, q.num("page") * 20, 20)),
    };
    walk(FIXED, json!({}), serve).covers(1..=95);
}

#[test]
fn a_purge_does_not_make_page_zero_pass_for_page_one() {
    let (before, after) = (rows(200), rows(200)[15..].to_vec());
    let serve =
        |q: &Query| ok(slice(if q.number == 1 { &before } else { &after }, q.num("page") * q.limit(20), q.limit(20)));
    walk(SIZED, json!({}), serve).is(&after, Complete);
}

#[test]
fn a_list_that_is_pushed_by_one_page_does_not_pass_for_an_ignored_parameter() {
    let (before, after) = (rows(100)[20..].to_vec(), rows(100));
    let serve = |q: &Query| {
        let data = if q.number == 1 { &before } else { &after };
        ok(json!({"items": q.page(data, 20), "total": data.len()}))
    };
    walk(FIXED, json!({"start": 1}), serve).covers(1..=100);
}

#[test]
fn page_zero_may_be_the_last_page() {
    let data = rows(250);
    let serve =
        |q: &Query| ok(if q.num("page") == 0 { slice(&data, 250 - q.limit(100), 100) } else { q.page(&data, 100) });
    walk(SIZED, json!({}), serve).covers(1..=250).costs_at_most(40);
}

#[test]
fn a_size_that_is_ignored_or_restricted_falls_back_to_sweeps() {
    let data = rows(333);
    let body =
        |q: &Query, size| json!({"items": slice(&data, q.num("page").saturating_sub(1) * size, size), "total": 333});
    walk(SIZED, json!({}), |q| ok(body(q, 20))).is(&data, Complete);
    walk(SIZED, json!({}), |q| ok(body(q, q.num("limit").div_ceil(25).min(4) * 25))).is(&data, Complete);
    walk(SIZED, json!({}), |q| ok(body(q, q.num("limit").min(100) / 25 * 25))).is(&data, Complete);
    let restricted = |q: &Query| {
        if [10, 50, 100].contains(&q.num("limit")) {
            ok(body(q, q.num("limit")))
        } else {
            refuse(400, "one of 10, 50, 100")
        }
    };
    walk(SIZED, json!({}), restricted).is(&data, Complete);
}

#[test]
fn a_server_that_steps_by_the_asked_size_but_clamps_loses_nothing() {
    let data = rows(700);
    walk(SIZED, json!({}), |q| ok(slice(&data, q.num("page").saturating_sub(1) * q.num("limit"), q.limit(30))))
        .is(&data, Complete);
}

#[test]
fn the_end_may_be_a_refusal_a_wrap_or_a_repeat() {
    for count in [100, 95] {
        let data = rows(count);
        let ends: [&dyn Fn() -> Served; 5] = [
            &|| refuse(400, "rest_post_invalid_page_number"),
            &|| refuse(404, "no"),
            &|| ok(json!({"items": null})),
            &|| ok(json!({"items": slice(&data, 0, 20)})),
            &|| ok(json!({"items": slice(&data, 80, 20)})),
        ];
        for end in ends {
            let serve = |q: &Query| if q.num("page") > 5 { end() } else { ok(json!({"items": q.page(&data, 20)})) };
            walk(FIXED, json!({}), serve).is(&data, Unverified).costs_at_most(34);
        }
    }
}

#[test]
fn a_refusal_in_the_middle_is_not_the_end() {
    let data = rows(200);
    for (status, words) in [(404, "no"), (400, "bad page"), (400, "upstream")] {
        walk(FIXED, json!({}), |q| if q.num("page") == 4 { refuse(status, words) } else { ok(q.page(&data, 20)) })
            .objects(words);
    }
    walk(FIXED, json!({}), |q| {
        if q.num("page") > 4 { refuse(422, "only the first 80 results") } else { ok(q.page(&data, 20)) }
    })
    .objects("first 80");
}

#[test]
fn an_empty_page_in_the_middle_is_passed() {
    let data = rows(200);
    let visible = [&data[..60], &data[80..]].concat();
    walk(FIXED, json!({}), |q| ok(if q.num("page") == 4 { json!([]) } else { q.page(&data, 20) }))
        .is(&visible, Unverified);
    let serve = |q: &Query| {
        ok(
            json!({"items": if q.num("page") == 1 { json!([]) } else { q.page(&data, 20) }, "has_more": q.num("page") < 10}),
        )
    };
    walk(FIXED, json!({"start": 1}), serve).is(&data[20..], Unverified);
}

#[test]
fn an_ignored_page_is_named() {
    walk("/i?pge={{page}}", json!({}), |_| ok(rows(50).into())).objects("`pge`").costs_at_most(8);
    walk("/i?pge={{page}}&limit={{size}}", json!({}), |q| ok(rows(q.limit(100)).into()))
        .objects("`pge`")
        .costs_at_most(10);
}

#[test]
fn a_range_of_pages_is_kept_to() {
    let data = rows(500);
    walk(SIZED, json!({"start": 3, "stop": 5, "page_size": 20}), |q| ok(q.page(&data, 100)))
        .is(&data[40..100], Unverified);
}

#[test]
fn one_sweep_gives_unverified_at_best() {
    let data = rows(200);
    walk(FIXED, json!({"sweeps": 1}), |q| ok(json!({"items": q.page(&data, 20), "total": 200})))
        .is(&data, Unverified)
        .costs_at_most(12);
}

#[test]
fn a_server_that_has_its_default_for_any_odd_size_is_paged_by_one_size() {
    let data = rows(1234);
    for default in [10, 25, 50] {
        let serve = |q: &Query| {
            let size = if [10, 25, 50, 100].contains(&q.num("limit")) { q.num("limit") } else { default };
            ok(slice(&data, q.num("page").saturating_sub(1) * size, size))
        };
        walk(SIZED, json!({}), serve).is(&data, Unverified);
    }
}

#[test]
fn an_offset_that_counts_pages_is_named() {
    let data = rows(1234);
    walk(OFFSET, json!({}), |q| ok(slice(&data, q.num("offset") * q.limit(100), q.limit(100)))).objects("{{page}}");
}
