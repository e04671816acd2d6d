//! The ledger's entries in memory.
//!
//! Rows lie in the order of arrival, and a small open-addressed index points into them. A miss, which nearly every
//! lookup is, touches only the index.

use everypage_contract::Entry;

use super::row::Row;

/// A slot holds a row's number, counted from 1, in its low bits, and a few bits of the key above them.
const NUMBER_BITS: u32 = 21;
const NUMBER_MASK: u32 = (1 << NUMBER_BITS) - 1;
pub(super) const MOST_ROWS: usize = 1 << (NUMBER_BITS - 1);
/// From here on, room for all is reserved. It costs nothing until it is used, whereas doubling leaves holes in the heap.
const MANY_ROWS: usize = 1 << 13;

pub(super) struct Table {
    rows: Vec<Row>,
    slots: Vec<u32>,
}

impl Default for Table {
    fn default() -> Self {
        Self { rows: Vec::new(), slots: vec![0; 256] }
    }
}

fn tag(key: u128) -> u32 {
    (key >> 32) as u32 & !NUMBER_MASK
}

impl Table {
    pub fn rows(&self) -> &[Row] {
        &self.rows
    }

    /// The key's row, or else the free slot for it.
    fn find(&self, key: u128) -> Result<usize, usize> {
        let mask = self.slots.len() - 1;
        let mut at = key as usize & mask;
        while self.slots[at] != 0 {
            let row = (self.slots[at] & NUMBER_MASK) as usize - 1;
            if self.slots[at] & !NUMBER_MASK == tag(key) && self.rows[row].key == key {
                return Ok(row);
            }
            at = (at + 1) & mask;
        }
        Err(at)
    }

    pub fn get(&self, key: u128) -> Option<Entry> {
        self.find(key).ok().map(|row| self.rows[row].entry)
    }

    pub fn warm(&self, keys: &[u128]) {
        let mask = self.slots.len() - 1;
        std::hint::black_box(keys.iter().fold(0, |bits, key| bits | self.slots[*key as usize & mask]));
    }

    /// Tells whether anything changed.
    pub fn put(&mut self, row: Row) -> bool {
        match self.find(row.key) {
            Ok(at) => std::mem::replace(&mut self.rows[at], row).entry != row.entry,
            Err(free) => {
                if self.rows.len() == MANY_ROWS {
                    self.rows.reserve(MOST_ROWS);
                }
                self.rows.push(row);
                self.slots[free] = tag(row.key) | self.rows.len() as u32;
                if self.rows.len() * 2 > self.slots.len() {
                    self.index(self.slots.len() * 2);
                }
                true
            }
        }
    }

    fn index(&mut self, slots: usize) {
        self.slots = vec![0; slots];
        for (number, row) in (1..).zip(&self.rows) {
            if let Err(free) = self.find(row.key) {
                self.slots[free] = tag(row.key) | number;
            }
        }
    }

    pub fn retain(&mut self, keep: &dyn Fn(&Entry) -> bool) {
        self.rows.retain(|row| keep(&row.entry));
        self.index(self.slots.len());
    }

    /// Empties the table, in the order of the keys.
    pub fn drain_sorted(&mut self) -> impl Iterator<Item = Row> {
        self.slots.fill(0);
        self.rows.sort_unstable_by_key(|row| row.key);
        self.rows.drain(..)
    }
}
