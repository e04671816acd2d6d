//! From a request with no position to the stream keys that page it.

use everypage_contract::Ask;
use everypage_core::Error;
use everypage_job::{Parent, Plan};
use everypage_page::{Choice, PointerKind};
use http::Method;
use serde_json::{Value, json};

use crate::{
    Api, graphql,
    position::{Position, Trials},
    scout::{Answer, Scout},
    sieve::Base,
    size::{self, Size},
};

/// The most trials for one list: when it says that there is more, when its page looks full, and otherwise.
const TRIALS_WITH_PROMISE: u64 = 40;
const TRIALS_WHEN_FULL: u64 = 24;
const TRIALS_WITHOUT: u64 = 10;
const STRAY_TRIALS: u64 = 8;
const SIZE_TRIALS: u64 = 8;
/// Links are followed as they are, unless there are this many pages to save by a larger size.
const MANY_PAGES: u64 = 20;
/// How many `for_each` items are looked at for one that is long enough to show how it pages.
const MOST_PARENTS: usize = 25;
/// What `{{size}}` is at first, and then while the server refuses.
const FIRST_SIZES: [u64; 4] = [100, 50, 20, 10];
/// A page this long is worth no trials for a longer one, nor, unless its length is round, for a second.
const LONG_PAGE: usize = 1000;

/// Gives the stream keys to lay over `plan`. `None` if no reply showed a way to page, and none said that there is more.
///
/// `parents` are the `for_each` items, if the stream has any.
pub async fn detect(api: &impl Api, plan: &Plan, parents: &[Parent]) -> Result<Option<Value>, Error> {
    let mut scout = Scout::new(api, plan, plan.max_requests.unwrap_or(u64::MAX));
    let wants = Wants { size: plan.page_size.is_some(), longer_lists: plan.incremental || !parents.is_empty() };
    let found = Detector::new(&mut scout, wants).run(parents).await;
    Ok(found.map_err(|error| redacted(error, plan))?.map(|found| found.keys()))
}

pub(crate) fn redacted(mut error: Error, plan: &Plan) -> Error {
    let (Error::Job(text) | Error::Failed(text) | Error::Unavailable(text)) = &mut error;
    *text = plan.secrets.redact(text);
    error
}

/// What to find out beyond what this one list needs.
#[derive(Clone, Copy)]
pub(crate) struct Wants {
    /// The size parameter, even where links lead the way.
    pub size: bool,
    /// The way to page even if this list fits in one page, since another may not.
    pub longer_lists: bool,
}

/// Stream keys, in two parts.
pub(crate) struct Found {
    pub position: Value,
    pub size: Option<Value>,
}

impl Found {
    pub fn keys(&self) -> Value {
        let mut keys = self.position.clone();
        self.size.iter().for_each(|size| overlay(&mut keys, size));
        keys
    }
}

pub(crate) fn overlay(keys: &mut Value, more: &Value) {
    match more.as_object() {
        Some(members) => members.iter().for_each(|(name, value)| overlay(&mut keys[name], value)),
        None => *keys = more.clone(),
    }
}

pub(crate) struct Detector<'s, 'a, A> {
    scout: &'s mut Scout<'a, A>,
    wants: Wants,
    /// The longest list that trials have told nothing about.
    tried: usize,
}

impl<'s, 'a, A: Api> Detector<'s, 'a, A> {
    pub fn new(scout: &'s mut Scout<'a, A>, wants: Wants) -> Self {
        Self { scout, wants, tried: 0 }
    }

