//! The bridge to Jinja: its set-up, the time filters, and JSON text as its values.

use std::{
    borrow::Cow,
    ops::Range,
    sync::{Arc, LazyLock, OnceLock},
};

use everypage_contract::Bound;
use jiff::{Timestamp, fmt::temporal::DateTimeParser, tz::TimeZone};
use minijinja::{
    Environment, Error, ErrorKind, UndefinedBehavior, Value,
    value::{Enumerator, Object, ObjectRepr, ValueKind},
};

use crate::json;

/// For values that are sent or written: using what has no value is an error, never empty text.
pub static STRICT: LazyLock<Environment> = LazyLock::new(|| environment(UndefinedBehavior::SemiStrict));

/// For conditions, which often ask about what is absent.
pub static LENIENT: LazyLock<Environment> = LazyLock::new(|| environment(UndefinedBehavior::Chainable));

fn environment(undefined: UndefinedBehavior) -> Environment<'static> {
    let mut environment = Environment::new();
    // Debug output would quote the values in scope, secrets among them.
    environment.set_debug(false);
    environment.set_undefined_behavior(undefined);
    environment.add_global("null", ());
    environment
        .add_filter("epoch", |time: &Value| instant(time).map(|at| at.as_nanosecond().div_euclid(1_000_000_000)));
    environment.add_filter("epoch_ms", |time: &Value| instant(time).map(|at| at.as_nanosecond().div_euclid(1_000_000)));
    environment.add_filter("date", date);
    environment
}

fn invalid(text: String) -> Error {
    Error::new(ErrorKind::InvalidOperation, text)
}

/// Reads an ISO 8601 time, or an epoch number whose size tells its unit.
fn instant(value: &Value) -> Result<Timestamp, Error> {
    let per_unit = |size: f64| match size.abs() {
        ..1e11 => 1_000_000_000,
        ..1e14 => 1_000_000,
        ..1e17 => 1_000,
        _ => 1,
    };
    let text = value.to_string();
    let nanoseconds = match (Bound::from_text(&text), text.parse::<f64>()) {
        (Bound::Time(nanoseconds, _), _) => Some(nanoseconds),
        (Bound::Digits(whole, _), _) => whole.checked_mul(per_unit(whole as f64)),
        (_, Ok(number)) if number.is_finite() => Some((number * per_unit(number) as f64 / 1e3).round() as i128)
            .and_then(|microseconds| microseconds.checked_mul(1000)),
        _ => None,
    };
    nanoseconds
        .filter(|at| (Timestamp::MIN.as_nanosecond()..=Timestamp::MAX.as_nanosecond()).contains(at))
        .and_then(|at| Timestamp::from_nanosecond(at).ok())
        .ok_or_else(|| invalid(format!("{text:?} is neither an ISO 8601 time nor an epoch number")))
}

fn date(time: &Value, format: Option<&str>, zone: Option<&str>) -> Result<String, Error> {
    let zone = zone.map_or(Ok(TimeZone::UTC), |name| DateTimeParser::new().parse_time_zone(name));
    let zoned = instant(time)?.to_zoned(zone.map_err(|error| invalid(error.to_string()))?);
    jiff::fmt::strtime::format(format.unwrap_or("%Y-%m-%d"), &zoned).map_err(|error| invalid(error.to_string()))
}

/// An object or array that is opened one level at a time, and only if it is looked into.
#[derive(Debug)]
struct Lazy {
    json: Box<str>,
    /// Names match as header names do.
    any_case: bool,
    children: OnceLock<Vec<[Range<usize>; 2]>>,
}

impl Lazy {
    fn children(&self) -> &[[Range<usize>; 2]] {
        self.children.get_or_init(|| json::children(&self.json).unwrap_or_default())
    }

    fn name(&self, [name, _]: &[Range<usize>; 2]) -> Cow<'_, str> {
        json::text(&self.json[name.clone()])
    }
}

impl Object for Lazy {
    fn repr(self: &Arc<Self>) -> ObjectRepr {
        if self.json.starts_with('[') { ObjectRepr::Seq } else { ObjectRepr::Map }
    }

    fn get_value(self: &Arc<Self>, key: &Value) -> Option<Value> {
        let mut children = self.children().iter();
        let found = match key.as_str() {
            Some(key) if self.any_case => {
                children.rfind(|child| self.name(child).replace('_', "-").eq_ignore_ascii_case(&key.replace('_', "-")))
            }
            Some(key) => children.rfind(|child| self.name(child) == key),
            None => children.nth(key.as_usize()?),
        };
        found.map(|[_, value]| from_json(&self.json[value.clone()], false))
    }

    fn enumerate(self: &Arc<Self>) -> Enumerator {
        match self.repr() {
            ObjectRepr::Seq => Enumerator::Seq(self.children().len()),
            _ => Enumerator::Values(self.children().iter().map(|child| Value::from(self.name(child))).collect()),
        }
    }
}

pub fn from_json(json: &str, any_case: bool) -> Value {
    let json = json.trim();
    match json.bytes().next() {
        Some(b'{' | b'[') => Value::from_object(Lazy { json: json.into(), any_case, children: OnceLock::new() }),
        Some(b'"') => json::text(json).into(),
        Some(first @ (b't' | b'f')) => (first == b't').into(),
        _ => match json.parse::<i128>() {
            Ok(whole) => i64::try_from(whole).map_or(whole.into(), Value::from),
            Err(_) => json.parse::<f64>().ok().into(),
        },
    }
}

pub fn to_json(value: &Value) -> Result<String, Error> {
    if let Some(lazy) = value.downcast_object_ref::<Lazy>() {
        return Ok(lazy.json.to_string());
    }
    let joined = |child: &dyn Fn(Value) -> Result<String, Error>| {
        value.try_iter()?.map(child).collect::<Result<Vec<_>, _>>().map(|parts| parts.join(","))
    };
    Ok(match value.kind() {
        ValueKind::None => "null".to_owned(),
        ValueKind::Undefined => return Err(ErrorKind::UndefinedError.into()),
        ValueKind::Bool => value.is_true().to_string(),
        ValueKind::Number => match value.to_string() {
            // Jinja's `/` always gives a fraction, but `page=3.0` is no page number.
            number if json::is_number(&number) => number.strip_suffix(".0").unwrap_or(&number).to_owned(),
            other => return Err(invalid(format!("{other} is not a number"))),
        },
        ValueKind::Seq | ValueKind::Iterable => format!("[{}]", joined(&|element| to_json(&element))?),
        ValueKind::Map => {
            let member =
                |name: Value| Ok(format!("{}:{}", json::quote(&name.to_string()), to_json(&value.get_item(&name)?)?));
            format!("{{{}}}", joined(&member)?)
        }
        _ => json::quote(&value.to_string()),
    })
}
