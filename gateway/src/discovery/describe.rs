//! Tables and columns in words for an agent. What is usual or absent is left out, to save tokens.

use std::collections::BTreeMap;

use rowveil_crds::policy::Generalization;
use rowveil_sql::{Catalog, Join, Table, Treatment, VisibleColumn};
use serde_json::{Map, Value, json};

use super::Detail;

pub(super) struct Describer<'a> {
    catalog: &'a Catalog,
    detail: Detail,
    /// What each treatment that has been named allows, said once for the page.
    usage: BTreeMap<String, String>,
}

impl<'a> Describer<'a> {
    pub(super) fn new(catalog: &'a Catalog, detail: Detail) -> Self {
        Self { catalog, detail, usage: BTreeMap::new() }
    }

    pub(super) fn usage(self) -> BTreeMap<String, String> {
        self.usage
    }

    pub(super) fn table(&mut self, table: &Table) -> Value {
        if self.detail == Detail::Names {
            return table.label().into();
        }
        let mut described = json!({
            "name": table.label(),
            "view": table.is_view(),
            "comment": table.comment(),
            "filtered": table.is_filtered(),
        });
        let more = if self.detail == Detail::Summary {
            let treated = |column: VisibleColumn| Some((column.column.name.clone(), self.treatment(column.treatment)?));
            json!({
                "columns": table.columns().map(|column| column.column.name.as_str()).collect::<Vec<_>>(),
                "handling": table.columns().filter_map(treated).collect::<BTreeMap<_, _>>(),
            })
        } else {
            let joins = self.catalog.joins(table);
            json!({
                "columns": table.columns().map(|column| present(self.attributes(column))).collect::<Vec<_>>(),
                "primary_key": table.primary_key(),
                "unique_keys": table.unique_keys(),
                "joins": joins.iter().map(|join| condition(table, join)).collect::<Vec<_>>(),
            })
        };
        extend(&mut described, more);
        present(described)
    }

    pub(super) fn column(&mut self, table: &Table, column: VisibleColumn) -> Value {
        let name = column.column.name.as_str();
        if self.detail == Detail::Names {
            return format!("{}.{name}", table.label()).into();
        }
        let mut described = json!({"table": table.label()});
        extend(&mut described, self.attributes(column));
        if self.detail == Detail::Full {
            let joins = self.catalog.joins(table);
            let joins = joins.iter().filter(|join| join.columns.contains(&name));
            let keys = json!({
                "primary_key": table.primary_key().contains(&name),
                "unique": table.unique_keys().contains(&vec![name]),
                "joins": joins.map(|join| condition(table, join)).collect::<Vec<_>>(),
            });
            extend(&mut described, keys);
        }
        present(described)
    }

    fn attributes(&mut self, VisibleColumn { column, treatment }: VisibleColumn) -> Value {
        let (class, lookup) = match treatment {
            Treatment::Tokenize { class, lookup } => (Some(&**class), *lookup),
            _ => (None, false),
        };
        if lookup {
            let usage = "The column also takes = and IN with a plain value that you were told, a few times a minute.";
            self.usage.entry("lookup".to_owned()).or_insert_with(|| usage.to_owned());
        }
        json!({
            "name": column.name,
            "type": column.type_name,
            "nullable": column.nullable,
            "comment": column.comment,
            "treatment": self.treatment(treatment),
            "class": class,
            "lookup": lookup,
        })
    }

    /// The word that `handling` uses in results too. A plain column has none.
    fn treatment(&mut self, treatment: &Treatment) -> Option<String> {
        let word = treatment.to_string();
        if !self.usage.contains_key(&word) {
            self.usage.insert(word.clone(), usage(treatment)?);
        }
        Some(word)
    }
}

fn usage(treatment: &Treatment) -> Option<String> {
    Some(match treatment {
        Treatment::Allow | Treatment::Verbatim => return None,
        Treatment::Tokenize { .. } => "Equal values give equal tokens. Use in SELECT, COUNT, DISTINCT, GROUP BY, \
            PARTITION BY and IS NULL; compare (=, <>, IN, joins, UNION) only with tokens or columns of its class. \
            No ORDER BY, LIKE or functions."
            .to_owned(),
        Treatment::Redact => "Personal data in the text is masked. Select it as it is, or use COUNT or IS NULL.".into(),
        Treatment::Generalize(generalization) => {
            let value = match generalization {
                Generalization::Year | Generalization::Month => format!("the first day of its {generalization}"),
                Generalization::Day => "its day".to_owned(),
                Generalization::Domain => "the part after the @".to_owned(),
                Generalization::Prefix(length) => format!("its first {length} characters"),
                Generalization::Suffix(length) => format!("its last {length} characters"),
                Generalization::Bucket(width) => format!("rounded down to a multiple of {width}"),
            };
            format!("Each value is {value}. Any SQL works, on that coarser value.")
        }
    })
}

fn condition(table: &Table, Join { columns, parent, parent_columns }: &Join) -> String {
    let equal = |(own, theirs)| format!("{}.{own} = {}.{theirs}", table.label(), parent.label());
    columns.iter().zip(parent_columns).map(equal).collect::<Vec<_>>().join(" AND ")
}

fn extend(object: &mut Value, more: Value) {
    if let (Value::Object(object), Value::Object(more)) = (object, more) {
        object.extend(more);
    }
}

/// Drops the fields that are null, false or empty.
pub(super) fn present(mut object: Value) -> Value {
    if let Value::Object(fields) = &mut object {
        fields.retain(|_, value| {
            !(matches!(value, Value::Null | Value::Bool(false))
                || value.as_array().is_some_and(Vec::is_empty)
                || value.as_object().is_some_and(Map::is_empty))
        });
    }
    object
}