    pub async fn run(mut self, parents: &'a [Parent]) -> Result<Option<Found>, Error> {
        let mut found = None;
        for parent in parents.iter().take(MOST_PARENTS).map(Some).chain(parents.is_empty().then_some(None)) {
            self.scout.parent = parent;
            let request = self.scout.request(self.scout.plan, &Ask { size: self.sizes().next(), ..Ask::default() })?;
            let is_graphql = graphql::is_query(&request);
            // Any other request might change something, and so is never sent on trial.
            if request.method != Method::GET && !is_graphql {
                break;
            }
            let Some((mut base, size)) = self.first_page().await? else { continue };
            if base.look.clues.is_lone {
                break;
            }
            found = match is_graphql {
                true => graphql::find(self.scout, &base, size).await?.map(|position| Found { position, size: None }),
                false => self.examine(&mut base).await?,
            };
            self.scout.allow_all();
            match (&found, base.look.promise()) {
                (Some(_), _) => break,
                (None, _) if self.scout.left() == 0 && !base.look.is_whole() => drop(Answer::Unasked.needed()?),
                (None, Some(promise)) => return Err(no_way(&promise, &base, is_graphql)),
                (None, None) => {}
            }
        }
        Ok(found)
    }

    fn sizes(&self) -> impl Iterator<Item = u64> + use<A> {
        let (first, is_sized) = (self.scout.plan.page_size.unwrap_or(FIRST_SIZES[0]), self.scout.plan.sized);
        [first].into_iter().chain(FIRST_SIZES.into_iter().filter(move |size| *size < first)).filter(move |_| is_sized)
    }

    /// The first page and its `{{size}}`. `None` if the walk knows better what to make of the reply.
    async fn first_page(&mut self) -> Result<Option<(Base, Option<u64>)>, Error> {
        let mut sizes = self.sizes().peekable();
        loop {
            let size = sizes.next();
            let request = self.scout.request(self.scout.plan, &Ask { size, ..Ask::default() })?;
            match self.scout.first(&request).await? {
                Answer::Refused(refusal) if refusal.may_be_about_size() && sizes.peek().is_some() => {}
                Answer::Refused(refusal) if refusal.rule.is_some() => return Ok(None),
                Answer::Refused(refusal) if self.scout.parent.is_some() && refusal.is_about_the_request() => {
                    return Ok(None);
                }
                answer => return Ok(Some((Base::new(request, answer.needed()?), size))),
            }
        }
    }

    async fn examine(&mut self, base: &mut Base) -> Result<Option<Found>, Error> {
        let (rows, is_promised) = (base.look.len(), base.look.promise().is_some());
        let has_pointer = base.look.pointers().next().is_some();
        let is_news = self.tried == 0 || rows > self.tried && base.look.looks_full();
        let is_telling = is_news && ((1..=LONG_PAGE).contains(&rows) || base.look.looks_full());
        if !is_promised && !has_pointer && !is_telling {
            return Ok(self.idle_link(base));
        }
        if base.look.is_whole() {
            self.tried = rows;
            return if self.wants.longer_lists { self.examine_shortened(base).await } else { Ok(self.idle_link(base)) };
        }
        let Some(position) = self.position(base).await? else {
            self.tried = rows;
            return self.check_nothing_is_hidden(base).await.map(|()| None);
        };
        let is_worth_it = match position.keys["query"].is_object() {
            true => position.found_more || self.wants.longer_lists,
            false => base.look.page.total.is_some_and(|total| total > rows as u64 * MANY_PAGES),
        };
        let is_worth_it = self.wants.size || is_worth_it && rows < LONG_PAGE;
        let size = if is_worth_it && !position.fixes_size { self.size(base).await? } else { None };
        Ok(Some(self.found(position, size.as_ref(), base)))
    }

    /// A feed that has no more for now still has the link that a later run goes on from.
    fn idle_link(&self, base: &Base) -> Option<Found> {
        let link = base.look.clues.pointers.iter().find(|pointer| pointer.kind == PointerKind::Url)?;
        Some(Found { position: json!({ "next": link.path }), size: None })
    }

