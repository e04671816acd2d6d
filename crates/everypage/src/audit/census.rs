//! Matches the rows of an output against the records of a walk.
//!
//! Whole records are matched first, and keys only explain what is left over. That holds for records with no key, and
//! for files, which do not say whose child a record is.

use std::{io, sync::Arc};

use everypage_contract::{Batch, Change, Entry, FieldPath, Ledger};
use everypage_store::SpillLedger;
use serde::{Deserialize, Serialize};

use super::{
    Difference, Spool,
    meaning::{self, Spelling},
};
use crate::run::Consumer;

/// A keyless record is named by this much of its text.
const NAME_LENGTH: usize = 80;

/// A multiset of hashes that spills to disk.
#[derive(Default)]
pub(crate) struct Counts(SpillLedger);

impl Counts {
    pub(crate) fn get(&mut self, hash: u128) -> io::Result<u64> {
        Ok(self.0.get(hash)?.map_or(0, |entry| entry.content))
    }

    pub(crate) fn add(&mut self, hash: u128) -> io::Result<()> {
        let count = self.get(hash)?;
        self.set(hash, count + 1)
    }

    /// Takes one out, if there is one.
    fn take(&mut self, hash: u128) -> io::Result<bool> {
        let Some(rest) = self.get(hash)?.checked_sub(1) else { return Ok(false) };
        self.set(hash, rest).map(|()| true)
    }

    fn set(&mut self, hash: u128, count: u64) -> io::Result<()> {
        self.0.put(hash, Entry { content: count, pass: 0, rank: 0.0 })
    }
}

#[derive(Serialize, Deserialize)]
struct Trace {
    content: u128,
    key: Option<u128>,
    name: String,
}

pub(super) struct Census {
    spelling: Spelling,
    key: Option<Arc<[FieldPath]>>,
    keys: Counts,
    /// The walk's records that no row has matched yet.
    unmatched: Counts,
    unmatched_count: u64,
    records: Spool<Trace>,
    /// The rows that match no record, and their keys.
    strays: Spool<Trace>,
    stray_keys: Counts,
}

impl Consumer for Census {
    fn take(&mut self, _: &Arc<str>, batch: Batch) -> io::Result<()> {
        if batch.change == Change::Delete {
            return Ok(());
        }
        self.key = batch.key;
        for record in batch.jsonl.split_inclusive(|byte| *byte == b'\n') {
            let trace = self.trace(record, meaning::of_record(record, self.spelling), batch.parent.as_deref());
            self.unmatched.add(trace.content)?;
            self.unmatched_count += 1;
            trace.key.map(|key| self.keys.add(key)).transpose()?;
            self.records.push(&trace)?;
        }
        Ok(())
    }
}

impl Census {
    pub(super) fn new(spelling: Spelling) -> io::Result<Self> {
        Ok(Self {
            spelling,
            key: None,
            keys: Counts::default(),
            unmatched: Counts::default(),
            unmatched_count: 0,
            records: Spool::new()?,
            strays: Spool::new()?,
            stray_keys: Counts::default(),
        })
    }

    /// Takes one row of the output, after the walk.
    pub(super) fn meet(&mut self, row: &[u8], parent: Option<&str>) -> io::Result<()> {
        let content = meaning::of_record(row, self.spelling);
        if self.unmatched.take(content)? {
            self.unmatched_count -= 1;
            return Ok(());
        }
        let trace = self.trace(row, content, parent);
        trace.key.map(|key| self.stray_keys.add(key)).transpose()?;
        self.strays.push(&trace)
    }

    /// Gives what is missing, extra and changed. With `has_history`, earlier versions of a record belong in the output.
    pub(super) fn differences(mut self, has_history: bool) -> io::Result<[Difference; 3]> {
        let [mut missing, mut extra, mut changed] = <[Difference; 3]>::default();
        let mut records = self.records.read()?;
        while self.unmatched_count > 0
            && let Some(record) = records.next()
        {
            let Trace { content, key, name } = record?;
            if self.unmatched.take(content)? {
                self.unmatched_count -= 1;
                let is_there = key.map(|key| self.stray_keys.take(key)).transpose()? == Some(true);
                if is_there { changed.add(name) } else { missing.add(name) }
            }
        }
        for stray in self.strays.read()? {
            let Trace { key, name, .. } = stray?;
            let is_extra = match key {
                Some(key) => self.stray_keys.take(key)? && !(has_history && self.keys.get(key)? > 0),
                None => true,
            };
            if is_extra {
                extra.add(name);
            }
        }
        Ok([missing, extra, changed])
    }

    fn trace(&self, record: &[u8], content: u128, parent: Option<&str>) -> Trace {
        let fields = self.key.as_deref().unwrap_or_default();
        let parts: Vec<_> = meaning::parts(record, fields).collect();
        let key = meaning::of_parts(parts.iter().copied(), None);
        let parts: Vec<_> = parts.into_iter().map(String::from_utf8_lossy).collect();
        let name = match &*parts {
            _ if key.is_none() => String::from_utf8_lossy(record).trim_end().chars().take(NAME_LENGTH).collect(),
            [only] => only.to_string(),
            several => format!("[{}]", several.join(",")),
        };
        Trace { content, key, name: parent.map(|parent| format!("{name} of {parent}")).unwrap_or(name) }
    }
}
