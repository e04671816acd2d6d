//! The pieces of a divided run, where every worker can reach them.
//!
//! Each piece is a journal under a key of its own, and so has its own lease and fence. One that has been walked names
//! the pieces that its rest was divided into, so they form a tree, whose root is the division of the run itself. What
//! a walked piece holds never changes.

use std::{ops::Range, sync::Arc, thread, time::Duration};

use everypage_contract::{Commit, SinkError};
use everypage_core::Checkpoint;
use everypage_job::{Parent, Secrets};
use everypage_store::{Apart, Journal, StateStore};
use everypage_temporal::Piece;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use xxhash_rust::xxh3::xxh3_64;

use crate::{
    Error,
    places::{Address, Places},
    threads::off_thread,
};

/// Also stands for the layout of staged records.
const FORMAT: u64 = 1;
const ROOT: u64 = 0;
/// Parents are stored so many together, and a piece walks at most one such block in a turn.
const BLOCK: usize = 10_000;
const CALLS_AT_ONCE: usize = 16;

/// A piece as it begins.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Seed {
    pub(super) checkpoint: String,
    /// Its places among the run's parents.
    pub(super) parents: Option<Range<usize>>,
}

impl Seed {
    pub(super) fn of_range(checkpoint: &Checkpoint) -> Self {
        Self { checkpoint: String::from_utf8_lossy(&checkpoint.encode()).into(), parents: None }
    }

    /// Deals `parents` out evenly, to at most `most` pieces.
    pub(super) fn of_parents(checkpoint: &Checkpoint, parents: Range<usize>, most: usize) -> Vec<Self> {
        let (seed, count) = (Self::of_range(checkpoint), most.min(parents.len()));
        let edge = |at: usize| parents.start + parents.len() * at / count;
        (0..count).map(|at| Self { parents: Some(edge(at)..edge(at + 1)), ..seed.clone() }).collect()
    }
}

/// What a piece's journal says beside its checkpoint.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Entry {
    /// The length of its staged records.
    pub(super) bytes: u64,
    pub(super) records: u64,
    /// Set once the piece has been walked.
    pub(super) rest: Option<Vec<Seed>>,
}

impl Entry {
    pub(super) fn of(journal: &Journal) -> Result<Self, SinkError> {
        match journal.archive().checkpoint() {
            Some(_) => decode(journal.archive().manifest().clone()),
            None => Ok(Self::default()),
        }
    }

    pub(super) fn commit(&self, journal: &mut Journal, commit: Commit) -> Result<(), SinkError> {
        journal.commit(commit, encode(self))
    }

    /// The pieces that the rest of the piece numbered `parent` went into.
    pub(super) fn heirs(&self, parent: u64) -> impl Iterator<Item = Piece> + use<> {
        (0..self.rest.as_ref().map_or(0, Vec::len)).map(move |index| Piece { parent, index })
    }
}

fn encode(content: &impl Serialize) -> Value {
    json!({ "format": FORMAT, "content": content })
}

fn decode<T: serde::de::DeserializeOwned>(mut value: Value) -> Result<T, SinkError> {
    if let Some(format) = value["format"].as_u64().filter(|format| *format > FORMAT) {
        let text = format!("the job's pieces have format {format}, and this release reads {FORMAT}; upgrade everypage");
        return Err(SinkError::Failed(text));
    }
    serde_json::from_value(value.get_mut("content").map(Value::take).unwrap_or_default()).map_err(|_| missing())
}

pub(super) fn missing() -> SinkError {
    SinkError::Failed(
        "a piece of the job is gone or damaged; if this comes again, `everypage reset` starts over".into(),
    )
}

/// A piece that has been walked.
pub(super) struct Stored {
    pub(super) number: u64,
    pub(super) bytes: u64,
    pub(super) records: u64,
    pub(super) checkpoint: Vec<u8>,
}

/// The whole tree, each piece before its heirs. Once none is waiting, the order never changes.
#[derive(Default)]
pub(super) struct Survey {
    pub(super) walked: Vec<Stored>,
    pub(super) waiting: Vec<Piece>,
    /// How many parents were dealt out.
    pub(super) parents: usize,
}

/// Calls block.
#[derive(Clone)]
pub(super) struct Shelf {
    store: Arc<dyn StateStore>,
    spread: u64,
}

impl Shelf {
    fn new(places: &Places, address: Address, spread: u64) -> Result<Self, SinkError> {
        let heads = places.slot(&address)?.store;
        if address.state.is_none() || address.is_database() {
            return Ok(Self { store: heads, spread });
        }
        let chunks = places.slot(&Address { state: None, ..address })?.store;
        // Fences go in the job's `state`, and records beside the output: Redis and DynamoDB are no place for those.
        Ok(Self { store: Arc::new(Apart { heads, chunks }), spread })
    }

    pub(super) async fn open(places: &Arc<Places>, address: Address, spread: u64) -> Result<Self, Error> {
        let places = places.clone();
        Ok(off_thread(move || Self::new(&places, address, spread)).await?)
    }

