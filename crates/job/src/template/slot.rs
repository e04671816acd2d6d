//! One expression: what stands between `{{` and `}}`, or a condition.

use std::borrow::Cow;

use everypage_contract::FieldPath;
use minijinja::{Error, ErrorKind, Expression, Value};

use super::{Reference, Root, Scope, jinja};
use crate::{json, suggest};

pub struct Slot {
    pub source: String,
    pub references: Vec<Reference>,
    /// It decides what is sent, and is not sent itself.
    pub is_condition: bool,
    /// It says itself what is to happen when a value is absent.
    pub is_guarded: bool,
    kind: Kind,
}

enum Kind {
    /// Just its one reference, which needs no Jinja.
    Plain,
    /// A number, kept as it is spelled.
    Number,
    Jinja(Box<Expression<'static, 'static>>),
}

impl Slot {
    pub fn value(source: &str, roots: &[Root]) -> Result<Self, String> {
        Self::new(source.trim(), roots, false)
    }

    /// A condition may be written with or without braces around it.
    pub fn condition(source: &str, roots: &[Root]) -> Result<Self, String> {
        let source = source.trim();
        Self::new(
            source.strip_prefix("{{").and_then(|rest| rest.strip_suffix("}}")).unwrap_or(source).trim(),
            roots,
            true,
        )
    }

    fn new(source: &str, roots: &[Root], is_condition: bool) -> Result<Self, String> {
        let (references, plain) = references(source, roots);
        let nameless = |r: &&Reference| r.path.is_empty() && matches!(r.root, Root::After | Root::Before | Root::Env);
        if let Some(reference) = references.iter().find(nameless) {
            let example = if reference.root == Root::Env { "TOKEN" } else { "id" };
            return Err(format!("`{reference}` needs a name after it, such as {{{{{reference}.{example}}}}}"));
        }
        let kind = match is_condition {
            false if plain => Kind::Plain,
            false if json::is_number(source) => Kind::Number,
            _ => Kind::Jinja(Box::new(compile(source, roots, is_condition)?)),
        };
        let is_guarded =
            is_condition || source.split([' ', '|', '(']).any(|word| matches!(word, "default" | "d" | "if" | "or"));
        let slot = Self { source: source.to_owned(), references, is_condition, is_guarded, kind };
        // Jinja looks up a filter only when it runs.
        let sample = roots.iter().fold(Scope::default(), |scope, &root| {
            let own = slot.references.iter().filter(|reference| reference.root == root);
            scope.with(root, Some(json::nest(&own.map(|own| (&own.path[..], Some("1"))).collect::<Vec<_>>())))
        });
        match slot.evaluate(&sample) {
            Err(error) if is_misspelling(&error) => Err(slot.complaint(&error)),
            _ => Ok(slot),
        }
    }

    pub fn is_plain(&self) -> bool {
        matches!(self.kind, Kind::Plain)
    }

    pub fn uses(&self, root: Root) -> bool {
        self.references.iter().any(|reference| reference.root == root)
    }

    /// Whether the walk gives it a new value for each request.
    pub fn moves(&self) -> bool {
        !self.is_condition && self.references.iter().any(|reference| reference.root.moves())
    }

    /// Whether its value may be several segments of a path.
    pub fn keeps_slashes(&self) -> bool {
        self.source.rsplit_once('|').is_some_and(|(_, filter)| filter.trim() == "safe")
    }

    /// The first reference that has no value.
    pub fn unresolved(&self, scope: &Scope) -> Option<&Reference> {
        self.references.iter().find(|reference| matches!(scope.get(reference), None | Some("null")))
    }

    /// The value as JSON text, or `None` if it has none.
    pub fn fill<'a>(&'a self, scope: &'a Scope) -> Result<Option<Cow<'a, str>>, String> {
        match self.kind {
            Kind::Plain => Ok(scope.get(&self.references[0]).map(Cow::Borrowed)),
            Kind::Number => Ok(Some(self.source.as_str().into())),
            Kind::Jinja(_) if !self.is_guarded && self.unresolved(scope).is_some() => Ok(None),
            Kind::Jinja(_) => match self.evaluate(scope).and_then(|value| jinja::to_json(&value)) {
                Ok(json) => Ok(Some(json.into())),
                Err(error) if error.kind() == ErrorKind::UndefinedError || self.unresolved(scope).is_some() => Ok(None),
                Err(error) => Err(self.complaint(&error)),
            },
        }
    }

    /// A condition about values of another shape than those at hand does not hold.
    pub fn holds(&self, scope: &Scope) -> Result<bool, String> {
        match self.evaluate(scope) {
            Ok(value) => Ok(value.is_true()),
            Err(error) if is_misspelling(&error) => Err(self.complaint(&error)),
            Err(_) => Ok(false),
        }
    }

