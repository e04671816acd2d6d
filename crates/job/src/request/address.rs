//! Spells a URL: each value is encoded for the part that it lands in, and the user's own text goes as typed.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use url::Url;

use crate::{
    json,
    template::{Bit, Fault, Root, Scope, join, no_value},
};

const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~').remove(b'*');

pub fn percent_encoded(text: &str) -> String {
    utf8_percent_encode(text, RESERVED).to_string()
}

pub fn percent_decoded(text: &str) -> String {
    percent_decode_str(text).decode_utf8_lossy().into_owned()
}

/// One parameter of a query or form, encoded.
#[derive(Clone)]
pub struct Pair(pub String);

impl Pair {
    pub fn new(name: &str, value: &str) -> Self {
        Self(format!("{}={}", percent_encoded(name).replace("%24", "$"), percent_encoded(value)))
    }

    pub fn all_of(url: &Url) -> Vec<Self> {
        url.query()
            .unwrap_or_default()
            .split('&')
            .filter(|pair| !pair.is_empty())
            .map(|pair| Self(pair.to_owned()))
            .collect()
    }

    pub fn name(&self) -> String {
        name_of(&self.0)
    }

    pub fn joined(pairs: &[Self]) -> String {
        pairs.iter().map(|pair| pair.0.as_str()).collect::<Vec<_>>().join("&")
    }
}

pub fn name_of(pair: &str) -> String {
    percent_decoded(&pair.split('=').next().unwrap_or_default().replace('+', " "))
}

pub fn set_query(url: &mut Url, pairs: &[Pair]) {
    url.set_query((!pairs.is_empty()).then(|| Pair::joined(pairs)).as_deref());
}

/// A parameter of the URL's own query.
#[derive(Default)]
pub struct Parameter<'a> {
    /// `name=` as typed. Empty if the name is not literal, and then `value` has it all.
    pub lead: String,
    pub value: Vec<Bit<'a>>,
}

impl Parameter<'_> {
    /// `None` if it is left out.
    pub fn pair(&self, scope: &Scope) -> Result<Option<Pair>, Fault> {
        let value = join(&self.value, scope, |out, value| out.push_str(&percent_encoded(&json::text(value))))?;
        Ok(value.map(|value| Pair(format!("{}{value}", self.lead))))
    }
}

/// Parts a URL into what is before its `?`, and its parameters.
pub fn split(bits: Vec<Bit>) -> (Vec<Bit>, Vec<Parameter>) {
    let (mut address, mut parameters) = (Vec::new(), Vec::<Parameter>::new());
    for bit in bits {
        let Bit::Text(text) = &bit else {
            parameters.last_mut().map_or(&mut address, |last| &mut last.value).push(bit);
            continue;
        };
        let mut text = &**text;
        if parameters.is_empty() {
            let (before, query) = text.split_once('?').map_or((text, None), |(before, query)| (before, Some(query)));
            address.extend((!before.is_empty()).then(|| Bit::Text(before.to_owned().into())));
            let Some(query) = query else { continue };
            parameters.push(Parameter::default());
            text = query;
        }
        for (n, mut part) in text.split('&').enumerate() {
            if n > 0 {
                parameters.push(Parameter::default());
            }
            let last = parameters.len() - 1;
            let last = &mut parameters[last];
            if last.lead.is_empty() && last.value.is_empty() {
                let (lead, value) = part.split_at(part.find('=').map_or(0, |at| at + 1));
                (last.lead, part) = (lead.to_owned(), value);
            }
            last.value.extend((!part.is_empty()).then(|| Bit::Text(part.to_owned().into())));
        }
    }
    parameters.retain(|parameter| !parameter.lead.is_empty() || !parameter.value.is_empty());
    (address, parameters)
}

pub fn is_absolute(url: &str) -> bool {
    url.split_once("://").is_some_and(|(scheme, _)| scheme.bytes().all(|byte| byte.is_ascii_alphabetic()))
}

