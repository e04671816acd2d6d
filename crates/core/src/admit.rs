//! Decides which records go to the output: each key once in a run, and in a later run only if it has changed.

mod staged;

use std::{collections::HashMap, io, ops::Range, sync::Arc};

use everypage_contract::{Abilities, Batch, Bound, Change, Entry, FieldPath, Ledger};
use everypage_job::{Parent, Plan};
use everypage_page::{Page, Row};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::{xxh3_64, xxh3_128_with_seed};

use self::staged::Staged;
use crate::{
    Effect, Error,
    mark::rank,
    walk::{
        context::Fetched,
        tally::{Tally, Twin},
    },
};

const TWINS: usize = 16;
/// Keep the hashes of different things apart in one ledger.
const SEED_OF_PARENTS: u64 = 1;
const SEED_OF_CONTENT: u64 = 2;

/// Keys are per parent, so each parent's are mixed with a salt of its own.
#[derive(Clone, Default)]
pub struct Scope {
    pub identity: Option<Arc<str>>,
    salt: u128,
}

impl Scope {
    pub fn of(identity: Option<Arc<str>>) -> Self {
        let salt = identity.as_ref().map_or(0, |identity| xxh3_128_with_seed(identity.as_bytes(), SEED_OF_PARENTS));
        Self { identity, salt }
    }

    pub fn key(&self, key: u128) -> u128 {
        key ^ self.salt
    }
}

/// What a run has admitted so far.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Account {
    pub records: u64,
    /// The sum of the written records' hashes, which does not depend on their order.
    pub checksum: u64,
    /// Entries from before this pass are of earlier runs.
    pub first_pass: u32,
    pub last_pass: u32,
    /// The run adds to an output that is already visible.
    pub extends: bool,
    /// The server's time when the run first began.
    pub began: Option<Timestamp>,
    /// The ledger has forgotten keys, so one that it lacks may be in the output all the same.
    pub pruned: bool,
    /// Records below this were delivered by earlier runs, whatever the ledger says.
    pub delivered_below: Option<Bound>,
}

#[derive(Default)]
pub struct Admitted {
    /// Records that this pass had not seen, and that this run had not.
    pub firsts: u64,
    pub fresh: u64,
    pub written: u64,
}

pub struct Admission {
    pub ledger: Box<dyn Ledger>,
    pub account: Account,
    pub abilities: Abilities,
    key: Option<Arc<[FieldPath]>>,
    pub effects: Vec<Effect>,
    /// The records whose children are to be walked, one a line, since the last commit.
    pub parents: Vec<u8>,
    /// The run is a piece of a larger one, and `parents` holds each of its records as [`Staged`].
    pub stages: bool,
    /// Keys that came again with other content, since this was last taken.
    pub changed: u64,
    /// The ledger failed halfway through a page, so it no longer matches the output.
    pub broken: bool,
    #[cfg(feature = "sabotage")]
    pub trusts_seams: bool,
}

/// A record as it would be written.
struct Shaped {
    at: Range<usize>,
    content: u64,
    tombstone: bool,
}

/// What the ledger says of a record.
struct Sighting {
    first: bool,
    new_to_sweep: bool,
    fresh: bool,
    write: Option<Change>,
    /// It has changed and moved since this run wrote it.
    is_owed: bool,
}

impl Admission {
    pub fn new(ledger: Box<dyn Ledger>, account: Account, abilities: Abilities, key: Option<Arc<[FieldPath]>>) -> Self {
        Self {
            ledger,
            account,
            abilities,
            key,
            effects: Vec::new(),
            parents: Vec::new(),
            stages: false,
            changed: 0,
            broken: false,
            #[cfg(feature = "sabotage")]
            trusts_seams: false,
        }
    }

    pub fn key(&self) -> Option<&Arc<[FieldPath]>> {
        self.key.as_ref()
    }

    pub fn set_key(&mut self, key: Option<Arc<[FieldPath]>>) {
        self.key = key;
    }

    pub fn ordered(&self) -> bool {
        self.abilities.ordered
    }

    pub fn new_pass(&mut self) -> u32 {
        self.account.last_pass += 1;
        self.account.last_pass
    }

    /// Takes back all that this run wrote, if the output allows it.
    pub fn discard(&mut self) -> Result<bool, Error> {
        if !self.abilities.retractable || self.account.extends {
            return Ok(false);
        }
        let emptied = self.ledger.retain(&|_| false);
        self.guard(emptied)?;
        (self.account.records, self.account.checksum) = (0, 0);
        self.parents.clear();
        self.effects = vec![Effect::Discard];
        Ok(true)
    }

    /// The last pass of this run that saw the record.
    pub fn last_pass(&mut self, scope: &Scope, page: &Page, row: &Row) -> Result<Option<u32>, Error> {
        self.saw(self.ledger_key(scope, page, row))
    }

    /// A finished parent is an entry of the ledger too, so that a million of them cost the checkpoint nothing.
    pub fn is_finished(&mut self, scope: &Scope) -> Result<bool, Error> {
        Ok(self.saw(scope.salt)?.is_some())
    }

