//! Picks fields out of a record while passing over it, and hashes keys.

use everypage_contract::FieldPath;
use xxhash_rust::xxh3::xxh3_128;

use crate::{
    node::{is_named, minify, unescape},
    scan::{Flaw, Scan, scan},
};

/// Some field paths, merged by their common beginnings.
#[derive(Default)]
pub(crate) struct Picker {
    /// The positions, among the paths, of those that end here.
    slots: Vec<usize>,
    inner: Vec<(String, Picker)>,
}

impl Picker {
    pub fn new<'p>(paths: impl IntoIterator<Item = &'p [String]>) -> Self {
        let mut root = Self::default();
        for (slot, path) in paths.into_iter().enumerate() {
            path.iter().fold(&mut root, |picker, name| picker.descend(name)).slots.push(slot);
        }
        root
    }

    fn descend(&mut self, name: &str) -> &mut Self {
        let at = self.inner.iter().position(|(known, _)| known == name).unwrap_or_else(|| {
            self.inner.push((name.to_owned(), Self::default()));
            self.inner.len() - 1
        });
        &mut self.inner[at].1
    }

    /// Consumes the value at hand and returns its text. The slot of a field that it lacks is left alone.
    pub fn pick<'a>(&self, scan: &mut Scan<'a>, found: &mut [&'a [u8]]) -> Result<&'a [u8], Flaw> {
        let start = scan.position();
        if self.inner.is_empty() {
            scan.skip()?;
        } else {
            let (in_array, mut index) = (scan.peek() == b'[', 0_usize);
            scan.each_child(|scan, name| {
                let is_wanted =
                    |wanted: &str| if in_array { wanted.parse() == Ok(index) } else { is_named(name, wanted) };
                match self.inner.iter().find(|(wanted, _)| is_wanted(wanted)) {
                    Some((_, inner)) => inner.pick(scan, found)?,
                    None => scan.skip()?,
                };
                index += 1;
                Ok(())
            })?;
        }
        let text = scan.since(start);
        self.slots.iter().for_each(|slot| found[*slot] = text);
        Ok(text)
    }

    pub fn pick_from<'a>(&self, record: &'a [u8], found: &mut [&'a [u8]]) -> Result<(), Flaw> {
        scan(record, |scan| self.pick(scan, found)).map(drop)
    }
}

/// The JSON text of one field of a record.
pub fn field<'a>(record: &'a [u8], path: &[String]) -> Option<&'a [u8]> {
    let mut found = [&b""[..]];
    Picker::new([path]).pick_from(record, &mut found).ok()?;
    Some(found[0]).filter(|text| !text.is_empty())
}

/// The hash that [`Row::key`](crate::Row::key) holds for this record.
pub fn key_of(record: &[u8], key: &[FieldPath]) -> Option<u128> {
    let mut parts = vec![&b""[..]; key.len()];
    Picker::new(key.iter().map(Vec::as_slice)).pick_from(record, &mut parts).ok()?;
    hash_key(&parts)
}

/// Ledgers store these hashes, so the way they are made can never change.
pub fn hash_key(parts: &[&[u8]]) -> Option<u128> {
    match parts {
        _ if parts.iter().all(|part| matches!(*part, b"" | b"null")) => None,
        [only] => Some(hash_part(only)),
        _ => Some(xxh3_128(&parts.iter().flat_map(|part| hash_part(part).to_le_bytes()).collect::<Vec<_>>())),
    }
}

fn hash_part(json: &[u8]) -> u128 {
    match json {
        [] => xxh3_128(b"null"),
        [b'"', content @ .., b'"'] if content.contains(&b'\\') => {
            xxh3_128(&[b"\"", &*unescape(content), b"\""].concat())
        }
        [b'{' | b'[', ..] => {
            let mut compact = Vec::new();
            minify(json, &mut compact);
            xxh3_128(&compact)
        }
        _ => xxh3_128(json),
    }
}
