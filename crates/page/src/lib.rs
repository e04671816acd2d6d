//! Slices a reply into records and paging facts.
//!
//! A [`Reader`] turns each reply of a stream into a [`Page`]. Other formats become JSON text first. One pass then cuts
//! out the records, which stay slices of that text; what surrounds them is looked up in the table of [`conventions`].

mod clues;
pub mod conventions;
mod envelope;
mod fields;
mod format;
mod guess_key;
mod guess_records;
mod limits;
mod link;
mod list;
mod nested;
mod node;
mod page;
mod paging;
mod path;
mod pointer;
mod query;
mod reader;
mod reading;
pub mod scan;
mod sizes;
mod slice;
mod strays;
mod total;
mod trouble;
mod words;

pub use clues::{Clues, Echo};
pub use fields::{field, hash_key, key_of};
pub use format::{Format, as_json};
pub use link::header_link;
pub use node::{content, lossy};
pub use page::{Page, Row, Unreadable};
pub use path::Path;
pub use pointer::Pointer;
pub use reader::{Learned, Reader};
pub use reading::{Choice, PointerKind, Reading};
pub use trouble::complaint;
pub use words::clip;

/// How many levels a value in a reply may nest.
pub const MAX_DEPTH: usize = 200;
