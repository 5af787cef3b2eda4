//! From the database's rows to what the caller may have: tokens made, text scanned, limits kept.

use std::ops::ControlFlow;
use std::sync::Arc;

use rowveil_sql::{Disclosure, Nulls, Plan, Tokens};

use super::page::Page;
use super::{Data, Format, Item};
use crate::detector::{self, Classes};
use crate::engine::{Cause, Cell, Fault, Kind, Row};
use crate::envelope::Cut;
use crate::merge::Rows;
use crate::token::{Encoder, Tokenizer};

/// The only way from a row to a page.
pub(crate) struct Discloser<'a> {
    plan: Arc<Plan>,
    values: Values<'a>,
    page: Page,
    kept: Option<Rows>,
}

struct Values<'a> {
    tokens: Encoder<'a>,
    redacted: Classes,
}

impl<'a> Discloser<'a> {
    pub fn new(plan: &Arc<Plan>, item: &Item<'_>, format: Format, tokens: &'a Tokenizer) -> Self {
        let names = plan.outputs.iter().map(|output| output.name.as_str());
        let page = Page::new(names, format, item.max_rows, item.max_bytes);
        let kept = item.kept.as_ref().map(|_| Rows::new());
        Self {
            plan: plan.clone(),
            values: Values { tokens: tokens.encoder(), redacted: Classes::default() },
            page,
            kept,
        }
    }

    /// `Break` once the page is full.
    pub fn row(&mut self, row: &dyn Row) -> ControlFlow<()> {
        self.page.begin_row()?;
        let width = row.width();
        if self.plan.flags_oversized_rows && row.cell(width.saturating_sub(1)).is_some() {
            return self.page.overflow(Cut::Cell);
        }
        let (mut at, mut copy) = (0, Vec::new());
        for output in &self.plan.outputs {
            if at + output.disclosure.cells() > width {
                return self.page.overflow(Cut::Cell);
            }
            let cell = self.values.disclose(&output.disclosure, row, at);
            self.page.cell(cell.as_ref().map(|cell| (cell.kind, &*cell.text)))?;
            at += output.disclosure.cells();
            if self.kept.is_some() {
                copy.push(cell.map(|cell| Cell { kind: cell.kind, text: cell.text.into_owned().into() }));
            }
        }
        self.page.end_row()?;
        if let Some(kept) = &mut self.kept {
            kept.push(copy);
        }
        ControlFlow::Continue(())
    }

    /// The page, given how the query ended.
    pub fn finish(mut self, item: &mut Item<'_>, ended: Result<(), Fault>) -> Result<Data, Fault> {
        match ended {
            Err(fault) if fault.cause == Cause::TooLarge && self.page.rows > 0 => {
                self.page.cut.get_or_insert(Cut::Cell);
            }
            ended => ended?,
        }
        // A write has happened whether or not its rows can be shown.
        if self.page.fits_no_row() && item.written.is_none() {
            return Err(Fault::from(Cause::TooLarge).started());
        }
        (item.redacted, item.kept) = (self.values.redacted, self.kept);
        Ok(self.page.finish())
    }
}

impl Values<'_> {
    /// The value whose cells start at `at`.
    fn disclose<'r>(&'r mut self, disclosure: &Disclosure, row: &'r dyn Row, at: usize) -> Option<Cell<'r>> {
        match disclosure {
            Disclosure::Verbatim => row.cell(at),
            Disclosure::Scan => row.cell(at).map(|cell| match cell.kind {
                Kind::Text | Kind::Json => self.scan(cell),
                _ => cell,
            }),
            Disclosure::Redact => row.cell(at).map(|cell| match cell.kind {
                // Hex digits would carry anything past the detector.
                Kind::Binary => Cell { kind: Kind::Text, text: "[redacted:binary]".into() },
                _ => self.scan(cell),
            }),
            Disclosure::Token(token) => {
                let text = self.tokens.encode(&token.class, token.plain(&row.cell(at)?.text));
                Some(Cell { kind: Kind::Text, text: text.into() })
            }
            Disclosure::Joined { parts, nulls } => {
                let parts =
                    parts.iter().zip(at..).map(|(part, at)| Some(self.disclose(part, row, at)?.text.into_owned()));
                let mut parts = parts.collect::<Vec<_>>().into_iter();
                let text = match nulls {
                    Nulls::Propagate => parts.collect::<Option<String>>()?,
                    Nulls::Skip => parts.flatten().collect(),
                    Nulls::Separate => {
                        let separator = parts.next()??;
                        parts.flatten().collect::<Vec<_>>().join(&separator)
                    }
                };
                Some(Cell { kind: Kind::Text, text: text.into() })
            }
        }
    }

    fn scan<'r>(&mut self, cell: Cell<'r>) -> Cell<'r> {
        let (kind, found) = match cell.kind {
            Kind::Json => (Kind::Json, detector::scan_json(&cell.text)),
            _ => (Kind::Text, detector::scan(&cell.text)),
        };
        found.map_or(cell, |found| {
            self.redacted |= found.classes;
            Cell { kind, text: found.text.into() }
        })
    }
}

impl Tokens for Tokenizer {
    fn decode(&self, class: &str, token: &str) -> Option<String> {
        Self::decode(self, class, token)
    }

    fn salt(&self) -> &str {
        Self::salt(self)
    }
}
