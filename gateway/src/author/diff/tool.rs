//! Changes to a tool: where it leads, its limits, and the values that its operations accept.

use rowveil_crds::tool::{DatabaseToolSpec, Operation, Parameter};

use super::change::{Change, Effect};
use super::{Pair, Side};

pub fn compare(sides: &Pair<Side<'_>>) -> Vec<Change> {
    let [Some(Side { tool: Some(old), .. }), Some(Side { tool: Some(new), .. })] = sides else { return Vec::new() };
    let mut changes = Vec::new();
    let [was, is] = [old, new].map(|tool| source(tool));
    if was != is {
        changes.push(Effect::Widens.change("may reach other data: the source {} becomes {}", [&was, &is]));
    }
    for ((name, was), (_, is)) in limits(old).into_iter().zip(limits(new)).filter(|(was, is)| was != is) {
        let [before, after] = [was, is].map(|limit| limit.map_or("unlimited".to_owned(), |limit| limit.to_string()));
        let effect = Effect::widens_if(is.unwrap_or(u64::MAX) > was.unwrap_or(u64::MAX));
        // The others only say how fast a caller gets what it may have anyway.
        let bounds_guessing = name.starts_with("errors.") || name == "limits.lookupsPerMinute";
        let effect = if bounds_guessing { effect } else { Effect::Neutral };
        changes.push(effect.change(format!("{{}} goes from {before} to {after}"), [name]));
    }
    changes
}

fn source(tool: &DatabaseToolSpec) -> String {
    let replicas = tool.source.replicas.iter().flat_map(|replicas| &replicas.urls);
    let urls = [&tool.source.url].into_iter().chain(replicas).map(|url| url.0.clone());
    let secrets = tool
        .source
        .env
        .iter()
        .map(|it| format!("{} from {}/{}", it.name, it.secret_key_ref.name, it.secret_key_ref.key));
    urls.chain(secrets.collect::<std::collections::BTreeSet<_>>()).collect::<Vec<_>>().join(", ")
}

fn limits(DatabaseToolSpec { limits, errors, .. }: &DatabaseToolSpec) -> [(&'static str, Option<u64>); 7] {
    [
        ("limits.rows", Some(limits.rows.into())),
        ("limits.bytes", Some(limits.bytes.0)),
        ("limits.cost", limits.cost),
        ("limits.callsPerMinute", limits.calls_per_minute.map(u64::from)),
        ("limits.lookupsPerMinute", Some(limits.lookups_per_minute.into())),
        ("errors.refusalsPerMinute", Some(errors.refusals_per_minute.into())),
        ("errors.conflictsPerMinute", Some(errors.conflicts_per_minute.into())),
    ]
}

/// A parameter that comes or goes changes the SQL too, which is reported by itself.
pub fn parameters(old: &Operation, new: &Operation) -> Vec<Change> {
    let change = |after: &Parameter| {
        let before = old.parameters.iter().find(|parameter| parameter.name == after.name)?;
        let names = [after.name.as_str(), &new.name];
        match (accepts_all_of(before, after), accepts_all_of(after, before)) {
            (true, true) => None,
            (true, false) => Some(Effect::Narrows.change("may pass fewer values as {} to {}", names)),
            (false, _) if before.from_caller.is_some() && after.from_caller.is_none() => {
                Some(Effect::Widens.change("chooses {} for {} itself, which came from its identity", names))
            }
            (false, _) => Some(Effect::Widens.change("may pass other values as {} to {}", names)),
        }
    };
    new.parameters.iter().filter_map(change).collect()
}

fn accepts_all_of(wide: &Parameter, narrow: &Parameter) -> bool {
    let Parameter {
        name: _,
        description: _,
        default: _,
        value_type,
        from_caller,
        optional,
        list,
        max_items,
        minimum,
        maximum,
        min_length,
        max_length,
        pattern,
        choices,
    } = wide;
    let number = |bound: &Option<serde_json::Number>, unset| bound.as_ref().and_then(|it| it.as_f64()).unwrap_or(unset);
    *value_type == narrow.value_type
        && (from_caller.is_none() || *from_caller == narrow.from_caller)
        && (*optional || !narrow.optional)
        && (*list || !narrow.list)
        && (*max_items == narrow.max_items
            || max_items.zip(narrow.max_items).is_some_and(|(wide, narrow)| wide > narrow))
        && number(minimum, f64::MIN) <= number(&narrow.minimum, f64::MIN)
        && number(maximum, f64::MAX) >= number(&narrow.maximum, f64::MAX)
        && *min_length <= narrow.min_length
        && max_length.unwrap_or(u32::MAX) >= narrow.max_length.unwrap_or(u32::MAX)
        && (pattern.is_none() || *pattern == narrow.pattern)
        && (choices.is_empty() || !narrow.choices.is_empty() && narrow.choices.iter().all(|it| choices.contains(it)))
}
