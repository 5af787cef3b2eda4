//! Whether the database user has the rights that the tool needs, and no more. They are the wall behind the policy.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use rowveil_crds::tool::DatabaseToolSpec;
use rowveil_sql::{Relation, RelationKind, Table};

use super::finding::Draft;
use crate::author::project::{RoleView, rules};
use crate::author::text::{mentions, rule_name, some_of};
use crate::author::{database, dialect};
use crate::source::Live;

const TIMEOUT: Duration = Duration::from_secs(60);
const READ: &str = "SELECT";

pub async fn check(live: &Live, tool: &DatabaseToolSpec, views: &[RoleView<'_>]) -> Vec<Draft> {
    let queries = dialect::rights(live.schema.engine);
    let drafts = match database::rows(live, queries, TIMEOUT).await {
        _ if queries.is_empty() => Vec::new(),
        Ok(rows) => compare(live, tool, views, &rows),
        Err(cause) => {
            vec![Draft::warning("unchecked", format!("the user's rights could not be read: {cause}")).help("try again")]
        }
    };
    drafts.into_iter().map(|draft| draft.at("spec.source.url")).collect()
}

fn compare(live: &Live, tool: &DatabaseToolSpec, views: &[RoleView<'_>], rows: &[Vec<String>]) -> Vec<Draft> {
    let (schema, user) = (&live.schema, &live.schema.user);
    let filters =
        views.iter().flat_map(|view| rules(view.policy, view.role)).filter_map(|(_, rule)| rule.rows.as_deref());
    let read_by_sql: BTreeSet<_> =
        filters.chain(tool.operations.iter().map(|it| it.sql.as_str())).flat_map(mentions).collect();
    let writes: Vec<_> = tool.operations.iter().filter(|it| it.writes).map(|it| mentions(&it.sql)).collect();
    let ledger = tool.ledger.as_ref().and_then(|ledger| ledger.table.rsplit('.').next());
    let is_needed = |right: &str, relation: &Relation| match relation.name.to_lowercase() {
        name if ledger.is_some_and(|ledger| ledger.eq_ignore_ascii_case(&name)) => {
            [READ, "INSERT", "UPDATE"].contains(&right)
        }
        name if right == READ => read_by_sql.contains(&name) || views.iter().any(|view| view.table(relation).is_some()),
        name => writes.iter().any(|words| words.contains(&name) && words.contains(&right.to_lowercase())),
    };

    let (mut general, mut excess, mut readable) = (Vec::new(), BTreeMap::<_, BTreeSet<_>>::new(), BTreeSet::new());
    for row in rows {
        let [right, table_schema, table] = row.as_slice() else { continue };
        readable.extend((right == READ).then_some((table_schema.as_str(), table.as_str())));
        match schema.relation(Some(table_schema), table) {
            _ if table.is_empty() => general.push(right.as_str()),
            Some(relation) if relation.kind != RelationKind::Partition && !is_needed(right, relation) => {
                excess.entry(right.as_str()).or_default().insert(rule_name(schema, relation));
            }
            _ => {}
        }
    }
    let mut drafts = Vec::new();
    let warning = |message: String| Draft::warning("excess-rights", format!("the database user {user} {message}"));
    if !general.is_empty() {
        let draft = warning(format!("has rights that no tool needs: {}", some_of(&general)));
        drafts.push(
            draft.help("connect as a user that has SELECT on the policy's tables, and what the operations write"),
        );
    }
    // With these, the list would be every table.
    if !general.iter().any(|right| *right == "SUPERUSER" || right.ends_with("*.*")) {
        let unread = excess.remove(READ);
        drafts.extend(
            unread.map(|it| {
                warning(format!("can read what no role sees: {}", some_of(it))).help("revoke SELECT on them")
            }),
        );
        if !excess.is_empty() {
            let (rights, tables) =
                (some_of(excess.keys()), some_of(excess.values().flatten().collect::<BTreeSet<_>>()));
            drafts
                .push(warning(format!("has rights that no operation uses ({rights}) on {tables}")).help("revoke them"));
        }
    }
    let visible = views.iter().flat_map(|view| view.catalog.tables());
    let unreadable = visible.filter(|table| !readable.contains(&(table.schema(), table.name())));
    let unreadable: BTreeSet<_> = unreadable.map(Table::label).collect();
    if !unreadable.is_empty() {
        let draft =
            Draft::warning("missing-rights", format!("the database user {user} cannot read {}", some_of(unreadable)));
        drafts.push(draft.help("grant SELECT on them, or remove their rules"));
    }
    drafts
}
