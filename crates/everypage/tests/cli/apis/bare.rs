//! A URL with no position in it gives every record, or a failure that says what to write.

use std::sync::{Arc, Mutex};

use super::*;
use crate::assert_says;

const ALL: usize = 230;

/// Gets `rows(ALL)` from `target`, and checks what was detected.
#[track_caller]
fn detects(target: &str, detected: &str, answer: impl FnMut(&Request) -> Reply + Send + 'static) {
    gets(target, &[], detected, &rows(ALL), answer);
}

#[track_caller]
fn gets(
    target: &str,
    flags: &[&str],
    detected: &str,
    expected: &[Value],
    answer: impl FnMut(&Request) -> Reply + Send + 'static,
) {
    let (server, folder) = (serve(answer), Folder::new());
    let url = format!("{}{target}", server.url());
    let said = folder.run(&[&["get", &url, "-o", "out.jsonl", "--report", "report.json"], flags].concat(), 0);
    assert_says(&said.stderr, &[detected]);
    assert_holds(&folder, "out.jsonl", expected);
    assert!(server.requests() <= 60, "{} requests", server.requests());
    let report = folder.json("report.json");
    assert_eq!(report["streams"].as_object().unwrap().values().next().unwrap()["requests"], server.requests());
}

fn page(from: usize, size: usize) -> Value {
    slice(&rows(ALL), from, size).into()
}

/// The place after the record with the id that a parameter holds.
fn after_id(request: &Request, name: &str) -> usize {
    number(request, name) / 3
}

