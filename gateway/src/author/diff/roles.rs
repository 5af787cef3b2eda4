//! Who holds each role, and what it may do besides reading tables.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use rowveil_crds::policy::{Role, Subject};
use rowveil_crds::tool::Operation;
use rowveil_sql::Schema;

use super::change::{Change, Effect, Section};
use super::{Pair, Side, tables};
use crate::author::project::rules;
use crate::author::{sketch, text};

pub fn compare(connection: &str, sides: &Pair<Side<'_>>, schema: &Arc<Schema>, live: Option<&Schema>) -> Vec<Section> {
    let mut seen = BTreeSet::new();
    let names = sides.iter().rev().flatten().flat_map(|side| &side.policy.spec.roles).map(|role| &role.name);
    let section = |name: &String| {
        let versions =
            sides.each_ref().map(|side| side.as_ref().and_then(|side| Some((side, side.policy.role(name)?))));
        let latest = versions.iter().flatten().next_back();
        let holders =
            latest.iter().flat_map(|(side, role)| role.subjects.iter().map(|it| text::subject(it, side.namespace)));
        let changes = match versions {
            [_, None] => vec![Effect::Narrows.change("loses everything: the role is no longer served", [])],
            [old, Some(new)] => {
                let views =
                    versions.map(|version| version.map(|(side, role)| sketch::view(schema, &side.policy, role)));
                let nobody = Role::default();
                let old = old.unwrap_or((new.0, &nobody));
                let mut changes = subjects(old, new);
                changes.extend(precedence(old, new));
                changes.extend(abilities(old.1, new.1));
                changes.extend(token_scope(old, new));
                changes.extend(operations(old, new));
                changes.extend(tables::compare(schema, &views, live));
                changes
            }
        };
        Section { connection: connection.to_owned(), role: Some(name.clone()), holders: holders.collect(), changes }
    };
    names.filter(|name| seen.insert(*name)).map(section).collect()
}

type Version<'a> = (&'a Side<'a>, &'a Role);

/// A caller gets the attributes of the first subject that matches, so each subject's callers are followed through both.
fn subjects<'a>(old: Version<'a>, new: Version<'a>) -> Vec<Change> {
    let mut used: BTreeSet<_> = rules(&new.0.policy, new.1)
        .iter()
        .filter_map(|(_, rule)| rule.rows.as_deref())
        .flat_map(text::attributes)
        .collect();
    let parameters = granted(new).into_values().flatten().flat_map(|operation| &operation.parameters);
    used.extend(parameters.filter_map(|parameter| parameter.from_caller.clone()));
    let (mut changes, mut seen) = (Vec::new(), BTreeSet::new());
    for (side, callers) in
        [new, old].into_iter().flat_map(|(side, role)| role.subjects.iter().map(move |it| (side, it)))
    {
        let first = |(other, role): Version<'a>| {
            role.subjects.iter().find(|it| admits((it, other.namespace), (callers, side.namespace)))
        };
        let who = text::subject(callers, side.namespace);
        let found = match (first(old), first(new)) {
            (None, Some(after)) => vec![match attributes(after).into_values().collect::<Vec<_>>().join(", ") {
                all if all.is_empty() => Effect::Widens.change("is given to {}", [&who]),
                all => Effect::Widens.change("is given to {}, with {}", [&who, &all]),
            }],
            (Some(before), Some(after)) => attribute_changes(&who, before, after, &used),
            (_, None) => vec![Effect::Narrows.change("is taken from {}", [&who])],
        };
        changes.extend(found.into_iter().filter(|change| seen.insert(format!("{change:?}"))));
    }
    changes
}

/// A caller that holds several roles gets the first by default, so their order counts.
fn precedence(old: Version<'_>, new: Version<'_>) -> Vec<Change> {
    let place = |side: &Side<'_>, role: &Role| side.policy.spec.roles.iter().position(|it| it.name == role.name);
    let overtaken = new.0.policy.spec.roles.iter().filter(|other| {
        let was_ahead = place(old.0, other).zip(place(old.0, new.1)).is_some_and(|(theirs, own)| theirs < own);
        was_ahead && place(new.0, new.1) < place(new.0, other)
    });
    let namespace = new.0.namespace;
    // One token may have the claims of both.
    let overlap = |one: &Subject, other: &Subject| match one.oidc.as_ref().zip(other.oidc.as_ref()) {
        Some((one, other)) => one.issuer == other.issuer,
        None => admits((one, namespace), (other, namespace)),
    };
    let mut changes = Vec::new();
    for other in overtaken {
        for subject in new.1.subjects.iter().filter(|own| other.subjects.iter().any(|theirs| overlap(own, theirs))) {
            let who = text::subject(subject, namespace);
            changes.push(Effect::Widens.change("comes before the role {} as the default for {}", [&other.name, &who]));
        }
    }
    changes
}

fn attribute_changes(who: &str, before: &Subject, after: &Subject, used: &BTreeSet<String>) -> Vec<Change> {
    let (before, after) = (attributes(before), attributes(after));
    let names: BTreeSet<_> = before.keys().chain(after.keys()).filter(|it| before.get(*it) != after.get(*it)).collect();
    let change = |name: &&String| {
        let effect = if used.contains(*name) { Effect::widens_if(after.contains_key(name)) } else { Effect::Neutral };
        let unset = format!("no {name}");
        let [was, is] = [&before, &after].map(|attributes| attributes.get(name).unwrap_or(&unset).as_str());
        effect.change("{} acts with {} in place of {}", [who, is, was])
    };
    names.into_iter().map(change).collect()
}

