//! The scanner takes just what JSON allows.

use everypage_page::{
    MAX_DEPTH,
    scan::{Flaw, Scan, scan},
};
use serde::de::IgnoredAny;

fn skip(text: &str) -> Result<&[u8], Flaw> {
    scan(text.as_bytes(), Scan::skip)
}

#[track_caller]
fn agrees_with_serde(text: &str) {
    let expected = serde_json::from_str::<IgnoredAny>(text).ok().map(|_| text.trim().as_bytes());
    assert_eq!(skip(text).ok(), expected, "{text:?}");
}

#[test]
fn every_short_text_is_judged_as_serde_judges_it() {
    let tokens = [
        "{", "}", "[", "]", ",", ":", "\"", "\"a\"", "\\", "\\u", "d83d", "0", "1", "-", "+", ".", "e", "true", "nul",
        " ", "\n", "\0",
    ];
    let mut texts = vec![String::new()];
    for _ in 0..4 {
        texts = texts.iter().flat_map(|text| tokens.map(|token| format!("{text}{token}"))).collect();
        texts.iter().for_each(|text| agrees_with_serde(text));
    }
}

#[test]
fn every_change_of_one_character_is_judged_as_serde_judges_it() {
    let whole = r#" {"a name that spans blocks, é":[-0.5E+7,10e-1,true,false,null,{},[ ]],"":"\"\\\/\b\f\n\r\t\u00e9\uD83D x"} "#;
    for (at, letter) in whole.char_indices() {
        let (before, after) = (&whole[..at], &whole[at + letter.len_utf8()..]);
        agrees_with_serde(&format!("{before}{after}"));
        (0..128).map(char::from).chain(['é']).for_each(|other| agrees_with_serde(&format!("{before}{other}{after}")));
        if let Err(flaw) = skip(before) {
            assert!([Flaw::At(at), Flaw::Escape(at), Flaw::Control(at)].contains(&flaw), "{before}: {flaw}");
        }
    }
}

#[test]
fn a_string_ends_wherever_it_lies_in_a_block() {
    for (length, end) in (0..50).flat_map(|length| ["\"", "\\\"\"", "\\\\\"", "\x1f\"", "é\""].map(|end| (length, end)))
    {
        agrees_with_serde(&format!("\"{}{end}", "x".repeat(length)));
        agrees_with_serde(&format!("[\"{}{end},\"{}\"]", "x".repeat(length), "y".repeat(20)));
    }
}

#[test]
fn the_limits_are_exact() {
    let nest = |depth| format!("{}{}", "[".repeat(depth), "]".repeat(depth));
    assert!(skip(&nest(MAX_DEPTH)).is_ok() && skip(&format!("[{0},{0}]", nest(MAX_DEPTH - 1))).is_ok());
    assert_eq!(skip(&nest(MAX_DEPTH + 1)), Err(Flaw::TooDeep));
    assert!(skip(&format!("-{0}.{0}9", "9".repeat(4300))).is_ok());
    assert_eq!(skip(&"9".repeat(4301)), Err(Flaw::TooLongNumber));
}
