//! Who is calling, and what the Contract in force gives them.

use std::sync::Arc;

use rowveil_crds::policy::Role;
use rowveil_crds::tool::DatabaseToolSpec;
use rowveil_sql::{Catalog, Engine};
use serde_json::{Map, Value};
use tokio::time::Instant;

use super::tool::{RoleView, Tool};
use super::{Body, Call, Context, Fitted, Gateway, Loaded, Reply};
use crate::budget::Budget;
use crate::identity::{Attributes, Identity};
use crate::operation::Operation;
use crate::receipt::{Class, Failure, excerpt};
use crate::token::Tokenizer;

/// An identity under one Contract. Make a new one for each request, so that it follows the current policy.
pub struct Caller {
    pub(crate) gateway: Arc<Gateway>,
    pub(super) loaded: Arc<Loaded>,
    pub(crate) subject: String,
    connections: Vec<Connection>,
}

/// A tool at which the caller holds a role.
pub struct Connection {
    tool: Arc<Tool>,
    /// The role's position in the policy.
    role: usize,
    pub(crate) attributes: Attributes,
}

impl Gateway {
    /// At each tool the caller takes their first role, or `role` if they hold it. Fails if that leaves no tool.
    pub fn caller(self: &Arc<Self>, identity: &Identity, role: Option<&str>) -> Result<Caller, Failure> {
        let loaded = self.loaded.load_full();
        let connection = |tool: &Arc<Tool>| {
            let roles = tool.terms.policy.spec.roles.iter().enumerate();
            let mut wanted = roles.filter(|(_, known)| role.is_none_or(|name| known.name == name));
            let (role, attributes) = wanted.find_map(|(index, role)| Some((index, identity.attributes(role)?)))?;
            Some(Connection { tool: tool.clone(), role, attributes })
        };
        let connections: Vec<_> = loaded.tools.iter().filter_map(connection).collect();
        if connections.is_empty() {
            return Err(Failure::not_permitted(match role {
                Some(role) => format!("No role {:?} is available to you.", excerpt(role)),
                None => "No role is available to you.".to_owned(),
            }));
        }
        Ok(Caller { gateway: self.clone(), loaded, subject: identity.subject().to_owned(), connections })
    }
}

impl Caller {
    pub fn connections(&self) -> &[Connection] {
        &self.connections
    }

    /// The named connection, or else the only one. One that the caller lacks is the same as one that does not exist.
    pub fn connection(&self, name: Option<&str>) -> Result<&Connection, Failure> {
        let names = || self.connections.iter().map(Connection::name).collect::<Vec<_>>().join(", ");
        let Some(name) = name else {
            let mut open = self.connections.iter().filter(|connection| connection.may_query());
            return match (self.connections.as_slice(), open.next(), open.next()) {
                ([only], ..) | (_, Some(only), None) => Ok(only),
                _ => Err(Failure::invalid(format!("Name a connection: {}.", names()))),
            };
        };
        self.connections.iter().find(|connection| connection.name() == name).ok_or_else(|| {
            Failure::not_permitted(format!("No connection {:?} is available. You have: {}.", excerpt(name), names()))
        })
    }

    /// The caller's operations. One that does not resolve for the role is withdrawn.
    pub fn operations(&self) -> impl Iterator<Item = (&Connection, &Operation)> {
        self.connections.iter().flat_map(|connection| connection.operations().map(move |it| (connection, it)))
    }

    /// Records and sends a built-in tool's answer that came from the catalog, or any tool's failure.
    pub async fn answer(
        &self,
        tool: &str,
        arguments: &Map<String, Value>,
        answer: Result<Map<String, Value>, Failure>,
        context: Context,
    ) -> Reply {
        let call = Call::begin(self, tool, &context).await.with_arguments(Value::Object(arguments.clone()));
        call.finish(answer.map_or_else(|failure| Body::Failed(self.charge(failure)), Body::Object)).await
    }

    /// Records and sends the failure of a call whose arguments could not be read.
    pub async fn reject(
        &self,
        tool: &str,
        arguments: &Map<String, Value>,
        failure: Failure,
        context: Context,
    ) -> Reply {
        self.answer(tool, arguments, Err(failure), context).await
    }

    pub(crate) fn budget(&self, connection: &Connection) -> Budget {
        self.gateway.budgets.of(&connection.tool.name, connection.spec(), &self.subject)
    }

    /// Counts a refusal that belongs to no one tool at all of the caller's.
    pub(crate) fn charge(&self, failure: Failure) -> Failure {
        if failure.class != Class::NotPermitted {
            return failure;
        }
        let spent = self.connections.iter().filter_map(|connection| self.budget(connection).refuse().err());
        spent.max_by_key(|failure| failure.retry_after).unwrap_or(failure)
    }

    pub(crate) fn tokenizer(&self, connection: &Connection, catalog: &Catalog) -> Tokenizer {
        let scope = connection.rules().and_then(|role| role.token_scope.as_deref()).unwrap_or(connection.role());
        let values = |name| connection.attributes.get(name).map_or(&[][..], Vec::as_slice);
        let attributes = catalog.filter_attributes().iter().map(|name| (name.as_str(), values(name)));
        Tokenizer::new(&self.gateway.keys, self.namespace(), scope, attributes)
    }

    pub(crate) fn namespace(&self) -> &str {
        &self.loaded.contract.namespace
    }

    pub(crate) fn contract_digest(&self) -> &str {
        &self.loaded.digest
    }
}

impl Connection {
    pub fn name(&self) -> &str {
        &self.tool.terms.declared.connection
    }

    pub fn spec(&self) -> &DatabaseToolSpec {
        self.tool.spec()
    }

    pub fn role(&self) -> &str {
        self.rules().map_or("", |role| &role.name)
    }

    /// Whether the role may send its own SQL.
    pub fn may_query(&self) -> bool {
        self.rules().is_some_and(|role| role.query)
    }

    pub fn policy_version(&self) -> &str {
        &self.tool.terms.policy.version
    }

    /// `None` until the database has been reached.
    pub fn engine(&self) -> Option<Engine> {
        Some(self.tool.fitted_now()?.live.schema.engine)
    }

    /// What the role sees. It waits only if the schema has never been read.
    pub async fn catalog(&self) -> Result<Arc<Catalog>, Failure> {
        let fitted = self.fitted(Instant::now() + self.spec().limits.timeout.0).await?;
        Ok(self.view(&fitted)?.catalog.clone())
    }

    pub fn operations(&self) -> impl Iterator<Item = &Operation> {
        let fitted = self.tool.fitted_now();
        self.tool.terms.operations.iter().filter(move |operation| {
            let name = &operation.declared.name;
            match &fitted {
                Some(fitted) => self.view(fitted).is_ok_and(|view| view.operations.contains_key(name)),
                None => self.rules().is_some_and(|role| role.operations.contains(name)),
            }
        })
    }

    pub(crate) async fn fitted(&self, deadline: Instant) -> Result<Arc<Fitted>, Failure> {
        self.tool.fitted(deadline).await
    }

    pub(crate) fn view<'a>(&self, fitted: &'a Fitted) -> Result<&'a RoleView, Failure> {
        fitted.role(self.role)
    }

    /// Asks for the schema and the credentials to be checked soon.
    pub(crate) fn nudge(&self) {
        self.tool.source.nudge();
    }

    fn rules(&self) -> Option<&Role> {
        self.tool.terms.policy.spec.roles.get(self.role)
    }
}