    pub fn finish(&mut self, scope: &Scope) -> Result<(), Error> {
        let put = self.ledger.put(scope.salt, Entry { content: 0, pass: self.account.first_pass, rank: f32::INFINITY });
        self.guard(put)
    }

    pub fn retain(&mut self, keep: &dyn Fn(&Entry) -> bool) -> Result<(), Error> {
        let retained = self.ledger.retain(keep);
        self.account.pruned = true;
        self.guard(retained)
    }

    fn saw(&mut self, key: u128) -> Result<Option<u32>, Error> {
        let entry = self.ledger.get(key);
        Ok(self.guard(entry)?.map(|entry| entry.pass).filter(|&pass| pass >= self.account.first_pass))
    }

    pub fn guard<T>(&mut self, result: io::Result<T>) -> Result<T, Error> {
        self.broken |= result.is_err();
        result.map_err(|cause| Error::Failed(format!("the ledger cannot be kept: {cause}")))
    }

    fn ledger_key(&self, scope: &Scope, page: &Page, row: &Row) -> u128 {
        let by_content = || xxh3_128_with_seed(&page.text[row.at.clone()], SEED_OF_CONTENT);
        scope.key(row.key.filter(|_| self.key.is_some()).unwrap_or_else(by_content))
    }

    pub fn admit<'r>(
        &mut self,
        plan: &Plan,
        (parent, scope): (Option<&Parent>, &Scope),
        fetched: &'r Fetched,
        rows: impl Iterator<Item = &'r Row>,
        pass: u32,
        tally: &mut Tally,
    ) -> Result<Admitted, Error> {
        // Whatever in the job can fail does so before the ledger hears of any of these records.
        let rows: Vec<&Row> = rows.collect();
        let (added, shaped) = shape(plan, parent, fetched, &rows)?;
        let text = added.as_deref().unwrap_or(&fetched.page.text);
        // A feed gives one key's versions in order. Elsewhere a key comes again only because pages overlap.
        let is_feed = self.account.extends && fetched.is_link_of_chain;
        let latest: HashMap<_, _> = rows
            .iter()
            .zip(&shaped)
            .filter(|_| fetched.repeats_a_key)
            .map(|(row, shaped)| (row.key, shaped.content))
            .collect();

        let keys: Vec<_> = rows.iter().map(|row| self.ledger_key(scope, &fetched.page, row)).collect();
        self.ledger.warm(&keys);

        let mut admitted = Admitted::default();
        let mut batches: Vec<Batch> = Vec::new();
        for ((row, shaped), key) in rows.iter().zip(&shaped).zip(keys) {
            if plan.limit.is_some_and(|limit| self.account.records >= limit) {
                break;
            }
            let entry = Entry { content: shaped.content, pass, rank: rank(row.order.first()) };
            let sighting = match self.key {
                Some(_) => self.sight(key, entry, is_feed, latest.get(&row.key).copied(), tally),
                None => self.sight_keyless(key, entry),
            };
            let sighting = self.guard(sighting)?;
            if sighting.is_owed {
                tally.mark.owe(row.order.first());
            }
            admitted.firsts += u64::from(sighting.first);
            admitted.fresh += u64::from(sighting.fresh);
            if sighting.new_to_sweep {
                tally.meet(sighting.fresh);
            }
            let Some(change) = sighting.write.and_then(|change| self.change(change, row, shaped, plan)) else {
                continue;
            };
            let record = &text[shaped.at.clone()];
            let is_delete = change == Change::Delete;
            if batches.last().is_none_or(|batch| (batch.change == Change::Delete) != is_delete) {
                let jsonl = Vec::with_capacity(if batches.is_empty() { text.len() + 1 } else { 0 });
                batches.push(Batch {
                    jsonl,
                    records: 0,
                    change,
                    key: self.key.clone(),
                    parent: scope.identity.clone(),
                });
            }
            if let Some(batch) = batches.last_mut() {
                self.deliver(plan, batch, record, shaped.content, shaped.tombstone);
                batch.change = if change == Change::Upsert { change } else { batch.change };
            }
            if self.stages {
                let (Entry { content, rank, .. }, is_version) = (entry, change == Change::Upsert);
                let parent = scope.identity.as_deref().unwrap_or_default().as_bytes();
                Staged { key, content, rank, is_version, parent, record }.write(&mut self.parents);
            }
            admitted.written += 1;
        }
        self.effects.extend(batches.into_iter().map(Effect::Write));
        if let Some(began) = self.account.began.filter(|_| plan.bounds.after && admitted.firsts > 0) {
            tally.mark.observe(fetched.rows(), plan, began);
        }
        Ok(admitted)
    }

    fn deliver(&mut self, plan: &Plan, batch: &mut Batch, record: &[u8], content: u64, is_tombstone: bool) {
        batch.jsonl.extend_from_slice(record);
        batch.jsonl.push(b'\n');
        batch.records += 1;
        if plan.has_children() && !is_tombstone && !self.stages {
            self.parents.extend(plan.as_parent(record).0.bytes().chain([b'\n']));
        }
        self.account.records += 1;
        self.account.checksum = self.account.checksum.wrapping_add(content);
    }

    /// How a record that is new to the ledger, or changed, goes to the output, if at all.
    fn change(&self, change: Change, row: &Row, shaped: &Shaped, plan: &Plan) -> Option<Change> {
        let account = &self.account;
        let is_below = |floor: &Bound| row.order.first().is_some_and(|value| value.compare(floor).is_lt());
        if change == Change::Insert && account.delivered_below.as_ref().is_some_and(is_below) {
            return None;
        }
        if shaped.tombstone && self.abilities.merges && self.key.is_some() {
            return account.extends.then_some(Change::Delete);
        }
        // An id that rises is never met again above the mark, but any other key may be one that was forgotten.
        let never_forgotten = account.delivered_below.is_some() && self.key.as_deref() == Some(&plan.reading.order);
        Some(if account.pruned && !never_forgotten && self.key.is_some() { Change::Upsert } else { change })
    }

    /// `latest` is the key's last content in a page that holds several versions of some key.
    fn sight(
        &mut self,
        key: u128,
        entry: Entry,
        is_feed: bool,
        latest: Option<u64>,
        tally: &mut Tally,
    ) -> io::Result<Sighting> {
        let Some(old) = self.ledger.get(key)? else {
            self.ledger.put(key, entry)?;
            return Ok(Sighting {
                first: true,
                new_to_sweep: true,
                fresh: true,
                write: Some(Change::Insert),
                is_owed: false,
            });
        };
        let (first, fresh) = (old.pass != entry.pass, old.pass < self.account.first_pass);
        let (changed, moved) = (old.content != entry.content && latest != Some(old.content), old.rank != entry.rank);
        let is_version = changed && (fresh || latest.is_some() || (is_feed && !first));
        let sweep = tally.sweep.number;
        if let Some(twin) = tally.twins.iter_mut().find(|twin| twin.key == key as u64 && twin.sweep < sweep) {
            twin.again = [0, 1].map(|at| twin.again[at] || twin.contents[at] == entry.content);
        } else if changed && !is_version && !first {
            self.changed += 1;
            if tally.twins.len() < TWINS {
                let contents = [old.content, entry.content];
                tally.twins.push(Twin { key: key as u64, contents, sweep, again: [false; 2], moved });
            }
        }
        if first || is_version {
            self.ledger.put(key, if is_version { entry } else { Entry { pass: entry.pass, ..old } })?;
        }
        Ok(Sighting {
            first,
            new_to_sweep: old.pass < tally.sweep.pass,
            fresh,
            write: is_version.then_some(Change::Upsert),
            is_owed: changed && !is_version && moved,
        })
    }

    /// Alike records are counted: the entry holds how many this pass has seen, and how many were ever delivered.
    fn sight_keyless(&mut self, key: u128, entry: Entry) -> io::Result<Sighting> {
        const FIRST_IN_RUN: u64 = 1 << 63;
        let old = self.ledger.get(key)?;
        let delivered = old.map_or(0, |old| old.content & u64::from(u32::MAX));
        let (seen, first_in_run) = match old {
            Some(old) if old.pass == entry.pass => {
                (((old.content & !FIRST_IN_RUN) >> 32) + 1, old.content & FIRST_IN_RUN != 0)
            }
            _ => (1, old.is_none_or(|old| old.pass < self.account.first_pass)),
        };
        let content = if first_in_run { FIRST_IN_RUN } else { 0 } | seen << 32 | delivered.max(seen);
        self.ledger.put(key, Entry { content, ..entry })?;
        let fresh = first_in_run || seen > delivered;
        Ok(Sighting {
            first: true,
            new_to_sweep: fresh,
            fresh,
            write: (seen > delivered).then_some(Change::Insert),
            is_owed: false,
        })
    }
}

/// Applies `add`, giving the new text if there is any, and finds the tombstones.
fn shape(
    plan: &Plan,
    parent: Option<&Parent>,
    fetched: &Fetched,
    rows: &[&Row],
) -> Result<(Option<Vec<u8>>, Vec<Shaped>), Error> {
    let adder = if rows.is_empty() { None } else { plan.adder(&fetched.reply, parent)? };
    let mut added = Vec::new();
    let mut shaped = Vec::with_capacity(rows.len());
    for row in rows {
        let record = &fetched.page.text[row.at.clone()];
        let tombstone = plan.is_tombstone(record)?;
        shaped.push(match &adder {
            Some(adder) => {
                let start = added.len();
                adder.apply(record, &mut added)?;
                Shaped { at: start..added.len(), content: xxh3_64(&added[start..]), tombstone }
            }
            None => Shaped { at: row.at.clone(), content: row.content, tombstone },
        });
    }
    Ok((adder.map(|_| added), shaped))
}
