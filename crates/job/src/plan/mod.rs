//! One stream, checked and compiled.

mod command;

use std::{path::PathBuf, sync::Arc, time::Duration};

use everypage_contract::{Ask, Bound, Reply, Request};
use everypage_page::Reading;
use everypage_page::lossy;
use indexmap::IndexMap;
use serde_json::Value;
use url::{Origin, Url};

use crate::{
    Action, Adder, Allowance, Bounds, Edge, JobError, Lookback, Parent, Rate, Secrets, Style,
    add::Additions,
    compile::{self, Recipe},
    job::Stream,
    json,
    parents::Fields,
    request::{self, Requests, Wish},
    template::{Fault, Root, Scope, Slot},
};

/// One stream, checked and compiled. It holds secrets, so it has no `Debug`.
#[derive(Clone)]
pub struct Plan {
    pub name: String,
    /// Changes when the request changes, `since`, `until`, `start` and `stop` aside. Secrets, pace, page size and
    /// allowances are no change.
    pub fingerprint: u64,
    /// The same for `since`, `until`, `start`, `stop` and `limit`, as they were typed; `None` if there are none.
    pub range_fingerprint: Option<u64>,
    pub style: Style,
    /// The parameter, header or body member that carries the position, for messages.
    pub position_parameter: Option<String>,
    /// Whether the request has `{{size}}`.
    pub sized: bool,
    pub bounds: Bounds,
    pub reading: Reading,
    pub start: Option<Value>,
    pub stop: Option<u64>,
    pub page_size: Option<u64>,
    pub since: Option<Edge>,
    pub until: Option<Edge>,
    pub max_drift: Allowance,
    pub max_shrink: Allowance,
    pub sweeps: u32,
    pub max_requests: Option<u64>,
    pub limit: Option<u64>,
    pub concurrency: usize,
    pub retries: u32,
    /// Also set by `follow`, and for a child of an incremental stream.
    pub incremental: bool,
    pub lookback: Option<Lookback>,
    /// `deletes: true`.
    pub deletes_by_absence: bool,
    /// Whether the `for_each` items are another stream's records.
    pub child_of_stream: bool,
    pub secrets: Secrets,
    /// `output`, with its placeholders filled; it may hold a password. `None` is stdout.
    pub output: Option<String>,
    /// `state`, likewise.
    pub state: Option<String>,
    pub raw: Option<PathBuf>,
    /// The table of a database output: `name`, or else the stream's name. It may be `SCHEMA.TABLE`.
    pub table: String,
    /// The stated types of columns, by field name.
    pub columns: IndexMap<String, String>,
    pub rate: Option<Rate>,
    pub timeout: Duration,
    /// Bearer, basic and key credentials are already in each request. An OAuth2 token is the caller's to add.
    pub oauth2: Option<OAuth2>,
    pub cacert: Option<PathBuf>,
    pub follow: bool,
    pub poll: Duration,
    pub for_each: Option<ForEach>,
    /// The request has no position placeholder, no bound and no `next`.
    pub needs_detection: bool,
    pub(crate) parts: Arc<Parts>,
}

/// With placeholders filled. It holds secrets, so it has no `Debug`.
#[derive(Clone)]
pub struct OAuth2 {
    pub token_url: Url,
    pub client_id: String,
    pub client_secret: Option<String>,
    pub refresh_token: Option<String>,
    pub scopes: Vec<String>,
}

#[derive(Clone, Debug)]
pub enum ForEach {
    /// The items of a list or file, already read and checked, each once.
    Items(Arc<[Parent]>),
    /// The name of the stream whose records are the items.
    Stream(String),
}

/// What a plan does its work with.
pub struct Parts {
    pub recipe: Recipe,
    /// The values that stay the same: `env` and `stream`.
    pub constants: Scope<'static>,
    pub requests: Requests,
    pub rules: Vec<(Slot, Action)>,
    pub tombstone: Option<Slot>,
    pub additions: Option<Additions>,
    pub adds_from_reply: bool,
    /// The fields that tell one item from another, and those of them that are credentials.
    pub identity: Fields,
    pub hidden: Fields,
}

