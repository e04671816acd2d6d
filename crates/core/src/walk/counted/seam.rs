//! The evidence that a page continues the part of the list that is already covered.
//!
//! A record that two replies share, unchanged and among the same neighbours, has kept its place. So whatever lies
//! before it and was there all along is in the covered part, and the new page goes on from it with no gap.

use std::collections::{HashMap, VecDeque};

use base64::{Engine, prelude::BASE64_STANDARD_NO_PAD as BASE64};
use everypage_page::Row;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de::Error};

use crate::walk::context::identity;

/// How many records of the covered part can serve as anchors, in memory and after a resume.
const REMEMBERED: usize = 4096;
const STORED: usize = 96;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Print {
    pub identity: u64,
    pub content: u64,
}

impl Print {
    pub fn of(row: &Row) -> Self {
        Self { identity: identity(row, true), content: row.content }
    }
}

/// What makes two prints the same record in the same place.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Likeness {
    /// Key and content: a record that changed may have moved.
    Unchanged,
    /// Key alone, where content differs in every reply.
    Key,
    /// Content alone, where there is no key.
    Content,
}

impl Likeness {
    fn of(self, print: Print) -> u64 {
        match self {
            Self::Unchanged => print.identity ^ print.content.rotate_left(1),
            Self::Key => print.identity,
            Self::Content => print.content,
        }
    }
}

/// The last records of the covered part, in the server's order.
#[derive(Clone, Default)]
pub struct Trail(VecDeque<Print>);

/// How a page lies against the trail.
#[derive(Debug)]
pub struct Overlap {
    pub anchors: usize,
    /// The first anchor's index in the page and in the trail.
    pub first: (usize, usize),
    /// The same for the last.
    pub last: (usize, usize),
    /// Shared records have changed places with each other.
    pub shuffled: bool,
    /// The page lies exactly where it would if nothing had moved.
    pub exact: bool,
    /// The anchors look like other records, so the page might as well lie elsewhere.
    pub ambiguous: bool,
    /// Indexes of the page's records, from the first anchor on, that the trail lacks.
    pub unmatched: Vec<usize>,
}

impl Trail {
    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn restart(&mut self, page: &[Print]) {
        self.0.clear();
        self.extend(page.iter().copied());
    }

    pub fn extend(&mut self, prints: impl Iterator<Item = Print>) {
        self.0.extend(prints);
        self.0.drain(..self.0.len().saturating_sub(REMEMBERED));
    }

    /// Puts the newer view of the overlap, and what follows it, in place of the older.
    pub fn continue_with(&mut self, page: &[Print], overlap: &Overlap) {
        self.0.truncate(overlap.first.1);
        self.extend(page[overlap.first.0..].iter().copied());
    }

    /// Whether `page` begins as the trail does, for as long as both go on.
    pub fn begins(&self, page: &[Print], likeness: Likeness) -> bool {
        !self.0.is_empty() && self.0.iter().zip(page).all(|(&old, &new)| likeness.of(old) == likeness.of(new))
    }

    pub fn shares(&self, page: &[Print], likeness: Likeness) -> usize {
        let known: std::collections::HashSet<u64> = self.0.iter().map(|&print| likeness.of(print)).collect();
        page.iter().filter(|&&print| known.contains(&likeness.of(print))).count()
    }

    /// Finds the records that `page` shares with the trail. `expected` is how many it was asked to share.
    pub fn overlap(&self, page: &[Print], expected: usize, likeness: Likeness) -> Option<Overlap> {
        self.exact_overlap(page, expected, likeness).or_else(|| self.shifted_overlap(page, likeness))
    }

    fn exact_overlap(&self, page: &[Print], expected: usize, likeness: Likeness) -> Option<Overlap> {
        let from = self.0.len().checked_sub(expected).filter(|_| (1..=page.len()).contains(&expected))?;
        self.0.range(from..).zip(page).all(|(&old, &new)| likeness.of(old) == likeness.of(new)).then(|| {
            let near = || self.0.range(from.saturating_sub(page.len())..from).chain(&page[expected..]);
            let recurs = |anchor: &Print| near().any(|print| print.content == anchor.content);
            Overlap {
                anchors: expected,
                first: (0, from),
                last: (expected - 1, self.0.len() - 1),
                shuffled: false,
                exact: true,
                ambiguous: likeness == Likeness::Content && page[..expected].iter().take(8).all(recurs),
                unmatched: (expected..page.len()).collect(),
            }
        })
    }