fn attributes(subject: &Subject) -> BTreeMap<&String, String> {
    let fixed = subject.attributes.iter().map(|(name, value)| (name, format!("{name}={value}")));
    let claimed =
        subject.attributes_from_claims.iter().map(|(name, claim)| (name, format!("{name} from the claim {claim}")));
    fixed.chain(claimed).collect()
}

/// Whether `subject` matches every one of `callers`. Each comes with its policy's namespace.
fn admits((subject, namespace): (&Subject, &str), (callers, their_namespace): (&Subject, &str)) -> bool {
    let accounts = subject.service_account.as_ref().zip(callers.service_account.as_ref());
    let keys = subject.api_key.as_ref().zip(callers.api_key.as_ref());
    accounts.is_some_and(|(one, other)| {
        one.name == other.name
            && one.namespace.as_deref().unwrap_or(namespace) == other.namespace.as_deref().unwrap_or(their_namespace)
    }) || keys.is_some_and(|(one, other)| one.sha256.eq_ignore_ascii_case(&other.sha256))
        || subject.oidc.as_ref().zip(callers.oidc.as_ref()).is_some_and(|(one, other)| {
            (&one.issuer, &one.audience) == (&other.issuer, &other.audience)
                && one.claims.iter().all(|(claim, value)| other.claims.get(claim) == Some(value))
        })
}

fn abilities(old: &Role, new: &Role) -> Vec<Change> {
    let mut changes = Vec::new();
    if old.query != new.query {
        let effect = Effect::widens_if(new.query);
        changes.push(effect.change(format!("{} the right to send its own SQL", effect.verb()), []));
    }
    let names: BTreeSet<_> = old.functions.iter().chain(&new.functions).map(|function| &function.name).collect();
    for name in names {
        let [was, is] =
            [old, new].map(|role| role.functions.iter().filter(|it| it.name == *name).map(|it| it.trusted).max());
        let effect = Effect::widens_if(is > was);
        let what = match was.max(is) {
            _ if was == is => continue,
            Some(true) if was.is_some() && is.is_some() => "trust in the function {}, whose results are not governed",
            Some(true) => "the trusted function {}, whose results are not governed",
            _ => "the function {}",
        };
        changes.push(effect.change(format!("{} {what}", effect.verb()), [name]));
    }
    changes
}

/// Roles that share tokens can join what each of them sees.
fn token_scope(old: Version<'_>, new: Version<'_>) -> Vec<Change> {
    fn scope(role: &Role) -> &String {
        role.token_scope.as_ref().unwrap_or(&role.name)
    }
    let [before, after] = [old, new].map(|(side, role)| {
        let sharing = side.policy.spec.roles.iter().filter(|it| it.name != role.name && scope(it) == scope(role));
        sharing.map(|role| role.name.clone()).collect::<BTreeSet<_>>()
    });
    let gained =
        after.difference(&before).map(|role| Effect::Widens.change("shares its tokens with the role {}", [role]));
    let lost = before
        .difference(&after)
        .map(|role| Effect::Narrows.change("no longer shares tokens with the role {}", [role]));
    let mut changes: Vec<_> = gained.chain(lost).collect();
    // Another tool's role may have the same scope, so a new name can link more than is seen here.
    if changes.is_empty() && new.1.token_scope.is_some() && !old.1.name.is_empty() && scope(old.1) != scope(new.1) {
        changes.push(Effect::Widens.change("shares its tokens with any role that has the scope {}", [scope(new.1)]));
    }
    changes
}

/// Each operation's definition, where there is a tool to give it.
fn granted<'a>((side, role): Version<'a>) -> BTreeMap<&'a str, Option<&'a Operation>> {
    let declared = |name: &'a String| match side.tool {
        Some(tool) => Some((name.as_str(), Some(tool.operations.iter().find(|it| it.name == *name)?))),
        None => Some((name.as_str(), None)),
    };
    role.operations.iter().filter_map(declared).collect()
}

fn operations(old: Version<'_>, new: Version<'_>) -> Vec<Change> {
    let (before, after) = (granted(old), granted(new));
    let sql = |operation: &Operation| operation.sql.trim().lines().map(str::trim).collect::<Vec<_>>().join(" ");
    let lost = before.keys().filter(|name| !after.contains_key(*name));
    let mut changes: Vec<_> = lost.map(|name| Effect::Narrows.change("loses the operation {}", [name])).collect();
    for (name, new) in after {
        match (before.get(name), new) {
            (None, None) => changes.push(Effect::Widens.change("gains the operation {}", [name])),
            (None, Some(new)) => {
                let verb = if new.writes { "writes" } else { "reads" };
                changes.push(
                    Effect::Widens.change(format!("gains the operation {{}}, which {verb}: {{}}"), [name, &sql(new)]),
                );
            }
            (Some(Some(old)), Some(new)) => {
                if old.sql.trim() != new.sql.trim() || old.writes != new.writes {
                    changes.push(
                        Effect::Widens.change("runs other SQL with {}: {} becomes {}", [name, &sql(old), &sql(new)]),
                    );
                }
                if old.max_rows() != new.max_rows() {
                    let words = format!("may change {} rows with {{}}, in place of {}", new.max_rows(), old.max_rows());
                    changes.push(Effect::widens_if(new.max_rows() > old.max_rows()).change(words, [name]));
                }
                changes.extend(super::tool::parameters(old, new));
            }
            (Some(_), _) => {}
        }
    }
    changes
}
