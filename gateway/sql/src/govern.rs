//! The way in: SQL to a plan, worked out once for each shape of query.

use std::sync::Arc;

use rowveil_crds::tool::Operation;

use crate::bind::{Binder, Bindings, Statement};
use crate::catalog::Catalog;
use crate::dialect::Engine;
use crate::parse::{Lexed, Literal};
use crate::plan::Plan;
use crate::refusal::Result;
use crate::resolve::{Resolver, Variables};
use crate::skim;

/// A plan, with the literals of the query that it was asked for.
#[derive(Clone, Debug)]
pub struct Governed {
    engine: Engine,
    plan: Arc<Plan>,
    literals: Vec<Literal>,
}

/// A plan, and the literals that it depends on. The others it takes from each query.
#[derive(Debug)]
pub(crate) struct Shape {
    plan: Arc<Plan>,
    fixed: Vec<(usize, Literal)>,
}

impl Shape {
    pub(crate) fn weight(&self) -> usize {
        self.plan.template.len + 256 * self.plan.outputs.len() + 1024
    }
}

impl Catalog {
    /// Governs a caller's own query, which must be one `SELECT`.
    pub fn govern(&self, sql: &str) -> Result<Governed> {
        let engine = self.engine();
        if let Some((key, literals)) = skim::shape(sql)
            && let Some(plan) = self.cached_plan(&key, &literals)
        {
            return Ok(Governed { engine, plan, literals });
        }
        let lexed = Lexed::new(engine.dialect(), sql)?;
        let (key, literals) = lexed.shape();
        if let Some(plan) = self.cached_plan(&key, &literals) {
            return Ok(Governed { engine, plan, literals });
        }
        let plan = Arc::new(self.plan(lexed, Variables::None)?);
        let free = plan.template.free_literals(literals.len());
        let fixed = literals.iter().cloned().enumerate().filter(|(index, _)| free.get(*index) != Some(&true)).collect();
        self.shapes.insert(key, Arc::new(Shape { plan: plan.clone(), fixed }));
        Ok(Governed { engine, plan, literals })
    }

    /// Governs a declared operation that only reads. Keep the result for as long as the catalog.
    pub fn govern_operation(&self, operation: &Operation) -> Result<Governed> {
        let lexed = Lexed::new(self.engine().dialect(), &operation.sql)?;
        let (_, literals) = lexed.shape();
        let plan = Arc::new(self.plan(lexed, Variables::Parameters(&operation.parameters))?);
        Ok(Governed { engine: self.engine(), plan, literals })
    }

    fn cached_plan(&self, key: &str, literals: &[Literal]) -> Option<Arc<Plan>> {
        let shape = self.shapes.get(key)?;
        shape.fixed.iter().all(|(index, literal)| literals.get(*index) == Some(literal)).then(|| shape.plan.clone())
    }

    fn plan(&self, lexed: Lexed<'_>, variables: Variables<'_>) -> Result<Plan> {
        lexed.with_query(|query, source| Resolver::for_role(self, source, variables).plan(query))
    }
}

impl Governed {
    pub fn plan(&self) -> &Arc<Plan> {
        &self.plan
    }

    /// Fails on a token that is not the caller's.
    pub fn bind(&self, bindings: &Bindings<'_>) -> Result<Statement> {
        Binder::new(self.engine, &self.literals, bindings).bind(&self.plan.template)
    }
}