    /// Makes a list of one page into a longer one, by asking for smaller pages.
    async fn examine_shortened(&mut self, base: &mut Base) -> Result<Option<Found>, Error> {
        let Some(mut size) = self.size(base).await? else { return Ok(self.idle_link(base)) };
        let position = self.position(&mut size.tried).await?;
        Ok(position.map(|position| {
            let is_sized = !position.fixes_size && (self.wants.size || position.keys["query"].is_object());
            self.found(position, Some(&size).filter(|_| is_sized), base)
        }))
    }

    fn found(&self, mut position: Position, size: Option<&Size>, base: &Base) -> Found {
        let counts_the_page =
            position.found_more && base.look.page.total == Some(base.look.len() as u64) && !base.look.is_whole();
        if counts_the_page && self.scout.plan.reading.total == Choice::Detect && !self.scout.plan.has_total_url() {
            position.keys["total"] = "none".into();
        }
        Found { position: position.keys, size: size.map(|size| size.keys(self.scout.plan.page_size)) }
    }

    async fn position(&mut self, base: &mut Base) -> Result<Option<Position>, Error> {
        // The walk follows a link as it is, and sees for itself whether it advances.
        if let Some(link) = base.look.pointers().find(|pointer| pointer.kind == PointerKind::Url) {
            return Ok(Some(Position { keys: json!({ "next": link.path }), found_more: true, fixes_size: false }));
        }
        if let Some(position) = self.trials(base).await? {
            return Ok(Some(position));
        }
        if !base.is_key_in_doubt || self.scout.plan.reading.key != Choice::Detect || self.scout.reader.key().is_none() {
            return Ok(None);
        }
        let keyed = self.scout.reader.clone();
        self.scout.reader.drop_key();
        self.scout.allow(1);
        let mut keyless = Base::new(base.request.clone(), base.look.clone());
        keyless.renew(self.scout).await?;
        let Some(mut position) = self.trials(&mut keyless).await? else {
            self.scout.reader = keyed;
            return Ok(None);
        };
        (*base, position.keys["key"]) = (keyless, "none".into());
        Ok(Some(position))
    }

    async fn trials(&mut self, base: &mut Base) -> Result<Option<Position>, Error> {
        self.scout.allow(match base.look.promise() {
            Some(_) => TRIALS_WITH_PROMISE,
            None if base.look.looks_full() => TRIALS_WHEN_FULL,
            None => TRIALS_WITHOUT,
        });
        let mut trials = Trials { scout: self.scout, base };
        match trials.find().await? {
            None if trials.base.look.looks_full() || trials.base.look.promise().is_some() => {
                trials.scout.allow(STRAY_TRIALS);
                trials.by_strays().await
            }
            found => Ok(found),
        }
    }

    async fn size(&mut self, base: &mut Base) -> Result<Option<Size>, Error> {
        self.scout.allow(if self.scout.plan.sized { 0 } else { SIZE_TRIALS });
        size::shrink(self.scout, base).await
    }

    /// Fails if a larger page shows records that no position reaches.
    async fn check_nothing_is_hidden(&mut self, base: &mut Base) -> Result<(), Error> {
        if base.look.promise().is_some() || !base.look.looks_full() || base.look.len() > LONG_PAGE {
            return Ok(());
        }
        self.scout.allow(SIZE_TRIALS);
        match size::grow(self.scout, base).await? {
            Some(size) => {
                let promise =
                    format!("the reply holds {} records, and more with a larger `{}`", base.look.len(), size.name);
                Err(no_way(&promise, base, false))
            }
            None => Ok(()),
        }
    }
}

fn no_way(promise: &str, base: &Base, is_graphql: bool) -> Error {
    let fix = match base.look.pointers().next() {
        _ if is_graphql => "give the connection `after: $cursor`, and put \"cursor\": \"{{cursor}}\" in `variables`",
        Some(_) => "add the one that takes the token to the URL, as in `?NAME={{cursor}}`",
        None => "add the one that pages to the URL, as in `?NAME={{offset}}`, `?NAME={{page}}` or `?NAME={{after.id}}`",
    };
    Error::Failed(format!("{promise}, but no usual parameter leads on; {fix}"))
}
