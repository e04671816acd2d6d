//! A checked walk over JSON text that hands out slices of it and decodes nothing.
//!
//! Every byte of a reply comes through here. The quickest library took over half as long again to slice a page, and
//! refused half a surrogate pair, which JSON allows and a server that cuts a string short will send. The text is taken
//! to be valid UTF-8.

use wide::u8x16;

use crate::MAX_DEPTH;

/// Python refuses to read a longer whole number, since that takes quadratic time.
const LONGEST_NUMBER: usize = 4300;

/// Why a scan stopped. A position at the end of the text means that it is cut off.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Flaw {
    #[error("is not valid JSON: byte {0} is out of place")]
    At(usize),
    #[error("is not valid JSON: a string has a bad escape at byte {0}")]
    Escape(usize),
    #[error("is not valid JSON: a string has a control character at byte {0}")]
    Control(usize),
    #[error("nests deeper than the limit of {MAX_DEPTH} levels")]
    TooDeep,
    #[error("holds a number that passes the limit of {LONGEST_NUMBER} digits")]
    TooLongNumber,
}

/// Stands at the first byte of a value.
pub struct Scan<'a> {
    json: &'a [u8],
    at: usize,
    depth: usize,
}

/// Has `consume` take the one value that the text must be.
pub fn scan<'a, T>(json: &'a [u8], consume: impl FnOnce(&mut Scan<'a>) -> Result<T, Flaw>) -> Result<T, Flaw> {
    let mut scan = Scan { json, at: after_space(json, 0), depth: 0 };
    let value = consume(&mut scan)?;
    match after_space(json, scan.at) {
        end if end == json.len() => Ok(value),
        stray => Err(Flaw::At(stray)),
    }
}

/// Has `consume` take each value of JSON Lines.
pub fn scan_lines<'a>(json: &'a [u8], mut consume: impl FnMut(&mut Scan<'a>) -> Result<(), Flaw>) -> Result<(), Flaw> {
    let mut scan = Scan { json, at: after_space(json, 0), depth: 0 };
    while scan.at < json.len() {
        consume(&mut scan)?;
        scan.at = after_space(json, scan.at);
    }
    Ok(())
}

impl<'a> Scan<'a> {
    /// The first byte of the value at hand.
    #[inline]
    pub fn peek(&self) -> u8 {
        byte(self.json, self.at)
    }

    #[inline]
    pub fn position(&self) -> usize {
        self.at
    }

    #[inline]
    pub fn since(&self, start: usize) -> &'a [u8] {
        &self.json[start..self.at]
    }

    /// Passes over the value at hand and returns its text.
    #[inline(always)]
    pub fn skip(&mut self) -> Result<&'a [u8], Flaw> {
        let (json, start) = (self.json, self.at);
        self.at = match self.peek() {
            b'"' => after_string(json, start + 1)?,
            b'{' | b'[' => self.after_children()?,
            b't' => after_word(json, start, b"true")?,
            b'f' => after_word(json, start, b"false")?,
            b'n' => after_word(json, start, b"null")?,
            _ => after_number(json, start)?,
        };
        Ok(self.since(start))
    }

    fn after_children(&mut self) -> Result<usize, Flaw> {
        self.each_child(|scan, _| scan.skip().map(drop)).map(|()| self.at)
    }

    /// Has `visit` consume each member or item of the value at hand, given its name as spelled between the quotes.
    /// An item's name is empty.
    #[inline(always)]
    pub fn each_child(&mut self, mut visit: impl FnMut(&mut Self, &'a [u8]) -> Result<(), Flaw>) -> Result<(), Flaw> {
        let close = match self.peek() {
            b'{' => b'}',
            b'[' => b']',
            _ => return self.skip_scalar(),
        };
        self.depth += 1;
        if self.depth > MAX_DEPTH {
            return Err(Flaw::TooDeep);
        }
        let json = self.json;
        let mut at = after_space(json, self.at + 1);
        if byte(json, at) != close {
            loop {
                let mut name = &json[..0];
                if close == b'}' {
                    let start = after_byte(json, at, b'"')?;
                    let end = after_string(json, start)?;
                    name = &json[start..end - 1];
                    at = after_space(json, after_byte(json, after_space(json, end), b':')?);
                }
                self.at = at;
                visit(self, name)?;
                at = after_space(json, self.at);
                match byte(json, at) {
                    b',' => at = after_space(json, at + 1),
                    other if other == close => break,
                    _ => return Err(Flaw::At(at)),
                }
            }
        }
        (self.at, self.depth) = (at + 1, self.depth - 1);
        Ok(())
    }

    #[cold]
    fn skip_scalar(&mut self) -> Result<(), Flaw> {
        self.skip().map(drop)
    }
}