    fn evaluate(&self, scope: &Scope) -> Result<Value, Error> {
        let Kind::Jinja(expression) = &self.kind else { return Ok(Value::UNDEFINED) };
        let mut roots: Vec<Root> = self.references.iter().map(|reference| reference.root).collect();
        roots.dedup();
        let value = |root: Root| Some((root.name(), jinja::from_json(scope.root(root)?, root == Root::Headers)));
        expression.eval(Value::from_pairs(roots.into_iter().filter_map(value)))
    }

    fn complaint(&self, error: &Error) -> String {
        complaint(&self.source, error)
    }
}

fn complaint(source: &str, error: &Error) -> String {
    if error.kind() == ErrorKind::UnknownFilter && source.contains("urlencode") {
        return format!("`{source}`: leave out `urlencode`, since each value is encoded for its place already");
    }
    format!("`{source}`: {}", error.detail().map_or_else(|| error.kind().to_string(), str::to_owned))
}

fn is_misspelling(error: &Error) -> bool {
    use ErrorKind::{TooManyArguments, UnknownFilter, UnknownFunction, UnknownMethod, UnknownTest};
    matches!(error.kind(), UnknownFilter | UnknownFunction | UnknownMethod | UnknownTest | TooManyArguments)
}

fn compile(source: &str, roots: &[Root], is_condition: bool) -> Result<Expression<'static, 'static>, String> {
    let environment = if is_condition { &*jinja::LENIENT } else { &*jinja::STRICT };
    let names = || roots.iter().map(|root| root.name());
    let odd_name = match roots.iter().find(|root| source.contains(&format!("{}.", root.name()))) {
        Some(root) => format!(" (a field with signs or spaces in its name is written {}['the-name'])", root.name()),
        None => String::new(),
    };
    let expression = environment.compile_expression_owned(source.to_owned());
    let expression = expression.map_err(|error| complaint(source, &error) + &odd_name)?;
    let known =
        |name: &String| names().chain(environment.globals().map(|(global, _)| global)).any(|other| other == name);
    match expression.undeclared_variables(false).into_iter().filter(|name| !known(name)).min() {
        Some(name) if ["limit", "page_size", "per_page"].contains(&&*name) && roots.contains(&Root::Size) => {
            Err(format!("unknown placeholder `{name}`; did you mean `size`?"))
        }
        Some(name) => Err(format!("unknown placeholder `{name}`; {}{odd_name}", suggest(&name, names()))),
        None => Ok(expression),
    }
}

/// The references in an expression, and whether it consists of one and nothing else.
///
/// Jinja's own list would leave out `after['@time']` and `after.time[:10]`.
fn references(source: &str, roots: &[Root]) -> (Vec<Reference>, bool) {
    let (mut found, mut plain, mut rest) = (Vec::new(), false, source);
    while let Some(first) = rest.chars().next() {
        let before = &source[..source.len() - rest.len()];
        let (name, after) = word(rest);
        rest = match roots.iter().find(|root| root.name() == name) {
            Some(&root) if !before.trim_end().ends_with(['.', '|']) => {
                let (path, after) = fields(after);
                plain = before.is_empty() && after.is_empty();
                found.push(Reference { root, path });
                after
            }
            _ if !name.is_empty() => after,
            _ => quoted(rest).map_or(&rest[first.len_utf8()..], |(_, after)| after),
        };
    }
    (found, plain)
}

fn word(text: &str) -> (&str, &str) {
    text.split_at(text.find(|c: char| !c.is_alphanumeric() && c != '_').unwrap_or(text.len()))
}

/// The content of the quoted text that `text` starts with, and what follows it.
pub fn quoted(text: &str) -> Option<(&str, &str)> {
    let quote = text.bytes().next().filter(|byte| b"'\"".contains(byte))?;
    let mut at = 1;
    while *text.as_bytes().get(at)? != quote {
        at += if text.as_bytes()[at] == b'\\' { 2 } else { 1 };
    }
    Some((&text[1..at], &text[at + 1..]))
}

/// The run of `.name` and `['name']` that `text` starts with, and what follows it.
pub fn fields(mut text: &str) -> (FieldPath, &str) {
    let mut path = Vec::new();
    loop {
        let dotted = text.strip_prefix('.').map(word).filter(|(name, after)| {
            !name.is_empty() && !name.bytes().all(|byte| byte.is_ascii_digit()) && !after.starts_with('(')
        });
        let bracketed = || {
            let (name, after) = quoted(text.strip_prefix('[')?.trim_start())?;
            Some((name, after.trim_start().strip_prefix(']')?))
        };
        let Some((name, after)) = dotted.or_else(bracketed) else { return (path, text) };
        path.push(name.replace("\\'", "'").replace("\\\"", "\""));
        text = after;
    }
}
