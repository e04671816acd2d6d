//! Replies of many shapes, read through the public interface.

mod formats;
mod paging;
mod properties;
mod records;
mod scanning;
mod values;

use everypage_contract::Reply;
use everypage_page::{Choice, Learned, Page, Path, PointerKind, Reader, Reading};

fn reply_at(url: &str, headers: &[(&'static str, &str)], body: impl AsRef<[u8]>) -> Reply {
    Reply {
        status: 200,
        headers: headers.iter().map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap())).collect(),
        body: body.as_ref().to_vec().into(),
        url: url.parse().unwrap(),
    }
}

fn reply_with(headers: &[(&'static str, &str)], body: impl AsRef<[u8]>) -> Reply {
    reply_at("https://api.test/v1/things", headers, body)
}

fn reply(body: impl AsRef<[u8]>) -> Reply {
    reply_with(&[], body)
}

fn path(text: &str) -> Path {
    text.parse().unwrap()
}

fn reader(reading: Reading) -> Reader {
    Reader::new(reading, Learned::default())
}

fn guessing(pointer: PointerKind) -> Reader {
    reader(Reading { pointer, ..Reading::default() })
}

fn records_at(text: &str) -> Reader {
    reader(Reading { records: Choice::Stated(path(text)), ..Reading::default() })
}

fn lines(page: &Page) -> Vec<&str> {
    page.rows.iter().map(|row| std::str::from_utf8(&page.text[row.at.clone()]).unwrap()).collect()
}

/// Puts two records where the text has `ROWS`.
fn with_rows(shape: &str) -> String {
    shape.replace("ROWS", r#"[{"id":1},{"id":2}]"#)
}
