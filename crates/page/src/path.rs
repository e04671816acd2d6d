//! Paths into a reply, as users type them.

use std::{fmt, str::FromStr};

use http::HeaderName;
use jsonpath_rust::parser::{model::JpQuery, parse_json_path};
use serde::{Deserialize, Serialize};

/// The JSONPath parser recurses, so a path's length bounds its stack.
const MAX_LENGTH: usize = 500;
/// It also backtracks, so its time more than doubles with each level of brackets.
const MAX_BRACKETS: usize = 10;

/// RFC 9535 JSONPath, `a.b` for `$.a.b`, or `header:NAME`. Displays as it would be typed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Path {
    text: String,
    pub(crate) header: Option<HeaderName>,
    /// The whole of a simple path, or the simple beginning of a complex one.
    pub(crate) steps: Vec<Step>,
    pub(crate) complex: Option<JpQuery>,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Step {
    Name(String),
    Index(i64),
    Each,
}

impl Path {
    pub(crate) fn of_steps(steps: Vec<Step>) -> Self {
        let long = spell(&steps);
        let text = long.strip_prefix("$.").unwrap_or(&long);
        // The bare word turns a key off.
        let text = if text == "none" { &long } else { text };
        Self { text: text.to_owned(), header: None, steps, complex: None }
    }

    pub(crate) fn of_header(name: HeaderName) -> Self {
        Self { text: format!("header:{name}"), header: Some(name), steps: Vec::new(), complex: None }
    }

    /// The steps up to the first that can select several values.
    pub(crate) fn stem(&self) -> &[Step] {
        self.steps.split(|step| *step == Step::Each).next().unwrap_or_default()
    }

    /// Whether an array that this selects is a list of records, and not one record.
    pub(crate) fn names_a_list(&self) -> bool {
        match self.complex {
            None => self.steps.last() != Some(&Step::Each),
            Some(_) => !self.text.ends_with([']', '*']) || self.text.ends_with("']") && !self.text.contains('?'),
        }
    }

    /// The names of the members on the way, or the header's name.
    pub fn names(&self) -> impl DoubleEndedIterator<Item = &str> {
        self.header.iter().map(HeaderName::as_str).chain(self.steps.iter().filter_map(Step::name))
    }

    pub fn last_name(&self) -> Option<&str> {
        self.names().next_back()
    }

    /// The same path, one member further down.
    pub(crate) fn inside(&self, name: &str) -> Option<Self> {
        let rest = match self.text.strip_prefix('$').filter(|rest| rest.starts_with(['.', '['])) {
            Some(rest) => rest.to_owned(),
            None if self.text.starts_with('[') => self.text.clone(),
            None => format!(".{}", self.text),
        };
        format!("{}{rest}", spell(&[Step::Name(name.to_owned())])).parse().ok()
    }
}

impl Step {
    pub(crate) fn name(&self) -> Option<&str> {
        match self {
            Self::Name(name) => Some(name),
            _ => None,
        }
    }
}

fn spell(steps: &[Step]) -> String {
    let is_plain = |name: &str| {
        name.starts_with(|first: char| !first.is_ascii_digit())
            && name.chars().all(|letter| letter.is_ascii_alphanumeric() || letter == '_')
    };
    let spelled = steps.iter().map(|step| match step {
        Step::Name(name) if is_plain(name) => format!(".{name}"),
        Step::Name(name) if name.contains(|c: char| c == '\'' || c == '\\' || c.is_control()) => {
            format!("[{}]", serde_json::Value::from(name.as_str()))
        }
        Step::Name(name) => format!("['{name}']"),
        Step::Index(index) => format!("[{index}]"),
        Step::Each => "[*]".to_owned(),
    });
    std::iter::once("$".to_owned()).chain(spelled).collect()
}

/// Takes one simple step off the front. Dot names are laxer than in RFC 9535: `next-cursor` and `@id` will do.
fn take_step(text: &str) -> Option<(Step, &str)> {
    if let Some(rest) = text.strip_prefix('.') {
        let (name, rest) = rest.split_at(rest.find(['.', '[']).unwrap_or(rest.len()));
        return match name {
            "*" => Some((Step::Each, rest)),
            _ if name.is_empty() || name.contains([']', '(', ')', '*', '?', '\'', '"']) => None,
            _ => Some((Step::Name(name.to_owned()), rest)),
        };
    }
    let inner = text.strip_prefix('[')?.trim_start();
    let (step, rest) = if let Some(quoted) = inner.strip_prefix('\'') {
        let (name, rest) = quoted.split_once('\'').filter(|(name, _)| !name.contains('\\'))?;
        (Step::Name(name.to_owned()), rest)
    } else if inner.starts_with('"') {
        let mut strings = serde_json::Deserializer::from_str(inner).into_iter::<String>();
        (Step::Name(strings.next()?.ok()?), &inner[strings.byte_offset()..])
    } else {
        match inner.split_at(inner.find(']')?) {
            (index, rest) if matches!(index.trim(), "*" | "") => (Step::Each, rest),
            (index, rest) => (Step::Index(index.trim().parse().ok()?), rest),
        }
    };
    Some((step, rest.trim_start().strip_prefix(']')?))
}

/// How deep brackets nest outside quotes.
fn bracket_depth(text: &str) -> usize {
    let (mut letters, mut quote, mut depth, mut deepest) = (text.chars(), None, 0_usize, 0);
    while let Some(letter) = letters.next() {
        match (quote, letter) {
            (Some(_), '\\') => drop(letters.next()),
            (Some(open), _) if letter == open => quote = None,
            (None, '\'' | '"') => quote = Some(letter),
            (None, '[' | '(') => depth += 1,
            (None, ']' | ')') => depth = depth.saturating_sub(1),
            _ => {}
        }
        deepest = deepest.max(depth);
    }
    deepest
}

impl FromStr for Path {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let text = text.trim();
        if text.is_empty() || text.len() > MAX_LENGTH {
            return Err(format!("a path has 1 to {MAX_LENGTH} characters, such as `data.items`"));
        }
        if let Some(name) = text.strip_prefix("header:") {
            let header = name.trim().parse().map_err(|_| format!("`{name}` is not a header's name"))?;
            return Ok(Self { text: text.to_owned(), ..Self::of_header(header) });
        }
        let segments = match text.strip_prefix('$') {
            Some(rest) if rest.is_empty() || rest.starts_with(['.', '[']) => rest.to_owned(),
            _ if text.starts_with(['.', '[']) => text.to_owned(),
            _ => format!(".{text}"),
        };
        let (mut steps, mut rest) = (Vec::new(), segments.as_str());
        while let Some((step, after)) = take_step(rest) {
            steps.push(step);
            rest = after;
        }
        if bracket_depth(rest) > MAX_BRACKETS {
            return Err(format!("`{text}` nests brackets deeper than the limit of {MAX_BRACKETS}"));
        }
        let complex =
            (!rest.is_empty()).then(|| parse_json_path(&(spell(&steps) + rest))).transpose().map_err(|_| {
                format!("`{text}` is not a path: `{rest}` cannot be read. Write `a.b`, `$.a[*].b` or `header:NAME`")
            })?;
        Ok(Self { text: text.to_owned(), header: None, steps, complex })
    }
}

impl fmt::Display for Path {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

impl TryFrom<String> for Path {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl From<Path> for String {
    fn from(path: Path) -> Self {
        path.text
    }
}
