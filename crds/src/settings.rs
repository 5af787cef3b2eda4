//! `GatewaySettings`: how a namespace runs its gateway.
