//! The one pass over a reply: it checks the JSON, cuts out the records and picks their key and order fields.

use bytes::Bytes;
use everypage_contract::{Bound, FieldPath};
use xxhash_rust::xxh3::xxh3_64;

use crate::{
    Path, Row, Unreadable,
    fields::{Picker, hash_key},
    node::{Node, is_named, minify},
    path::Step,
    query,
    scan::{Flaw, Scan, offset_in, scan},
    words::clip,
};

pub(crate) struct Slicer<'a> {
    pub json: &'a [u8],
    picker: Picker,
    key_parts: usize,
    /// How many fields are picked from each record: the key's, then the order's.
    width: usize,
    pub records: Vec<&'a [u8]>,
    fields: Vec<&'a [u8]>,
    /// Whether the path selected anything, be it an empty list.
    pub reached: bool,
}

impl<'a> Slicer<'a> {
    pub fn new(json: &'a [u8], key: &[FieldPath], order: &[FieldPath]) -> Self {
        Self {
            json,
            picker: Picker::new(key.iter().chain(order).map(Vec::as_slice)),
            key_parts: key.len(),
            width: key.len() + order.len(),
            records: Vec::new(),
            fields: Vec::new(),
            reached: false,
        }
    }

    /// Collects the records at `path` and returns the whole reply, opened along that path.
    pub fn run(&mut self, path: &Path) -> Result<Node<'a>, Unreadable> {
        let streamed = path.steps.iter().take_while(|step| !matches!(step, Step::Index(_))).count();
        let is_whole = path.complex.is_none() && streamed == path.steps.len();
        let (steps, is_list) = (&path.steps[..streamed], !is_whole || path.names_a_list());
        let root = whole(self.json, |scan| self.follow(scan, b"", steps, is_list))?;
        // Where nothing was reached, a name may yet stand for an index, or be half of a name with a dot in it.
        if !is_whole || !self.reached {
            self.clear();
            self.collect(&root, path)?;
        }
        Ok(root)
    }

    /// Collects the records at `path` from a reply that was parsed already.
    pub fn collect(&mut self, root: &Node<'a>, path: &Path) -> Result<(), Unreadable> {
        for node in query::select(root, path) {
            self.reached = true;
            match path.names_a_list() {
                true if node.is_null() => {}
                true => node.one_or_many().iter().try_for_each(|record| self.take_parsed(record.text))?,
                false => self.take_parsed(node.text)?,
            }
        }
        Ok(())
    }

    pub fn clear(&mut self) {
        self.records.clear();
        self.fields.clear();
        self.reached = false;
    }

    pub fn take_parsed(&mut self, record: &'a [u8]) -> Result<(), Unreadable> {
        whole(record, |scan| self.take(scan)).map(drop)
    }

    fn follow(&mut self, scan: &mut Scan<'a>, name: &'a [u8], steps: &[Step], is_list: bool) -> Result<Node<'a>, Flaw> {
        let start = scan.position();
        self.reached |= steps.is_empty();
        match (steps, scan.peek()) {
            ([], b'n') if is_list => return Ok(Node::closed(name, scan.skip()?)),
            ([], b'[') if is_list => {}
            ([], _) => return Ok(Node::closed(name, self.take(scan)?)),
            _ => {}
        }
        let (in_object, mut children) = (scan.peek() == b'{', Vec::new());
        scan.each_child(|scan, name| {
            children.push(match steps {
                [] => Node::closed(name, self.take(scan)?),
                [Step::Name(wanted), ..] if !in_object || !is_named(name, wanted) => Node::closed(name, scan.skip()?),
                [_, rest @ ..] => self.follow(scan, name, rest, is_list)?,
            });
            Ok(())
        })?;
        Ok(Node::opened(name, scan.since(start), children))
    }

    fn take(&mut self, scan: &mut Scan<'a>) -> Result<&'a [u8], Flaw> {
        let first = self.fields.len();
        self.fields.resize(first + self.width, b"");
        let record = self.picker.pick(scan, &mut self.fields[first..])?;
        self.records.push(record);
        Ok(record)
    }

    /// The rows and the text that they lie in: `body`, which this has sliced, unless a record spans several lines.
    pub fn rows(&self, body: &Bytes) -> (Bytes, Vec<Row>) {
        let has_break = |text: &[u8]| memchr::memchr2(b'\n', b'\r', text).is_some();
        let is_pretty = has_break(self.json.trim_ascii()) && self.records.iter().any(|record| has_break(record));
        let mut compact = Vec::with_capacity(if is_pretty { self.json.len() } else { 0 });
        let rows = self.records.iter().enumerate().map(|(index, &record)| {
            let (start, text) = if is_pretty {
                let start = compact.len();
                minify(record, &mut compact);
                (start, &compact[start..])
            } else {
                (offset_in(self.json, record), record)
            };
            let (key, order) = self.fields[index * self.width..][..self.width].split_at(self.key_parts);
            Row {
                at: start..start + text.len(),
                key: hash_key(key),
                content: xxh3_64(text),
                order: order.iter().map_while(|field| Bound::from_json(field)).collect(),
            }
        });
        let rows = rows.collect();
        (if is_pretty { compact.into() } else { body.clone() }, rows)
    }
}

/// Checks that the text is one JSON value.
pub(crate) fn parse(json: &[u8]) -> Result<Node<'_>, Unreadable> {
    whole(json, |scan| Ok(Node::closed(b"", scan.skip()?)))
}

fn whole<'a, T>(json: &'a [u8], consume: impl FnOnce(&mut Scan<'a>) -> Result<T, Flaw>) -> Result<T, Unreadable> {
    scan(json, consume).map_err(|flaw| explain(json, flaw))
}

fn explain(json: &[u8], flaw: Flaw) -> Unreadable {
    let (Flaw::At(at) | Flaw::Escape(at) | Flaw::Control(at)) = flaw else {
        return Unreadable::Excessive(format!("the reply {flaw}"));
    };
    let rest = json.get(at..).unwrap_or_default();
    let not_a_number = ["NaN", "Infinity"].into_iter().find(|word| rest.starts_with(word.as_bytes()));
    Unreadable::Garbled(match (json.trim_ascii_start().first(), not_a_number) {
        (None, _) => "the reply has no body".to_owned(),
        (Some(b'{' | b'['), Some(word)) => format!("the reply holds {word} at byte {at}, which is not JSON"),
        (Some(b'{' | b'['), None) if rest.is_empty() => {
            format!("the reply's JSON is cut off after {} bytes", json.len())
        }
        (Some(b'{' | b'['), None) => format!("the reply {flaw}"),
        _ => format!(
            "the reply is not JSON (state `format` if it is XML or CSV): {}",
            clip(&String::from_utf8_lossy(json))
        ),
    })
}
