//! Finding the list and the key, and telling an empty list from a failure.

use everypage_page::{Unreadable, complaint};

use super::*;

#[test]
fn the_list_is_found_among_its_neighbours() {
    for shape in [
        "ROWS",
        r#"{"ok":true,"warnings":[{"a":1},{"a":2},{"a":3}],"people":ROWS}"#,
        r#"{"data":ROWS,"included":[{"id":7},{"id":8},{"id":9}],"links":[{"rel":"self"}],"errors":[]}"#,
        r#"{"columns":["id"],"rows":ROWS,"suggested_facets":[{"name":"x"}],"primary_keys":[]}"#,
        r#"{"users":[{"id":7},{"id":8},{"id":9}],"things":ROWS}"#,
        r#"{"success":true,"result":{"count":9,"results":ROWS,"search_facets":{"a":[{"x":1}]}}}"#,
        r#"{"_shards":{"total":5,"failed":0},"hits":{"hits":ROWS}}"#,
        r#"{"_embedded":{"orders":ROWS},"_links":{"self":{"href":"/"}}}"#,
        r#"{"data":{"repository":{"issues":{"edges":[{"cursor":"a","node":{"id":1}},{"node":{"id":2}}]}}}}"#,
        r#"{"id":"b","resourceType":"Bundle","entry":[{"fullUrl":"u","resource":{"id":1}},{"resource":{"id":2}}]}"#,
        r#"{"query":{"pages":{"1":{"id":1},"2":{"id":2}}}}"#,
        r#"[{"page":1,"total":2},ROWS]"#,
        "[ROWS,9]",
        r#"[{"items":ROWS,"total":9}]"#,
        r#"{"data":[{"rows":ROWS,"has_more":true}]}"#,
        r#"{"tags":["a","b","c"],"people":ROWS}"#,
        r#"{"id":"request","count":2,"people":ROWS}"#,
    ] {
        let page = guessing(PointerKind::Unused).read(&reply(with_rows(shape))).unwrap();
        assert_eq!(lines(&page), [r#"{"id":1}"#, r#"{"id":2}"#], "{shape}");
    }
}

#[test]
fn stated_paths_select_records() {
    let body =
        r#"{"a-b":{"x":[[1,2],[3]],"o":{"k":{"v":1},"l":{"v":2}},"g":[{"i":[1,2]},{"i":[]},{"i":[3]}]},"@x.y":[9]}"#;
    for (text, expected) in [
        ("a-b.x", "[1,2] [3]"),
        ("$['a-b'].x[*]", "[1,2] [3]"),
        ("a-b.x[-1]", "3"),
        ("a-b.x.0", "1 2"),
        ("a-b.o", r#"{"k":{"v":1},"l":{"v":2}}"#),
        ("a-b.o.*", r#"{"v":1} {"v":2}"#),
        ("a-b.g[*].i", "1 2 3"),
        ("$..i", "1 2 3"),
        ("a-b.o[?@.v>1]", r#"{"v":2}"#),
        ("a-b.x[0:1]", "[1,2]"),
        ("@x.y", "9"),
    ] {
        assert_eq!(lines(&records_at(text).read(&reply(body)).unwrap()).join(" "), expected, "{text}");
        assert_eq!(path(text).to_string(), text);
    }
    assert!("a[".parse::<Path>().unwrap_err().contains("`a[`"));
}

#[test]
fn brackets_in_a_path_have_a_limit() {
    let error = format!("$.a[?{}", "match(')]',".repeat(30)).parse::<Path>().unwrap_err();
    assert!(error.contains("limit of 10"), "{error}");
    assert!(r"$.a[?(match(@.b,'\'[[[[[[[[[[[[') && (@.c || @.d[?(@.e)]))]".parse::<Path>().is_ok());
}

#[test]
fn a_map_of_records_is_not_passed_over_for_a_stray_list() {
    let map: serde_json::Value = (1..=8).map(|n| (format!("u{n}"), serde_json::json!({"age": n}))).collect();
    let read = |rest: &str| guessing(PointerKind::Unused).read(&reply(format!(r#"{{"people":{map},{rest}}}"#)));
    let error = read(r#""regions":["eu","us"]"#).unwrap_err().to_string();
    assert!(error.contains("people[*]") && error.contains("regions"), "{error}");
    assert_eq!(read(&with_rows(r#""items":ROWS"#)).unwrap().rows.len(), 2);
}

#[test]
fn a_filter_compares_any_kind_of_value() {
    let body = r#"{"least":2,"pick":{"b":[1],"a":null},"items":[
        {"id":1,"tags":["x"],"o":{"a":null,"b":[1]},"na\u006de":"é","gone":null},
        {"id":2,"tags":[],"o":{"a":null},"name":"ab","id":3,"gone":true}]}"#;
    for (filter, expected) in [
        ("@.id > $.least", 1),
        ("@.o == $.pick", 0),
        ("@.name == 'é'", 0),
        ("@['name'] != 'é'", 1),
        ("@.gone == null", 0),
        ("@.gone == true", 1),
        ("length(@.tags) == 0", 1),
        ("count(@.o.*) == 2", 0),
        ("match(@.name, 'a.')", 1),
        ("@.tags[?@ == 'x']", 0),
    ] {
        let all = records_at("items").read(&reply(body)).unwrap();
        let page = records_at(&format!("$.items[?{filter}]")).read(&reply(body)).unwrap();
        assert_eq!(lines(&page), [lines(&all)[expected]], "{filter}");
    }
}

#[test]
fn an_empty_first_page_settles_nothing() {
    let mut reader = guessing(PointerKind::Unused);
    assert!(reader.read(&reply(r#"{"gaps":[],"people":[]}"#)).unwrap().rows.is_empty());
    assert_eq!(reader.read(&reply(with_rows(r#"{"gaps":[],"people":ROWS}"#))).unwrap().rows.len(), 2);
}

#[test]
fn a_close_call_between_lists_is_an_error() {
    for shape in [r#"{"cats":ROWS,"dogs":ROWS}"#, r#"{"items":[],"dogs":ROWS}"#] {
        let error = guessing(PointerKind::Unused).read(&reply(with_rows(shape))).unwrap_err();
        assert!(matches!(&error, Unreadable::Mismatch(text) if text.contains("`dogs`")), "{error}");
    }
    let mut reader = guessing(PointerKind::Unused);
    reader.read(&reply(r#"{"cats":[{"id":1}],"dogs":[]}"#)).unwrap();
    assert!(reader.read(&reply(r#"{"cats":[{"id":1}],"dogs":[1,2,3,4,5,6]}"#)).is_err());
}

#[test]
fn neither_length_nor_a_usual_name_alone_picks_a_list() {
    let list = |length: usize| format!("[{}]", vec![r#"{"a":1}"#; length].join(","));
    let read = |url: &str, shape: &str| {
        let body = shape.replace("PAGE", &list(20)).replace("TABLE", &list(160));
        guessing(PointerKind::Unused)
            .read(&reply_at(&format!("https://api.test{url}"), &[], body))
            .ok()
            .map(|page| page.rows.len())
    };
    for (url, shape, rows) in [
        ("/search", r#"{"orders":PAGE,"currencies":TABLE}"#, None),
        ("/search?limit=20", r#"{"orders":PAGE,"currencies":TABLE}"#, Some(20)),
        ("/search", r#"{"orders":PAGE,"currencies":TABLE,"next":"/search?start=20&num=20"}"#, Some(20)),
        ("/search", r#"{"results":PAGE,"currencies":TABLE}"#, Some(20)),
        ("/search", r#"{"data":[{"note":1}],"orders":PAGE}"#, None),
        ("/search", r#"{"data":[{"id":1}],"total":1,"currencies":TABLE}"#, Some(1)),
        ("/search", r#"{"items":[],"currencies":TABLE}"#, None),
        ("/search", r#"{"ids":[1,2,3,4,5,6,7,8,9,10],"labels":[{"a":1}]}"#, None),
        ("/history", r#"{"ok":true,"messages":PAGE}"#, Some(20)),
        ("/short", r#"{"links":PAGE}"#, Some(20)),
        ("/orders", r#"[{"order_no":7,"total":120,"items":PAGE}]"#, Some(1)),
        ("/report", r#"{"id":5,"lines":[{"a":1},{"a":2}],"page":1,"total_pages":9}"#, Some(2)),
        ("/orders/17", r#"{"id":17,"items":PAGE}"#, Some(1)),
        ("/orders/17", r#"{"id":17,"items":PAGE,"paging":{"next_cursor":"a"}}"#, Some(20)),
    ] {
        assert_eq!(read(url, shape), rows, "{url} {shape}");
    }
}

#[test]
fn a_reply_can_be_one_record() {
    let body = r#"{"id":5,"total":120,"status":"failed","tags":["a"],"lines":[{"n":1}]}"#;
    let page = guessing(PointerKind::Url).read(&reply(body)).unwrap();
    assert_eq!((lines(&page), page.total), (vec![body], None));
}

#[test]
fn a_missing_list_is_empty_only_when_the_reply_says_so() {
    let after_records = |first: &str, reply: &Reply| {
        let mut reader = guessing(PointerKind::Cursor);
        reader.read(&super::reply(with_rows(first))).unwrap();
        reader.read(reply)
    };
    for body in [
        "{}",
        "[]",
        r#"{"items":{}}"#,
        r#"{"items":null}"#,
        r#"{"kind":"list","nextPageToken":"x"}"#,
        r#"{"total":0,"hint":"none"}"#,
        r#"{"search_metadata":{"status":"Success"},"error":"Google hasn't returned any results for this query."}"#,
    ] {
        assert!(after_records(r#"{"items":ROWS}"#, &reply(body)).unwrap().rows.is_empty(), "{body}");
    }
    assert!(after_records("ROWS", &Reply { status: 204, ..reply("") }).unwrap().rows.is_empty());
    for body in [
        r#"{"message":"slow down"}"#,
        r#"{"status":"pending"}"#,
        r#"{"ok":true}"#,
        r#"{"meta":{"error":"busy"}}"#,
        r#"{"items":"busy"}"#,
        r#"{"items":{"a":1}}"#,
    ] {
        assert!(matches!(after_records(r#"{"items":ROWS}"#, &reply(body)), Err(Unreadable::ServerError(_))), "{body}");
    }
    assert!(matches!(
        after_records(r#"{"data":{"items":ROWS}}"#, &reply(r#"{"data":null}"#)),
        Err(Unreadable::ServerError(_))
    ));
    assert!(matches!(after_records("ROWS", &reply(r#"{"message":"busy"}"#)), Err(Unreadable::ServerError(_))));
}

#[test]
fn a_wrong_path_shows_where_the_records_are() {
    for text in ["items", "things[*].node", "$..items"] {
        let error = records_at(text).read(&reply(with_rows(r#"{"things":ROWS,"count":0}"#))).unwrap_err();
        assert!(matches!(&error, Unreadable::Mismatch(text) if text.contains("`things`")), "{error}");
    }
}

#[test]
fn errors_under_a_good_status_keep_the_servers_words() {
    for shape in [
        r#"{"ok":false,"error":"busy"}"#,
        r#"{"error":{"code":400,"message":"busy"}}"#,
        r#"{"data":{"issues":{"nodes":ROWS}},"errors":[{"message":"busy"}]}"#,
        r#"{"status":"error","message":"busy","items":[]}"#,
    ] {
        let error = guessing(PointerKind::Url).read(&reply(with_rows(shape))).unwrap_err();
        assert!(matches!(&error, Unreadable::ServerError(text) if text.contains("busy")), "{shape}: {error}");
    }
    for shape in [r#"{"items":ROWS,"error":null,"errors":[]}"#, r#"{"items":ROWS,"error":{"code":0,"message":"OK"}}"#] {
        assert!(guessing(PointerKind::Url).read(&reply(with_rows(shape))).is_ok(), "{shape}");
    }
    assert_eq!(records_at("errors").read(&reply(with_rows(r#"{"errors":ROWS}"#))).unwrap().rows.len(), 2);
}

#[test]
fn a_complaint_is_one_short_line_of_whole_words() {
    assert_eq!(complaint(&reply(r#"{"message":"no\n\u001b[2Jway","docs":"x"}"#)), "no [2Jway");
    assert_eq!(complaint(&reply("<html><title>502 Bad Gateway</title></html>")), "502 Bad Gateway");
    let long = complaint(&reply("secret-word ".repeat(100)));
    assert!(long.len() < 320 && long.ends_with("secret-word …"), "{long}");
}

#[test]
fn partial_results_and_cut_lists_are_flagged() {
    let read = |shape: &str| guessing(PointerKind::Url).read(&reply(with_rows(shape))).unwrap();
    for (shape, words) in [
        (r#"{"incomplete_results":true,"items":ROWS}"#, Some("incomplete_results: true")),
        (r#"{"timed_out":false,"_shards":{"failed":2},"hits":{"hits":ROWS}}"#, Some("_shards.failed: 2")),
        (r#"{"results":ROWS,"request_status":{"type":"incomplete"}}"#, Some("request_status.type: incomplete")),
        (r#"{"rows":ROWS,"truncated":true}"#, Some("truncated: true")),
        (r#"{"rows":ROWS,"truncated":true,"next":"/v1/things?p=2"}"#, None),
        (r#"{"timed_out":false,"_shards":{"failed":0},"hits":{"hits":ROWS}}"#, None),
    ] {
        assert_eq!(read(shape).partial.as_deref(), words, "{shape}");
    }
    for (shape, list) in [
        (r#"{"has_more":true,"data":[{"id":1},{"id":2,"lines":{"data":[1],"has_more": true}}]}"#, Some("lines")),
        (r#"[{"a":{"labels":{"nodes":[],"pageInfo":{"hasNextPage":true}}}}]"#, Some("a.labels")),
        (r#"{"data":[{"id":1,"has_more":true,"lines":{"data":[],"has_more":false}}],"has_more":true}"#, None),
    ] {
        assert_eq!(read(shape).cut_short.as_deref(), list, "{shape}");
    }
}

#[test]
fn only_a_name_that_identifies_is_guessed_as_the_key() {
    for (record, rows, bound, key) in [
        (r#"{"_id":N,"id":N}"#, 2, None, Some("id")),
        (r#"{"id":1,"uuid":"N"}"#, 2, None, Some("uuid")),
        (r#"{"user_id":N,"thing_id":N}"#, 1, None, Some("thing_id")),
        (r#"{"header":{"identifier":"N"}}"#, 2, None, Some("header.identifier")),
        (r#"{"user_id":N,"name":"N"}"#, 9, None, None),
        (r#"{"id":N,"event_id":N}"#, 9, Some("event_id"), Some("event_id")),
        (r#"{"event_id":N}"#, 2, Some("event_id"), None),
        (r#"{"paid":N}"#, 9, Some("paid"), None),
    ] {
        let records: Vec<_> = (0..rows).map(|n| record.replace('N', &n.to_string())).collect();
        let mut reader =
            reader(Reading { order: bound.iter().map(|name| vec![name.to_string()]).collect(), ..Reading::default() });
        let page = reader.read(&reply(format!("[{}]", records.join(",")))).unwrap();
        assert_eq!(reader.key().map(|key| key[0].join(".")).as_deref(), key, "{record}");
        assert_eq!(page.rows[0].key.is_some(), key.is_some());
    }
}

#[test]
fn what_was_learned_survives_storage() {
    let mut first = guessing(PointerKind::Url);
    first.read(&reply(with_rows(r#"{"odd name":ROWS,"@odata.count":9}"#))).unwrap();
    first.drop_key();
    let learned = serde_json::from_str(&serde_json::to_string(first.learned()).unwrap()).unwrap();
    let page = Reader::new(Reading::default(), learned)
        .read(&reply(with_rows(r#"{"items":[{"id":5}],"odd name":ROWS,"total":4,"@odata.count":9}"#)))
        .unwrap();
    assert_eq!((page.rows.len(), page.rows[0].key, page.total), (2, None, Some(9)));
}
