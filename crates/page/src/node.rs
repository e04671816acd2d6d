//! JSON values as slices of the reply, opened one level at a time and only when looked into.

use std::{borrow::Cow, cell::OnceCell, fmt};

use serde::{Deserializer, de::Visitor};
use serde_json::Value;

use crate::{path::Step, scan::scan};

/// A value that is known to be valid JSON.
pub(crate) struct Node<'a> {
    /// The member's name as spelled between its quotes; empty for an item of an array.
    raw_name: &'a [u8],
    pub text: &'a [u8],
    children: OnceCell<Vec<Node<'a>>>,
}

impl<'a> Node<'a> {
    pub fn closed(raw_name: &'a [u8], text: &'a [u8]) -> Self {
        Self { raw_name, text, children: OnceCell::new() }
    }

    pub fn opened(raw_name: &'a [u8], text: &'a [u8], children: Vec<Self>) -> Self {
        Self { raw_name, text, children: children.into() }
    }

    pub fn name(&self) -> Cow<'a, str> {
        content(self.raw_name)
    }

    pub fn is_named(&self, name: &str) -> bool {
        is_named(self.raw_name, name)
    }

    pub fn is_object(&self) -> bool {
        self.text.starts_with(b"{")
    }

    pub fn is_array(&self) -> bool {
        self.text.starts_with(b"[")
    }

    pub fn is_null(&self) -> bool {
        self.text == b"null"
    }

    pub fn is_scalar(&self) -> bool {
        !self.is_object() && !self.is_array()
    }

    /// The members of an object, or the items of an array.
    pub fn children(&self) -> &[Self] {
        self.children.get_or_init(|| {
            let mut children = Vec::new();
            let opened = scan(self.text, |scan| {
                scan.each_child(|scan, name| {
                    children.push(Self::closed(name, scan.skip()?));
                    Ok(())
                })
            });
            debug_assert!(opened.is_ok(), "a node is valid JSON");
            children
        })
    }

    pub fn members(&self) -> &[Self] {
        if self.is_object() { self.children() } else { &[] }
    }

    /// The items of an array, or else the value itself: XML spells a list of one as that one.
    pub fn one_or_many(&self) -> &[Self] {
        if self.is_array() { self.children() } else { std::slice::from_ref(self) }
    }

    /// Of members that share a name, the last counts. In an array, a name of digits is an index.
    pub fn get(&self, name: &str) -> Option<&Self> {
        if self.is_array() {
            return self.item(name.parse().ok()?);
        }
        self.members().iter().rfind(|member| member.is_named(name))
    }

    fn item(&self, index: i64) -> Option<&Self> {
        let items = self.is_array().then(|| self.children())?;
        let from_start = if index < 0 { index + items.len() as i64 } else { index };
        items.get(usize::try_from(from_start).ok()?)
    }

    pub fn select<'n>(&'n self, steps: &[Step], found: &mut Vec<&'n Self>) {
        let (child, rest) = match steps {
            [] => return found.push(self),
            [Step::Each, rest @ ..] => return self.children().iter().for_each(|child| child.select(rest, found)),
            [Step::Index(index), rest @ ..] => (self.item(*index), rest),
            // `@odata.nextLink` is one name.
            [Step::Name(first), Step::Name(second), rest @ ..] if self.get(first).is_none() => {
                (self.get(&format!("{first}.{second}")), rest)
            }
            [Step::Name(name), rest @ ..] => (self.get(name), rest),
        };
        if let Some(child) = child {
            child.select(rest, found);
        }
    }

    pub fn at(&self, steps: &[Step]) -> Option<&Self> {
        let mut found = Vec::new();
        self.select(steps, &mut found);
        found.first().copied()
    }

    pub fn string(&self) -> Option<Cow<'a, str>> {
        Some(content(self.text.strip_prefix(b"\"")?.strip_suffix(b"\"")?))
    }

    /// A string's content, the spelling of a number or boolean, or the text of an XML element with attributes.
    pub fn word(&self) -> Option<Cow<'a, str>> {
        match self.text.first()? {
            b'"' => self.string(),
            b'{' => self.get("#text")?.string(),
            b'[' | b'n' => None,
            _ => Some(String::from_utf8_lossy(self.text)),
        }
    }

    /// Whether this is null, false, zero, or has nothing in it.
    pub fn is_blank(&self) -> bool {
        match self.is_scalar() {
            true => matches!(self.text, b"null" | b"false" | b"0" | b"\"\""),
            false => self.children().is_empty(),
        }
    }

    /// A scalar as a `Value`. A number too large for one becomes its text.
    pub fn scalar(&self) -> Value {
        serde_json::from_slice(self.text).unwrap_or_else(|_| self.word().into())
    }

    /// A `Value` that spells each number as the server did, as text where it must.
    pub fn exact(&self) -> Value {
        if self.is_array() {
            return self.children().iter().map(Self::exact).collect();
        }
        if self.is_object() {
            return self.children().iter().map(|member| (member.name(), member.exact())).collect();
        }
        let digits = self.text.iter().filter(|byte| byte.is_ascii_digit()).count();
        match self.scalar() {
            Value::Number(number) if digits > f64::DIGITS as usize && number.to_string().as_bytes() != self.text => {
                self.word().into()
            }
            value => value,
        }
    }
}

