//! Hashes a record so that the spellings which an output may give one value come out alike.

use std::borrow::Cow;

use everypage_contract::{Bound, FieldPath};
use everypage_page::{
    content,
    scan::{Flaw, Scan, scan},
};
use xxhash_rust::xxh3::{xxh3_128, xxh3_128_with_seed};

/// Deeper values are compared as they are spelled.
const DEEPEST: u32 = 32;
const NOTHING: u128 = 0;

/// How much an output may respell.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Spelling {
    /// Only member order, escapes and the writing of numbers are free.
    Json,
    /// A table also leaves out nulls, widens any value to its text, moves times to UTC, and replaces what is no text.
    Table,
}

pub(crate) fn of_record(record: &[u8], spelling: Spelling) -> u128 {
    hash_json(record, spelling, 0).unwrap_or_else(|| xxh3_128(record.trim_ascii()))
}

/// `None` if the record lacks its key.
pub(crate) fn of_key(record: &[u8], key: &[FieldPath], parent: Option<&str>) -> Option<u128> {
    of_parts(parts(record, key), parent)
}

pub(crate) fn of_parts<'a>(parts: impl Iterator<Item = &'a [u8]>, parent: Option<&str>) -> Option<u128> {
    let parts: Vec<_> = parts.map(|part| of_record(part, Spelling::Table)).collect();
    let parent = xxh3_128(parent.unwrap_or_default().as_bytes());
    parts.iter().any(|part| *part != NOTHING).then(|| parts.into_iter().fold(parent, pair))
}

/// The JSON text of each field of the key.
pub(crate) fn parts<'a>(record: &'a [u8], key: &[FieldPath]) -> impl Iterator<Item = &'a [u8]> {
    key.iter().map(|path| everypage_page::field(record, path).unwrap_or(b"null"))
}

fn hash_json(json: &[u8], spelling: Spelling, depth: u32) -> Option<u128> {
    scan(json, |scan| hash(scan, spelling, depth)).ok()
}

fn hash(scan: &mut Scan, spelling: Spelling, depth: u32) -> Result<u128, Flaw> {
    if matches!(scan.peek(), b'{' | b'[') && depth <= DEEPEST {
        let is_object = scan.peek() == b'{';
        let mut whole: u128 = if is_object { 1 } else { 2 };
        scan.each_child(|scan, name| {
            let value = hash(scan, spelling, depth + 1)?;
            if !is_object {
                whole = pair(whole, value);
            } else if value != NOTHING || spelling == Spelling::Json {
                whole = whole.wrapping_add(pair(hash_name(name), value));
            }
            Ok(())
        })?;
        return Ok(whole);
    }
    let json = scan.skip()?;
    let meaning = match json {
        _ if depth > DEEPEST => None,
        [b'"', escaped @ .., _] => Some(hash_text(&content(escaped), spelling, depth)),
        [b'-' | b'0'..=b'9', ..] => str::from_utf8(json).ok().and_then(hash_number),
        b"null" => Some(NOTHING),
        _ => None,
    };
    Ok(meaning.unwrap_or_else(|| xxh3_128(json)))
}

fn hash_name(escaped: &[u8]) -> u128 {
    let is_plain = escaped.iter().all(|byte| byte.is_ascii() && *byte != b'\\');
    if is_plain { xxh3_128(escaped) } else { xxh3_128(storable(&content(escaped)).as_bytes()) }
}

fn hash_text(text: &str, spelling: Spelling, depth: u32) -> u128 {
    if spelling == Spelling::Json {
        return xxh3_128_with_seed(text.as_bytes(), 1);
    }
    let text = storable(text);
    if text.is_empty() {
        return NOTHING;
    }
    let may_be_json = text.starts_with(|first: char| first.is_ascii_digit() || "-tf[{\"".contains(first));
    if may_be_json && let Some(widened) = hash_json(text.as_bytes(), spelling, depth + 1) {
        return widened;
    }
    match Bound::from_text(&text) {
        Bound::Time(instant, _) => pair(3, instant as u128),
        _ => xxh3_128_with_seed(text.as_bytes(), 1),
    }
}

/// Exact, so that no float can make two numbers one: the digits with no zeros around them, and the power of ten.
fn hash_number(json: &str) -> Option<u128> {
    fn split(text: &str, mark: u8) -> Option<(&str, &str)> {
        text.bytes().position(|byte| byte.to_ascii_lowercase() == mark).map(|at| (&text[..at], &text[at + 1..]))
    }
    let unsigned = json.strip_prefix('-').unwrap_or(json);
    let (mantissa, exponent) = split(unsigned, b'e').unwrap_or((unsigned, "0"));
    let (whole, fraction) = split(mantissa, b'.').unwrap_or((mantissa, ""));
    let digits = if fraction.is_empty() { Cow::from(whole) } else { [whole, fraction].concat().into() };
    let significant = digits.trim_matches('0');
    if significant.is_empty() {
        return Some(4);
    }
    let trailing = digits.len() - digits.trim_end_matches('0').len();
    let power = i128::from(exponent.parse::<i64>().ok()?) + trailing as i128 - fraction.len() as i128;
    Some(pair(xxh3_128_with_seed(significant.as_bytes(), 2 + u64::from(json.starts_with('-'))), power as u128))
}

/// Without NUL and half surrogate pairs, and without the mark that a table puts in their place.
fn storable(text: &str) -> Cow<'_, str> {
    let may_have_any = text.bytes().fold(false, |found, byte| found | matches!(byte, 0 | 0xef));
    if may_have_any { text.replace(['\0', char::REPLACEMENT_CHARACTER], "").into() } else { text.into() }
}

fn pair(first: u128, second: u128) -> u128 {
    xxh3_128([first.to_le_bytes(), second.to_le_bytes()].as_flattened())
}

#[cfg(test)]
mod tests {
    use super::{Spelling, of_record};

    fn alike(a: &str, b: &str) -> (bool, bool) {
        let under = |spelling| of_record(a.as_bytes(), spelling) == of_record(b.as_bytes(), spelling);
        (under(Spelling::Json), under(Spelling::Table))
    }

    #[test]
    fn spelling_is_no_difference() {
        for (a, b) in
            [("1.50", "15e-1"), ("200", "2.00E+2"), ("-0.0", "0"), (r#"{"a":"\u00e9","b":1}"#, r#"{"b":1, "a":"é"}"#)]
        {
            assert_eq!(alike(a, b), (true, true), "{a} {b}");
        }
    }

    #[test]
    fn a_table_may_widen() {
        for (a, b) in [
            ("7", r#""7""#),
            (r#"{"a":null,"b":true}"#, r#"{"b":"true"}"#),
            (r#"{"x":[1]}"#, r#""{\"x\": [1]}""#),
            (r#""2026-03-01T02:00:00+02:00""#, r#""2026-03-01T00:00:00Z""#),
            (r#""a\u0000\ud83d""#, r#""a\ufffd\ufffd""#),
        ] {
            assert_eq!(alike(a, b), (false, true), "{a} {b}");
        }
    }

    #[test]
    fn other_values_differ() {
        for (a, b) in [
            ("9007199254740993", "9007199254740992"),
            ("1", "-1"),
            ("10", "1"),
            (r#""007""#, "7"),
            ("[1,2]", "[2,1]"),
            (r#"{"a":1,"b":2}"#, r#"{"a":2,"b":1}"#),
        ] {
            assert_eq!(alike(a, b), (false, false), "{a} {b}");
        }
    }
}
