//! One result's text, written as its rows arrive and cut exactly at the row and byte limits.

use std::collections::{HashMap, HashSet};
use std::ops::ControlFlow;

use serde::{Deserialize, Serialize};

use super::Format;
use super::spelling::{RESERVED_KEY, push_tsv, push_value};
use crate::engine::Kind;
use crate::envelope::Cut;

pub(crate) struct Page {
    format: Format,
    /// In JSON, the columns' names, each quoted and made unique.
    keys: Vec<String>,
    /// A JSON string of TSV or a list of objects, not yet closed.
    text: String,
    /// What TSV has grown by inside the string. The byte limit does not count it.
    padding: usize,
    /// The length of `text` and the padding before the current row.
    row_start: (usize, usize),
    column: usize,
    max_rows: u64,
    max_bytes: usize,
    pub rows: u64,
    pub cut: Option<Cut>,
}

impl Page {
    pub fn new<'a>(
        names: impl Iterator<Item = &'a str> + Clone,
        format: Format,
        max_rows: u64,
        max_bytes: u64,
    ) -> Self {
        let mut text = String::with_capacity(256);
        let (mut keys, mut padding) = (Vec::new(), 0);
        match format {
            Format::Tsv => {
                for (index, name) in names.enumerate() {
                    padding += push_tsv(&mut text, if index > 0 { "\\t" } else { "\"" }, Some(name));
                }
            }
            Format::Json => {
                keys = unique(names).iter().map(|name| serde_json::Value::from(name.as_str()).to_string()).collect();
                text.push('[');
            }
        }
        // JSON keeps room for its closing bracket.
        let max_bytes =
            usize::try_from(max_bytes).unwrap_or(usize::MAX).saturating_sub((format == Format::Json).into());
        Self {
            format,
            keys,
            row_start: (text.len(), padding),
            text,
            padding,
            column: 0,
            max_rows,
            max_bytes,
            rows: 0,
            cut: None,
        }
    }

    /// Another row exists. `Break` if it is one too many.
    pub fn begin_row(&mut self) -> ControlFlow<()> {
        if self.rows >= self.max_rows {
            self.cut.get_or_insert(Cut::Rows);
        }
        if self.cut.is_some() {
            return ControlFlow::Break(());
        }
        (self.row_start, self.column) = ((self.text.len(), self.padding), 0);
        self.text.push_str(match self.format {
            Format::Tsv => "",
            Format::Json if self.rows == 0 => "{",
            Format::Json => ",{",
        });
        ControlFlow::Continue(())
    }

    /// `None` is NULL.
    pub fn cell(&mut self, value: Option<(Kind, &str)>) -> ControlFlow<()> {
        if value.is_some_and(|(_, text)| text.len() > self.max_bytes) {
            return self.overflow(Cut::Cell);
        }
        let first = self.column == 0;
        match self.format {
            Format::Tsv => {
                self.padding +=
                    push_tsv(&mut self.text, if first { "\\n" } else { "\\t" }, value.map(|(_, text)| text));
            }
            Format::Json => {
                let key = self.keys.get(self.column).map_or("\"\"", String::as_str);
                self.text.extend([if first { "" } else { "," }, key, ":"]);
                match value {
                    Some((kind, text)) => push_value(&mut self.text, kind, text),
                    None => self.text.push_str("null"),
                }
            }
        }
        self.column += 1;
        if self.bytes() > self.max_bytes { self.overflow(Cut::Bytes) } else { ControlFlow::Continue(()) }
    }

    pub fn end_row(&mut self) -> ControlFlow<()> {
        if self.format == Format::Json {
            self.text.push('}');
        }
        if self.bytes() > self.max_bytes {
            return self.overflow(Cut::Bytes);
        }
        self.rows += 1;
        ControlFlow::Continue(())
    }

    /// Takes back the row that was begun, because it does not fit.
    pub fn overflow(&mut self, cut: Cut) -> ControlFlow<()> {
        self.text.truncate(self.row_start.0);
        self.padding = self.row_start.1;
        self.cut = Some(cut);
        ControlFlow::Break(())
    }

    /// Such a page would get the caller nowhere.
    pub fn fits_no_row(&self) -> bool {
        self.rows == 0 && matches!(self.cut, Some(Cut::Bytes | Cut::Cell))
    }

    fn bytes(&self) -> usize {
        self.text.len() - self.padding
    }

    pub fn finish(mut self) -> Data {
        let is_list = self.format == Format::Json;
        let bytes = self.bytes() as u64 + u64::from(is_list);
        self.text.push(if is_list { ']' } else { '"' });
        Data { format: self.format, keys: self.keys, json: self.text, bytes, rows: self.rows, cut: self.cut }
    }
}

