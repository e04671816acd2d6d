//! The one pass over a batch's JSON, which widens the schema and notes where each value lies.

use everypage_contract::{FieldPath, SinkError};
use everypage_page::scan::{Flaw, Scan, offset_in, scan_lines};

use super::{
    Schema, Tally, escapes,
    names::{self, EXTRA, PARENT, WHOLE},
    number::Numbers,
    rows::{Rows, Token, text_of},
    shape::{Field, Fields, Shape},
    time::{Clock, Time, Times},
    types::{Dialect, Type},
};

/// Postgres allows 1,600 columns, but no row of 8 kB or more.
const MOST_COLUMNS: usize = 900;
/// What such a row has for values, less a margin for the key, for pins and for another order of columns.
const POSTGRES_ROW_BYTES: usize = 7_700;
/// An object with more distinct members than this is a map.
const MOST_MEMBERS: usize = 256;
const MOST_NESTED_FIELDS: usize = 2_000;
const DEEPEST: usize = 16;

impl Schema {
    /// Widens the schema until it holds these records.
    pub fn observe(&mut self, mut jsonl: Vec<u8>, key: &[FieldPath], parent: Option<&str>) -> Result<Rows, SinkError> {
        escapes::replace(&mut jsonl, self.dialect.holds_nul(), &mut self.tally);
        let mut text = String::from_utf8(jsonl).map_err(unreadable)?;
        let mut reader = Reader::new(&text, self.dialect, &mut self.tally);
        reader.key = key.iter().filter_map(|path| path.first()).map(|member| names::key_of(member)).collect();
        reader.nested_fields = self.columns.values().map(|field| field.shape.nested_fields()).sum();
        let parent = parent.map(|parent| reader.append(&serde_json::Value::from(parent).to_string()));
        let mut records = 0_usize;
        scan_lines(text.as_bytes(), |scan| {
            records += 1;
            reader.record(scan, &mut self.columns, self.pins.as_ref(), parent)
        })
        .map_err(flawed)?;
        let Reader { tokens, appended, objects, .. } = reader;
        text.push_str(&appended);
        if u32::try_from(text.len()).is_err() {
            return Err(SinkError::Failed("a page of 4 GB or more cannot be stored; lower `page_size`".into()));
        }
        self.add_pinned_columns();
        Ok(Rows { text, tokens, objects: objects.div_ceil(records.max(1)) })
    }
}

/// Reads values that `field` is known to hold, one a line, as the items of one list.
pub fn known_values(lines: String, field: &Field, dialect: Dialect) -> Result<Rows, SinkError> {
    let (mut field, mut tally) = (field.clone(), Tally::default());
    let mut reader = Reader::new(&lines, dialect, &mut tally);
    let list = reader.open(0, 0);
    scan_lines(lines.as_bytes(), |scan| reader.value(scan, 0, &mut field, 0)).map_err(flawed)?;
    reader.close(list, lines.len());
    let tokens = reader.tokens;
    Ok(Rows { text: lines, tokens, objects: 1 })
}

fn unreadable(error: impl std::fmt::Display) -> SinkError {
    SinkError::Failed(format!("a record cannot be split into columns: {error}"))
}

fn flawed(flaw: Flaw) -> SinkError {
    unreadable(format_args!("it {flaw}"))
}

struct Reader<'a> {
    text: &'a str,
    dialect: Dialect,
    tally: &'a mut Tally,
    /// The members that identify a record.
    key: Vec<String>,
    /// Whether the value at hand is part of the key, which must read back exactly as it came.
    in_key: bool,
    nested_fields: usize,
    objects: usize,
    tokens: Vec<Token>,
    /// JSON that is no part of any record, and goes after them.
    appended: String,
}

impl<'a> Reader<'a> {
    fn new(text: &'a str, dialect: Dialect, tally: &'a mut Tally) -> Self {
        let tokens = Vec::with_capacity(text.len() / 32);
        let (key, appended) = Default::default();
        Self { text, dialect, tally, key, in_key: false, nested_fields: 0, objects: 0, tokens, appended }
    }

