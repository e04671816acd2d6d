//! CSV with a header, and no cell that a spreadsheet would run.

use std::{
    borrow::Cow,
    fs::File,
    io::{self, Seek, SeekFrom},
};

use csv::{Reader, StringRecord, Writer, WriterBuilder};
use everypage_contract::{Batch, SinkError};
use everypage_page::scan::{Scan, scan};
use everypage_store::Visit;

use crate::{
    parts::{Draft, Format, Shelf},
    place::Place,
    record::{Record, push_string},
    schema::{Digits, EXTRA, Fields, PARENT, Schema, key_of},
};

#[derive(Default)]
pub struct Csv {
    open: Option<OpenPart>,
}

struct OpenPart {
    writer: Writer<File>,
    draft: Draft,
    width: usize,
}

/// Quotes at the start are passed over, so that the guard can be taken off again without doubt. Some East Asian
/// spreadsheets take the full-width signs too.
fn is_formula(text: &str) -> bool {
    let text = text.trim_start_matches('\'');
    text.starts_with(['\t', '\r'])
        || text.trim_start().starts_with(['=', '+', '-', '@', '＝', '＋', '－', '＠']) && Digits::parse(text).is_none()
}

fn guarded(text: Cow<'_, str>) -> Cow<'_, str> {
    if is_formula(&text) { format!("'{text}").into() } else { text }
}

fn unguarded(cell: &str) -> &str {
    cell.strip_prefix('\'').filter(|text| is_formula(text)).unwrap_or(cell)
}

fn header(schema: &Schema) -> StringRecord {
    schema.stored().into_iter().map(|(field, _)| guarded(field.name.into())).collect()
}

fn start(draft: &Draft, header: &StringRecord) -> csv::Result<Writer<File>> {
    let mut writer = WriterBuilder::new().buffer_capacity(256 << 10).from_writer(draft.file.try_clone()?);
    writer.write_record(header)?;
    Ok(writer)
}

/// Columns are only ever added at the end, so an older row needs nothing but empty cells.
fn append(part: File, header: &StringRecord, writer: &mut Writer<File>) -> csv::Result<()> {
    let mut reader = Reader::from_reader(part);
    if reader.headers()? == header {
        let rows_start = reader.position().byte();
        let mut part = reader.into_inner();
        part.seek(SeekFrom::Start(rows_start))?;
        writer.flush()?;
        io::copy(&mut part, &mut writer.get_ref())?;
        return Ok(());
    }
    let mut row = csv::ByteRecord::new();
    while reader.read_byte_record(&mut row)? {
        (row.len()..header.len()).for_each(|_| row.push_field(b""));
        writer.write_byte_record(&row)?;
    }
    Ok(())
}

impl Format for Csv {
    fn extension(&self) -> &'static str {
        "csv"
    }

    fn write(&mut self, batch: Batch, schema: &mut Schema, shelf: &mut Shelf) -> Result<(), SinkError> {
        let rows = schema.observe(batch.jsonl, &[], batch.parent.as_deref())?;
        let width = schema.columns.len();
        if self.open.as_ref().is_some_and(|open| open.width != width) {
            self.flush(schema, shelf)?;
        }
        let OpenPart { writer, draft, .. } = match &mut self.open {
            Some(open) => open,
            none => {
                let draft = shelf.draft()?;
                let writer = start(&draft, &header(schema)).map_err(|error| draft.place.failure(error))?;
                none.insert(OpenPart { writer, draft, width })
            }
        };
        let (mut values, mut row) = (vec![None; width.max(1)], csv::ByteRecord::new());
        for record in rows.iter() {
            record.spread(&mut values);
            row.clear();
            for text in values.iter().map(|value| value.map_or("".into(), |value| value.as_text())) {
                schema.tally.formulas += u64::from(is_formula(&text));
                row.push_field(guarded(text).as_bytes());
            }
            writer.write_byte_record(&row).map_err(|error| draft.place.failure(error))?;
        }
        Ok(())
    }

    fn flush(&mut self, _: &Schema, shelf: &mut Shelf) -> Result<(), SinkError> {
        if let Some(OpenPart { mut writer, draft, .. }) = self.open.take() {
            writer.flush().map_err(|error| draft.place.failure(error))?;
            shelf.inventory.staged.push(draft.keep()?);
        }
        Ok(())
    }

    fn discard(&mut self) {
        self.open = None;
    }

    fn suits(&self, part: &Place, schema: &Schema) -> Result<bool, SinkError> {
        Ok(*Reader::from_reader(part.open()?).headers().map_err(|error| part.failure(error))? == header(schema))
    }

    fn join(&self, parts: &[Place], _: &Fields, schema: &Schema, into: &mut Draft) -> Result<(), SinkError> {
        let header = header(schema);
        let mut writer = start(into, &header).map_err(|error| into.place.failure(error))?;
        for part in parts {
            append(part.open()?, &header, &mut writer).map_err(|error| part.failure(error))?;
        }
        writer.flush().map_err(|error| into.place.failure(error))
    }

    fn scan(&self, part: &Place, _: &Fields, visit: Visit) -> Result<(), SinkError> {
        let mut reader = Reader::from_reader(part.open()?);
        let key = |name: &str| {
            [PARENT, EXTRA].into_iter().find(|key| key[1..] == *name).map_or_else(|| key_of(name), String::from)
        };
        let keys: Vec<_> =
            reader.headers().map_err(|error| part.failure(error))?.iter().map(unguarded).map(key).collect();
        let (mut row, mut record) = (StringRecord::new(), Record::default());
        while reader.read_record(&mut row).map_err(|error| part.failure(error))? {
            for (key, cell) in keys.iter().zip(&row).filter(|(_, cell)| !cell.is_empty()) {
                record.add(key, |out| {
                    if key != PARENT && reads_as_json(cell) {
                        out.push_str(cell)
                    } else {
                        push_string(unguarded(cell), out)
                    }
                });
            }
            record.finish(visit)?;
        }
        Ok(())
    }
}

/// CSV has no types, so a cell counts as a number, boolean, list or object if it is spelled as one.
fn reads_as_json(cell: &str) -> bool {
    !cell.starts_with(['"', 'n']) && scan(cell.as_bytes(), Scan::skip) == Ok(cell.as_bytes())
}