#[test]
fn tokens_find_their_parameter() {
    for (parameter, shape) in [
        ("start_cursor", r#"{"results":ROWS,"next_cursor":NEXT}"#),
        ("offset", r#"{"records":ROWS,"offset":NEXT}"#),
        ("page", r#"{"data":ROWS,"next_page":NEXT}"#),
        ("after", r#"{"results":ROWS,"paging":{"next":{"after":NEXT}}}"#),
        ("pagination_token", r#"{"data":ROWS,"meta":{"result_count":50,"next_token":NEXT}}"#),
        ("page[after]", r#"{"tickets":ROWS,"meta":{"after_cursor":NEXT}}"#),
        ("nextPageToken", r#"{"issues":ROWS,"nextPageToken":NEXT}"#),
    ] {
        detects("/things", &format!("{parameter}={{{{cursor}}}}"), move |request| {
            let from = offset_in(request.query(parameter));
            let next = Value::from(next_token(from, 50, ALL));
            Reply::new(200, shape.replace("ROWS", &page(from, 50).to_string()).replace("NEXT", &next.to_string()))
        });
    }
}

#[test]
fn a_pointer_in_an_unusual_place_is_found_by_trial() {
    for (parameter, detected) in
        [("cursor", "extra.next_cursor"), ("resume", "resume"), ("after", "header:cb-after"), ("c", "more_url")]
    {
        detects("/things", &format!("--next {detected}"), move |request| {
            let from = offset_in(request.query(parameter));
            let (next, mut reply) = (next_token(from, 50, ALL), json!({"region": "eu", "data": page(from, 50)}));
            match parameter {
                "cursor" => reply["extra"] = json!({"next_cursor": next}),
                "resume" => reply["resume"] = next.into(),
                "c" => reply["more_url"] = next.map(|next| link(request, &[("c", next)])).into(),
                _ => return ok(reply).header("cb-after", next.unwrap_or_default()),
            }
            ok(reply)
        });
    }
}

#[test]
fn a_full_page_is_tried_although_it_seems_to_be_all() {
    for (size, shape) in [
        (24, r#"{"total":24,"items":ROWS}"#),
        (21, r#"{"total":21,"limit":21,"items":ROWS}"#),
        (25, r#"{"next_cursor":null,"offset":0,"items":ROWS}"#),
        (21, r#"{"next":true,"items":ROWS}"#),
    ] {
        detects("/things", "offset={{offset}}", move |request| {
            let from = number(request, "offset");
            let shape = shape.replace("true", &(from + size < ALL).to_string());
            Reply::new(200, shape.replace("ROWS", &page(from, size).to_string()))
        });
    }
}

#[test]
fn an_id_that_numbers_the_rows_of_a_page_is_no_key() {
    let record = |n: usize| json!({"id": n % 50, "name": n});
    gets("/things", &[], "--key none", &(0..ALL).map(record).collect::<Vec<_>>(), move |request| {
        ok((number(request, "page").saturating_sub(1) * 50..ALL).take(50).map(record).collect())
    });
}

#[test]
fn tokens_and_page_numbers_may_be_in_headers() {
    detects("/things", "--next header:x-next-cursor", |request| {
        let from = offset_in(request.query("cursor"));
        ok(page(from, 50)).header("x-next-cursor", next_token(from, 50, ALL).unwrap_or_default())
    });
    detects("/things", "page={{page}}&per_page={{size}}", |request| {
        let (number, size) = (request.query("page").unwrap_or(1_usize), size(request, "per_page", 10, 1000));
        match number {
            _ if size > 100 => Reply::error(400, "per_page must be between 1 and 100"),
            0 => Reply::error(400, "page must be at least 1"),
            _ if (number - 1) * size >= ALL => Reply::error(400, "the page number is larger than the number of pages"),
            _ => ok(page((number - 1) * size, size))
                .header("x-wp-total", ALL)
                .header("x-wp-totalpages", ALL.div_ceil(size)),
        }
    });
}

#[test]
fn a_token_that_the_url_seeds_keeps_its_seed() {
    detects("/works?cursor=*", "--start '*'", |request| {
        let from = offset_in(request.query("cursor"));
        let next = request.query::<String>("cursor").map(|_| token(from + 50));
        ok(json!({"status": "ok", "message": {"total-results": ALL, "next-cursor": next, "items": page(from, 50)}}))
    });
}

#[test]
fn a_token_may_allow_no_other_parameter() {
    gets("/oai?verb=ListRecords&metadataPrefix=oai_dc", &[], "--then", &oai_records(ALL), |request| {
        oai_pmh(request, ALL)
    });
}

#[test]
fn a_sample_may_be_shorter_than_the_first_page() {
    gets("/things", &["--limit", "10"], "{{cursor}}", &rows(10), |request| {
        let from = offset_in(request.query("cursor"));
        ok(json!({"items": page(from, 50), "next_cursor": next_token(from, 50, ALL)}))
    });
}

#[test]
fn a_continuation_object_is_laid_over_the_query() {
    detects("/api.php?action=query", "--next continue", |request| {
        let from = offset_in(request.query("apcontinue"));
        let mut reply = json!({"batchcomplete": "", "query": {"allpages": page(from, 50)}});
        if let Some(next) = next_token(from, 50, ALL) {
            reply["continue"] = json!({"apcontinue": next, "continue": "-||"});
        }
        ok(reply)
    });
}

#[test]
fn a_bare_array_is_tried_with_the_usual_parameters() {
    for size in [13, 50] {
        detects("/things", "$skip={{offset}}", move |request| ok(page(number(request, "$skip"), size)));
    }
    detects("/things", "page={{page}}", |request| ok(page(number(request, "page") * 200, 200)));
    detects("/things", "page={{page}}", |request| ok(page(number(request, "page").saturating_sub(1) * 25, 25)));
    detects("/things", "Page={{page}}", |request| ok(page(number(request, "Page").saturating_sub(1) * 50, 50)));
    gets("/things", &[], "offset={{offset}}", &rows(9), |request| {
        ok(slice(&rows(9), number(request, "offset"), 1).into())
    });
    detects("/things", "since_id={{after.id}}", |request| ok(page(after_id(request, "since_id"), 50)));
    detects("/things", "startIndex={{offset}}' --start 1", |request| {
        ok(page(number(request, "startIndex").saturating_sub(1), 50))
    });
}

#[test]
fn a_server_may_refuse_the_names_that_it_does_not_know() {
    detects("/things", "skip={{offset}}", |request| match request.url.query_pairs().all(|(name, _)| name == "skip") {
        true => ok(page(number(request, "skip"), 50)),
        false => Reply::error(400, "unknown parameter"),
    });
}

#[test]
fn an_offset_that_counts_pages_is_not_taken_for_one() {
    let server =
        serve(|request| ok(json!({"items": slice(&rows(9000), number(request, "offset") * 50, 50), "has_more": true})));
    assert_says(&Folder::new().run(&["get", server.url()], 1).stderr, &["{{page}}"]);
}

#[test]
fn a_range_header_is_tried_where_the_reply_has_one() {
    detects("/things", "Range", |request| {
        let range = request.header("range").and_then(|range| range.strip_prefix("items=")?.split_once('-'));
        let (from, to) = range.map_or((0, 49), |(from, to)| (from.parse().unwrap(), to.parse::<usize>().unwrap()));
        ok(page(from, (to + 1 - from).min(50))).header("content-range", format!("items {from}-{to}/{ALL}"))
    });
}

#[test]
fn literal_paging_parameters_become_placeholders() {
    let answer = |request: &Request| {
        let size = size(request, "limit", 10, 100);
        ok(page(number(request, "page").saturating_sub(1) * size, size))
    };
    detects("/things?page=1&limit=50", "page={{page}}&limit={{size}}' --page-size 50", answer);
    gets("/things?page=3&limit=50", &[], "--start 3", &rows(ALL)[100..], answer);
    detects("/things?limit={{size}}", "page={{page}}", answer);
}

#[test]
fn a_total_that_is_only_the_pages_length_is_not_believed() {
    detects("/things", "--total none", |request| {
        let items = slice(&rows(ALL), number(request, "offset"), 50);
        ok(json!({"total": items.len(), "items": items}))
    });
}

#[test]
fn churn_is_not_taken_for_progress() {
    // The head of the list moves on with each request, and only `page` is read.
    let server = serve(|request| {
        ok(slice(&rows(2000), request.number as usize * 4 + number(request, "page").saturating_sub(1) * 20, 20).into())
    });
    let said = Folder::new().run(&["get", server.url(), "--limit", "30"], 0);
    assert_says(&said.stderr, &["?page={{page}}'"]);
}

#[test]
fn keyless_records_that_differ_in_every_reply_are_told_apart() {
    let server = serve(|request| {
        let from = number(request, "page").saturating_sub(1) * 50;
        ok((from..ALL).take(50).map(|n| json!({"name": n, "signed": request.number})).collect())
    });
    let said = Folder::new().run(&["get", server.url(), "--limit", "60"], 0);
    assert_says(&said.stderr, &["page={{page}}"]);
}

#[test]
fn passing_faults_do_not_hide_the_way() {
    detects("/things", "offset={{offset}}", |request| match request.number {
        1 => Reply::error(503, "later"),
        3 => Reply::error(429, "slow down").header("retry-after", "0.05"),
        5 => Reply::error(500, "oops"),
        _ => ok(page(number(request, "offset"), 50)),
    });
}

#[test]
fn a_graphql_query_is_paged_by_its_connection() {
    for (query, detected) in [
        (
            "query($c: String) { shop { all: orders(first: 50, after: $c) { nodes { id } pageInfo { endCursor } } } }",
            r#""c":"{{cursor}}""#,
        ),
        ("{ shop { all: orders(first: 50, query: \"a) {\") { nodes { id } } } } # all(", "pageInfo"),
    ] {
        gets("/graphql", &["--json", &json!({"query": query}).to_string()], detected, &rows(ALL), |request| {
            let sent = body(request);
            let query = sent["query"].as_str().unwrap();
            let literal = query.split_once("orders(after: \"").map(|(_, rest)| rest.split('"').next().unwrap());
            let from = offset_in(literal.or(sent["variables"]["c"].as_str()).map(String::from));
            let mut orders = json!({"nodes": page(from, 50)});
            if query.contains("pageInfo") {
                orders["pageInfo"] = json!({"endCursor": next_token(from, 50, ALL)});
            }
            ok(json!({"data": {"shop": {"all": orders}}}))
        });
    }
}

#[test]
fn a_request_that_may_write_is_never_sent_on_trial() {
    for sent in [r#"{"name":"x"}"#, r#"{"query":"mutation { add { nodes { id } } }"}"#] {
        let server = serve(|_| ok(page(0, 50)));
        Folder::new().run(&["get", server.url(), "--json", sent], 0);
        assert_eq!(server.requests(), 1);
    }
}

#[test]
fn one_page_costs_few_requests() {
    for (reply, most) in [(json!({"items": rows(50), "next": null}), 1), (json!(rows(7)), 3), (json!(rows(50)), 5)] {
        let server = serve(move |_| ok(reply.clone()));
        Folder::new().run(&["get", server.url()], 0);
        assert!(server.requests() <= most, "{} requests", server.requests());
    }
}

#[test]
fn more_with_no_way_to_it_is_a_failure() {
    let fails = |words: &[&str], answer: fn(&Request) -> Reply| {
        let (server, folder) = (serve(answer), Folder::new());
        assert_says(&folder.run(&["get", server.url(), "-o", "out.jsonl"], 1).stderr, words);
        assert!(!folder.has("out.jsonl") && server.requests() <= 20, "{} requests", server.requests());
    };
    fails(&["50 of 230", "{{offset}}"], |_| ok(json!({"items": page(0, 50), "total": ALL})));
    fails(&["`next_cursor`", "{{cursor}}"], |_| ok(json!({"items": page(0, 50), "next_cursor": "abc"})));
    fails(&["larger `limit`"], |request| ok(page(0, size(request, "limit", 50, 200))));
}

#[test]
fn items_too_short_to_show_the_way_are_passed_over() {
    let counts = [0, 1, 4, ALL];
    let server = serve(move |request| {
        let (all, from) = (counts[number(request, "of")], offset_in(request.query("cursor")));
        ok(json!({"items": slice(&rows(all), from, 50), "next_cursor": next_token(from, 50, all)}))
    });
    let folder = Folder::new();
    let job = json!({"url": format!("{}/things?of={{{{parent.n}}}}", server.url()), "for_each": [{"n": 0}, {"n": 1}, {"n": 2}, {"n": 3}]});
    folder.write("job.yaml", &job.to_string());
    folder.run(&["run", "job.yaml", "-o", "out.jsonl"], 0);
    assert_holds(&folder, "out.jsonl", &counts.map(rows).concat());
}

#[test]
fn an_incremental_list_may_outgrow_its_one_page() {
    let count = Arc::new(Mutex::new(1));
    let now = count.clone();
    let server = serve(move |request| ok(slice(&rows(*now.lock().unwrap()), number(request, "offset"), 50).into()));
    let folder = Folder::new();
    for (length, detects) in [(1, false), (120, true), (ALL, false)] {
        *count.lock().unwrap() = length;
        let said = folder.run(&["get", server.url(), "-o", "out.jsonl", "--incremental"], 0);
        assert_eq!(said.stderr.contains("detected"), detects);
        assert_holds(&folder, "out.jsonl", &rows(length));
    }
}
