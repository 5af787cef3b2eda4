//! `execute`: each query is governed, and those of one connection are read together.

use std::collections::{BTreeMap, HashSet};
use std::ops::ControlFlow;
use std::sync::Arc;

use futures::future::join_all;
use rowveil_sql::{Argument, Bindings, Catalog, Governed, Plan, Statement};
use tokio::time::Instant;

use super::merge;
use super::spelling::RESERVED_KEY;
use super::{Attempts, Batch, Body, Call, Caller, Connection, Context, Discloser, Fitted, Format, Item, Origin, Reply};
use crate::budget::Budget;
use crate::engine::{self, Cause, Fault, Query, Row, Sink};
use crate::receipt::{Class, Failure, excerpt};
use crate::token::Tokenizer;

const MAX_QUERIES: usize = 100;
const MAX_NAME_BYTES: usize = 256;
/// A batch's results together take at most this many times the byte limit of one.
const MAX_FULL_RESULTS: u64 = 16;

impl Caller {
    pub async fn execute(&self, batch: Batch, context: Context) -> Reply {
        let mut call = Call::begin(self, "execute", &context).await.with_batch(&batch);
        call.format = batch.format;
        if let Err(failure) = check(&batch) {
            return call.finish(Body::Failed(failure)).await;
        }
        let count = batch.queries.len() as u64;
        let mut items = Vec::with_capacity(batch.queries.len());
        for query in &batch.queries {
            let connection = self.connection(query.connection.as_deref().or(batch.connection.as_deref()));
            let mut item = Item::new(&query.name, &query.sql, connection.map_err(|failure| self.charge(failure)));
            item.max_bytes = item.max_bytes.min(item.max_bytes.saturating_mul(MAX_FULL_RESULTS) / count);
            if batch.merge.is_some() {
                (item.is_paged, item.kept) = (false, Some(Vec::new()));
            } else {
                (item.max_rows, item.offset) = (item.max_rows.min(batch.limit.unwrap_or(u64::MAX)), batch.offset);
            }
            items.push(item);
        }

        let mut groups: Vec<(&Connection, Vec<&mut Item<'_>>)> = Vec::new();
        for item in &mut items {
            let Some(connection) = item.connection else { continue };
            match groups.iter_mut().find(|(known, _)| std::ptr::eq(*known, connection)) {
                Some((_, group)) => group.push(item),
                None => groups.push((connection, vec![item])),
            }
        }
        join_all(groups.into_iter().map(|(connection, items)| call.query(connection, items))).await;
        if let Some(sql) = &batch.merge {
            let merged = Box::pin(call.merge(sql, &batch, &mut items)).await;
            items.push(merged);
        }
        call.finish(Body::Items(items)).await
    }
}

fn check(batch: &Batch) -> Result<(), Failure> {
    if batch.queries.is_empty() {
        return Err(Failure::invalid(r#"Give at least one query: {"queries":[{"name":"n","sql":"SELECT 1"}]}"#));
    }
    if batch.queries.len() > MAX_QUERIES {
        let message = format!("A batch holds at most {MAX_QUERIES} queries. Split it.");
        return Err(Failure::new(Class::QueryExceededPolicy, message));
    }
    let mut names = HashSet::new();
    for name in batch.queries.iter().map(|query| query.name.as_str()) {
        if name.len() > MAX_NAME_BYTES {
            return Err(Failure::invalid(format!("A query's name is at most {MAX_NAME_BYTES} bytes long.")));
        }
        if name == RESERVED_KEY {
            return Err(Failure::invalid(format!("A query cannot be named {name:?}.")));
        }
        if batch.merge.is_some() && name == merge::NAME {
            return Err(Failure::invalid(format!("The merge's result is named {name:?}. Rename that query.")));
        }
        if batch.queries.len() > 1 && !names.insert(name) {
            return Err(Failure::invalid(format!("Two queries are named {:?}. Rename one.", excerpt(name))));
        }
    }
    Ok(())
}

/// A caller at one connection, under one version of its schema.
pub(crate) struct Access<'a> {
    pub connection: &'a Connection,
    pub fitted: Arc<Fitted>,
    pub catalog: Arc<Catalog>,
    pub tokens: Tokenizer,
    pub budget: Budget,
}

/// A query that has been allowed.
pub(crate) struct Allowed<'i, 'a> {
    pub item: &'i mut Item<'a>,
    pub plan: Arc<Plan>,
    pub statement: Statement,
}

impl Access<'_> {
    pub fn bindings<'b>(&'b self, item: &Item<'_>, arguments: &'b BTreeMap<String, Argument>) -> Bindings<'b> {
        Bindings {
            attributes: &self.connection.attributes,
            tokens: &self.tokens,
            arguments,
            // The row after the last tells whether the result is whole.
            limit: item.max_rows + 1,
            offset: item.offset,
            max_row_bytes: item.max_bytes.min(engine::max_row_bytes(self.catalog.engine())),
        }
    }

    /// Binds the caller's values and spends their lookups.
    pub fn bind(
        &self,
        governed: &Governed,
        item: &Item<'_>,
        arguments: &BTreeMap<String, Argument>,
    ) -> Result<Statement, Failure> {
        let statement = governed.bind(&self.bindings(item, arguments))?;
        self.budget.look_up(statement.lookups().into())?;
        Ok(statement)
    }

    /// Counts a refusal against the caller.
    pub fn charge(&self, failure: Failure) -> Failure {
        if failure.class != Class::NotPermitted {
            return failure;
        }
        // The name may be that of a table made a moment ago.
        self.connection.nudge();
        self.budget.refuse().err().unwrap_or(failure)
    }

    pub fn origin(&self, node: crate::source::Node) -> Origin {
        Origin {
            live: self.fitted.live.clone(),
            catalog: self.catalog.clone(),
            node,
            observed_at: jiff::Timestamp::now(),
        }
    }
}