impl Plan {
    /// This stream with detected keys (an object of stream keys) laid over it. `query`, `headers` and `body` merge by
    /// member; a `query` member replaces the URL's parameter of that name. The fingerprints stay, and `needs_detection` is false.
    pub fn with_detected(&self, keys: &Value) -> Result<Plan, JobError> {
        let mut recipe = self.parts.recipe.clone();
        let mut detected = Stream::from_value(keys.clone())?;
        request::merge_bodies(&recipe.stream.keys, &mut detected.keys);
        recipe.stream.lay(&detected);
        let plan =
            compile::stream(recipe).map_err(|mistake| self.error(format!("{}: {}", mistake.key, mistake.text)))?.0;
        Ok(Plan {
            fingerprint: self.fingerprint,
            range_fingerprint: self.range_fingerprint,
            needs_detection: false,
            ..plan
        })
    }

    /// The job's own origin. `None` if each `for_each` item names its own.
    pub fn origin(&self) -> Option<Origin> {
        self.parts.requests.origin.as_ref().map(Url::origin)
    }

    /// Whether credentials may go with a request that this plan made for `url`.
    pub fn is_own(&self, url: &Url) -> bool {
        self.origin().map_or(!self.allows(url), |origin| origin == url.origin())
    }

    /// Whether `allow_hosts` names the origin of `url`.
    pub fn allows(&self, url: &Url) -> bool {
        self.parts.requests.allows(url)
    }

    /// Removes the job's headers and secret parameters, before a redirect to an origin in `allow_hosts`.
    pub fn strip_credentials(&self, request: &mut Request) {
        self.parts.requests.strip_credentials(request);
    }

    pub fn request(&self, ask: &Ask, parent: Option<&Parent>) -> Result<Request, JobError> {
        self.spell(ask, parent).map_err(|fault| self.item_error(fault.into(), parent))
    }

    pub(crate) fn spell(&self, ask: &Ask, parent: Option<&Parent>) -> Result<Request, Fault> {
        let link = ask.pointer.as_ref().filter(|_| self.style == Style::NextUrl);
        self.parts
            .requests
            .page(&self.scope(ask, parent), &Wish { follow_up: ask.follow_up, link, bare_url: ask.bare_url })
    }

    /// The `total_url` request, under the outer bounds in `ask`. `None` if the job has none.
    pub fn total_request(&self, ask: &Ask, parent: Option<&Parent>) -> Option<Result<Request, JobError>> {
        Some(
            self.spell_total(ask, parent)?
                .map_err(|fault| self.item_error(format!("total_url: {}", String::from(fault)), parent)),
        )
    }

    pub(crate) fn spell_total(&self, ask: &Ask, parent: Option<&Parent>) -> Option<Result<Request, Fault>> {
        // It shares the headers and secret parameters of the first request, which may need a position.
        let first = self.first_ask();
        let ask = Ask { after: ask.after.clone(), before: ask.before.clone(), ..first };
        self.parts.requests.total(&self.scope(&ask, parent))
    }

    /// A likely first request, less its bounds.
    pub(crate) fn first_ask(&self) -> Ask {
        let start = self.start.as_ref().and_then(Value::as_u64);
        let pointer = self.start.clone().filter(|_| self.style == Style::Cursor);
        Ask {
            offset: start.or(Some(0)),
            page: start.or(Some(1)),
            size: self.page_size.or(Some(1)),
            pointer,
            ..Ask::default()
        }
    }

    pub fn has_total_url(&self) -> bool {
        self.parts.requests.shapes.total.is_some()
    }

    /// The action of the first rule that matches, and its `when` text. Free when the job has no rules.
    pub fn rule(&self, reply: &Reply) -> Result<Option<(Action, &str)>, JobError> {
        let rules = &self.parts.rules;
        if rules.is_empty() {
            return Ok(None);
        }
        let uses = |root| rules.iter().any(|(when, _)| when.uses(root));
        let json = uses(Root::Body).then(|| everypage_page::as_json(reply, self.reading.format));
        let body = json.as_ref().map(|json| match json {
            Some(json) => lossy(json),
            None => json::quote(&String::from_utf8_lossy(&reply.body)).into(),
        });
        let header = |name: &http::HeaderName| {
            let values: Vec<_> =
                reply.headers.get_all(name).iter().map(|value| String::from_utf8_lossy(value.as_bytes())).collect();
            (name.as_str().to_owned(), Value::from(values.join(", ")))
        };
        let headers = uses(Root::Headers).then(|| reply.headers.keys().map(header).collect::<Value>().to_string());
        let scope = Scope::default()
            .with(Root::Status, Some(reply.status.to_string()))
            .with(Root::Headers, headers)
            .with(Root::Body, body);
        for (when, action) in rules {
            if when.holds(&scope).map_err(|text| self.error(format!("rules: {text}")))? {
                return Ok(Some((*action, &when.source)));
            }
        }
        Ok(None)
    }

