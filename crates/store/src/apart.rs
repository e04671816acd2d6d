//! A state store whose heads are in one place and whose chunks are in another.

use std::sync::Arc;

use everypage_contract::SinkError;

use crate::{ChunkStore, Head, StateStore};

pub struct Apart {
    pub heads: Arc<dyn StateStore>,
    pub chunks: Arc<dyn ChunkStore>,
}

impl ChunkStore for Apart {
    fn chunk_limit(&self) -> usize {
        self.chunks.chunk_limit()
    }

    fn put_chunk(&self, key: &str, name: &str, bytes: &[u8]) -> Result<(), SinkError> {
        self.chunks.put_chunk(key, name, bytes)
    }

    fn chunk(&self, key: &str, name: &str) -> Result<Option<Vec<u8>>, SinkError> {
        self.chunks.chunk(key, name)
    }

    fn chunk_names(&self, key: &str) -> Result<Vec<String>, SinkError> {
        self.chunks.chunk_names(key)
    }

    fn delete_chunk(&self, key: &str, name: &str) -> Result<(), SinkError> {
        self.chunks.delete_chunk(key, name)
    }
}

impl StateStore for Apart {
    fn name(&self) -> String {
        self.heads.name()
    }

    fn head(&self, key: &str) -> Result<Option<Head>, SinkError> {
        self.heads.head(key)
    }

    fn swap(&self, key: &str, expected: Option<u64>, head: &Head) -> Result<bool, SinkError> {
        self.heads.swap(key, expected, head)
    }

    fn delete_head(&self, key: &str) -> Result<(), SinkError> {
        self.heads.delete_head(key)
    }

    fn secret(&self, key: &str) -> Result<Option<Vec<u8>>, SinkError> {
        self.heads.secret(key)
    }

    fn put_secret(&self, key: &str, secret: &[u8]) -> Result<(), SinkError> {
        self.heads.put_secret(key, secret)
    }
}