impl<'a> Call<'a> {
    pub(crate) async fn access(&self, connection: &'a Connection) -> Result<Access<'a>, Failure> {
        let fitted = self.context.cancel.run_until_cancelled(connection.fitted(self.deadline(connection))).await;
        let fitted = fitted.ok_or_else(|| Cause::Cancelled.failure())??;
        let catalog = connection.view(&fitted)?.catalog.clone();
        let tokens = self.caller.tokenizer(connection, &catalog);
        Ok(Access { connection, fitted, catalog, tokens, budget: self.caller.budget(connection) })
    }

    async fn query(&self, connection: &'a Connection, items: Vec<&mut Item<'_>>) {
        let access = match self.access(connection).await {
            Ok(access) => access,
            Err(failure) => return items.into_iter().for_each(|item| item.outcome = Err(failure.clone())),
        };
        let govern = |item: &Item<'_>| {
            access.budget.admit()?;
            if !connection.may_query() {
                return Err(Failure::not_permitted("Your role may not send its own SQL here. Call its operations."));
            }
            let governed = access.catalog.govern(item.sql)?;
            Ok((governed.plan().clone(), access.bind(&governed, item, &BTreeMap::new())?))
        };
        let mut allowed = Vec::with_capacity(items.len());
        for item in items {
            match govern(item) {
                Ok((plan, statement)) => allowed.push(Allowed { item, plan, statement }),
                Err(failure) => item.outcome = Err(access.charge(failure)),
            }
        }
        self.read(&access, allowed).await;
    }

    /// Reads the queries in one snapshot. A retry reads them all again, so that they still share one.
    pub(crate) async fn read(&self, access: &Access<'_>, allowed: Vec<Allowed<'_, '_>>) {
        if allowed.is_empty() {
            return;
        }
        let spec = access.connection.spec();
        let (mut queries, mut reading) = (Vec::with_capacity(allowed.len()), Reading::new(allowed.len()));
        for Allowed { item, plan, statement } in allowed {
            // An estimate would count the rows that the role cannot see.
            queries.push(Query::new(statement, spec.limits.cost.filter(|_| !plan.hides_rows)));
            item.plan = Some(plan);
            reading.items.push((item, None));
        }
        let mut attempts = Attempts::new(self, access.connection);
        loop {
            let run = attempts.run();
            reading.restart(attempts.number, self.format, &access.tokens);
            let read = async {
                let replicas = spec.source.replicas.as_ref();
                let (mut lease, node) = access.fitted.live.reader(replicas, &self.caller.subject, &run).await?;
                let origin = access.origin(node);
                reading.items.iter_mut().for_each(|(item, _)| item.origin = Some(origin.clone()));
                lease.read(&queries, &mut reading).await
            };
            let Err(fault) = read.await else { return };
            (0..queries.len()).for_each(|index| reading.end(index, Err(fault.clone())));
            if !attempts.again(&fault).await {
                return;
            }
        }
    }
}

/// One attempt's queries, each with its page until it ends.
struct Reading<'i, 'a, 't> {
    items: Vec<(&'i mut Item<'a>, Option<Discloser<'t>>)>,
    last_end: Instant,
}

impl<'t> Reading<'_, '_, 't> {
    fn new(count: usize) -> Self {
        Self { items: Vec::with_capacity(count), last_end: Instant::now() }
    }

    fn restart(&mut self, attempt: u32, format: Format, tokens: &'t Tokenizer) {
        for (item, discloser) in &mut self.items {
            (item.attempts, item.origin, item.timed_out) = (attempt, None, false);
            item.outcome = Err(Cause::Unknown.failure());
            *discloser = item.plan.as_ref().map(|plan| Discloser::new(plan, item, format, tokens));
        }
    }
}

impl Sink for Reading<'_, '_, '_> {
    fn row(&mut self, query: usize, row: &dyn Row) -> ControlFlow<()> {
        match self.items.get_mut(query) {
            Some((_, Some(discloser))) => discloser.row(row),
            _ => ControlFlow::Break(()),
        }
    }

    fn end(&mut self, query: usize, ended: Result<(), Fault>) {
        let Some((item, discloser)) = self.items.get_mut(query) else { return };
        let Some(discloser) = discloser.take() else { return };
        let now = Instant::now();
        item.elapsed += now - std::mem::replace(&mut self.last_end, now);
        match discloser.finish(item, ended) {
            Ok(data) => item.outcome = Ok(Some(data)),
            Err(fault) => item.fail(&fault),
        }
    }
}