/// Turns a value at the very start of a URL into text, if it is a URL or a path. Says whether an item or a reply gave it.
pub fn open_link(bits: &mut [Bit]) -> bool {
    let [Bit::Slot(slot, Some(value)), rest @ ..] = bits else { return false };
    let (from_env, link) = (slot.uses(Root::Env) && !slot.uses(Root::Parent), json::text(value));
    let link = link.split('#').next().unwrap_or_default().trim().to_owned();
    if !from_env && !is_absolute(&link) && !link.starts_with('/') {
        return false;
    }
    let mut link = link;
    match rest.first_mut() {
        Some(Bit::Text(text)) if text.starts_with('?') && link.contains('?') => {
            *text = text.replacen('?', "&", 1).into()
        }
        Some(Bit::Text(text)) if text.starts_with('/') => link.truncate(link.trim_end_matches('/').len()),
        _ => {}
    }
    bits[0] = Bit::Text(link.into());
    !from_env
}

/// The text of the part of a URL before its `?`.
pub fn spell(bits: &[Bit], scope: &Scope) -> Result<String, Fault> {
    let (mut out, mut segments_with_values) = (String::new(), Vec::new());
    for bit in bits {
        let (slot, value) = match bit {
            Bit::Text(text) => {
                out += text;
                continue;
            }
            Bit::Slot(slot, Some(value)) if value.starts_with('{') => {
                return Err(format!(
                    "{{{{{0}}}}} is an object; name one of its fields, as in {{{{{0}.id}}}}",
                    slot.source
                )
                .into());
            }
            Bit::Slot(slot, Some(value)) if value != "null" => (slot, json::text(value)),
            Bit::Slot(slot, _) => return Err(no_value(slot, scope)),
        };
        let in_authority = is_absolute(&out) && out.matches('/').count() == 2;
        let is_userinfo =
            || bits.iter().skip_while(|other| !std::ptr::eq(*other, bit)).find_map(ends_userinfo).unwrap_or(false);
        if !in_authority || is_userinfo() {
            if value.is_empty() && slot.uses(Root::Env) && !slot.is_guarded && !in_authority {
                return Err(format!("{{{{{}}}}} is empty, which would lead to another path", slot.source).into());
            }
            let (first, encoded) = (out.matches('/').count(), percent_encoded(&value));
            out += &if slot.keeps_slashes() && !in_authority { encoded.replace("%2F", "/") } else { encoded };
            segments_with_values.extend((first..=out.matches('/').count()).map(|n| (n, slot)));
        } else if slot.uses(Root::Env) && !slot.uses(Root::Parent)
            || value.chars().all(|c| c.is_alphanumeric() || "-._:".contains(c))
        {
            out += &value;
        } else {
            return Err(format!("{{{{{}}}}} is in the host name, but its value is not part of one", slot.source).into());
        }
    }
    // URL parsers resolve these segments even when they are escaped, so they cannot be sent as text.
    match segments_with_values.iter().find(|(n, _)| matches!(out.split('/').nth(*n), Some("." | ".."))) {
        Some((_, slot)) => {
            Err(format!("{{{{{}}}}} is `.` or `..`, which would lead to another path", slot.source).into())
        }
        None => Ok(out),
    }
}

/// If this text ends the user name and password, or the authority: whether it is the former.
fn ends_userinfo(bit: &Bit) -> Option<bool> {
    let Bit::Text(text) = bit else { return None };
    text.find(['@', '/']).map(|at| text[at..].starts_with('@'))
}

/// Puts `base` before a URL that has no scheme.
pub fn under(base: &str, url: &str) -> String {
    if url.is_empty() || url.starts_with('?') {
        format!("{base}{url}")
    } else {
        format!("{}/{}", base.trim_end_matches('/'), url.trim_start_matches('/'))
    }
}

pub fn parse(text: &str) -> Result<Url, String> {
    if !is_absolute(text) {
        return Err("the URL must begin with https:// or http://, unless there is a base_url".to_owned());
    }
    let url = Url::parse(text).map_err(|error| format!("the URL is not valid: {error}"))?;
    match url.scheme() {
        "http" | "https" => Ok(url),
        other => Err(format!("the URL must begin with https:// or http://, not {other}://")),
    }
}
