//! Text with placeholders.

mod jinja;
mod parse;
mod scope;
mod slot;
mod tree;

use std::borrow::Cow;

pub use scope::{Reference, Root, Scope};
pub use slot::{Slot, fields};
pub use tree::{Tree, Withhold, json_with_placeholders};

use crate::json;

/// Why a template could not be filled.
pub enum Fault {
    /// The walk has no value yet for a placeholder that cannot be left out.
    NoValue(String),
    Other(String),
}

impl From<String> for Fault {
    fn from(text: String) -> Self {
        Self::Other(text)
    }
}

impl From<Fault> for String {
    fn from(fault: Fault) -> Self {
        let (Fault::NoValue(text) | Fault::Other(text)) = fault;
        text
    }
}

pub struct Template(Vec<Piece>);

enum Piece {
    Text(String),
    Slot(Slot),
    /// The branches of an `{% if %}`. The `else` has no condition.
    Choice(Vec<(Option<Slot>, Vec<Piece>)>),
}

/// A part of a filled template, not yet encoded.
#[derive(Clone)]
pub enum Bit<'a> {
    Text(Cow<'a, str>),
    /// A placeholder and its value as JSON text, if it has one.
    Slot(&'a Slot, Option<Cow<'a, str>>),
}

impl<'a> Bit<'a> {
    pub fn slot(&self) -> Option<&'a Slot> {
        match self {
            Self::Text(_) => None,
            Self::Slot(slot, _) => Some(slot),
        }
    }
}

impl Template {
    /// `roots` are the names that its placeholders may use.
    pub fn parse(source: &str, roots: &[Root]) -> Result<Self, String> {
        parse::pieces(source, roots).map(Self)
    }

    /// All its text and placeholders, of every branch, with no values.
    pub fn sketch(&self) -> Vec<Bit<'_>> {
        fn sketch(pieces: &[Piece]) -> Vec<Bit<'_>> {
            let bits = pieces.iter().flat_map(|piece| match piece {
                Piece::Text(text) => vec![Bit::Text(text.into())],
                Piece::Slot(slot) => vec![Bit::Slot(slot, None)],
                Piece::Choice(branches) => (branches.iter())
                    .flat_map(|(condition, inside)| {
                        condition.iter().map(|slot| Bit::Slot(slot, None)).chain(sketch(inside))
                    })
                    .collect(),
            });
            bits.collect()
        }
        sketch(&self.0)
    }

    /// `None` if its conditions leave nothing of it.
    pub fn fill<'a>(&'a self, scope: &'a Scope) -> Result<Option<Vec<Bit<'a>>>, String> {
        let mut bits = Vec::with_capacity(self.0.len());
        fill(&self.0, scope, &mut bits)?;
        Ok((self.0.is_empty() || !bits.is_empty()).then_some(bits))
    }

    /// As plain text. `None` if it is to be left out.
    pub fn text(&self, scope: &Scope) -> Result<Option<String>, Fault> {
        self.fill(scope)?.map_or(Ok(None), |bits| join(&bits, scope, |out, value| out.push_str(&json::text(value))))
    }
}

fn fill<'a>(pieces: &'a [Piece], scope: &'a Scope, bits: &mut Vec<Bit<'a>>) -> Result<(), String> {
    for piece in pieces {
        match piece {
            Piece::Text(text) => bits.push(Bit::Text(text.into())),
            Piece::Slot(slot) => match slot.fill(scope)? {
                // `{{ x if y }}` with no `else` stands for nothing.
                None if slot.source.contains(" if ") => {}
                value => {
                    require(slot, value.is_some(), scope)?;
                    bits.push(Bit::Slot(slot, value));
                }
            },
            Piece::Choice(branches) => {
                for (condition, inside) in branches {
                    if condition.as_ref().map_or(Ok(true), |condition| condition.holds(scope))? {
                        fill(inside, scope, bits)?;
                        break;
                    }
                }
            }
        }
    }
    Ok(())
}

/// Leaving out a variable or a parent's field would ask for another list, so their absence is an error.
fn require(slot: &Slot, filled: bool, scope: &Scope) -> Result<(), String> {
    if filled && slot.is_guarded {
        return Ok(());
    }
    // A null or empty field may be copied into a record, but cannot pick a list.
    let is_copied = scope.root(Root::Record).is_some();
    for reference in slot.references.iter().filter(|reference| matches!(reference.root, Root::Env | Root::Parent)) {
        match (reference.root, scope.get(reference)) {
            (Root::Env, None) => return Err(unset(reference)),
            (Root::Parent, None) => return Err(format!("{reference} is missing")),
            (Root::Parent, Some("null" | "\"\"")) if !is_copied => return Err(format!("{reference} is empty")),
            _ => {}
        }
    }
    Ok(())
}

pub fn unset(variable: &Reference) -> String {
    format!("the variable {} is not set, in the environment or in .env", variable.path[0])
}

/// Joins bits, with `encode` appending each value. `None` if they are one placeholder that has no value.
pub fn join(bits: &[Bit], scope: &Scope, mut encode: impl FnMut(&mut String, &str)) -> Result<Option<String>, Fault> {
    let mut out = String::new();
    for bit in bits {
        match bit {
            Bit::Text(text) => out.push_str(text),
            Bit::Slot(_, Some(value)) if value != "null" => encode(&mut out, value),
            Bit::Slot(..) if bits.len() == 1 => return Ok(None),
            Bit::Slot(slot, _) => return Err(no_value(slot, scope)),
        }
    }
    Ok(Some(out))
}

/// Says that a placeholder inside longer text has no value, and how to give it one.
pub fn no_value(slot: &Slot, scope: &Scope) -> Fault {
    let problem =
        format!("{{{{{}}}}} is inside longer text, so it cannot be left out while it has no value", slot.source);
    let Some(reference) = slot.unresolved(scope) else { return Fault::Other(problem) };
    let guard = format!("put its part of the text between {{% if {reference} %}} and {{% endif %}}");
    let key = match reference.root {
        Root::After => "since",
        Root::Before => "until",
        Root::Cursor => "start",
        _ => return Fault::Other(format!("{problem}: {guard}")),
    };
    Fault::NoValue(format!("{problem}: give it a first one with `{key}`, or {guard}"))
}
