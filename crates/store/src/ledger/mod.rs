//! The ledger: a table in memory, and past a budget, sorted runs on disk behind one filter.
//!
//! Its stored log is a row that names the format, then each change as a row. A later row overrides an earlier one.

mod filter;
mod row;
mod run;
mod table;

use std::{
    io::{self, Cursor, Read},
    mem,
};

use everypage_contract::{Entry, Ledger, LogChange};

use self::{
    filter::Filter,
    row::{ROW_BYTES, Row},
    run::Run,
    table::{MOST_ROWS, Table},
};
use crate::format::FORMAT;

/// 16 MiB of rows.
const DEFAULT_BUDGET: usize = 1 << 19;
/// This many runs of like size become one. More would save writes, and slow down each lookup that hits.
const FAN_IN: usize = 6;
/// A log may hold this many overwritten rows however few its keys, so that a small one is not rewritten all the time.
const LOG_SLACK: u64 = 1024;

const TITLE: Row =
    Row { key: u128::from_le_bytes(*b"everypage-ledger"), entry: Entry { content: FORMAT as u64, pass: 0, rank: 0.0 } };

/// Past its budget it needs 1.5 to 3 bytes of memory and 32 bytes of disk for each further key.
pub struct SpillLedger {
    budget: usize,
    table: Table,
    /// Oldest first.
    runs: Vec<Run>,
    filter: Filter,
    /// Rows that the stored log lacks.
    changes: Vec<u8>,
    /// Rows in the stored log and in `changes`.
    logged: u64,
    /// The stored log holds entries that were forgotten.
    stale: bool,
    /// The start of a row that the last loaded piece cut short.
    torn: Vec<u8>,
}

impl Default for SpillLedger {
    fn default() -> Self {
        Self::with_budget(DEFAULT_BUDGET)
    }
}

impl SpillLedger {
    /// Keeps at most `entries` in memory, and never more than 2^20.
    pub fn with_budget(entries: usize) -> Self {
        Self {
            budget: entries.clamp(1, MOST_ROWS),
            table: Table::default(),
            runs: Vec::new(),
            filter: Filter::default(),
            changes: Vec::new(),
            logged: 0,
            stale: false,
            torn: Vec::new(),
        }
    }

    fn hold(&mut self, row: Row) -> io::Result<bool> {
        let changed = self.table.put(row);
        if self.table.rows().len() >= self.budget {
            self.spill()?;
        }
        Ok(changed)
    }

    fn spill(&mut self) -> io::Result<()> {
        let more = self.table.rows().len() as u64;
        if !self.filter.has_room_for(more) {
            self.rebuild_filter(self.filter.distinct() + more)?;
        }
        let rows = self.table.drain_sorted().inspect(|row| self.filter.add(row.key));
        self.runs.push(Run::write(rows.map(Ok)).map_err(spill_error)?);
        // Sizes fall from old to new. The newest runs are merged once the oldest of them is not much the largest.
        while let Some(first) = self.runs.len().checked_sub(FAN_IN)
            && self.runs[first].rows <= self.runs[self.runs.len() - 1].rows * 2
        {
            let (merged, _) = run::merge(&self.runs[first..], &|_| true).map_err(spill_error)?;
            self.runs.splice(first.., [merged]);
        }
        Ok(())
    }

    fn rebuild_filter(&mut self, keys: u64) -> io::Result<()> {
        // The old one goes first, so that the two never add up.
        self.filter = Filter::default();
        self.filter = Filter::with_room_for(keys);
        self.runs.iter().flat_map(Run::iter).try_for_each(|row| row.map(|row| self.filter.add(row.key)))
    }

    /// Moves everything into one run, and tells whether `keep` refused anything.
    fn compact(&mut self, keep: &dyn Fn(&Entry) -> bool) -> io::Result<bool> {
        self.spill()?;
        let (merged, dropped) = run::merge(&self.runs, keep).map_err(spill_error)?;
        self.runs = vec![merged];
        if dropped {
            self.rebuild_filter(self.size())?;
        }
        Ok(dropped)
    }

    fn replay(&mut self, bytes: &[u8; ROW_BYTES]) -> io::Result<()> {
        let row = Row::decode(bytes);
        if row.key != TITLE.key {
            self.logged += 1;
            self.hold(row)?;
        } else if row.entry.content > TITLE.entry.content {
            return Err(io::Error::other("the ledger was written by a later release; upgrade everypage"));
        }
        Ok(())
    }

    fn whole_log(&mut self) -> io::Result<Box<dyn Read + Send>> {
        if self.runs.len() > 1 || self.runs.len() == 1 && !self.table.rows().is_empty() {
            self.compact(&|_| true)?;
        }
        let rows: Box<dyn Read + Send> = match self.runs.first() {
            Some(run) => Box::new(run.bytes()),
            None => {
                Box::new(Cursor::new(self.table.rows().iter().map(Row::encode).collect::<Vec<_>>().into_flattened()))
            }
        };
        Ok(Box::new(Cursor::new(TITLE.encode()).chain(rows)))
    }
}

fn spill_error(error: io::Error) -> io::Error {
    io::Error::new(error.kind(), format!("cannot spill the ledger to disk (TMPDIR chooses where): {error}"))
}

impl Ledger for SpillLedger {
    fn get(&mut self, key: u128) -> io::Result<Option<Entry>> {
        match self.table.get(key) {
            None if self.filter.may_hold(key) => {
                self.runs.iter().rev().find_map(|run| run.get(key).transpose()).transpose()
            }
            found => Ok(found),
        }
    }

    fn warm(&self, keys: &[u128]) {
        self.table.warm(keys);
    }

    fn put(&mut self, key: u128, entry: Entry) -> io::Result<()> {
        let row = Row { key, entry };
        if self.hold(row)? {
            if self.logged == 0 {
                self.changes.extend(TITLE.encode());
            }
            self.changes.extend(row.encode());
            self.logged += 1;
        }
        Ok(())
    }

    fn retain(&mut self, keep: &dyn Fn(&Entry) -> bool) -> io::Result<()> {
        if self.runs.is_empty() {
            let before = self.size();
            self.table.retain(keep);
            self.stale |= self.size() < before;
        } else {
            self.stale |= self.compact(keep)?;
        }
        Ok(())
    }

    fn size(&self) -> u64 {
        self.table.rows().len() as u64 + self.runs.iter().map(|run| run.rows).sum::<u64>()
    }

    fn load(&mut self, mut piece: &[u8]) -> io::Result<()> {
        if !self.torn.is_empty() {
            let (end, rest) = piece.split_at(piece.len().min(ROW_BYTES - self.torn.len()));
            self.torn.extend(end);
            piece = rest;
            if let Ok(row) = self.torn[..].try_into() {
                self.torn.clear();
                self.replay(&row)?;
            }
        }
        let (rows, rest) = piece.as_chunks();
        self.torn.extend(rest);
        rows.iter().try_for_each(|row| self.replay(row))
    }

    fn take_changes(&mut self) -> io::Result<LogChange> {
        let changes = mem::take(&mut self.changes);
        let keys = self.table.rows().len() as u64 + self.filter.distinct();
        if !mem::take(&mut self.stale) && self.logged <= 2 * keys + LOG_SLACK {
            return Ok(LogChange::Append(changes));
        }
        drop(changes);
        let log = self.whole_log()?;
        self.logged = self.size();
        Ok(LogChange::Rewrite(log))
    }
}
