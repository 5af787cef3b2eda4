//! The limits on tokenized, redacted and generalized columns.

use std::rc::Rc;

use rowveil_crds::policy::Generalization;

use super::Resolver;
use super::value::{Form, Guard, Raises, SourceId, Value};
use crate::bind::{Date, is_token};
use crate::catalog::VisibleColumn;
use crate::parse::Literal;
use crate::plan::Nulls;
use crate::print::{Draft, Hole, Input, Slot, Tokenized, lost};
use crate::refusal::{Refusal, Result, excerpt};
use crate::schema::Kind;
use crate::text::Sql;

const MAX_JOINED_PARTS: usize = 32;

impl Value {
    /// `action` completes "it cannot …".
    pub(super) fn require_plain(&self, action: &str) -> Result<()> {
        match &self.guard {
            Guard::Plain | Guard::Null => Ok(()),
            Guard::Token(Tokenized { name, .. }) => Err(Refusal::not_permitted(format!(
                "{name} is tokenized, so it cannot {action}. You can select it, count it, group by it, test it for NULL, \
                 and match it by = or IN with its tokens or with columns of its class."
            ))),
            Guard::Redacted(name) => Err(Refusal::not_permitted(format!(
                "{name} is redacted, so it cannot {action}. You can select it as it is, count it, and test it for NULL."
            ))),
            Guard::Joined(..) => Err(Refusal::not_permitted(format!(
                "Text joined from tokenized columns cannot {action}. Join them only in the outermost select list."
            ))),
        }
    }

    /// Requires that the engine may tell equal values apart from others, as in `GROUP BY`.
    pub(super) fn require_groupable(&self, action: &str) -> Result<()> {
        if let Guard::Token(_) = self.guard { Ok(()) } else { self.require_plain(action) }
    }

    /// Requires that it has SQL of its own, so that it can be passed on as it is.
    pub(super) fn require_single(&self, action: &str) -> Result<()> {
        if let Guard::Joined(..) = self.guard { self.require_plain(action) } else { Ok(()) }
    }
}

