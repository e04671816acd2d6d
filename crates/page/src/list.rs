//! Finds the records of one reply, and tells a list that is empty from one that is missing.

use everypage_contract::Reply;
use serde::{Deserialize, Serialize};

use crate::{
    Choice, Path, Unreadable, complaint,
    envelope::{Envelope, anchored},
    guess_records::{self, outweighs},
    node::Node,
    slice::{Slicer, parse},
    trouble,
    words::listing,
};

/// Where earlier replies had their records.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Place {
    pub path: Path,
    /// Whether they were in an array, rather than one alone.
    is_array: bool,
    /// Lists that were empty when the path was guessed.
    rivals: Vec<Path>,
}

/// A reply after the slicing pass.
pub(crate) struct List<'a> {
    pub root: Node<'a>,
    /// `None` if the reply is the record by the job's word, or no list was found.
    pub path: Option<Path>,
    is_xml: bool,
    rivals: Vec<Path>,
    /// Why no list could be chosen.
    doubt: Option<String>,
}

impl<'a> List<'a> {
    /// Leaves the records in `slicer`.
    pub fn find(
        slicer: &mut Slicer<'a>,
        stated: &Choice<Path>,
        known: Option<&Place>,
        reply: &Reply,
        is_xml: bool,
    ) -> Result<Self, Unreadable> {
        let path = match stated {
            Choice::Stated(path) if path.header.is_some() => {
                return Err(Unreadable::Mismatch(format!("`records` is `{path}`, but records must be in the body")));
            }
            Choice::Stated(path) => Some(path),
            Choice::Detect => known.map(|place| &place.path),
            Choice::Off => None,
        };
        // A stated path into XML may leave out the root element, which earlier replies have shown.
        let streamed = if is_xml && path.is_some() { known.map(|place| &place.path) } else { path };
        let root = match streamed {
            Some(path) => slicer.run(path)?,
            None => parse(slicer.json)?,
        };
        let path = path.map(|path| anchored(path, &root, is_xml).into_owned());
        let mut list = Self { root, path, is_xml, rivals: Vec::new(), doubt: None };
        if *stated == Choice::Off && !list.root.is_null() {
            slicer.take_parsed(list.root.text)?;
        } else if *stated == Choice::Detect && known.is_none() {
            match guess_records::guess(&list.root, reply, is_xml) {
                Ok(Some(guess)) => (list.path, list.rivals) = (Some(guess.path), guess.rivals),
                Ok(None) => {}
                Err(doubt) => list.doubt = Some(doubt),
            }
        }
        if let Some(path) = list.path.as_ref().filter(|path| Some(*path) != streamed) {
            slicer.clear();
            slicer.collect(&list.root, path)?;
        }
        // In place of an array, an object or a string is what the server has to say instead; and PHP spells `[]` as `{}`.
        let was_array = known.is_some_and(|place| place.is_array);
        if !is_xml && list.node().is_some_and(|node| !node.is_array() && (was_array || node.is_blank())) {
            slicer.clear();
        }
        Ok(list)
    }

    /// The array or object that holds the records, or the only record.
    fn node(&self) -> Option<&Node<'a>> {
        self.root.at(self.path.as_ref()?.stem())
    }

    /// Whether the reply's outermost object is the record.
    pub fn is_lone(&self, slicer: &Slicer) -> bool {
        self.root.is_object() && slicer.records == [self.root.text]
    }

    pub fn place(&self) -> Option<Place> {
        let is_array = self.node().is_some_and(Node::is_array);
        Some(Place { path: self.path.clone()?, is_array, rivals: self.rivals.clone() })
    }

    fn length(&self, path: &Path) -> usize {
        self.root.at(path.stem()).map_or(0, |list| list.children().len())
    }

    /// Fails unless the reply has the list, or says that there is none.
    pub fn check(&self, envelope: &Envelope, slicer: &Slicer, known: Option<&Place>) -> Result<(), Unreadable> {
        let mut rivals = known.into_iter().flat_map(|place| &place.rivals);
        if let Some(rival) = rivals.find(|rival| outweighs(self.length(rival), slicer.records.len())) {
            return Err(Unreadable::Mismatch(guess_records::ask_which(self.path.iter().chain([rival]))));
        }
        if self.is_present(slicer, known.is_some()) {
            return Ok(());
        }
        let guess = known.is_none().then(|| guess_records::guess(&self.root, envelope.reply, self.is_xml));
        let elsewhere =
            guess.and_then(Result::ok).flatten().map(|guess| guess.path).filter(|path| self.length(path) > 0);
        if elsewhere.is_none() && self.is_left_out(envelope) {
            return Ok(());
        }
        let words = complaint(envelope.reply);
        Err(Unreadable::Mismatch(match (&self.path, elsewhere) {
            (Some(path), _) if known.is_some() => {
                return Err(Unreadable::ServerError(format!("the reply lacks the list at `{path}`: {words}")));
            }
            (Some(path), Some(other)) => format!("the reply has no records at `{path}`, but it has some at {}", listing([other])),
            (Some(path), None) => format!("the reply has no records at `{path}`: {words}"),
            (None, _) => self.doubt.clone().unwrap_or_else(|| {
                format!("the reply has no list of records: {words}. Name their place in `records`, or `$` if the reply is one record")
            }),
        }))
    }

    fn is_present(&self, slicer: &Slicer, was_seen: bool) -> bool {
        let (Some(path), Some(node)) = (&self.path, self.node()) else { return false };
        match path.complex {
            // A filter may match nothing.
            Some(_) => slicer.reached || node.is_array() || was_seen && !path.steps.is_empty(),
            None if node.is_scalar() => node.is_null() || slicer.reached,
            None => slicer.reached || node.is_blank(),
        }
    }

    /// Whether the list is absent only because it is empty.
    fn is_left_out(&self, envelope: &Envelope) -> bool {
        // XML has no other way to spell an empty list.
        let is_empty_xml = self.is_xml
            && match self.path.as_ref().and_then(|path| path.stem().split_last()) {
                Some((_, parent)) => self.root.at(parent).is_some(),
                None => self.doubt.is_none() && guess_records::is_list_element(&self.root),
            };
        let is_absent = self.node().is_none_or(|node| std::ptr::eq(node, &self.root));
        is_absent && (is_empty_xml || trouble::is_plainly_empty(envelope))
    }
}
