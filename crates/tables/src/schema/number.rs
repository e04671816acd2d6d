//! Numbers as decimal digits, so that nothing is rounded on the way to a column.

use serde::{Deserialize, Serialize};

/// A float keeps every decimal number of up to this many digits.
pub const FLOAT_DIGITS: u32 = 15;
/// The most digits that a decimal column of Parquet or Delta holds.
pub const DECIMAL_DIGITS: u32 = 38;
/// More places than this are the mark of a binary float, not of an amount.
pub const AMOUNT_PLACES: u32 = 9;

/// The number `0.DIGITS × 10^point`, where the digits have no zero at either end.
#[derive(Clone, Copy, Debug)]
pub struct Digits<'a> {
    pub negative: bool,
    /// The digits, in the two pieces that lay around the decimal point.
    pieces: [&'a str; 2],
    pub point: i64,
    /// The places after the decimal point as they were spelled, trailing zeros included.
    pub spelled_places: u32,
    spelled_whole: bool,
}

impl<'a> Digits<'a> {
    pub fn parse(text: &'a str) -> Option<Self> {
        let unsigned = text.strip_prefix(['-', '+']).unwrap_or(text);
        let (whole, rest) = split_digits(unsigned);
        let (fraction, rest) = rest.strip_prefix('.').map_or(("", rest), split_digits);
        let exponent = match rest {
            "" => 0,
            _ => i64::from(rest.strip_prefix(['e', 'E'])?.parse::<i32>().ok()?),
        };
        if whole.is_empty() && fraction.is_empty() {
            return None;
        }
        let head = whole.trim_start_matches('0');
        let tail = if head.is_empty() { fraction.trim_start_matches('0') } else { fraction };
        let point = head.len() as i64 - (fraction.len() - tail.len()) as i64 + exponent;
        let tail = tail.trim_end_matches('0');
        let head = if tail.is_empty() { head.trim_end_matches('0') } else { head };
        Some(Self {
            negative: text.starts_with('-'),
            pieces: [head, tail],
            point: if head.is_empty() && tail.is_empty() { 0 } else { point },
            spelled_places: at_least_zero(fraction.len() as i64 - exponent),
            spelled_whole: whole.len() == unsigned.len(),
        })
    }

    pub fn digits(&self) -> impl Iterator<Item = u8> {
        self.pieces[0].bytes().chain(self.pieces[1].bytes()).map(|byte| byte - b'0')
    }

    fn count(&self) -> i64 {
        (self.pieces[0].len() + self.pieces[1].len()) as i64
    }

    pub fn whole_digits(&self) -> u32 {
        at_least_zero(self.point)
    }

    pub fn places(&self) -> u32 {
        at_least_zero(self.count() - self.point)
    }

    /// The number times `10^scale`, if `decimal(precision, scale)` holds it exactly.
    pub fn scaled(&self, precision: u32, scale: u32) -> Option<i128> {
        if self.places() > scale || self.whole_digits() > precision - scale {
            return None;
        }
        let digits = self.digits().fold(0, |sum, digit| sum * 10 + i128::from(digit));
        let size = digits * 10_i128.pow((self.point + i64::from(scale) - self.count()) as u32);
        Some(if self.negative { -size } else { size })
    }

    /// Whether the float nearest to `text` prints as this same number.
    pub fn survives_as_float(&self, text: &str) -> bool {
        if self.spelled_whole {
            return self.whole_digits() <= FLOAT_DIGITS;
        }
        if self.count() <= i64::from(FLOAT_DIGITS) && self.point.abs() < 300 {
            return true;
        }
        let mut buffer = zmij::Buffer::new();
        let printed = buffer.format(text.parse().unwrap_or(f64::NAN));
        printed == text
            || Digits::parse(printed).is_some_and(|float| float.point == self.point && float.digits().eq(self.digits()))
    }
}

fn split_digits(text: &str) -> (&str, &str) {
    text.split_at(text.bytes().position(|byte| !byte.is_ascii_digit()).unwrap_or(text.len()))
}

fn at_least_zero(number: i64) -> u32 {
    number.clamp(0, i32::MAX.into()) as u32
}

/// What holds for all the numbers of one field.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Numbers {
    pub whole_digits: u32,
    pub places: u32,
    /// Each is spelled as a whole number and fits 64 bits.
    pub integers: bool,
    /// Each reads back from a 64-bit float as the same decimal number.
    pub floats: bool,
}

impl Numbers {
    pub const NONE: Self = Self { whole_digits: 0, places: 0, integers: true, floats: true };

    /// Takes in one more number. False if `text` is none.
    pub fn admit(&mut self, text: &str) -> bool {
        let Some(number) = Digits::parse(text) else { return false };
        self.whole_digits = self.whole_digits.max(number.whole_digits());
        self.places = self.places.max(number.places()).max(number.spelled_places.min(AMOUNT_PLACES));
        self.integers &= number.spelled_whole && (number.whole_digits() < 19 || text.parse::<i64>().is_ok());
        self.floats = self.floats && number.survives_as_float(text);
        true
    }

    pub fn fit(&self, precision: u32, scale: u32) -> bool {
        self.places <= scale && scale <= precision && self.whole_digits <= precision - scale
    }
}
