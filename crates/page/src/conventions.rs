//! The one table of what APIs call things.
//!
//! Names are compared without case, punctuation or a namespace prefix, so `next_cursor` also stands for `nextCursor`
//! and `next-cursor`. `a.b` is `b` inside `a`, `header:` marks a header, and `*` is any run of letters.
//! Within a role, an earlier name wins over a later one.

use std::{
    collections::{HashMap, HashSet},
    sync::LazyLock,
};

/// What a name means.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// The list of records.
    Records,
    /// An XML element that is one record.
    Element,
    /// An XML root that holds a list.
    Feed,
    /// Something that comes with the records and is not them.
    Beside,
    /// The same, unless it is a long list of objects.
    UsuallyBeside,
    /// The member of a list's item that is the record proper.
    Wrapped,
    /// What such an item holds besides, and no one misses.
    Wrapping,
    /// A record's identity.
    Key,
    /// An object that holds paging facts.
    Container,
    /// A member that says nothing about whether there are records.
    Neutral,
    Link,
    /// A list of links, each with its relation.
    Relations,
    Relation,
    /// The URL inside a link object.
    Target,
    /// A link or a token, as its value shows.
    Next,
    /// An object to lay over the query.
    Continuation,
    /// A link for the next run.
    Later,
    /// A token for the next run, which another parameter takes.
    LaterToken,
    Token,
    /// A token for the next page at some APIs, and an echo of the request at others.
    DoubtfulToken,
    /// A pointer that leads towards the start.
    Backward,
    /// True while there is more.
    More,
    /// True while there is more towards the start.
    MoreBackward,
    /// True at the end.
    Last,
    /// True at the end, or about something else altogether.
    DoubtfulLast,
    Total,
    /// The list's length at some APIs, and the page's at others.
    DoubtfulTotal,
    /// True when the total is a floor or an estimate.
    Inexact,
    /// False when the total is a floor or an estimate.
    Exact,
    PageCount,
    /// The offset of this page, and the parameter that asks for one.
    Offset,
    /// The number of this page, and the parameter that asks for one.
    PageNumber,
    /// The page size, and the parameter that asks for one.
    Size,
    /// False when the request failed.
    Success,
    /// Holds a word such as "ok" or "error".
    Status,
    Error,
    /// The words of an error.
    Message,
    /// True when records were left out.
    Partial,
    /// Above zero when records were left out.
    Failures,
    /// Holds "incomplete" when records were left out.
    Completeness,
    /// True when the reply does not hold the whole list.
    Truncated,

    // Query parameters, which are spelled exactly as they are sent.
    OffsetParameter,
    PageParameter,
    SizeParameter,
    TokenParameter,
    /// Takes the key of the last record, in whatever order the list is.
    AfterKeyParameter,
    /// Keeps the records whose field is above a value. `FIELD` is the field's name, and `STEM` that without `_at`.
    AboveParameter,
    BelowParameter,
    /// Stays in a request whose token allows no other parameter.
    KeptParameter,
}

use Role::*;

