//! JSON as text. Values pass through the crate in this form, so that none is ever rounded or respelled.

use std::{borrow::Cow, ops::Range};

use everypage_page::scan::{offset_in, scan};
use serde_json::value::RawValue;

pub fn quote(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}

/// Text as it stands between the quotes of a JSON string.
pub fn escaped(text: &str) -> String {
    let quoted = quote(text);
    quoted[1..quoted.len() - 1].to_owned()
}

/// A string's content, or any other value's own spelling.
pub fn text(json: &str) -> Cow<'_, str> {
    match json.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')) {
        // A lone surrogate has no UTF-8 form, so its escape stays.
        Some(inner) if inner.contains('\\') => serde_json::from_str::<String>(json).map_or(inner.into(), Cow::Owned),
        Some(inner) => inner.into(),
        None => json.into(),
    }
}

pub fn field<'a>(json: &'a str, path: &[String]) -> Option<&'a str> {
    if path.is_empty() {
        return Some(json);
    }
    str::from_utf8(everypage_page::field(json.as_bytes(), path)?).ok()
}

pub fn is_number(text: &str) -> bool {
    text.starts_with(|c: char| c == '-' || c.is_ascii_digit()) && serde_json::from_str::<&RawValue>(text).is_ok()
}

/// Where each member or item has its quoted name, which is empty for an item, and its value.
pub fn children(json: &str) -> Option<Vec<[Range<usize>; 2]>> {
    let span = |part: &[u8], quotes| {
        let start = offset_in(json.as_bytes(), part);
        start - quotes..start + part.len() + quotes
    };
    let (mut children, is_object) = (Vec::with_capacity(16), json.trim_start().starts_with('{'));
    let scanned = scan(json.as_bytes(), |scan| {
        scan.each_child(|scan, name| {
            children.push([if is_object { span(name, 1) } else { 0..0 }, span(scan.skip()?, 0)]);
            Ok(())
        })
    });
    scanned.ok().map(|()| children)
}

/// An object's names, still quoted, and values.
pub fn members(json: &str) -> Option<Vec<(&str, &str)>> {
    let children = json.trim_start().starts_with('{').then(|| children(json))??;
    Some(children.into_iter().map(|[name, value]| (&json[name], &json[value])).collect())
}

pub fn elements(json: &str) -> Option<Vec<&str>> {
    Some(serde_json::from_str::<Vec<&RawValue>>(json).ok()?.into_iter().map(RawValue::get).collect())
}

/// Builds the object that has these values at these paths. A path with no value still gets the objects that lead to it.
pub fn nest(fields: &[(&[String], Option<&str>)]) -> String {
    let mut members = Vec::new();
    for (n, (path, _)) in fields.iter().enumerate() {
        let Some(name) = path.first() else { return fields[n].1.unwrap_or("null").to_owned() };
        if fields[..n].iter().any(|(earlier, _)| earlier.first() == Some(name)) {
            continue;
        }
        let below: Vec<_> =
            fields.iter().filter(|(path, _)| path.first() == Some(name)).map(|(path, v)| (&path[1..], *v)).collect();
        if !below.iter().any(|(path, value)| path.is_empty() && value.is_none()) {
            members.push(format!("{}:{}", quote(name), nest(&below)));
        }
    }
    format!("{{{}}}", members.join(","))
}
