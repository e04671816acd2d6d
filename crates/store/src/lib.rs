//! The commit protocol, the ledger, and outputs and checkpoints on local files.
//!
//! A [`StateStore`] keeps a small head and chunks. An [`Archive`] lays a checkpoint and its logs out over those, and a
//! [`Journal`] adds the lease. [`Protocol`] joins a journal with an [`Output`] into a sink.

mod apart;
mod archive;
mod codec;
mod faults;
mod format;
mod holder;
mod journal;
mod jsonl;
mod lease;
mod ledger;
mod local;
pub mod memory;
mod open;
mod output;
mod protocol;
mod scratch;
mod state;
#[cfg(feature = "suite")]
pub mod suite;

use std::sync::{Mutex, MutexGuard, PoisonError};

pub use apart::Apart;
pub use archive::Archive;
pub use codec::Codec;
pub use holder::{Holder, unique_number};
pub use journal::{Journal, Peek};
pub use jsonl::scan_lines;
pub use ledger::SpillLedger;
pub use local::{FolderStore, GrowingFile, Mark, Site, cannot, if_present, names_in, sync_folder};
pub use open::{DEFAULT_LEASE, Options, Slot, is_pipe, open, slot};
pub use output::{Occupant, Output, Phase, Recovery, Visit};
pub use protocol::Protocol;
pub use scratch::{scratch_file, scratch_store};
pub use state::{ChunkStore, Head, StateStore, state_key};

/// No value behind these locks is left half changed by a panic.
fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