/// A finished page.
#[derive(Serialize, Deserialize)]
pub(crate) struct Data {
    format: Format,
    keys: Vec<String>,
    /// The value of `data`: a string of TSV, or a list.
    pub json: String,
    /// The size of the TSV, or of the list.
    pub bytes: u64,
    pub rows: u64,
    pub cut: Option<Cut>,
}

impl Data {
    pub fn has_next_page(&self) -> bool {
        self.cut.is_some_and(|cut| cut != Cut::Input)
    }

    /// Row objects cannot show the order of columns, or those of an empty result.
    pub fn push_columns(&self, out: &mut String) {
        if self.format == Format::Json {
            out.extend([",\"columns\":[", &self.keys.join(","), "]"]);
        }
    }
}

/// A repeated name gets the first suffix that no column has.
fn unique<'a>(names: impl Iterator<Item = &'a str> + Clone) -> Vec<String> {
    let mut taken: HashSet<String> = names.clone().map(str::to_owned).collect();
    let mut suffixes = HashMap::from([(RESERVED_KEY, 1)]);
    let rename = |name: &'a str| {
        let suffix = suffixes.entry(name).or_insert(0);
        loop {
            *suffix += 1;
            if *suffix == 1 {
                return name.to_owned();
            }
            let candidate = format!("{name}_{suffix}");
            if taken.insert(candidate.clone()) {
                return candidate;
            }
        }
    };
    names.map(rename).collect()
}

#[cfg(test)]
mod tests {
    use rand::rngs::StdRng;
    use rand::seq::IndexedRandom;
    use rand::{RngExt, SeedableRng};
    use serde_json::Value;

    use super::*;

    type Rows = Vec<[Option<String>; 2]>;

    fn write(rows: &Rows, format: Format, max_rows: u64, max_bytes: u64) -> Data {
        let mut page = Page::new(["a", "b"].into_iter(), format, max_rows, max_bytes);
        let _ = rows.iter().try_for_each(|row| {
            page.begin_row()?;
            row.iter().try_for_each(|cell| page.cell(cell.as_deref().map(|text| (Kind::Text, text))))?;
            page.end_row()
        });
        page.finish()
    }

    /// As a client would.
    fn read(data: &Data) -> Rows {
        let unescape = |part: &str| part.replace("\\t", "\t").replace("\\n", "\n").replace("\\r", "\r");
        let cell =
            |text: &str| (text != "\\N").then(|| text.split("\\\\").map(unescape).collect::<Vec<_>>().join("\\"));
        let line = |line: &str| line.split('\t').map(cell).collect::<Vec<_>>().try_into().unwrap();
        let object = |row: &Value| ["a", "b"].map(|key| row[key].as_str().map(str::to_owned));
        let value: Value = serde_json::from_str(&data.json).unwrap();
        assert_eq!(data.bytes, value.as_str().unwrap_or(&data.json).len() as u64);
        match value {
            Value::String(tsv) => tsv.split('\n').skip(1).map(line).collect(),
            list => list.as_array().unwrap().iter().map(object).collect(),
        }
    }

    #[test]
    fn a_page_holds_exactly_the_rows_that_fit() {
        let mut random = StdRng::seed_from_u64(1);
        let letters = ['\t', '\n', '\r', '\\', '"', '\0', '\u{1f}', 'N', 't', 'é', '😀'];
        for format in [Format::Tsv, Format::Json].into_iter().cycle().take(2000) {
            let (count, max_rows, max_bytes) =
                (random.random_range(0..6), random.random_range(0..6), random.random_range(3..120));
            let mut cell = |_| {
                let length = random.random_range(0..6usize).checked_sub(1)?;
                Some((0..length).map(|_| letters.choose(&mut random).unwrap()).collect::<String>())
            };
            let rows: Rows = (0..count).map(|_| std::array::from_fn(&mut cell)).collect();
            let fits = |count: &u64| write(&rows, format, *count, u64::MAX).bytes <= max_bytes;
            let fitting = (0..=max_rows.min(count)).rfind(fits).unwrap();
            let data = write(&rows, format, max_rows, max_bytes);
            assert_eq!((data.rows, data.cut.is_some()), (fitting, fitting < count));
            assert_eq!(read(&data), rows[..fitting as usize]);
        }
    }

    #[test]
    fn repeated_names_never_collide() {
        assert_eq!(unique(["a", "a", "a_2", "a"].into_iter()), ["a", "a_3", "a_2", "a_4"]);
    }
}