#[inline]
pub(crate) fn is_named(raw_name: &[u8], name: &str) -> bool {
    let name = name.as_bytes();
    // An escape only lengthens a name, and leaves what comes before it as it is.
    let may_be_escaped =
        || raw_name.iter().zip(name).find(|(a, b)| a != b || **a == b'\\').is_some_and(|(a, _)| *a == b'\\');
    raw_name == name || raw_name.len() > name.len() && may_be_escaped() && unescape(raw_name) == name
}

/// The bytes that the content of a JSON string stands for. A lone surrogate is kept, as WTF-8.
pub(crate) fn unescape(content: &[u8]) -> Cow<'_, [u8]> {
    struct Bytes;
    impl Visitor<'_> for Bytes {
        type Value = Vec<u8>;
        fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str("a string")
        }
        fn visit_bytes<E>(self, bytes: &[u8]) -> Result<Vec<u8>, E> {
            Ok(bytes.to_vec())
        }
    }
    if !content.contains(&b'\\') {
        return content.into();
    }
    let quoted = [b"\"", content, b"\""].concat();
    serde_json::Deserializer::from_slice(&quoted).deserialize_bytes(Bytes).map_or(content.into(), Cow::Owned)
}

/// The text that the content of a JSON string stands for. A lone surrogate is replaced.
pub fn content(escaped: &[u8]) -> Cow<'_, str> {
    match unescape(escaped) {
        Cow::Borrowed(bytes) => lossy(bytes),
        Cow::Owned(bytes) => lossy(&bytes).into_owned().into(),
    }
}

/// `String::from_utf8_lossy` alone is several times as slow on valid text.
pub fn lossy(bytes: &[u8]) -> Cow<'_, str> {
    str::from_utf8(bytes).map_or_else(|_| String::from_utf8_lossy(bytes), Cow::Borrowed)
}

/// Appends valid JSON without the white space between its tokens.
pub(crate) fn minify(mut json: &[u8], out: &mut Vec<u8>) {
    while !json.is_empty() {
        let between = memchr::memchr(b'"', json).unwrap_or(json.len());
        out.extend(json[..between].iter().filter(|byte| !byte.is_ascii_whitespace()));
        let mut end = between + 1;
        while let Some(next) = json.get(end..).and_then(|rest| memchr::memchr2(b'"', b'\\', rest)) {
            end += next + 1;
            if json[end - 1] == b'"' {
                break;
            }
            end += 1;
        }
        let end = end.min(json.len());
        out.extend_from_slice(&json[between..end]);
        json = &json[end..];
    }
}
