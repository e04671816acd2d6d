//! The memory of which records were delivered.

use std::io;

use crate::LogChange;

/// What is known of one key.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Entry {
    /// Hash of the record as it was delivered.
    pub content: u64,
    /// The last pass over the list that saw the key. Passes are numbered upward across runs.
    pub pass: u32,
    /// Roughly where the record lies in the order, which tells when the entry may be forgotten. Never NaN.
    pub rank: f32,
}

/// A map from key hashes (uniformly distributed) to entries, whose changes commit with the data.
pub trait Ledger: Send {
    fn get(&mut self, key: u128) -> io::Result<Option<Entry>>;

    /// Tells of keys that will soon be looked up, so that the waits for memory overlap.
    fn warm(&self, keys: &[u128]);

    /// Adds or overwrites an entry.
    fn put(&mut self, key: u128, entry: Entry) -> io::Result<()>;

    /// Forgets each entry for which `keep` is false.
    fn retain(&mut self, keep: &dyn Fn(&Entry) -> bool) -> io::Result<()>;

    /// How many entries are held. It may count an overwritten key more than once.
    fn size(&self) -> u64;

    /// Replays a piece of the stored log. Pieces come in order, and may be cut anywhere.
    fn load(&mut self, piece: &[u8]) -> io::Result<()>;

    /// What the stored log needs in order to match this ledger again.
    fn take_changes(&mut self) -> io::Result<LogChange>;
}
