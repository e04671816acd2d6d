//! XML as JSON: attributes are `@name`, text beside them is `#text`, and a repeated element is an array.
//!
//! Only the five built-in entities and character references are expanded. A DTD is never read.

use std::{borrow::Cow, fmt::Display, ops::Range};

use indexmap::IndexMap;
use quick_xml::{
    Reader, XmlVersion,
    escape::unescape,
    events::{BytesStart, Event},
};

use super::push_string;
use crate::{MAX_DEPTH, Unreadable, limits, scan::offset_in, words::clip};

/// Up to this many children are compared in pairs, which is quicker than hashing their names.
const FEW_CHILDREN: usize = 64;

/// Writes JSON as it reads, since a tree would be many times as large. Each member begins with a comma, and an
/// object's first becomes its brace.
struct Converter<'a> {
    reader: Reader<&'a [u8]>,
    source: &'a str,
    lists: &'a [&'a str],
    json: Vec<u8>,
    /// The children of all open elements: each one's name, and where its value is in `json`.
    children: Vec<(&'a str, Range<usize>)>,
}

struct Content<'a> {
    text: Cow<'a, str>,
    /// Everything between the tags, as it came.
    markup: &'a str,
}

pub(super) fn declared_encoding(body: &[u8]) -> Option<&[u8]> {
    let declaration = body.strip_prefix(b"<?xml")?.split(|byte| *byte == b'>').next()?;
    let after_name = &declaration[memchr::memmem::find(declaration, b"encoding")?..];
    after_name.split(|byte| matches!(byte, b'"' | b'\'')).nth(1)
}

pub(super) fn to_json(source: &str, lists: &[&str]) -> Result<Vec<u8>, Unreadable> {
    let mut reader = Reader::from_str(source);
    reader.config_mut().expand_empty_elements = true;
    let mut converter =
        Converter { reader, source, lists, json: Vec::with_capacity(source.len()), children: Vec::new() };
    let content = converter.content(0)?;
    match converter.children[..] {
        [(name, _), ..] if name.eq_ignore_ascii_case("html") => Err(garbled(format!("it is HTML: {}", clip(source)))),
        [_] if is_blank(&content.text) => {
            converter.group(0, 0);
            converter.close_object(0);
            Ok(converter.json)
        }
        _ => Err(garbled(format!("it is not one root element: {}", clip(source)))),
    }
}

fn garbled(why: impl Display) -> Unreadable {
    Unreadable::Garbled(format!("the reply is not valid XML: {}", clip(&why.to_string())))
}

fn is_blank(text: &str) -> bool {
    text.trim_ascii().is_empty()
}

impl<'a> Converter<'a> {
    /// Writes the value of the element that `tag` opens.
    fn element(&mut self, tag: &BytesStart, depth: usize) -> Result<(), Unreadable> {
        // An element can become two levels of JSON: an array and an object.
        if depth > MAX_DEPTH / 2 {
            return Err(Unreadable::Excessive(format!(
                "the reply nests deeper than the limit of {} elements",
                MAX_DEPTH / 2
            )));
        }
        let start = self.json.len();
        for attribute in tag.attributes() {
            let attribute = attribute.map_err(garbled)?;
            let name = self.json.len() + ",\"".len();
            self.begin_member(attribute.key.0);
            self.json.insert(name, b'@');
            push_string(&mut self.json, &attribute.normalized_value(XmlVersion::Implicit1_0).map_err(garbled)?);
        }
        let (after_attributes, first_child) = (self.json.len(), self.children.len());
        let Content { text, markup } = self.content(depth)?;
        if self.json.len() == start {
            if text.is_empty() {
                self.json.extend_from_slice(b"null")
            } else {
                push_string(&mut self.json, &text)
            }
            return Ok(());
        }
        if is_blank(&text) {
            self.group(first_child, after_attributes);
        } else {
            // Text that is mixed with elements has an order which members could not keep.
            let (name, text) = if self.children.len() == first_child { ("#text", &*text) } else { ("#xml", markup) };
            self.json.truncate(after_attributes);
            self.begin_member(name);
            push_string(&mut self.json, text);
        }
        self.children.truncate(first_child);
        self.close_object(start);
        Ok(())
    }

    /// Writes each child as a member, up to the end of the open element, or of the document at depth 0.
    fn content(&mut self, depth: usize) -> Result<Content<'a>, Unreadable> {
        let (start, first_child) = (self.reader.buffer_position() as usize, self.children.len());
        let mut text = Cow::Borrowed("");
        loop {
            let end = self.reader.buffer_position() as usize;
            match self.reader.read_event().map_err(garbled)? {
                Event::Start(tag) => {
                    let name = tag.name().0;
                    let name = &self.source[offset_in(self.source.as_bytes(), name.as_bytes())..][..name.len()];
                    self.begin_member(name);
                    let value = self.json.len();
                    self.element(&tag, depth + 1)?;
                    self.children.push((name, value..self.json.len()));
                    limits::check_entries(self.children.len() - first_child)?;
                }
                Event::Text(more) => text += more.xml10_content(),
                Event::CData(more) => text += more.xml10_content(),
                Event::GeneralRef(name) => {
                    let reference = format!("&{};", &*name);
                    let unknown =
                        |_| garbled(format!("it uses the entity {reference}, and only built-in ones are expanded"));
                    text.to_mut().push_str(&unescape(&reference).map_err(unknown)?);
                }
                Event::Eof if depth > 0 => return Err(garbled("it is cut off")),
                Event::End(_) | Event::Eof => {
                    return Ok(Content { text, markup: self.source.get(start..end).unwrap_or_default() });
                }
                _ => {}
            }
        }
    }

    /// Writes the members from `start` on again, with an array for each name that repeats or is known to be a list.
    fn group(&mut self, first_child: usize, start: usize) {
        let children = &self.children[first_child..];
        let is_single = |(at, (name, _)): (usize, &(&str, _))| {
            !self.lists.contains(name) && children[..at].iter().all(|(earlier, _)| earlier != name)
        };
        if children.len() <= FEW_CHILDREN && children.iter().enumerate().all(is_single) {
            return;
        }
        let written = self.json.split_off(start);
        let mut groups = IndexMap::<_, Vec<_>>::new();
        for (name, value) in children {
            groups.entry(*name).or_default().push(&written[value.start - start..value.end - start]);
        }
        for (name, values) in groups {
            let is_list = values.len() > 1 || self.lists.contains(&name);
            self.begin_member(name);
            self.json.extend(is_list.then_some(b'['));
            self.json.extend(values.join(&b','));
            self.json.extend(is_list.then_some(b']'));
        }
    }

    fn begin_member(&mut self, name: &str) {
        self.json.push(b',');
        push_string(&mut self.json, name);
        self.json.push(b':');
    }

    fn close_object(&mut self, start: usize) {
        self.json[start] = b'{';
        self.json.push(b'}');
    }
}
