//! Function calls: the engine's pure built-ins, and the functions that the role lists.

use sqlparser::ast::{
    DuplicateTreatment, Expr, Function, FunctionArg, FunctionArgExpr, FunctionArgOperator, FunctionArgumentClause,
    FunctionArgumentList, FunctionArguments, JsonNullClause, NullTreatment, ObjectName, Query,
};

use super::Resolver;
use super::compare::Comparison;
use super::query::Place;
use super::value::{Raises, Value, list};
use crate::functions::Builtin;
use crate::plan::Nulls;
use crate::print::lost;
use crate::refusal::{Refusal, Result, excerpt, forbid, suggestion};
use crate::schema::{FunctionClass, Kind};
use crate::text::Sql;

/// A function that may be called.
pub(super) struct Callee {
    pub(super) sql: Sql,
    pub(super) name: String,
    pub(super) class: FunctionClass,
    pub(super) columns: Vec<String>,
    /// Whether its result must be cast to text.
    pub(super) is_spelled: bool,
    /// `None` for a function that the role lists.
    pub(super) builtin: Option<&'static Builtin>,
}

/// What is written between a call's parentheses.
#[derive(Default)]
pub(super) struct Arguments {
    pub(super) values: Vec<Value>,
    /// What goes before each value, such as `days => `.
    leads: Vec<Sql>,
    /// Whether `key : value` pairs make it special syntax.
    has_pairs: bool,
}

impl Arguments {
    pub(super) fn sql(&self) -> Sql {
        Sql::join(self.leads.iter().zip(&self.values).map(|(lead, value)| sql!("{}{}", lead, value.sql)), "")
    }

    fn push(&mut self, lead: Sql, value: Value) {
        self.leads.push(if self.values.is_empty() { lead } else { sql!(", {}", lead) });
        self.values.push(value);
    }
}

impl<'a> Resolver<'a> {
    pub(super) fn callee(&self, name: &ObjectName) -> Result<Callee> {
        let (schema, name) = self.qualified(name)?;
        self.callee_named(schema.as_deref(), name)
    }

    pub(super) fn callee_named(&self, schema: Option<&str>, name: String) -> Result<Callee> {
        let lower = if self.traits.has_row_values { name.clone() } else { name.to_ascii_lowercase() };
        let builtin = self.dialect.builtins().get(lower.as_str());
        let builtin =
            builtin.filter(|_| schema.is_none_or(|schema| schema == "pg_catalog" && self.traits.has_row_values));
        let granted = self.catalog.map_or(self.schema.functions.as_slice(), |catalog| &catalog.functions);
        let named = granted.iter().filter(|function| self.same(&function.name, &name));
        let listed = match schema {
            None => named.clone().find(|function| function.schema == "pg_catalog"),
            Some(_) => None,
        };
        let listed = listed.or_else(|| {
            self.schema.first_on_path(named, |function| &function.schema, schema, self.dialect.same_name())
        });
        if let Some(builtin) = builtin
            && let Some(sql) = self.dialect.builtin_name(builtin, self.schema, listed.is_some())
        {
            let columns = builtin.columns.iter().map(|column| (*column).to_owned()).collect();
            return Ok(Callee {
                sql,
                name: lower,
                class: builtin.class,
                columns,
                is_spelled: builtin.spelled,
                builtin: listed.is_none().then_some(builtin),
            });
        }
        if let Some(function) = listed {
            let sql = sql!("{}.{}", self.dialect.quote(&function.schema), self.dialect.quote(&function.name));
            return Ok(Callee {
                sql,
                name: lower,
                class: function.class,
                columns: function.columns.clone(),
                is_spelled: false,
                builtin: None,
            });
        }
        let known =
            self.dialect.builtins().keys().copied().chain(granted.iter().map(|function| function.name.as_str()));
        let hint = suggestion(&name, known.filter(|known| *known != lower));
        Err(Refusal::not_permitted(format!(
            "No function {:?} is available in {}.{hint}",
            excerpt(&name),
            self.schema.engine.name()
        )))
    }

