//! Holds the key to its claim that it identifies one record.

use everypage_page::{Choice, Page, Row, clip, field};

use super::{Harvest, Run};
use crate::Error;

impl Harvest {
    /// Tells whether the page holds several versions of one record. `None` if the run had to start over.
    pub(super) fn check_key(&mut self, page: &Page) -> Result<Option<bool>, Error> {
        let key = self.shared.reader.key();
        self.shared.admission.set_key(key.clone());
        let Some(key) = key else { return Ok(Some(false)) };
        // Half a hash tells the keys of one page apart, and sorts several times as fast.
        let half = |row: &Row| row.key.map(|key| key as u64);
        let mut keys: Vec<u64> = page.rows.iter().filter_map(half).collect();
        keys.sort_unstable();
        let repeated = keys.windows(2).find(|pair| pair[0] == pair[1]).map(|pair| pair[0]);
        let fault = match repeated.and_then(|key| page.rows.iter().find(|row| half(row) == Some(key))) {
            _ if keys.len() < page.rows.len() => "a record lacks it".to_owned(),
            // A feed of changes may well hold two versions of a record.
            Some(_) if self.is_key_stated() && self.shared.admission.account.extends => return Ok(Some(true)),
            Some(row) => {
                let values = key.iter().filter_map(|path| field(&page.text[row.at.clone()], path));
                let value = values.map(String::from_utf8_lossy).collect::<Vec<_>>().join(", ");
                format!("one reply has several records with {}", clip(&value))
            }
            None => return Ok(Some(false)),
        };
        Ok(self.give_up_key(&fault)?.then_some(false))
    }

    /// Two records that both outlast a sweep under one key are not one record that changed.
    pub(super) fn check_twins(&mut self, at: usize) -> Result<(), Error> {
        if self.lists[at].tally.twins.iter().any(|twin| twin.again == [true; 2])
            && self.shared.admission.key().is_some()
        {
            self.give_up_key("different records have the same value")?;
        }
        Ok(())
    }

    fn is_key_stated(&self) -> bool {
        matches!(self.shared.plan.reading.key, Choice::Stated(_))
    }

    /// True if the walk can go on as it is, and false if it starts over.
    fn give_up_key(&mut self, fault: &str) -> Result<bool, Error> {
        let key = self.shared.reader.key().unwrap_or_default();
        let name = key.iter().map(|path| path.join(".")).collect::<Vec<_>>().join(", ");
        let no_key = format!("`{name}` is no key: {fault}");
        let failure =
            Error::Failed(format!("{no_key}. State the fields that identify a record with `key`, or `key: none`"));
        let has_history = self.checkpoint.status.delivered > self.checkpoint.status.records;
        if self.is_key_stated() || has_history {
            return Err(failure);
        }
        let shared = &mut self.shared;
        let starts_over = shared.admission.account.records > 0 && shared.admission.discard()?;
        // What cannot be taken back must at least lack nothing, and need not be recognised by a later run.
        let is_spoilt = shared.run.findings.changed > 0 || shared.admission.account.extends;
        if shared.admission.account.records > 0 && is_spoilt {
            return Err(failure);
        }
        shared.reader.drop_key();
        shared.admission.set_key(None);
        if starts_over {
            shared.run = Run { range: std::mem::take(&mut shared.run.range), ..Run::default() };
            shared.memory.marks.clear();
            (self.opened, self.lists) = (0, Default::default());
            self.effects.extend(shared.admission.effects.drain(..));
        }
        shared.run.findings.note(format!("{no_key}, so records were taken without one"));
        Ok(!starts_over)
    }
}
