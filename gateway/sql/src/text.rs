//! Printed SQL. It can be made only from our own constants, numbers, and names and literals that we escape.

use std::fmt::{self, Write};

/// Brackets the number of a hole. Escaping lets no NUL through, so a caller cannot forge one.
const HOLE: char = '\0';

/// Builds [`Sql`] as `format!` builds a string, from arguments that are [`Fragment`]s.
macro_rules! sql {
    ($template:literal $(, $part:expr)* $(,)?) => {
        $crate::text::Sql::from_template(format_args!($template $(, $crate::text::fragment(&$part))*))
    };
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Sql(String);

/// What is safe to print into SQL as it stands.
pub(crate) trait Fragment: fmt::Display {}

impl Fragment for Sql {}
impl Fragment for &Sql {}
impl Fragment for &'static str {}
impl Fragment for usize {}
impl Fragment for u32 {}
impl Fragment for u64 {}

pub(crate) fn fragment<T: Fragment>(part: &T) -> &T {
    part
}

/// A run of text, or the number of something that is printed later.
pub(crate) enum Segment<'a> {
    Text(&'a str),
    Hole(usize),
}

impl Sql {
    /// For [`sql!`] alone.
    pub(crate) fn from_template(arguments: fmt::Arguments<'_>) -> Self {
        Self(fmt::format(arguments))
    }

    /// `text` between two `quote`s, with each `quote` in it doubled. `escape` may respell any other character.
    pub(crate) fn quoted(quote: char, text: &str, escape: impl Fn(char) -> Option<&'static str>) -> Self {
        let mut out = String::with_capacity(text.len() + 2);
        out.push(quote);
        for c in text.chars() {
            match escape(c) {
                Some(escaped) => out.push_str(escaped),
                None if c == quote => out.extend([quote, quote]),
                // Callers refuse a NUL that the engine cannot spell; this keeps holes sound if one forgets.
                None if c == HOLE => out.push(char::REPLACEMENT_CHARACTER),
                None => out.push(c),
            }
        }
        out.push(quote);
        Self(out)
    }

    /// A decimal number such as `-12`, `.5` or `1.5e-3`.
    pub(crate) fn number(text: &str) -> Option<Self> {
        let digits = |part: &str| part.bytes().all(|byte| byte.is_ascii_digit());
        let unsigned = text.strip_prefix('-').unwrap_or(text);
        let (mantissa, exponent) = unsigned.split_once(['e', 'E']).unwrap_or((unsigned, "0"));
        let exponent = exponent.strip_prefix(['+', '-']).unwrap_or(exponent);
        let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
        let valid = [whole, fraction, exponent].into_iter().all(digits);
        (valid && whole.len() + fraction.len() > 0 && !exponent.is_empty()).then(|| Self(text.to_owned()))
    }

    /// Text that the engine itself printed as SQL, such as a type's name.
    pub(crate) fn from_catalog(text: &str) -> Self {
        Self(text.replace(HOLE, ""))
    }

    pub(crate) fn hex_digits(text: &str) -> Option<Self> {
        text.bytes().all(|byte| byte.is_ascii_hexdigit()).then(|| Self(text.to_owned()))
    }

    pub(crate) fn hole(number: usize) -> Self {
        Self(format!("{HOLE}{number}{HOLE}"))
    }

    pub(crate) fn join<T: Fragment>(parts: impl IntoIterator<Item = T>, separator: &'static str) -> Self {
        let mut out = Self::default();
        for (index, part) in parts.into_iter().enumerate() {
            if index > 0 {
                out.0.push_str(separator);
            }
            out.push(part);
        }
        out
    }

    pub(crate) fn push(&mut self, part: impl Fragment) {
        // Writing to a string cannot fail.
        let _ = write!(self.0, "{part}");
    }

    /// Turns `(a)` into `(a <operator> <operand>)` in place, so that a long chain prints in linear time.
    pub(crate) fn extend_group(&mut self, operator: &'static str, operand: &Self) {
        self.0.pop();
        self.0.extend([" ", operator, " ", &operand.0, ")"]);
    }

    pub(crate) fn len(&self) -> usize {
        self.0.len()
    }

    pub(crate) fn contains(&self, part: &Self) -> bool {
        self.0.contains(&part.0)
    }

    /// The numbers that follow each `prefix`.
    pub(crate) fn numbers_after(&self, prefix: &str) -> impl Iterator<Item = usize> {
        self.0.split(prefix).skip(1).filter_map(|rest| rest.split(|c: char| !c.is_ascii_digit()).next()?.parse().ok())
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(crate) fn segments(&self) -> impl Iterator<Item = Segment<'_>> {
        self.0.split(HOLE).enumerate().map(|(index, part)| match index % 2 {
            0 => Segment::Text(part),
            _ => Segment::Hole(part.parse().unwrap_or(usize::MAX)),
        })
    }
}

impl From<&'static str> for Sql {
    fn from(constant: &'static str) -> Self {
        Self(constant.to_owned())
    }
}

impl fmt::Display for Sql {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}
