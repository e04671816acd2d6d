//! Evaluates a path. The results are slices of the reply, and even a complex path opens only what it looks into.

use std::{borrow::Cow, cell::OnceCell, fmt};

use jsonpath_rust::query::{js_path_process, queryable::Queryable};
use serde_json::Value;

use crate::{Path, node::Node};

pub(crate) fn select<'n, 'a>(root: &'n Node<'a>, path: &Path) -> Vec<&'n Node<'a>> {
    let mut found = Vec::new();
    let Some(query) = &path.complex else {
        root.select(&path.steps, &mut found);
        return found;
    };
    let root = Term::of(root);
    js_path_process(query, &root).unwrap_or_default().iter().filter_map(|result| result.val.node).collect()
}

/// What the JSONPath library works on: a value of the reply, or one that the path spells or computes.
#[derive(Clone, Default)]
struct Term<'n, 'a> {
    node: Option<&'n Node<'a>>,
    name: OnceCell<Cow<'a, str>>,
    scalar: OnceCell<Box<Value>>,
    children: OnceCell<Vec<Self>>,
}

impl<'n, 'a> Term<'n, 'a> {
    fn of(node: &'n Node<'a>) -> Self {
        Self { node: Some(node), ..Self::default() }
    }

    fn made(scalar: Value) -> Self {
        Self { scalar: Box::new(scalar).into(), ..Self::default() }
    }

    /// Null for an array or an object.
    fn scalar(&self) -> &Value {
        self.scalar.get_or_init(|| self.node.filter(|node| node.is_scalar()).map_or(Value::Null, Node::scalar).into())
    }

    fn children(&self) -> &Vec<Self> {
        self.children.get_or_init(|| self.node.map_or(&[][..], Node::children).iter().map(Self::of).collect())
    }

    fn members(&self) -> Option<&Vec<Self>> {
        self.node?.is_object().then(|| self.children())
    }

    fn tree(&self) -> Value {
        match (self.as_array(), self.as_object()) {
            (Some(items), _) => items.iter().map(Self::tree).collect(),
            (_, Some(members)) => members.into_iter().map(|(name, member)| (name, member.tree())).collect(),
            _ => self.scalar().clone(),
        }
    }
}

impl Queryable for Term<'_, '_> {
    /// The library leaves the quotes around a name that was written in brackets.
    fn get(&self, name: &str) -> Option<&Self> {
        let unquoted = ['\'', '"'].into_iter().find_map(|quote| name.strip_prefix(quote)?.strip_suffix(quote));
        self.members()?.iter().rfind(|member| member.node.is_some_and(|node| node.is_named(unquoted.unwrap_or(name))))
    }

    fn as_array(&self) -> Option<&Vec<Self>> {
        match self.node {
            Some(node) => node.is_array().then(|| self.children()),
            None => self.children.get(),
        }
    }

    fn as_object(&self) -> Option<Vec<(&str, &Self)>> {
        let members = self.members()?.iter();
        members.map(|member| member.node.map(|node| (&**member.name.get_or_init(|| node.name()), member))).collect()
    }

    fn as_str(&self) -> Option<&str> {
        self.scalar().as_str()
    }

    fn as_i64(&self) -> Option<i64> {
        self.scalar().as_i64()
    }

    fn as_f64(&self) -> Option<f64> {
        self.scalar().as_f64()
    }

    fn as_bool(&self) -> Option<bool> {
        self.scalar().as_bool()
    }

    fn null() -> Self {
        Self::default()
    }

    fn extension_custom(name: &str, arguments: Vec<Cow<Self>>) -> Self {
        Self::made(Value::extension_custom(name, arguments.iter().map(|term| Cow::Owned(term.tree())).collect()))
    }
}

impl PartialEq for Term<'_, '_> {
    fn eq(&self, other: &Self) -> bool {
        self.tree() == other.tree()
    }
}

impl fmt::Debug for Term<'_, '_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.tree().fmt(f)
    }
}

impl From<Vec<Self>> for Term<'_, '_> {
    fn from(items: Vec<Self>) -> Self {
        Self { children: items.into(), ..Self::default() }
    }
}

macro_rules! made_from {
    ($($scalar:ty),*) => {$(
        impl From<$scalar> for Term<'_, '_> {
            fn from(scalar: $scalar) -> Self {
                Self::made(scalar.into())
            }
        }
    )*};
}

made_from!(&str, String, bool, i64, f64);
