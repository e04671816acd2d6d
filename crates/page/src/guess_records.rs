//! Finds the list of records in a reply. A wrong guess loses data, so a close call is an error.

use everypage_contract::Reply;
use url::Url;

use crate::{
    Path,
    conventions::{self, Role, plain},
    envelope::Envelope,
    node::Node,
    path::Step,
    pointer, sizes,
    words::listing,
};

const MAX_DEPTH: usize = 6;
/// A list with no telling name must be this long to win over another by its length.
const CONVINCING: usize = 5;

pub(crate) struct Guess {
    pub path: Path,
    /// Other lists that were empty, and so could not be ruled out.
    pub rivals: Vec<Path>,
}

struct Candidate<'n, 'a> {
    steps: Vec<Step>,
    items: &'n [Node<'a>],
    /// The standing of its name: 0 if the URL ends in it, otherwise its rank among the usual names.
    named: Option<usize>,
}

impl Candidate<'_, '_> {
    fn is_structured(&self) -> bool {
        self.items.iter().any(|item| !item.is_scalar())
    }

    fn path(&self) -> Path {
        let mut steps = self.steps.clone();
        if let Some(name) = wrapped_member(self.items) {
            steps.extend([Step::Each, Step::Name(name)]);
        }
        steps.extend(inner_page(self.items));
        Path::of_steps(steps)
    }
}

/// The plain form of the last segment of the URL's path, without an extension.
pub(crate) fn resource_name(url: &Url) -> String {
    let last = url.path().rsplit('/').find(|segment| !segment.is_empty()).unwrap_or_default();
    plain(last.split('.').next().unwrap_or_default())
}

pub(crate) fn is_plural_of(plural: &str, singular: &str) -> bool {
    let regular = plural.strip_prefix(singular).is_some_and(|ending| matches!(ending, "s" | "es" | "list"));
    !singular.is_empty()
        && (regular || plural.strip_suffix("ies").is_some_and(|stem| singular.strip_suffix('y') == Some(stem)))
}

/// Whether a list of `length` items plainly outweighs one of `other` items.
pub(crate) fn outweighs(length: usize, other: usize) -> bool {
    length >= CONVINCING && length > 2 * other
}

pub(crate) fn ask_which(lists: impl IntoIterator<Item = impl std::fmt::Display>) -> String {
    format!("the reply has several lists: {}. Name the right one in `records`", listing(lists))
}

/// `None` if the reply holds nothing like a list or a record.
pub(crate) fn guess(root: &Node, reply: &Reply, is_xml: bool) -> Result<Option<Guess>, String> {
    let sure = |steps| Ok(Some(Guess { path: Path::of_steps(steps), rivals: Vec::new() }));
    if root.is_array() {
        let is_paging = |member: &Node| conventions::is(Role::Total, &member.name());
        return match root.children() {
            [facts, list] if facts.members().iter().any(is_paging) && !list.is_object() => sure(vec![Step::Index(1)]),
            [list, count]
                if is_list_of_objects(list) && (count.is_scalar() || count.members().iter().any(is_paging)) =>
            {
                sure(vec![Step::Index(0)])
            }
            items => sure(inner_page(items)),
        };
    }
    let mut search = Search { resource: resource_name(&reply.url), is_xml, found: Vec::new(), maps: Vec::new() };
    search.visit(root, &mut Vec::new());
    let mut lists = search.found;
    // An envelope borrows its node for as long as that node's text lives, so it gets one of its own.
    let outline = Node::closed(b"", root.text);
    let envelope = Envelope::new(reply, &outline, is_xml, &[]);
    if let Some(steps) = lone_record(&envelope, &search.resource, &lists).filter(|_| !is_xml) {
        return sure(steps);
    }
    if lists.iter().any(Candidate::is_structured) {
        // A long list of ids may still be the point, beside nothing but a few nameless objects.
        let is_weak = |list: &Candidate| !list.is_structured() || list.named.is_none() && list.items.len() < CONVINCING;
        let longest = if lists.iter().all(is_weak) { 2 * CONVINCING } else { usize::MAX };
        lists.retain(|list| list.is_structured() || !(1..longest).contains(&list.items.len()) || list.named == Some(0));
    }
    let sizes = sizes::stated(&envelope);
    let fills_a_page = |list: &Candidate| list.items.len() >= CONVINCING && sizes.contains(&list.items.len());
    let is_counted = |list: &Candidate| is_counted(root, list);
    lists.sort_by_key(|list| {
        let name = (list.named != Some(0), list.items.is_empty(), list.named.unwrap_or(usize::MAX));
        (name, !fills_a_page(list), usize::MAX - list.items.len())
    });
    let Some((best, others)) = lists.split_first() else { return Ok(None) };
    let is_slight = best.named.is_none() && (best.items.len() < CONVINCING || !best.is_structured());
    if let Some(map) = search.maps.iter().find(|map| is_slight && outweighs(map.items.len(), best.items.len())) {
        return Err(ask_which([map.path(), best.path()]));
    }
    // An empty list with a usual name, beside a short one with none: either could be the records.
    let is_beaten = |other: &Candidate| match (best.named, other.named) {
        (Some(0), _) => other.named != Some(0) || other.items.is_empty() || other.steps.len() > best.steps.len(),
        // A usual name does not make a few notes the records.
        (Some(_), _) if best.items.len() < CONVINCING && outweighs(other.items.len(), best.items.len()) => {
            is_counted(best) || sizes.contains(&best.items.len())
        }
        (Some(ours), theirs) => theirs != Some(ours) || other.items.is_empty(),
        (None, None) if other.items.is_empty() => true,
        (None, _) if !best.is_structured() && other.is_structured() => false,
        (None, Some(_)) => fills_a_page(best) || is_counted(best) && outweighs(best.items.len(), other.items.len()),
        (None, _) if fills_a_page(best) => !fills_a_page(other),
        // A table of countries or currencies can be longer than the page that it comes with.
        (None, _) => {
            outweighs(best.items.len(), other.items.len())
                && (is_counted(best) || other.items.len() < CONVINCING && !is_counted(other))
        }
    };
    if let Some(usual) =
        others.iter().find(|other| other.named.is_some() && best.named.is_none() && !best.is_structured())
    {
        return sure(usual.steps.clone());
    }
    if !others.iter().all(is_beaten) {
        return Err(ask_which(lists.iter().map(Candidate::path)));
    }
    let rivals = others.iter().filter(|other| best.named.is_none() && other.items.is_empty());
    Ok(Some(Guess { path: best.path(), rivals: rivals.map(Candidate::path).collect() }))
}