#[rustfmt::skip]
const CONVENTIONS: &[(Role, &str)] = &[
    (Records, "data results items records value values rows nodes edges hits features entries entry content elements \
               objects documents docs member members resources result list collection entities children payload"),
    (Element, "record entry item row result doc header set contents member"),
    (Feed, "feed rss oai_pmh results items records"),
    (Beside, "warnings warning errors error link included includes linked columns *_columns column_names fields \
              headers schema *facets facet* aggregations aggs filters sort sorts order_by primary_keys breadcrumbs meta \
              metadata *_metadata pagination paging extensions context bbox query_params params parameters request \
              debug normalized field_aliases profile"),
    (UsuallyBeside, "messages notices notifications links order suggestions stats scopes permissions redirects"),
    (Wrapped, "node resource"),
    (Wrapping, "cursor typename full_url search"),
    (Key, "id uuid guid sid gid rowid pk record_id key identifier header.identifier node.id resource.id \
           sys.id attributes.object_id properties.id"),
    (Container, "meta *metadata *pagination* paging pager page pages page_info info links cursor cursors navigation \
                 view summary search_information result_info result_set response_header additional_data"),
    (Neutral, "kind etag object type resource_type id request_id took url self href previous* prev* first last \
               odata_context context result_size_estimate response_date request xmlns* schema_location batchcomplete \
               warnings timestamp"),

    (Link, "odata_next_link next_link next_url next_page_url next_page_uri next_records_url next_uri next_href \
            next_page_link after_url next*url next*link header:x-next-link header:x-next-url header:x-next-page-url"),
    (Relations, "links link"),
    (Relation, "rel relation"),
    (Target, "href url uri link"),
    (Next, "next next_page d.next header:x-next-page header:next-page"),
    (Continuation, "continue next_page_params next_params"),
    (Later, "odata_delta_link delta_link"),
    (LaterToken, "next_sync_token next_delta_token"),
    (Token, "next_cursor next_page_token next_token end_cursor after_cursor next.after cursors.after next.cursor \
             next.token next.offset next.starting_after next.page next_page.offset resumption_token \
             next_continuation_token continuation_token next_cursor_mark next_marker next_offset next_start \
             last_evaluated_key next*token next*cursor next*key next*id next*marker next_page_number \
             header:x-next-cursor header:next-cursor header:x-next-page-token header:x-next-token \
             header:x-continuation-token header:x-ms-continuation"),
    (DoubtfulToken, "cursor after continuation continue bookmark scroll_id page_token pagination_token marker offset \
                     starting_after next* continuation* *cursor *token header:x-cursor"),
    (Backward, "start_cursor before* prev*"),

    (More, "has_more has_next_page has_next has_more_pages has_more_results has_more_items \
            more more_results more_available more_records \
            more_items_in_collection exceeded_transfer_limit properties.exceeded_transfer_limit is_truncated \
            header:x-has-more header:x-has-next-page"),
    (MoreBackward, "has_previous_page has_previous has_prev"),
    (Last, "is_last is_last_page end_of_stream"),
    (DoubtfulLast, "done last last_page"),

    (Total, "total_count total_results total_items total_records total_elements total_entries total_size total_hits \
             total_rows total_row_count total_record_count total_num_results total odata_count number_matched num_found nb_hits \
             filtered_table_rows_count resumption_token.complete_list_size header:x-total-count header:x-total \
             header:x-wp-total header:total-count header:x-total-results header:x-total-items header:x-total-records \
             header:x-pagination-total-count header:x-pagination-item-count header:total header:content-range"),
    (DoubtfulTotal, "count record_count result_count item_count"),
    (Inexact, "total_was_estimated total_is_estimate count_truncated count_is_estimate"),
    (Exact, "num_found_exact exhaustive_nb_hits"),
    (PageCount, "total_pages page_count last_page num_pages nb_pages number_of_pages pages header:x-total-pages \
                 header:x-wp-totalpages header:x-pagination-page-count"),
    (Offset, "offset start_at start skip start_index from result_offset start_position position header:x-offset"),
    (PageNumber, "page current_page page_number page_no page_num page_index page.number header:x-page \
                  header:x-pagination-current-page"),
    (Size, "limit per_page page_size max_results size items_per_page hits_per_page results_per_page rows page_len top \
            max_items result_record_count num take header:x-per-page header:x-limit"),

    (Success, "ok success succeeded"),
    (Status, "status stat"),
    (Error, "error errors error_message error_code odata_error exception fault"),
    (Message, "code error_code error errors message error_message error_description detail details description \
               info reason msg title text root_cause error_messages"),
    (Partial, "incomplete_results timed_out partial partial_results is_partial \
               incomplete incomplete_search"),
    (Failures, "shards.failed"),
    (Completeness, "request_status.type request_status"),
    (Truncated, "truncated"),
];

#[rustfmt::skip]
const PARAMETERS: &[(Role, &str)] = &[
    (OffsetParameter, "offset skip $offset start $skip startAt startIndex start_index from page[offset] _start _offset \
                       resultOffset sysparm_offset first Offset Skip"),
    (PageParameter, "page _page pageNumber page_number page[number] pageNo page_no pageNum page_num pageIndex paged p \
                     Page PageNumber"),
    (SizeParameter, "limit per_page pageSize page_size size _size $limit $top maxResults max_results _limit page[size] \
                     page[limit] perPage rows count _count num take hitsPerPage resultRecordCount \
                     sysparm_limit max PageSize Limit"),
    (TokenParameter, "cursor pageToken page_token after start_cursor page[after] page[cursor] next_token nextToken \
                      pagination_token paginationToken continuationToken continuation_token continuation cursorMark \
                      starting_after marker next _next offset start from page_info scroll_id exclusive_start_key \
                      continuation-token"),
    (AfterKeyParameter, "starting_after after startAfter start_after marker cursor last_id"),
    (AboveParameter, "after_FIELD since_FIELD STEM_after STEM_since FIELD_gt FIELD__gt FIELD_gte FIELD__gte FIELD[gt] \
                      FIELD[gte] min_FIELD FIELD_min STEMAfter since after"),
    (BelowParameter, "before_FIELD max_FIELD STEM_before FIELD_lt FIELD__lt FIELD_lte FIELD__lte FIELD[lt] FIELD[lte] \
                      FIELD_max STEMBefore until before"),
    (KeptParameter, "verb"),
];

