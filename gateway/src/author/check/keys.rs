//! Foreign keys hold one value in several columns, so the weakest treatment among them is the one that counts.

use rowveil_sql::Treatment;

use super::finding::Draft;
use crate::author::links::ColumnId;
use crate::author::project::RoleView;
use crate::author::text;

pub fn check(view: &RoleView<'_>, groups: &[Vec<ColumnId<'_>>]) -> Vec<Draft> {
    let mut drafts = Vec::new();
    for group in groups {
        let visible: Vec<_> =
            group.iter().filter_map(|id| Some((id, view.table(id.relation)?, view.treatment(*id)?))).collect();
        let tokenized = visible.iter().find(|(.., treatment)| matches!(treatment, Treatment::Tokenize { .. }));
        let Some((origin, origin_table, protection)) =
            tokenized.or_else(|| visible.iter().find(|(.., it)| !it.is_plain()))
        else {
            continue;
        };
        let (origin, how) = (format!("{}.{}", origin_table.label(), origin.name()), text::treatment(Some(protection)));
        for (id, table, treatment) in &visible {
            let name = format!("{}.{}", table.label(), id.name());
            let draft = match (protection, treatment) {
                (Treatment::Tokenize { class, .. }, Treatment::Tokenize { class: other, .. }) if class != other => {
                    let message = format!(
                        "a foreign key joins {name} (class {other}) to {origin} (class {class}), so that join is refused"
                    );
                    Draft::warning("token-classes", message).help(format!("give both class: {class}"))
                }
                (_, Treatment::Allow | Treatment::Verbatim) => {
                    let message =
                        format!("{name} is plain, and by a foreign key holds the values of {origin}, which is {how}");
                    Draft::warning("exposed-key", message).help(match protection {
                        Treatment::Tokenize { class, .. } => format!("tokenize it with class: {class}"),
                        _ => "treat both alike, or tokenize both with one class".to_owned(),
                    })
                }
                _ => continue,
            };
            drafts.push(draft.at(view.path(table.rule(), Some(id.name()))));
        }
    }
    drafts
}
