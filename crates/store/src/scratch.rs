//! Disk space that ends with the process, and a state store on it for runs that keep no state.

use std::{
    collections::BTreeMap,
    env,
    fs::File,
    io,
    os::unix::fs::FileExt,
    sync::{Arc, Mutex},
};

use everypage_contract::SinkError;

use crate::{Apart, ChunkStore, StateStore, locked, memory::MemoryStore};

const SLOT_BYTES: usize = 1 << 20;

/// A file with no name, so that even a kill leaves nothing behind.
pub fn scratch_file() -> io::Result<File> {
    match env::var_os("TMPDIR") {
        Some(chosen) => tempfile::tempfile_in(chosen),
        // `/tmp` is often held in memory, which is what spilling is meant to spare.
        None => tempfile::tempfile_in("/var/tmp").or_else(|_| tempfile::tempfile()),
    }
}

/// Forgets everything on drop. Its chunks are on disk, so a long stream to stdout needs no more memory than others.
pub fn scratch_store() -> Arc<dyn StateStore> {
    Arc::new(Apart { heads: Arc::<MemoryStore>::default(), chunks: Arc::<ScratchChunks>::default() })
}

#[derive(Default)]
struct ScratchChunks {
    slots: Mutex<Slots>,
}

#[derive(Default)]
struct Slots {
    file: Option<File>,
    /// The offset and length of each chunk, by key and name.
    used: BTreeMap<(String, String), (u64, usize)>,
    free: Vec<u64>,
}

impl Slots {
    fn file(&mut self) -> io::Result<&File> {
        let file = self.file.take().map_or_else(scratch_file, Ok)?;
        Ok(self.file.insert(file))
    }
}

fn failed(error: io::Error) -> SinkError {
    SinkError::Failed(format!("cannot use a temporary file (TMPDIR chooses where): {error}"))
}

impl ChunkStore for ScratchChunks {
    fn chunk_limit(&self) -> usize {
        SLOT_BYTES
    }

    fn put_chunk(&self, key: &str, name: &str, bytes: &[u8]) -> Result<(), SinkError> {
        self.delete_chunk(key, name)?;
        let mut slots = locked(&self.slots);
        let at = slots.free.pop().unwrap_or((slots.used.len() * SLOT_BYTES) as u64);
        slots.used.insert((key.into(), name.into()), (at, bytes.len()));
        slots.file().and_then(|file| file.write_all_at(bytes, at)).map_err(failed)
    }

    fn chunk(&self, key: &str, name: &str) -> Result<Option<Vec<u8>>, SinkError> {
        let mut slots = locked(&self.slots);
        let Some(&(at, length)) = slots.used.get(&(key.into(), name.into())) else { return Ok(None) };
        let mut bytes = vec![0; length];
        slots.file().and_then(|file| file.read_exact_at(&mut bytes, at)).map_err(failed)?;
        Ok(Some(bytes))
    }

    fn chunk_names(&self, key: &str) -> Result<Vec<String>, SinkError> {
        Ok(locked(&self.slots).used.keys().filter(|(of, _)| of == key).map(|(_, name)| name.clone()).collect())
    }

    fn delete_chunk(&self, key: &str, name: &str) -> Result<(), SinkError> {
        let mut slots = locked(&self.slots);
        let freed = slots.used.remove(&(key.into(), name.into()));
        slots.free.extend(freed.map(|(at, _)| at));
        Ok(())
    }
}