/// Past the end it is NUL, which has no place anywhere.
#[inline(always)]
fn byte(json: &[u8], at: usize) -> u8 {
    json.get(at).copied().unwrap_or(0)
}

#[inline(always)]
fn after_space(json: &[u8], mut at: usize) -> usize {
    // The first test alone settles it in compact text.
    while byte(json, at) <= b' ' && matches!(byte(json, at), b' ' | b'\n' | b'\r' | b'\t') {
        at += 1;
    }
    at
}

#[inline(always)]
fn after_byte(json: &[u8], at: usize, wanted: u8) -> Result<usize, Flaw> {
    if byte(json, at) == wanted { Ok(at + 1) } else { Err(Flaw::At(at)) }
}

#[inline(always)]
fn after_word(json: &[u8], at: usize, word: &[u8]) -> Result<usize, Flaw> {
    word.iter().try_fold(at, |at, letter| after_byte(json, at, *letter))
}

/// From just inside the opening quote.
#[inline(always)]
fn after_string(json: &[u8], mut at: usize) -> Result<usize, Flaw> {
    loop {
        at = after_plain_text(json, at);
        at += match byte(json, at) {
            b'"' => return Ok(at + 1),
            b'\\' => escape_length(json, at)?,
            _ => return Err(Flaw::Control(at)),
        };
    }
}

/// The next quote, backslash or control character.
#[inline(always)]
fn after_plain_text(json: &[u8], mut at: usize) -> usize {
    while let Some(block) = json.get(at..).and_then(<[u8]>::first_chunk) {
        let block = u8x16::from_array(*block);
        let is = |byte| block.simd_eq(u8x16::splat(byte));
        match (is(b'"') | is(b'\\') | block.min(u8x16::splat(0x1f)).simd_eq(block)).to_bitmask() {
            0 => at += 16,
            found => return at + found.trailing_zeros() as usize,
        }
    }
    while !matches!(byte(json, at), b'"' | b'\\' | ..=0x1f) {
        at += 1;
    }
    at
}

fn escape_length(json: &[u8], backslash: usize) -> Result<usize, Flaw> {
    match byte(json, backslash + 1) {
        b'"' | b'\\' | b'/' | b'b' | b'f' | b'n' | b'r' | b't' => Ok(2),
        b'u' => match (backslash + 2..backslash + 6).find(|&at| !byte(json, at).is_ascii_hexdigit()) {
            Some(at) => Err(Flaw::Escape(at)),
            None => Ok(6),
        },
        _ => Err(Flaw::Escape(backslash + 1)),
    }
}

#[inline(always)]
fn after_number(json: &[u8], start: usize) -> Result<usize, Flaw> {
    let whole = start + usize::from(byte(json, start) == b'-');
    let mut at = if byte(json, whole) == b'0' { whole + 1 } else { after_digits(json, whole)? };
    if at - whole > LONGEST_NUMBER {
        return Err(Flaw::TooLongNumber);
    }
    if byte(json, at) == b'.' {
        at = after_digits(json, at + 1)?;
    }
    if matches!(byte(json, at), b'e' | b'E') {
        at = after_digits(json, at + 1 + usize::from(matches!(byte(json, at + 1), b'+' | b'-')))?;
    }
    Ok(at)
}

#[inline(always)]
fn after_digits(json: &[u8], start: usize) -> Result<usize, Flaw> {
    let mut at = start;
    while byte(json, at).is_ascii_digit() {
        at += 1;
    }
    if at > start { Ok(at) } else { Err(Flaw::At(at)) }
}

/// Where `part`, a slice of `whole`, begins.
#[inline]
pub fn offset_in(whole: &[u8], part: &[u8]) -> usize {
    part.as_ptr().addr() - whole.as_ptr().addr()
}