    /// A built-in that the parser gives in a form of its own.
    pub(super) fn simple_call(&mut self, name: &str, arguments: &[&'a Expr]) -> Result<Value> {
        let callee = self.callee_named(None, name.to_owned())?;
        let mut values = arguments.iter().map(|argument| self.value(argument)).collect::<Result<Vec<_>>>()?;
        let value = self.result(&callee, &mut values, false)?;
        Ok(Value { sql: sql!("{}({})", callee.sql, list(&values)), ..value })
    }

    pub(super) fn call(&mut self, function: &'a Function) -> Result<Value> {
        let Function { name, uses_odbc_syntax, parameters, args, within_group, filter, null_treatment, over } =
            function;
        forbid(*uses_odbc_syntax || *parameters != FunctionArguments::None, "This form of function call")?;
        if let Some(proposed) = self.proposed_value(function) {
            return Ok(self.name(&proposed)?.0);
        }
        let callee = self.callee(name)?;
        let FunctionArgumentList { duplicate_treatment, args, clauses } = match args {
            FunctionArguments::List(list) => list,
            FunctionArguments::None => {
                return Ok(Value { sql: callee.sql.clone(), ..self.result(&callee, &mut [], false)? });
            }
            FunctionArguments::Subquery(query) => return self.array_of(&callee, query),
        };
        let is_distinct = *duplicate_treatment == Some(DuplicateTreatment::Distinct);
        // SQLite's `max(a, b)` is not the aggregate.
        let is_scalar_form = matches!(callee.name.as_str(), "min" | "max") && args.len() > 1;
        let aggregates = callee.class == FunctionClass::Aggregate && !is_scalar_form || !within_group.is_empty();
        let is_aggregate = aggregates && over.is_none();
        let uses: Vec<_> = self.blocks.iter().filter(|_| is_aggregate).map(|block| block.uses).collect();
        if is_aggregate {
            self.blocks
                .last_mut()
                .ok_or_else(|| Refusal::invalid("An aggregate cannot be used here."))?
                .in_aggregate += 1;
        }
        let mut arguments = self.arguments(&callee, args)?;
        if let Some(nulls) = self.joins_tokens(&callee, &arguments.values) {
            forbid(
                !clauses.is_empty() || is_distinct || over.is_some() || filter.is_some() || aggregates,
                "This form of CONCAT",
            )?;
            return self.joined(arguments.values, nulls);
        }
        let mut value = self.result(&callee, &mut arguments.values, is_distinct)?;
        if args.is_empty()
            && let Some(sql) = callee.builtin.and_then(|builtin| self.dialect.empty_call(builtin.name))
        {
            return Ok(Value { sql: sql.into(), ..value });
        }
        self.leave_room(&callee.name, &mut arguments.values);
        let name = match callee.builtin {
            Some(builtin) if arguments.has_pairs => builtin.name.into(),
            _ => callee.sql,
        };
        value.sql = sql!("{}({}{}", name, if is_distinct { "DISTINCT " } else { "" }, arguments.sql());
        for clause in clauses {
            let sql = self.argument_clause(clause, &mut value)?;
            value.sql.push(sql);
        }
        value.sql.push(")");
        if callee.is_spelled {
            value.sql = self.dialect.as_text(&value.sql);
        }
        if !within_group.is_empty() {
            let keys = self.inner_order(within_group, false, &mut value)?;
            value.sql.push(sql!(" WITHIN GROUP (ORDER BY {})", keys));
        }
        if let Some(filter) = filter {
            let filter = self.plain(filter)?;
            value.absorb(&filter);
            value.sql.push(sql!(" FILTER (WHERE {})", filter.sql));
        }
        value.sql.push(null_treatment.as_ref().map_or("", nulls_clause));
        if is_aggregate {
            self.block()?.in_aggregate -= 1;
            // It belongs to the innermost query whose columns it reads, and only that one is sure to give one row.
            let owner = self.blocks.iter().zip(&uses).rposition(|(block, before)| block.uses > *before);
            self.blocks.get_mut(owner.unwrap_or(uses.len() - 1)).ok_or_else(lost)?.is_aggregated = true;
            // The planner may sort for such an aggregate before it has finished joining.
            if is_distinct || !clauses.is_empty() || self.dialect.aggregates_early(self.schema) {
                arguments.values.iter().for_each(|argument| self.evaluated_early(argument));
            }
            value.is_aggregated = true;
        }
        if let Some(window) = over {
            let window = self.window(window, &mut value)?;
            value.sql.push(sql!(" OVER ({})", window));
        }
        Ok(if aggregates || over.is_some() { value.widened() } else { value })
    }

    pub(super) fn arguments(&mut self, callee: &Callee, written: &'a [FunctionArg]) -> Result<Arguments> {
        let mut arguments = Arguments::default();
        for (position, argument) in written.iter().enumerate() {
            let (lead, argument) = match argument {
                FunctionArg::Unnamed(argument) => (Sql::default(), argument),
                FunctionArg::ExprNamed {
                    name,
                    arg,
                    operator: FunctionArgOperator::Colon | FunctionArgOperator::Value,
                } => {
                    arguments.push(Sql::default(), self.plain(name)?);
                    arguments.has_pairs = true;
                    let FunctionArgExpr::Expr(value) = arg else { return Err(Refusal::unsupported("This argument")) };
                    arguments.leads.push(sql!(" : "));
                    arguments.values.push(self.plain(value)?);
                    continue;
                }
                FunctionArg::Named {
                    name,
                    arg,
                    operator: FunctionArgOperator::RightArrow | FunctionArgOperator::Assignment,
                }
                | FunctionArg::ExprNamed {
                    name: Expr::Identifier(name),
                    arg,
                    operator: FunctionArgOperator::RightArrow | FunctionArgOperator::Assignment,
                } => (sql!("{} => ", self.dialect.quote(&self.fold(name))), arg),
                _ => return Err(Refusal::unsupported("This named argument")),
            };
            let value = match argument {
                FunctionArgExpr::Expr(Expr::Identifier(word))
                    if position == 0
                        && let Some(keyword) = self.dialect.keyword_argument(&callee.name, &word.value) =>
                {
                    Value::constant(keyword.into(), Kind::Scalar)
                }
                FunctionArgExpr::Expr(expr) => self.value(expr)?,
                FunctionArgExpr::Wildcard if callee.name == "count" => Value::constant(sql!("*"), Kind::Scalar),
                FunctionArgExpr::QualifiedWildcard(name) if callee.name == "row" => {
                    let (level, entries, _) = self.range(&self.path(name)?)?;
                    for entry in entries.iter().filter(|entry| entry.in_star) {
                        arguments.push(Sql::default(), self.use_entry(level, entry)?);
                    }
                    continue;
                }
                FunctionArgExpr::QualifiedWildcard(name) => self.whole_row(&self.path(name)?)?,
                FunctionArgExpr::Wildcard | FunctionArgExpr::WildcardWithOptions(_) => {
                    return Err(Refusal::invalid("Only COUNT takes *."));
                }
            };
            arguments.push(lead, value);
        }
        Ok(arguments)
    }

    fn joins_tokens(&self, callee: &Callee, arguments: &[Value]) -> Option<Nulls> {
        let nulls = match callee.builtin?.name {
            "concat" if self.traits.concat_skips_nulls => Nulls::Skip,
            "concat" => Nulls::Propagate,
            "concat_ws" => Nulls::Separate,
            _ => return None,
        };
        (!arguments.iter().all(Value::is_plain)).then_some(nulls)
    }

    /// What `callee` gives for these arguments, with no SQL yet. Only a few functions take protected ones.
    pub(super) fn result(&mut self, callee: &Callee, arguments: &mut [Value], is_distinct: bool) -> Result<Value> {
        let name = callee.builtin.map_or("", |builtin| builtin.name);
        // The arguments of which the function returns one.
        let is_choice = |position: usize| match name {
            "coalesce" | "ifnull" | "nvl" | "nullif" => true,
            "if" | "iif" => position % 2 == 1 || position > 0 && position + 1 == arguments.len(),
            "lag" | "lead" => position != 1,
            "first_value" | "last_value" | "nth_value" | "any_value" => position == 0,
            _ => false,
        };
        let choices: Vec<_> = (0..arguments.len()).map(is_choice).collect();
        for (argument, _) in arguments.iter().zip(&choices).filter(|(_, is_choice)| !**is_choice) {
            match name {
                "count" if !is_distinct => argument.require_single("be counted")?,
                "isnull" | "num_nulls" | "num_nonnulls" => argument.require_single("be tested")?,
                "count" | "grouping" => argument.require_groupable("be used with DISTINCT")?,
                _ => argument.require_plain(&format!("be passed to {}", excerpt(&callee.name)))?,
            }
        }
        let Some(builtin) = callee.builtin else {
            let value = Value::computed(Sql::default(), Kind::Other, false, &*arguments).widened();
            let fields = (!callee.columns.is_empty()).then(|| callee.columns.as_slice().into());
            return Ok(Value { is_foreign: true, raises: Raises::Sometimes, fields, ..value });
        };
        if choices.contains(&true) {
            let mut chosen: Vec<_> =
                arguments.iter_mut().zip(&choices).filter(|(_, is)| **is).map(|(value, _)| value).collect();
            let mut value = self.one_of(&mut chosen, false)?;
            arguments.iter().for_each(|argument| value.absorb(argument));
            let compares = match (name, arguments) {
                ("nullif", [first, rest @ ..]) if first.is_plain() => self
                    .meet(&mut first.clone(), &mut rest.to_vec(), Comparison::null_safe("="), false)
                    .unwrap_or(false),
                ("nth_value" | "lag" | "lead", [_, _, ..]) => false,
                _ => true,
            };
            value.settle(compares && value.raises == Raises::Never);
            return Ok(value);
        }
        let is_safe = self.is_safe_call(name, arguments);
        let kind = match (builtin.result, arguments.first()) {
            _ if name == "avg" && is_safe => Kind::Decimal,
            (Some(kind), _) => kind,
            (None, Some(first))
                if arguments.iter().all(|argument| argument.kind == first.kind)
                    || builtin.short && !first.kind.is_number() =>
            {
                first.kind
            }
            (None, _) if arguments.iter().all(|argument| argument.kind.is_number()) => Kind::Float,
            (None, _) => Kind::Other,
        };
        // Sorting or matching under a collation, or on a type with no operators, raises an error.
        let is_ordinary =
            |argument: &Value| !argument.is_collated && self.dialect.compares_totally(argument.kind, argument.kind);
        let is_total =
            (builtin.total || is_safe) && (name == "count" && !is_distinct || arguments.iter().all(is_ordinary));
        let mut value = Value::computed(Sql::default(), kind, is_total, &*arguments);
        value.is_short |= builtin.short && arguments.iter().all(|argument| argument.is_short);
        value.is_collated &= !kind.is_short();
        value.fields = (builtin.columns.len() > 1).then(|| callee.columns.as_slice().into());
        Ok(
            if builtin.volatile
                || builtin.class != FunctionClass::Scalar && arguments.len() < 2
                || builtin.class == FunctionClass::SetReturning
            {
                value.widened()
            } else {
                value
            },
        )
    }

    fn argument_clause(&mut self, clause: &'a FunctionArgumentClause, call: &mut Value) -> Result<Sql> {
        Ok(match clause {
            FunctionArgumentClause::OrderBy(keys) => sql!(" ORDER BY {}", self.inner_order(keys, true, call)?),
            FunctionArgumentClause::Separator(text) => sql!(" SEPARATOR {}", self.constant(text)?.sql),
            FunctionArgumentClause::Limit(Expr::Value(rows)) => sql!(" LIMIT {}", self.constant(rows)?.sql),
            FunctionArgumentClause::IgnoreOrRespectNulls(treatment) => nulls_clause(treatment).into(),
            FunctionArgumentClause::JsonNullClause(JsonNullClause::NullOnNull) => sql!(" NULL ON NULL"),
            FunctionArgumentClause::JsonNullClause(JsonNullClause::AbsentOnNull) => sql!(" ABSENT ON NULL"),
            FunctionArgumentClause::JsonReturningClause(returning) => {
                call.kind = Kind::Other;
                sql!(" RETURNING {}", self.cast_target(&returning.data_type)?.0.sql)
            }
            FunctionArgumentClause::Limit(_)
            | FunctionArgumentClause::Where(_)
            | FunctionArgumentClause::OnOverflow(_)
            | FunctionArgumentClause::Having(_) => return Err(Refusal::unsupported("This clause in a function call")),
        })
    }

    /// `ARRAY(SELECT …)`
    fn array_of(&mut self, callee: &Callee, query: &'a Query) -> Result<Value> {
        forbid(callee.name != "array", "A bare subquery as an argument")?;
        let query = self.query(query, Place::Nested)?;
        let element = &query.fields.first().ok_or_else(lost)?.value;
        query.fields.iter().try_for_each(|field| field.value.require_plain("be put in an array"))?;
        let array =
            Value::computed(sql!("ARRAY({})", query.sql), Kind::Other, false, [&element.renamed(Sql::default())]);
        Ok(Value { is_aggregated: false, ..array })
    }
}

fn nulls_clause(treatment: &NullTreatment) -> &'static str {
    match treatment {
        NullTreatment::IgnoreNulls => " IGNORE NULLS",
        NullTreatment::RespectNulls => " RESPECT NULLS",
    }
}