    fn shifted_overlap(&self, page: &[Print], likeness: Likeness) -> Option<Overlap> {
        // A record that looks like another one, in the trail or in the page, anchors nothing.
        let mut places: HashMap<u64, (Option<usize>, u32)> = HashMap::with_capacity(page.len());
        page.iter().for_each(|&print| places.entry(likeness.of(print)).or_default().1 += 1);
        for (at, &print) in self.0.iter().enumerate() {
            if let Some((place, lookalikes)) = places.get_mut(&likeness.of(print)) {
                *lookalikes += u32::from(place.replace(at).is_some() && likeness == Likeness::Content);
            }
        }
        let place = |print: Print| places.get(&likeness.of(print)).filter(|found| found.1 == 1)?.0;
        let anchors: Vec<(usize, usize)> =
            page.iter().enumerate().filter_map(|(at, &print)| Some((at, place(print)?))).collect();
        let first = (anchors.first()?.0, anchors.iter().map(|anchor| anchor.1).min()?);

        let by = if likeness == Likeness::Content { likeness } else { Likeness::Key };
        let mut known: HashMap<u64, u32> = HashMap::new();
        self.0.range(first.1..).for_each(|&print| *known.entry(by.of(print)).or_default() += 1);
        let mut unmatched = Vec::new();
        for (at, &print) in page.iter().enumerate().skip(first.0) {
            match known.get_mut(&by.of(print)) {
                Some(left @ 1..) => *left -= 1,
                _ => unmatched.push(at),
            }
        }
        let shuffled = anchors.windows(2).any(|pair| pair[0].1 > pair[1].1);
        // A known record that follows a stranger, with no known one after it, may only look like one that is gone.
        let is_stranger = |at: &usize| unmatched.binary_search(at).is_ok();
        let last_known = (first.0..page.len()).rfind(|at| !is_stranger(at))?;
        let ambiguous = likeness == Likeness::Content && last_known > first.0 && is_stranger(&(last_known - 1));
        let sure = || anchors.iter().filter(|anchor| !ambiguous || anchor.0 < last_known);
        let last = (sure().next_back()?.0, sure().map(|anchor| anchor.1).max()?);
        Some(Overlap { anchors: sure().count(), first, last, shuffled, exact: false, ambiguous, unmatched })
    }
}

impl Serialize for Trail {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let stored = self.0.range(self.0.len().saturating_sub(STORED)..);
        let bytes: Vec<u8> =
            stored.flat_map(|print| [print.identity, print.content]).flat_map(u64::to_le_bytes).collect();
        serializer.serialize_str(&BASE64.encode(bytes))
    }
}

impl<'de> Deserialize<'de> for Trail {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let bytes = BASE64.decode(String::deserialize(deserializer)?).map_err(D::Error::custom)?;
        let words: Vec<u64> = bytes.as_chunks().0.iter().map(|&word| u64::from_le_bytes(word)).collect();
        Ok(Self(words.as_chunks().0.iter().map(|&[identity, content]| Print { identity, content }).collect()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn prints(ids: &[u64]) -> Vec<Print> {
        ids.iter().map(|&id| Print { identity: id, content: id << 20 }).collect()
    }

    fn trail(ids: &[u64]) -> Trail {
        Trail(prints(ids).into())
    }

    #[test]
    fn a_shifted_page_shows_where_the_trail_ends() {
        let overlap = trail(&[1, 2, 3, 4, 5]).overlap(&prints(&[2, 4, 5, 6, 7]), 2, Likeness::Unchanged).unwrap();
        assert_eq!((overlap.anchors, overlap.last, overlap.exact), (3, (2, 4), false));
        assert_eq!(overlap.unmatched, [3, 4]);
    }

    #[test]
    fn a_changed_record_is_no_anchor() {
        let moved = [Print { identity: 5, content: 99 }];
        assert!(trail(&[4, 5]).overlap(&moved, 1, Likeness::Unchanged).is_none());
        assert!(trail(&[4, 5]).overlap(&moved, 1, Likeness::Key).is_some());
    }

    #[test]
    fn alike_records_prove_nothing() {
        assert!(trail(&[1, 7, 7]).overlap(&prints(&[7, 7, 7, 2]), 2, Likeness::Content).unwrap().ambiguous);
        assert!(trail(&[1, 7, 7]).overlap(&prints(&[7, 2]), 2, Likeness::Content).is_none());
    }

    #[test]
    fn a_lone_lookalike_among_strangers_hides_none_of_them() {
        let overlap = trail(&[1, 2, 3, 4, 7]).overlap(&prints(&[1, 2, 8, 9, 7, 10]), 5, Likeness::Content).unwrap();
        assert_eq!((overlap.last, overlap.ambiguous, &overlap.unmatched[..]), ((1, 1), true, &[2, 3, 5][..]));
    }

    #[test]
    fn records_that_change_places_are_noticed() {
        assert!(trail(&[1, 2, 3]).overlap(&prints(&[3, 2, 4]), 2, Likeness::Unchanged).unwrap().shuffled);
    }
}
