//! Whether the fractions in JSON text can be read as floats with no digit lost.

use everypage_tables::Digits;

const BLOCK: usize = 4096;
/// A float keeps every number of 15 digits.
const SURE_LENGTH: usize = 16;

/// Strings are not told from numbers, so this errs towards false.
pub fn hold_all(json: &[u8]) -> bool {
    #[cfg(target_arch = "x86_64")]
    if is_x86_feature_detected!("avx2") {
        #[target_feature(enable = "avx2")]
        fn with_wider_vectors(json: &[u8]) -> bool {
            hold_at_each_mark(json)
        }
        // SAFETY: the processor has just been seen to have AVX2.
        return unsafe { with_wider_vectors(json) };
    }
    hold_at_each_mark(json)
}

#[inline(always)]
fn hold_at_each_mark(json: &[u8]) -> bool {
    let mut marks = [0; BLOCK];
    for start in (0..json.len()).step_by(BLOCK) {
        // A loop with no branch, which the compiler turns into vector instructions, finds the few places that matter.
        let (followers, text) = (&json[start + 1..json.len().min(start + 1 + BLOCK)], &json[start..]);
        let marks = &mut marks[..followers.len()];
        for (mark, (byte, next)) in marks.iter_mut().zip(text.iter().zip(followers)) {
            *mark = is_mark(*byte, *next).into();
        }
        if !memchr::memchr_iter(1, marks).all(|at| holds_number_at(json, start + at)) {
            return false;
        }
    }
    true
}

/// Each number that is not whole has a digit before a point or an exponent.
fn is_mark(byte: u8, next: u8) -> bool {
    (byte.wrapping_sub(b'0') < 10) & ((next == b'.') | (next | 0x20 == b'e'))
}

fn holds_number_at(json: &[u8], at: usize) -> bool {
    let start = json[..at].iter().rposition(|byte| !byte.is_ascii_digit() && *byte != b'-').map_or(0, |at| at + 1);
    if json[..start].last().is_some_and(|byte| !matches!(byte, b':' | b',' | b'[' | b' ' | b'\t' | b'\n')) {
        return true;
    }
    let length =
        json[start..].iter().take_while(|byte| matches!(byte, b'0'..=b'9' | b'+' | b'-' | b'.' | b'e' | b'E')).count();
    let number = &json[start..start + length];
    if length <= SURE_LENGTH && !number.iter().any(|byte| byte.eq_ignore_ascii_case(&b'e')) {
        return true;
    }
    let text = str::from_utf8(number).unwrap_or_default();
    // What is no number lies in a string.
    Digits::parse(text).map_or_else(|| text.parse::<f64>().is_err(), |digits| digits.survives_as_float(text))
}

#[test]
fn a_fraction_that_would_change_is_found_wherever_it_lies() {
    let kept = [
        "19.90",
        "-0.5",
        "0.30000000000000004",
        "1.2345678901234568e-05",
        "1.0E7",
        "123456789012345678901234567890",
        r#""3e456f 1.2.3.4.5.6.7.8.9.0""#,
    ];
    let changed = [
        "12345678901234.567",
        "-0.1234567890123456789",
        "1e400",
        "1E-400",
        "1e99999999999",
        "[1.5, 9007199254740993.0]",
    ];
    for (values, holds) in [(&kept[..], true), (&changed[..], false)] {
        for (value, padding) in
            values.iter().flat_map(|value| (0..40).chain(BLOCK - 40..BLOCK + 2).map(move |padding| (value, padding)))
        {
            for json in [format!("{}{value}\n", "\n".repeat(padding)), format!("{{\"a\":{value}{:padding$}}}\n", "")] {
                assert_eq!(hold_all(json.as_bytes()), holds, "{json}");
            }
        }
    }
}