/// Whether a count in the reply is this list's length.
fn is_counted(root: &Node, list: &Candidate) -> bool {
    let is_count =
        |member: &&Node| [Role::Total, Role::DoubtfulTotal].iter().any(|role| conventions::is(*role, &member.name()));
    root.members().iter().filter(is_count).filter_map(Node::word).any(|count| count == list.items.len().to_string())
}

/// The way to an object that is one record: it has an id, no paging facts, and no list that looks like the point.
fn lone_record(envelope: &Envelope, resource: &str, lists: &[Candidate]) -> Option<Vec<Step>> {
    let root = envelope.root;
    let has = |object: &Node, roles: &[Role]| {
        object.members().iter().any(|member| roles.iter().any(|role| conventions::is(*role, &member.name())))
    };
    let is_record = |object: &Node| {
        has(object, &[Role::Key]) && !has(object, &[Role::Link, Role::Next, Role::Token, Role::More, Role::Error])
    };
    let numbers =
        |roles: [Role; 2]| roles.into_iter().flat_map(|role| envelope.all(role)).filter_map(|fact| fact.value.number());
    let has_count = numbers([Role::Total, Role::PageCount]).next().is_some();
    let is_first_page = numbers([Role::Offset, Role::PageNumber]).any(|position| position <= 1);
    // `/orders/17` is that order, however many lines it has.
    let is_asked_for = !has_count
        && !is_first_page
        && pointer::usual(envelope).iter().all(|next| next.is_doubtful)
        && root.members().iter().any(|member| {
            conventions::is(Role::Key, &member.name()) && member.word().is_some_and(|id| plain(&id) == resource)
        });
    let is_the_point = |list: &Candidate| {
        let is_paged = list.items.len() >= CONVINCING || has_count && is_first_page;
        is_counted(root, list) || !is_asked_for && (list.named.is_some() || list.is_structured() && is_paged)
    };
    if lists.iter().any(is_the_point) {
        return None;
    }
    if is_record(root) {
        let is_telling = |member: &Node| {
            ![Role::Neutral, Role::Relations, Role::Total, Role::Container]
                .iter()
                .any(|role| conventions::is(*role, &member.name()))
        };
        let is_bare_envelope = has(root, &[Role::Total]) && !root.members().iter().any(is_telling);
        return (!is_bare_envelope).then(Vec::new);
    }
    let inner =
        root.members().iter().find(|member| conventions::is(Role::Records, &member.name()) && is_record(member))?;
    Some(vec![Step::Name(inner.name().into())])
}

fn is_list_of_objects(node: &Node) -> bool {
    node.is_array() && node.children().first().is_some_and(Node::is_object)
}

fn is_long_list_of_records(node: &Node) -> bool {
    let is_link = |item: &Node| item.members().iter().any(|member| conventions::is(Role::Relation, &member.name()));
    is_list_of_objects(node) && node.children().len() >= CONVINCING && !node.children().iter().any(is_link)
}