impl Resolver<'_> {
    pub(super) fn source_column(&self, (table, position): SourceId) -> Result<VisibleColumn<'_>> {
        self.tables.get(table).and_then(|table| table.column(position)).ok_or_else(lost)
    }

    /// The value that is one of `choices`, as in `CASE` or `UNION`, with no SQL yet. Tokens among them are unlocked in place.
    pub(super) fn one_of(&mut self, choices: &mut [&mut Value], keeps_redacted: bool) -> Result<Value> {
        let model = choices.iter().find(|choice| !choice.is_plain()).map(|model| model.renamed(Sql::default()));
        let mut guard = model.as_ref().map_or(Guard::Null, |model| model.guard.clone());
        for choice in choices.iter_mut() {
            match (&mut guard, &choice.guard, &model) {
                (_, Guard::Null, _) => {}
                (Guard::Null | Guard::Plain, Guard::Plain, _) => guard = Guard::Plain,
                (Guard::Token(all), Guard::Token(own), _) if all.class == own.class => all.lookup &= own.lookup,
                (Guard::Token(all), Guard::Token(own), _) => return Err(different_classes(all, own)),
                (Guard::Token(all), Guard::Plain, Some(model)) => {
                    // A plain value here would come back as its token.
                    if matches!(choice.form, Form::Variable(Input::Attribute(_))) || !choice.is_input() {
                        return Err(all.refuse_plain_value());
                    }
                    self.seal_input(choice, &Tokenized { lookup: false, ..all.clone() }, model).map_err(|refusal| {
                        let hint = " Let it stay NULL; CONCAT_WS(' ', a, b) joins values and skips a NULL.";
                        Refusal { message: refusal.message + hint, ..refusal }
                    })?;
                }
                (Guard::Redacted(_), Guard::Redacted(_), _) if keeps_redacted => {}
                (_, Guard::Plain, Some(model)) => model.require_plain("be combined with other values")?,
                _ => {
                    choice.require_groupable("be combined with other values")?;
                    return Err(model
                        .and_then(|model| model.require_plain("be combined with other values").err())
                        .unwrap_or_else(lost));
                }
            }
        }
        // Quoted text takes the type of a date beside it, and so does a parameter.
        let beside = choices.iter().find(|choice| !choice.is_input() && !choice.is_untyped() && choice.is_plain());
        if let Some(kind) = beside.map(|choice| choice.kind).filter(|kind| *kind != Kind::Text) {
            for choice in choices.iter_mut().filter(|choice| choice.kind == Kind::Text) {
                if let Form::Variable(input @ Input::Parameter(_)) = &choice.form {
                    let slot = Slot { meets: Some(format!("{kind:?}")), ..Slot::new(input.clone()) };
                    **choice = Value::constant(self.draft.hole(Hole::Slot(slot)), kind);
                }
            }
        }
        let typed = || choices.iter().filter(|choice| !choice.is_untyped());
        let first = typed().next().or(choices.first()).ok_or_else(lost)?;
        let kind = match first.kind {
            kind if typed().all(|choice| choice.kind == kind) => kind,
            _ if typed().all(|choice| choice.kind.is_exact_number()) => Kind::Decimal,
            _ if typed().all(|choice| choice.kind.is_number()) => Kind::Float,
            _ => Kind::Other,
        };
        // Converting to the common type can raise an error, and a choice that is not taken raises none.
        let converts = typed().any(|choice| choice.kind != kind) && kind != Kind::Decimal;
        let is_total = (!converts || self.dialect.compares_totally(Kind::Other, Kind::Other))
            && choices.iter().all(|choice| choice.raises == Raises::Never);
        let mut value = Value::computed(Sql::default(), kind, is_total, choices.iter().map(|choice| &**choice));
        let filled = || choices.iter().filter(|choice| !matches!(choice.guard, Guard::Null));
        let coarseness = |choice: &Value| choice.coarse.map(|(generalization, _)| generalization);
        value.coarse = first.coarse.filter(|_| filled().all(|choice| coarseness(choice) == coarseness(first)));
        value.fields = first.fields.clone().filter(|_| filled().all(|choice| choice.fields == first.fields));
        value.is_short = choices.iter().all(|choice| choice.is_short);
        value.guard = guard;
        Ok(value)
    }

    /// The slot for a literal or a variable that meets a tokenized column.
    pub(super) fn token_slot(&self, input: &Value, tokenized: &Tokenized, kind: Kind) -> Result<Slot> {
        let supplied = match &input.form {
            Form::Variable(variable) => variable.clone(),
            Form::Literal(literal, _) | Form::Typed(literal) if !tokenized.lookup && !is_token(literal.text()) => {
                return Err(tokenized.refuse_plain_value());
            }
            Form::Literal(_, Some(index)) => Input::Literal(*index),
            Form::Literal(literal, None) | Form::Typed(literal) => Input::Fixed(literal.clone()),
            _ => return Err(tokenized.refuse_plain_value()),
        };
        Ok(Slot { kind: Some(kind), tokenized: Some(tokenized.clone()), ..Slot::new(supplied) })
    }

    /// Makes a literal or a variable comparable with the sealed value `model`.
    pub(super) fn seal_input(&mut self, input: &mut Value, tokenized: &Tokenized, model: &Value) -> Result<()> {
        let slot = self.token_slot(input, tokenized, Kind::Text)?;
        let text = self.dialect.as_text(&self.draft.hole(Hole::Slot(slot)));
        let is_tokenized =
            |source: &&SourceId| self.source_column(**source).is_ok_and(|shown| !shown.treatment.is_plain());
        let column = self.source_column(*model.sources.iter().find(is_tokenized).ok_or_else(lost)?)?.column;
        *input = Value::constant(self.dialect.seal(&text, &Draft::salt(), column), Kind::Text).short_if(true);
        input.guard = Guard::Token(tokenized.clone());
        Ok(())
    }

    /// Concatenates `parts`, of which some are tokenized.
    pub(super) fn joined(&self, parts: Vec<Value>, nulls: Nulls) -> Result<Value> {
        let mut value = Value::computed(Sql::default(), Kind::Text, true, &parts).widened();
        let mut flat = Vec::new();
        for part in parts {
            match &part.guard {
                Guard::Joined(inner, Nulls::Propagate) if nulls == Nulls::Propagate => {
                    flat.extend(inner.iter().cloned())
                }
                Guard::Token(_) => flat.push(part),
                _ => {
                    part.require_plain("be joined to other text")?;
                    flat.push(Value {
                        sql: self.dialect.as_text(&part.sql),
                        form: Form::Other,
                        kind: Kind::Text,
                        ..part
                    });
                }
            }
        }
        if flat.len() > MAX_JOINED_PARTS {
            return Err(Refusal::too_large(format!(
                "Text with tokens in it can have at most {MAX_JOINED_PARTS} parts."
            )));
        }
        value.guard = Guard::Joined(Rc::new(flat), nulls);
        Ok(value)
    }

    /// Refuses `=` between a generalized column and a literal that it can never equal, since "no rows" would mislead.
    pub(super) fn require_coarse(&self, column: &Value, other: &Value) -> Result<()> {
        let (Some((generalization, source)), Some(literal)) = (column.coarse, other.literal()) else { return Ok(()) };
        let text = literal.text();
        let is_midnight = |time: &str| time.chars().all(|c| "0:.".contains(c));
        let date = || {
            Date::parse(text.split_once([' ', 'T']).filter(|(_, time)| is_midnight(time)).map_or(text, |(day, _)| day))
        };
        let (is_coarse, hint) = match generalization {
            Generalization::Year => {
                (date() == Some(Date { month: 1, day: 1 }), "a year's first day, such as '1990-01-01'".into())
            }
            Generalization::Month => {
                (date().is_some_and(|date| date.day == 1), "a month's first day, such as '1990-06-01'".into())
            }
            Generalization::Day => (date().is_some(), "a date with no time, such as '1990-06-15'".into()),
            Generalization::Domain => (!text.contains('@'), "the part after the @".into()),
            Generalization::Prefix(length) => {
                (text.chars().count() <= length as usize, format!("the first {length} characters"))
            }
            Generalization::Suffix(length) => {
                (text.chars().count() <= length as usize, format!("the last {length} characters"))
            }
            Generalization::Bucket(width) => (
                text.parse::<f64>().is_ok_and(|number| number % f64::from(width) == 0.0),
                format!("a multiple of {width}"),
            ),
        };
        if is_coarse {
            return Ok(());
        }
        let table = self.tables.get(source.0).ok_or_else(lost)?.label();
        let written = match literal {
            Literal::Text(_) => format!("'{}'", excerpt(text)),
            Literal::Number(_) => excerpt(text),
        };
        Err(Refusal::not_permitted(format!(
            "{table}.{} is generalized to {generalization}, so it never equals {written}. Compare it with {hint}.",
            self.source_column(source)?.column.name
        )))
    }
}

pub(super) fn different_classes(a: &Tokenized, b: &Tokenized) -> Refusal {
    Refusal::not_permitted(format!(
        "{} and {} are tokenized in different classes ({} and {}), so they cannot be compared or combined.",
        a.name, b.name, a.class, b.class
    ))
}