/// Values of a [`Status`] or [`Error`] member that mean all is well.
pub(crate) const FINE: &[&str] = &["ok", "success", "none", "false", "0", "200"];
/// Values of a [`Status`] member that mean the request failed.
pub(crate) const FAILED: &[&str] = &[
    "error",
    "fail",
    "failed",
    "failure",
    "over_query_limit",
    "request_denied",
    "invalid_request",
    "unknown_error",
    "throttled",
];
/// Errors that only say that the list is empty.
pub(crate) const NOTHING_FOUND: &[&str] = &["noRecordsMatch", "hasn't returned any results"];
/// How a list inside a record says that there is more of it. All begin with [`NESTED_MORE_START`].
pub(crate) const NESTED_MORE: &[&str] = &["has_more", "hasMore", "hasNextPage", "has_next_page"];
pub(crate) const NESTED_MORE_START: &str = "\"has";

/// A name without case, punctuation or namespace prefix.
pub fn plain(name: &str) -> String {
    let local = name.rsplit_once(':').filter(|(prefix, _)| *prefix != "@xmlns").map_or(name, |(_, local)| local);
    local.chars().filter(|c| c.is_alphanumeric()).map(|c| c.to_ascii_lowercase()).collect()
}

/// The names of a role, as the table spells them.
pub fn names(role: Role) -> impl Iterator<Item = &'static str> {
    CONVENTIONS
        .iter()
        .chain(PARAMETERS)
        .filter(move |(known, _)| *known == role)
        .flat_map(|(_, names)| names.split_ascii_whitespace())
}

pub(crate) struct Meaning {
    pub role: Role,
    /// Lower is better.
    pub rank: usize,
    /// The plain name of the member that this one must be inside.
    pub parent: Option<String>,
}

#[derive(Default)]
struct Index {
    members: HashMap<String, Vec<Meaning>>,
    headers: HashMap<&'static str, Meaning>,
    parents: HashSet<String>,
    /// A name's plain pieces between the stars.
    patterns: Vec<(Vec<String>, Meaning)>,
}

static INDEX: LazyLock<Index> = LazyLock::new(|| {
    let mut index = Index::default();
    let all = CONVENTIONS.iter().flat_map(|(role, names)| names.split_ascii_whitespace().map(|name| (*role, name)));
    for (rank, (role, name)) in all.enumerate() {
        let (parent, name) = name.split_once('.').map_or((None, name), |(parent, name)| (Some(plain(parent)), name));
        index.parents.extend(parent.clone());
        let meaning = Meaning { role, rank, parent };
        if let Some(header) = name.strip_prefix("header:") {
            index.headers.insert(header, meaning);
        } else if name.contains('*') {
            index.patterns.push((name.split('*').map(plain).collect(), meaning));
        } else {
            index.members.entry(plain(name)).or_default().push(meaning);
        }
    }
    index
});

fn fits(pieces: &[String], name: &str) -> bool {
    let [first, middle @ .., last] = pieces else { return false };
    let inner = name.strip_prefix(first.as_str()).and_then(|rest| rest.strip_suffix(last.as_str()));
    inner.is_some_and(|inner| middle.iter().all(|piece| inner.contains(piece.as_str())))
}

/// What a member's plain name may mean.
pub(crate) fn meanings(name: &str) -> impl Iterator<Item = &'static Meaning> {
    let patterns = INDEX.patterns.iter().filter(move |(pieces, _)| fits(pieces, name)).map(|(_, meaning)| meaning);
    INDEX.members.get(name).into_iter().flatten().chain(patterns)
}

pub(crate) fn header_meaning(name: &str) -> Option<&'static Meaning> {
    INDEX.headers.get(name)
}

/// The rank of a member's or parameter's name in a role, if it has that role.
pub fn rank(role: Role, name: &str) -> Option<usize> {
    meanings(&plain(name)).find(|meaning| meaning.role == role && meaning.parent.is_none()).map(|meaning| meaning.rank)
}

pub fn is(role: Role, name: &str) -> bool {
    rank(role, name).is_some()
}

/// Whether the table has names of the form `parent.name` for this plain name.
pub(crate) fn is_parent(name: &str) -> bool {
    INDEX.parents.contains(name)
}