/// The way into a list's only item, if that is no record but a page: it has a list, paging facts and nothing else.
fn inner_page(items: &[Node]) -> Vec<Step> {
    let [page] = items else { return Vec::new() };
    let named = |role| page.members().iter().filter(move |member| conventions::is(role, &member.name()));
    let is_paged =
        [Role::Total, Role::More, Role::Link, Role::Next, Role::Token].into_iter().flat_map(named).next().is_some();
    let is_known =
        |member: &Node| conventions::meanings(&plain(&member.name())).any(|meaning| meaning.role != Role::Key);
    let list =
        named(Role::Records).find(|list| is_list_of_objects(list) && is_paged && page.members().iter().all(is_known));
    list.map(|list| vec![Step::Index(0), Step::Name(list.name().into())]).unwrap_or_default()
}

/// The member that holds the record in each item, as `node` does in an edge, if nothing is lost by taking only that.
fn wrapped_member(items: &[Node]) -> Option<String> {
    let name = items.first()?.members().iter().map(Node::name).find(|name| conventions::is(Role::Wrapped, name))?;
    let is_wrapping = |member: &Node| member.name() == name || conventions::is(Role::Wrapping, &member.name());
    let is_wrapper =
        |item: &Node| item.get(&name).is_some_and(Node::is_object) && item.members().iter().all(is_wrapping);
    items.iter().all(is_wrapper).then(|| name.into_owned())
}

struct Search<'n, 'a> {
    resource: String,
    is_xml: bool,
    found: Vec<Candidate<'n, 'a>>,
    /// Objects whose members could be records. They are never chosen, since that would drop the members' names.
    maps: Vec<Candidate<'n, 'a>>,
}

impl<'n, 'a> Search<'n, 'a> {
    fn visit(&mut self, object: &'n Node<'a>, at: &mut Vec<Step>) {
        let parent = at.last().and_then(Step::name).map(plain).unwrap_or_default();
        let as_list = || Candidate { steps: [&at[..], &[Step::Each]].concat(), items: object.members(), named: None };
        if !self.is_xml && is_keyed_by_id(object) {
            return self.found.push(as_list());
        }
        if !self.is_xml && object.members().len() >= CONVINCING && object.members().iter().all(Node::is_object) {
            self.maps.push(as_list());
        }
        for member in object.members() {
            let name = member.name();
            let plain_name = plain(&name);
            let is_resource = !self.resource.is_empty() && plain_name == self.resource;
            let is_root_element = self.is_xml && at.is_empty();
            let is_beside = conventions::is(Role::Beside, &name)
                || conventions::is(Role::UsuallyBeside, &name) && !is_long_list_of_records(member);
            if !is_resource && !is_root_element && is_beside {
                continue;
            }
            let named = match self.is_xml {
                true if is_root_element || member.is_scalar() => None,
                true if is_plural_of(&parent, &plain_name) => Some(0),
                true => {
                    conventions::rank(Role::Element, &name).filter(|_| !holds_elements(member)).map(|rank| rank + 1)
                }
                false if is_resource => Some(0),
                false => conventions::rank(Role::Records, &name).map(|rank| rank + 1),
            };
            at.push(Step::Name(name.into_owned()));
            if member.is_array() || self.is_xml && named.is_some() {
                self.found.push(Candidate { steps: at.clone(), items: member.one_or_many(), named });
            } else if member.is_null() && named.is_some() {
                self.found.push(Candidate { steps: at.clone(), items: &[], named });
            } else if at.len() < MAX_DEPTH {
                self.visit(member, at);
            }
            at.pop();
        }
    }
}

/// Whether an XML element with a record's name only wraps the real ones, as `<result>` does its `<doc>`s.
fn holds_elements(element: &Node) -> bool {
    let mut children = element.members().iter().filter(|member| !member.name().starts_with('@'));
    let is_list = |only: &Node| only.is_array() && conventions::is(Role::Element, &only.name());
    children.next().is_some_and(is_list) && children.next().is_none()
}

/// Whether each member is an object that repeats the member's name as one of its ids.
fn is_keyed_by_id(object: &Node) -> bool {
    let repeats_name = |member: &Node| {
        let is_id = |field: &&Node| plain(&field.name()).ends_with("id") || conventions::is(Role::Key, &field.name());
        member.members().iter().filter(is_id).any(|field| field.word() == Some(member.name()))
    };
    object.members().iter().all(Node::is_object) && object.members().iter().any(repeats_name)
}

/// Whether an XML document's root is one that holds a list, so that having no records means an empty one.
pub(crate) fn is_list_element(root: &Node) -> bool {
    root.members().first().is_some_and(|element| conventions::is(Role::Feed, &element.name()))
}
