//! A resolved expression: its SQL, and all that the policy needs to know of it.

use std::rc::Rc;
use std::sync::Arc;

use rowveil_crds::policy::Generalization;

use crate::parse::Literal;
use crate::plan::Nulls;
use crate::print::{ColumnRef, Input, Tokenized};
use crate::schema::Kind;
use crate::text::Sql;

/// A table's number in the query, and a column's position in it.
pub(super) type SourceId = (usize, usize);

#[derive(Clone, Debug)]
pub(super) struct Value {
    /// Binds as tightly as a name does.
    pub(super) sql: Sql,
    pub(super) kind: Kind,
    pub(super) guard: Guard,
    pub(super) form: Form,
    pub(super) reach: Reach,
    pub(super) raises: Raises,
    /// The constant parts that may raise, when `raises` is [`Raises::Always`] and the whole is not constant.
    pub(super) constants: Vec<Sql>,
    /// Sorted.
    pub(super) sources: Vec<SourceId>,
    pub(super) is_short: bool,
    /// Two collations in one comparison can raise an error.
    pub(super) is_collated: bool,
    /// Whether it comes from a function that the role lists, and so may hold anything.
    pub(super) is_foreign: bool,
    pub(super) is_aggregated: bool,
    /// Set while it is still just a generalized column.
    pub(super) coarse: Option<(Generalization, SourceId)>,
    /// The fields that may be selected from it.
    pub(super) fields: Option<Arc<[String]>>,
}

/// What a value may be used for.
#[derive(Clone, Debug)]
pub(super) enum Guard {
    Plain,
    /// The literal NULL, which may stand beside anything.
    Null,
    /// Its SQL is sealed: see [`Dialect::seal`](crate::dialect::Dialect::seal).
    Token(Tokenized),
    /// With the column's name.
    Redacted(Arc<str>),
    /// Text with tokens in it, which only the gateway can put together. It has no SQL of its own.
    Joined(Rc<Vec<Value>>, Nulls),
}

#[derive(Clone, Debug)]
pub(super) enum Form {
    Other,
    Column(ColumnRef),
    /// With its number in the query, if another of its kind may take its place.
    Literal(Literal, Option<usize>),
    /// A literal under a cast.
    Typed(Literal),
    /// `INTERVAL` with this text.
    Interval(String),
    /// A `numeric` that has no more digits than this.
    Numeric {
        digits: usize,
    },
    Variable(Input),
    /// Compares a column with constants, and is never true of NULL.
    Test(ColumnRef, Holds),
    Equates(ColumnRef, ColumnRef),
}

/// How many values of a column pass a test.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Holds {
    One,
    Few,
    Many,
}

/// Which rows a value depends on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Reach {
    Constant,
    Scan(usize),
    Wider,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Raises {
    Never,
    /// If it raises an error at all, it does so on every row.
    Always,
    Sometimes,
}

impl Value {
    pub(super) fn constant(sql: Sql, kind: Kind) -> Self {
        Self {
            sql,
            kind,
            guard: Guard::Plain,
            form: Form::Other,
            reach: Reach::Constant,
            raises: Raises::Never,
            constants: Vec::new(),
            sources: Vec::new(),
            is_short: kind.is_short(),
            is_collated: false,
            is_foreign: false,
            is_aggregated: false,
            coarse: None,
            fields: None,
        }
    }

    /// A plain value computed from `inputs`, by an operation that never raises an error if `is_total`.
    pub(super) fn computed<'v>(
        sql: Sql,
        kind: Kind,
        is_total: bool,
        inputs: impl IntoIterator<Item = &'v Self>,
    ) -> Self {
        let mut value = Self::constant(sql, kind);
        for input in inputs {
            value.absorb(input);
        }
        value.settle(is_total);
        value
    }

    pub(super) fn absorb(&mut self, input: &Self) {
        self.reach = match (self.reach, input.reach) {
            (Reach::Constant, reach) | (reach, Reach::Constant) => reach,
            (own, other) if own == other => own,
            _ => Reach::Wider,
        };
        self.raises = self.raises.max(input.raises);
        if self.raises == Raises::Always {
            self.constants.extend(input.raising_constants().cloned());
        }
        for source in &input.sources {
            if let Err(at) = self.sources.binary_search(source) {
                self.sources.insert(at, *source);
            }
        }
        self.is_collated |= input.is_collated;
        self.is_foreign |= input.is_foreign;
        self.is_aggregated |= input.is_aggregated;
    }

    /// Accounts for the operation itself, once its inputs are absorbed.
    pub(super) fn settle(&mut self, is_total: bool) {
        if self.reach == Reach::Constant {
            self.constants.clear();
        }
        if !is_total {
            self.raises = if self.reach == Reach::Constant { Raises::Always } else { Raises::Sometimes };
        }
    }

    pub(super) fn raising_constants(&self) -> impl Iterator<Item = &Sql> {
        let whole = (self.reach == Reach::Constant && self.raises == Raises::Always).then_some(&self.sql);
        whole.into_iter().chain(&self.constants)
    }

    /// No longer a function of one row alone, as an aggregate, a subquery or `random()` is not.
    pub(super) fn widened(mut self) -> Self {
        self.reach = Reach::Wider;
        self.form = Form::Other;
        if self.raises == Raises::Always {
            self.raises = Raises::Sometimes;
        }
        self
    }

    /// The same value as a query further out sees it, under the name `sql`.
    pub(super) fn renamed(&self, sql: Sql) -> Self {
        Self {
            sql,
            kind: self.kind,
            guard: self.guard.clone(),
            form: Form::Other,
            reach: Reach::Wider,
            raises: if self.raises == Raises::Never { Raises::Never } else { Raises::Sometimes },
            constants: Vec::new(),
            sources: self.sources.clone(),
            is_short: self.is_short,
            is_collated: self.is_collated,
            is_foreign: self.is_foreign,
            is_aggregated: self.is_aggregated,
            coarse: self.coarse,
            fields: self.fields.clone(),
        }
    }

    pub(super) fn short_if(mut self, is_short: bool) -> Self {
        self.is_short |= is_short;
        self
    }

    pub(super) fn is_plain(&self) -> bool {
        matches!(self.guard, Guard::Plain | Guard::Null)
    }

    /// Whether it has no type of its own, and takes that of whatever it meets.
    pub(super) fn is_untyped(&self) -> bool {
        matches!(self.guard, Guard::Null) || matches!(self.form, Form::Literal(Literal::Text(_), _))
    }

    /// Whether the caller, or the caller's identity, supplies it directly.
    pub(super) fn is_input(&self) -> bool {
        matches!(self.form, Form::Literal(..) | Form::Typed(_) | Form::Variable(_))
    }

    pub(super) fn literal(&self) -> Option<&Literal> {
        match &self.form {
            Form::Literal(literal, _) | Form::Typed(literal) => Some(literal),
            _ => None,
        }
    }

    pub(super) fn column(&self) -> Option<ColumnRef> {
        match self.form {
            Form::Column(column) => Some(column),
            _ => None,
        }
    }
}

/// `a, b, c`
pub(super) fn list<'v>(values: impl IntoIterator<Item = &'v Value>) -> Sql {
    Sql::join(values.into_iter().map(|value| &value.sql), ", ")
}