    /// Prepares `add` for the records of one reply. `None` if the job has no `add`.
    pub fn adder<'a>(&'a self, reply: &Reply, parent: Option<&Parent>) -> Result<Option<Adder<'a>>, JobError> {
        let Some(additions) = &self.parts.additions else { return Ok(None) };
        let body = self.parts.adds_from_reply.then(|| everypage_page::as_json(reply, self.reading.format)).flatten();
        let scope = (self.parts.constants.borrowed())
            .with(Root::Parent, parent.map(|parent| parent.0.to_string()))
            .with(Root::Reply, body.map(|json| lossy(&json).into_owned()));
        additions.prepare(scope, &self.secrets).map(Some).map_err(|error| self.item_error(error.0, parent))
    }

    /// Whether `deletes: EXPR` holds for this record. Free when there is no such expression.
    pub fn is_tombstone(&self, record: &[u8]) -> Result<bool, JobError> {
        let Some(when) = &self.parts.tombstone else { return Ok(false) };
        let scope = Scope::default().with(Root::Record, Some(lossy(record)));
        when.holds(&scope).map_err(|text| self.error(format!("deletes: {text}")))
    }

    /// Whether the job has `deletes: EXPR`.
    pub fn has_tombstones(&self) -> bool {
        self.parts.tombstone.is_some()
    }

    /// Whether other streams have this one as their `for_each`.
    pub fn has_children(&self) -> bool {
        !self.children().is_empty()
    }

    /// The names of those streams, also of the ones that were not selected.
    pub fn children(&self) -> &[String] {
        &self.parts.recipe.children
    }

    /// The fields of a record that its child streams use.
    pub fn as_parent(&self, record: &[u8]) -> Parent {
        self.parts.recipe.wanted_by_children.pick_with_clue(&lossy(record))
    }

    /// A made-up item whose every field is the JSON text `value`, to show a request with.
    pub fn sample_parent(&self, value: &str) -> Parent {
        self.parts.identity.sample(value)
    }

    /// Short readable text that tells this item from the others. For a stream's record it is made of the fields that
    /// the request uses; for an item of a list or file, of all that the job uses.
    pub fn parent_identity(&self, parent: &Parent) -> Arc<str> {
        self.parts.identity.identity(parent, &self.parts.hidden, &self.secrets)
    }

    fn scope<'a>(&'a self, ask: &Ask, parent: Option<&'a Parent>) -> Scope<'a> {
        let number = |number: Option<u64>| number.map(|number| number.to_string());
        let bounds = |bounds: &[Bound]| {
            let values: Vec<_> = bounds.iter().map(Bound::json).collect();
            let fields =
                self.reading.order.iter().enumerate().map(|(n, path)| (&path[..], values.get(n).map(String::as_str)));
            Some(json::nest(&fields.collect::<Vec<_>>()))
        };
        (self.parts.constants.borrowed())
            .with(Root::Offset, number(ask.offset))
            .with(Root::Page, number(ask.page))
            .with(Root::Size, number(ask.size))
            .with(Root::Cursor, ask.pointer.as_ref().map(Value::to_string))
            .with(Root::After, bounds(&ask.after))
            .with(Root::Before, bounds(&ask.before))
            .with(Root::Parent, parent.map(|parent| &*parent.0))
    }

    fn item_error(&self, text: String, parent: Option<&Parent>) -> JobError {
        self.error(match parent {
            Some(parent) => {
                let clue = parent.clue().map(|clue| format!(" ({clue})")).unwrap_or_default();
                format!("for the item {}{clue}: {text}", self.parent_identity(parent))
            }
            None => text,
        })
    }

    fn error(&self, text: String) -> JobError {
        JobError(self.secrets.redact(&text))
    }
}
