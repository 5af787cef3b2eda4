//! Fills a plan with one caller's values.

mod exact;

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;

use crate::dialect::{Dialect, Engine};
use crate::parse::Literal;
use crate::print::{Input, Piece, Slot, Template};
use crate::refusal::{Refusal, Result, excerpt};
use crate::text::Sql;

pub(crate) use exact::Date;

/// The caller's attributes. A list claim gives several values.
pub type Attributes = BTreeMap<String, Vec<String>>;

/// The caller's token scope.
pub trait Tokens {
    /// The canonical text behind `token`, if it is a true token of `class` in this scope.
    fn decode(&self, class: &str, token: &str) -> Option<String>;
    /// Secret, and the same on every replica. The database orders tokenized values by a hash salted with it.
    fn salt(&self) -> &str;
}

/// The value of a declared operation's parameter.
#[derive(Clone, Debug, PartialEq)]
pub enum Argument {
    Null,
    One(Scalar),
    List(Vec<Scalar>),
}

#[derive(Clone, Debug, PartialEq)]
pub enum Scalar {
    Boolean(bool),
    /// As JSON spells it.
    Number(String),
    Text(String),
}

pub struct Bindings<'a> {
    pub attributes: &'a Attributes,
    pub tokens: &'a dyn Tokens,
    /// By parameter name; a missing one is NULL. Those with `fromCaller` come from `attributes` instead.
    pub arguments: &'a BTreeMap<String, Argument>,
    /// The most rows to fetch. Ask for one more than you will show, to learn whether there are more.
    pub limit: u64,
    /// Rows to skip, on top of the query's own `OFFSET`.
    pub offset: u64,
    /// The database withholds a longer row, and flags it.
    pub max_row_bytes: u64,
}

/// SQL that has been governed. Only this crate can make one.
#[derive(Clone, Debug)]
pub struct Statement {
    engine: Engine,
    text: String,
    values: Vec<Bound>,
    /// Where in `text` each use of a value goes.
    uses: Vec<(usize, usize)>,
    lookups: u32,
    names_the_time: bool,
}

/// A statement as PostgreSQL's `PREPARE name AS <text>` and `EXECUTE name<arguments>` take it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Prepared {
    pub text: String,
    /// `(1, 'a')`, or empty.
    pub arguments: String,
}

#[derive(Clone, Debug)]
struct Bound {
    literal: Sql,
    /// PostgreSQL's type for the literal. Quoted text has none: it takes the type of what it meets.
    type_name: Option<&'static str>,
}

impl Statement {
    pub fn engine(&self) -> Engine {
        self.engine
    }

    /// One statement with its values in place, and no semicolon.
    pub fn sql(&self) -> String {
        self.splice(|out, _, bound| write!(out, "{}", bound.literal))
    }

    /// The text is the same for every query of one shape, whatever its caller. `None` if it holds a literal such
    /// as `'today'`, which PostgreSQL would read only once.
    pub fn prepared(&self) -> Option<Prepared> {
        if self.names_the_time {
            return None;
        }
        let text = self.splice(|out, index, bound| match bound.type_name {
            Some(type_name) => write!(out, "${}::{type_name}", index + 1),
            None => write!(out, "${}", index + 1),
        });
        let literals = Sql::join(self.values.iter().map(|bound| &bound.literal), ", ");
        Some(Prepared { text, arguments: if self.values.is_empty() { String::new() } else { format!("({literals})") } })
    }

    /// How many plain values it looks up in, or writes to, tokenized columns.
    pub fn lookups(&self) -> u32 {
        self.lookups
    }

    fn splice(&self, write: impl Fn(&mut String, usize, &Bound) -> std::fmt::Result) -> String {
        let mut out = String::with_capacity(self.text.len() + 16 * self.uses.len());
        let mut done = 0;
        for &(at, index) in &self.uses {
            out.push_str(self.text.get(done..at).unwrap_or_default());
            if let Some(bound) = self.values.get(index) {
                let _ = write(&mut out, index, bound);
            }
            done = at;
        }
        out.push_str(self.text.get(done..).unwrap_or_default());
        out
    }
}

pub(crate) struct Binder<'a> {
    engine: Engine,
    literals: &'a [Literal],
    bindings: &'a Bindings<'a>,
    looked_up: BTreeSet<(&'a str, String)>,
}

impl<'a> Binder<'a> {
    pub(crate) fn new(engine: Engine, literals: &'a [Literal], bindings: &'a Bindings<'a>) -> Self {
        Self { engine, literals, bindings, looked_up: BTreeSet::new() }
    }