    fn record(
        &mut self,
        scan: &mut Scan,
        columns: &mut Fields,
        pins: Option<&super::Pins>,
        parent: Option<(u32, u32)>,
    ) -> Result<(), Flaw> {
        let record = self.open(0, scan.position());
        self.objects += 1;
        let mut extra = String::new();
        if scan.peek() == b'{' {
            let (mut members, mut row_bytes) = (Members::new(), 0);
            scan.each_child(|scan, name| {
                let spelled = self.spelled(name);
                let (found, row_has_room) = (members.find(columns, spelled), row_bytes < POSTGRES_ROW_BYTES);
                let column = found.filter(|_| row_has_room).or_else(|| {
                    let key = names::normal_key(spelled);
                    let pin = pins.and_then(|pins| pins.get(&*key)).copied();
                    let room = row_has_room && columns.len() < MOST_COLUMNS;
                    (room || pin.is_some() || self.key.iter().any(|k| *k == key))
                        .then(|| found.unwrap_or_else(|| super::add_column(columns, &key, pin, self.dialect)))
                });
                let Some(column) = column else {
                    self.tally.extra_members += 1;
                    extra.extend([
                        if extra.is_empty() { "{\"" } else { ",\"" },
                        spelled,
                        "\":",
                        self.spelled(scan.skip()?),
                    ]);
                    return Ok(());
                };
                self.in_key = self.key.iter().any(|key| key == spelled);
                let (start, is_null) = (scan.position(), scan.peek() == b'n');
                self.member(scan, &mut members, column, &mut columns[column], 0)?;
                if self.dialect == Dialect::Postgres && !is_null {
                    row_bytes = grown_row(row_bytes, &columns[column].shape, scan.position() - start);
                }
                Ok(())
            })?;
        } else {
            let column = self.column(columns, WHOLE);
            self.in_key = !self.key.is_empty();
            self.member(scan, &mut Members::new(), column, &mut columns[column], 0)?;
        }
        let extra = (!extra.is_empty()).then(|| self.append(&(extra + "}")));
        for (key, span, shape) in [(EXTRA, extra, Shape::Json), (PARENT, parent, Shape::Text)] {
            let Some((start, end)) = span else { continue };
            let column = self.column(columns, key);
            columns[column].shape = shape;
            self.tokens.push(Token { field: column as u32, start, end, next: self.tokens.len() as u32 + 1 });
        }
        self.close(record, scan.position());
        Ok(())
    }

    fn column(&self, columns: &mut Fields, key: &str) -> usize {
        columns.get_index_of(key).unwrap_or_else(|| names::add(columns, key, self.dialect))
    }

    fn append(&mut self, json: &str) -> (u32, u32) {
        let start = self.text.len() + self.appended.len();
        self.appended.push_str(json);
        (start as u32, (start + json.len()) as u32)
    }

    fn open(&mut self, field: usize, start: usize) -> usize {
        self.tokens.push(Token { field: field as u32, start: start as u32, end: 0, next: 0 });
        self.tokens.len() - 1
    }

    fn close(&mut self, token: usize, end: usize) {
        self.tokens[token].end = end as u32;
        self.tokens[token].next = self.tokens.len() as u32;
    }