    /// Makes calls from the thread that fetches.
    pub(super) async fn call<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Self) -> Result<T, SinkError> + Send + 'static,
    ) -> Result<T, Error> {
        let shelf = self.clone();
        Ok(off_thread(move || work(&shelf)).await?)
    }

    pub(super) fn number(piece: Piece) -> u64 {
        xxh3_64(&[piece.parent.to_le_bytes(), (piece.index as u64).to_le_bytes()].concat())
    }

    fn key(&self, number: u64) -> String {
        format!("piece-{:x}-{number:x}", self.spread)
    }

    fn parents_key(&self) -> String {
        format!("piece-{:x}-parents", self.spread)
    }

    pub(super) fn read(&self, number: u64) -> Result<Journal, SinkError> {
        Journal::read(self.store.clone(), &self.key(number))
    }

    pub(super) fn hold(&self, piece: Piece, lease: Duration) -> Result<Journal, SinkError> {
        Journal::hold(self.store.clone(), &self.key(Self::number(piece)), lease)
    }

    /// Stores the division of the run. Until that is done, the shelf counts as empty.
    pub(super) fn stock(
        &self,
        seeds: Vec<Seed>,
        parents: &[Parent],
        secrets: &Secrets,
        lease: Duration,
    ) -> Result<Vec<Piece>, SinkError> {
        for (name, block) in parents.chunks(BLOCK).enumerate() {
            let sealed: Vec<_> = block.iter().map(|parent| secrets.seal(&parent.0)).collect();
            self.store.put_chunk(&self.parents_key(), &name.to_string(), encode(&sealed).to_string().as_bytes())?;
        }
        let root = Entry { rest: Some(seeds), ..Entry::default() };
        root.commit(&mut Journal::hold(self.store.clone(), &self.key(ROOT), lease)?, Commit::default())?;
        Ok(root.heirs(ROOT).collect())
    }

    pub(super) fn seed(&self, piece: Piece) -> Result<Seed, SinkError> {
        let rest = Entry::of(&self.read(piece.parent)?)?.rest;
        rest.and_then(|seeds| seeds.into_iter().nth(piece.index)).ok_or_else(missing)
    }

    /// The first of `range`, up to the end of their block.
    pub(super) fn parents(&self, range: Range<usize>, secrets: &Secrets) -> Result<Vec<Parent>, SinkError> {
        let bytes = self.store.chunk(&self.parents_key(), &(range.start / BLOCK).to_string())?.ok_or_else(missing)?;
        let block: Vec<String> = decode(serde_json::from_slice(&bytes).map_err(|_| missing())?)?;
        let sealed = block.get(range.start % BLOCK..).filter(|rest| !rest.is_empty()).ok_or_else(missing)?;
        Ok(sealed.iter().take(range.len()).map(|text| Parent(secrets.unseal(text).into())).collect())
    }

    /// `None` if the shelf is empty.
    pub(super) fn survey(&self) -> Result<Option<Survey>, SinkError> {
        let root = Entry::of(&self.read(ROOT)?)?;
        let Some(seeds) = &root.rest else { return Ok(None) };
        let parents = seeds.iter().flat_map(|seed| &seed.parents).map(Range::len).sum();
        let (mut survey, mut level): (_, Vec<_>) =
            (Survey { parents, ..Survey::default() }, root.heirs(ROOT).collect());
        while !level.is_empty() {
            let journals = side_by_side(&level, |piece| self.read(Self::number(*piece)))?;
            for (piece, journal) in std::mem::take(&mut level).into_iter().zip(journals) {
                let (number, entry) = (Self::number(piece), Entry::of(&journal)?);
                level.extend(entry.heirs(number));
                match journal.archive().checkpoint().filter(|_| entry.rest.is_some()).map(Vec::from) {
                    Some(checkpoint) => {
                        survey.walked.push(Stored { number, bytes: entry.bytes, records: entry.records, checkpoint })
                    }
                    None => survey.waiting.push(piece),
                }
            }
        }
        Ok(Some(survey))
    }

    /// Deletes everything, leaves first, so that what a crash leaves can still be found.
    pub(super) fn clear(&self) -> Result<(), SinkError> {
        let Survey { walked, waiting, .. } = self.survey()?.unwrap_or_default();
        let mut numbers = waiting.into_iter().map(Self::number).chain(walked.iter().rev().map(|piece| piece.number));
        numbers.try_for_each(|number| self.delete(&self.key(number)))?;
        self.delete(&self.parents_key())?;
        self.delete(&self.key(ROOT))
    }

    /// Deletes what a worker has stored after the shelf was cleared behind its back.
    pub(super) fn clear_if_stray(&self, piece: Piece) -> Result<(), SinkError> {
        match self.store.head(&self.key(ROOT))? {
            Some(_) => Ok(()),
            None => self.delete(&self.key(Self::number(piece))),
        }
    }

    fn delete(&self, key: &str) -> Result<(), SinkError> {
        self.store.delete_head(key)?;
        side_by_side(&self.store.chunk_names(key)?, |name| self.store.delete_chunk(key, name)).map(drop)
    }
}

/// Deletes the pieces of a spread that no checkpoint needs any more. It blocks. What it leaves only takes up room.
pub(crate) fn discard_pieces(places: &Places, address: Address, spread: u64, secrets: &Secrets) {
    if let Err(error) = Shelf::new(places, address, spread).and_then(|shelf| shelf.clear()) {
        tracing::warn!("the pieces named piece-{spread:x}-… were not deleted: {}", secrets.redact(&error.to_string()));
    }
}

/// A long job has thousands of pieces, and a call to S3 takes tens of milliseconds.
fn side_by_side<I: Sync, T: Send>(
    items: &[I],
    call: impl Fn(&I) -> Result<T, SinkError> + Sync,
) -> Result<Vec<T>, SinkError> {
    let together = |some: &[I]| {
        thread::scope(|scope| {
            let calls: Vec<_> = some.iter().map(|item| scope.spawn(|| call(item))).collect();
            let results = calls.into_iter().map(|call| call.join().unwrap_or_else(|it| std::panic::resume_unwind(it)));
            results.collect::<Vec<_>>()
        })
    };
    items.chunks(CALLS_AT_ONCE).flat_map(together).collect()
}