    pub(crate) fn bind(&mut self, template: &'a Template) -> Result<Statement> {
        let mut text = String::with_capacity(template.len + 32);
        let (mut values, mut uses) = (Vec::new(), Vec::new());
        let mut ranges = vec![None; template.slots.len()];
        let Bindings { limit, offset, max_row_bytes, .. } = *self.bindings;
        // No engine takes a larger LIMIT or OFFSET.
        let number = |text: &mut String, number: u64| text.push_str(&number.min(i64::MAX as u64 / 2).to_string());
        for piece in &template.pieces {
            match piece {
                Piece::Text(part) => text.push_str(part),
                Piece::Limit { own: Some(own) } => number(&mut text, own.saturating_sub(offset).min(limit)),
                Piece::Limit { own: None } => number(&mut text, limit),
                Piece::Offset { own } => number(&mut text, own.saturating_add(offset)),
                Piece::MaxRowBytes => number(&mut text, max_row_bytes),
                Piece::Slot(index) => {
                    let (Some(slot), Some(range)) = (template.slots.get(*index), ranges.get_mut(*index)) else {
                        continue;
                    };
                    if range.is_none() {
                        let start = values.len();
                        values.extend(self.fill(slot)?);
                        *range = Some(start..values.len());
                    }
                    let range = range.clone().unwrap_or_default();
                    if range.is_empty() {
                        text.push_str("NULL");
                    }
                    for (position, value) in range.enumerate() {
                        text.push_str(if position > 0 { ", " } else { "" });
                        uses.push((text.len(), value));
                    }
                }
            }
        }
        let lookups = u32::try_from(self.looked_up.len()).unwrap_or(u32::MAX);
        Ok(Statement { engine: self.engine, text, values, uses, lookups, names_the_time: template.names_the_time })
    }

    /// The literals for `slot`. None at all stands for NULL, which matches nothing.
    fn fill(&mut self, slot: &'a Slot) -> Result<Vec<Bound>> {
        let bindings = self.bindings;
        let scalars: Cow<'_, [Scalar]> = match &slot.input {
            Input::Salt => vec![Scalar::Text(bindings.tokens.salt().to_owned())].into(),
            Input::Fixed(literal) => vec![literal.into()].into(),
            Input::Literal(index) => self.literals.get(*index).into_iter().map(Scalar::from).collect(),
            Input::Attribute(name) => {
                bindings.attributes.get(name).into_iter().flatten().cloned().map(Scalar::Text).collect()
            }
            Input::Parameter(name) => match bindings.arguments.get(name) {
                Some(Argument::One(scalar)) => std::slice::from_ref(scalar).into(),
                Some(Argument::List(scalars)) => scalars.into(),
                Some(Argument::Null) | None => Cow::default(),
            },
        };
        match (&slot.input, &slot.written_to, scalars.len()) {
            (Input::Attribute(name), Some(_), 0 | 2..) => {
                return Err(Refusal::not_permitted(format!("Your identity does not give one value for {name}.")));
            }
            (Input::Parameter(name), _, 2..) if !slot.takes_list => {
                return Err(Refusal::invalid(format!("The operation uses {name} where only one value can stand.")));
            }
            (_, _, 2..) if !slot.takes_list => return Ok(Vec::new()),
            _ => {}
        }
        let dialect = self.engine.dialect();
        let mut filled = Vec::with_capacity(scalars.len());
        for scalar in scalars.iter() {
            let plain = self.unlock(slot, scalar)?;
            let text = plain.as_deref().unwrap_or_else(|| scalar.text());
            let bound = match slot.kind {
                Some(kind) => exact::literal(dialect, kind, text),
                None => Some(as_written(dialect, scalar)?),
            };
            match (bound, &slot.written_to) {
                (Some(bound), _) => filled.push(bound),
                (None, Some(column)) => {
                    return Err(Refusal::invalid(format!("The value for {column} does not fit its type.")));
                }
                // Keeps `NOT IN` from matching what this value was meant to exclude.
                (None, None) => filled.push(Bound { literal: sql!("NULL"), type_name: None }),
            }
        }
        Ok(filled)
    }

    /// Turns a token back, or charges for a plain value that meets a tokenized column.
    fn unlock(&mut self, slot: &'a Slot, scalar: &Scalar) -> Result<Option<String>> {
        let Some(column) = &slot.tokenized else { return Ok(None) };
        let text = scalar.text();
        if matches!(slot.input, Input::Attribute(_)) {
            return Ok(None);
        }
        if is_token(text) {
            return self.bindings.tokens.decode(&column.class, text).map(Some).ok_or_else(|| {
                Refusal::invalid(format!(
                    "{:?} is not one of your tokens for {}. Copy a tok_{}_… token exactly from an earlier result.",
                    excerpt(text),
                    column.name,
                    column.class
                ))
            });
        }
        if !column.lookup && slot.written_to.is_none() {
            return Err(column.refuse_plain_value());
        }
        self.looked_up.insert((&column.class, text.to_owned()));
        Ok(None)
    }
}

pub(crate) fn is_token(text: &str) -> bool {
    text.starts_with("tok_")
}

fn as_written(dialect: &dyn Dialect, scalar: &Scalar) -> Result<Bound> {
    match scalar {
        Scalar::Boolean(value) => Ok(exact::boolean(*value)),
        Scalar::Number(text) => {
            exact::number(text).ok_or_else(|| Refusal::invalid(format!("{:?} is not a number.", excerpt(text))))
        }
        Scalar::Text(text) => Ok(Bound { literal: dialect.string(text)?, type_name: None }),
    }
}

impl Scalar {
    fn text(&self) -> &str {
        match self {
            Self::Boolean(true) => "true",
            Self::Boolean(false) => "false",
            Self::Number(text) | Self::Text(text) => text,
        }
    }
}

impl From<&Literal> for Scalar {
    fn from(literal: &Literal) -> Self {
        match literal {
            Literal::Number(text) => Self::Number(text.clone()),
            Literal::Text(text) => Self::Text(text.clone()),
        }
    }
}