    /// A part of the text that a scan has handed out.
    fn spelled(&self, part: &[u8]) -> &'a str {
        &self.text[offset_in(self.text.as_bytes(), part)..][..part.len()]
    }

    fn member(
        &mut self,
        scan: &mut Scan,
        members: &mut Members,
        position: usize,
        field: &mut Field,
        depth: usize,
    ) -> Result<(), Flaw> {
        members.expected = position + 1;
        if scan.peek() == b'n' {
            return scan.skip().map(drop);
        }
        if let Some(seen) = members.seen.get_mut(position / 64) {
            self.tally.repeated_members += *seen >> (position % 64) & 1;
            *seen |= 1 << (position % 64);
        }
        self.value(scan, position, field, depth)
    }

    fn value(&mut self, scan: &mut Scan, position: usize, field: &mut Field, depth: usize) -> Result<(), Flaw> {
        let (token, first) = (self.open(position, scan.position()), scan.peek());
        if field.shape == Shape::Unknown && field.pin.is_none() && self.dialect.nests() && depth < DEEPEST {
            match first {
                b'{' => field.shape = Shape::Object(Fields::default()),
                b'[' => field.shape = Shape::List(Box::new(Field::named("element"))),
                _ => {}
            }
        }
        match (&mut field.shape, first) {
            (_, b'n') => drop(scan.skip()?),
            (Shape::Object(fields), b'{') => {
                if !self.object(scan, fields, depth + 1)? {
                    self.widen(&mut field.shape, Shape::Json);
                }
            }
            (Shape::List(item), b'[') => scan.each_child(|scan, _| self.value(scan, 0, item, depth + 1))?,
            _ => {
                let json = self.spelled(scan.skip()?);
                match field.pin {
                    None => self.admit(&mut field.shape, json),
                    Some(pin) if json == r#""""# && !matches!(pin, Type::Text | Type::Json) => {
                        self.tally.blanks += 1;
                        self.tokens.pop();
                        return Ok(());
                    }
                    Some(pin) => admit_pinned(&mut field.shape, pin.within(self.dialect), json),
                }
            }
        }
        self.close(token, scan.position());
        Ok(())
    }

    /// False if the object proves to be a map.
    fn object(&mut self, scan: &mut Scan, fields: &mut Fields, depth: usize) -> Result<bool, Flaw> {
        self.objects += 1;
        let mut members = Members::new();
        let mut is_struct = true;
        scan.each_child(|scan, name| {
            let spelled = self.spelled(name);
            let position = members.find(fields, spelled).or_else(|| {
                is_struct &=
                    fields.len() < MOST_MEMBERS && self.nested_fields < MOST_NESTED_FIELDS && !names::is_data(spelled);
                self.nested_fields += usize::from(is_struct);
                is_struct.then(|| names::add(fields, &names::normal_key(spelled), self.dialect))
            });
            match position {
                Some(position) => self.member(scan, &mut members, position, &mut fields[position], depth),
                None => scan.skip().map(drop),
            }
        })?;
        Ok(is_struct)
    }

    fn widen(&mut self, shape: &mut Shape, wider: Shape) {
        self.nested_fields = self.nested_fields.saturating_sub(shape.nested_fields());
        *shape = wider;
    }

    /// Widens a shape to hold a value that is not taken apart.
    fn admit(&mut self, shape: &mut Shape, json: &str) {
        let (nested, is_boolean) = (json.starts_with(['{', '[']), json.starts_with(['t', 'f']));
        let holds = match shape {
            Shape::Text => true,
            Shape::Unknown => {
                *shape = match json.as_bytes().first() {
                    _ if is_boolean => Shape::Boolean,
                    Some(b'"') => self.time(&text_of(json)).map_or(Shape::Text, |time| Shape::Time(Times::like(&time))),
                    _ if nested => Shape::Json,
                    _ => Shape::Number(Numbers::NONE),
                };
                return self.admit(shape, json);
            }
            Shape::Boolean => is_boolean,
            Shape::Number(numbers) => numbers.admit(json),
            Shape::Time(times) => self.admit_time(times, &text_of(json)),
            Shape::Json => nested,
            Shape::Object(_) | Shape::List(_) if nested => return self.widen(shape, Shape::Json),
            Shape::Object(_) | Shape::List(_) => false,
        };
        if !holds {
            self.widen(shape, Shape::Text);
        }
    }

    fn time<'t>(&self, text: &'t str) -> Option<Time<'t>> {
        // A time with no zone would need a version of the Delta protocol that many readers lack.
        Time::parse(text)
            .filter(|time| self.dialect.has_times() && (time.clock, self.dialect) != (Clock::Local, Dialect::Delta))
    }

    fn admit_time(&mut self, times: &mut Times, text: &str) -> bool {
        let Some(time) = Time::parse(text).filter(|time| time.clock == times.clock) else { return false };
        if times.spelling.as_ref().is_some_and(|spelling| !time.is_spelled(spelling)) {
            if self.in_key {
                return false;
            }
            times.spelling = None;
        }
        self.tally.offsets += u64::from(time.offset != 0);
        true
    }
}

/// The length of a Postgres row once it has one more value, if the server moves all that it can out of the row.
fn grown_row(bytes: usize, shape: &Shape, json_bytes: usize) -> usize {
    const LONGEST_KEPT: usize = 24;
    match shape {
        Shape::Boolean => bytes + 1,
        Shape::Time(_) | Shape::Number(Numbers { integers: true, .. }) => bytes.next_multiple_of(8) + 8,
        Shape::Number(_) => bytes + LONGEST_KEPT.min(json_bytes / 2 + 6),
        Shape::Text => bytes + LONGEST_KEPT.min(json_bytes + 1),
        _ => bytes + LONGEST_KEPT,
    }
}

/// Keeps the shape true to what a pinned column stores, for the day that the pin is changed.
fn admit_pinned(shape: &mut Shape, pin: Type, json: &str) {
    *shape = match pin {
        Type::Integer | Type::Decimal { .. } | Type::Float => {
            let mut numbers = if let Shape::Number(numbers) = shape { *numbers } else { Numbers::NONE };
            numbers.admit(&text_of(json));
            Shape::Number(numbers)
        }
        Type::Boolean => Shape::Boolean,
        Type::Date => Shape::Time(Times { clock: Clock::Date, spelling: None }),
        Type::Timestamp => Shape::Time(Times { clock: Clock::Instant, spelling: None }),
        Type::Json => Shape::Json,
        _ => Shape::Text,
    }
}

/// The progress through one object's members.
struct Members {
    /// Members mostly come in the same order every time, which spares a look-up.
    expected: usize,
    /// A bit for each field that has come.
    seen: [u64; 16],
}

impl Members {
    fn new() -> Self {
        Self { expected: 0, seen: [0; 16] }
    }

    fn find(&self, fields: &Fields, spelled: &str) -> Option<usize> {
        match fields.get_index(self.expected) {
            Some((key, _)) if key == spelled => Some(self.expected),
            _ => fields.get_index_of(&*names::normal_key(spelled)),
        }
    }
}
