//! Where the gateway is reached: the `Host` and `Origin` that it accepts, and the URLs that it gives out.

use std::net::IpAddr;

use http::uri::Authority;
use url::Url;

const ENDPOINT: &str = "/mcp";
const METADATA: &str = "/.well-known/oauth-protected-resource";

#[derive(Clone, Debug, Default, clap::Args)]
#[command(next_help_heading = "Behind a proxy or an ingress")]
pub struct SiteArgs {
    /// The URL at which clients reach the gateway. Its host is accepted, and OAuth metadata is built from it
    #[arg(long, value_name = "URL", value_parser = web_url)]
    pub public_url: Option<Url>,
    /// Another name to accept in the Host header, besides localhost, IP addresses and the public URL's
    #[arg(long, value_name = "HOST")]
    pub allow_host: Vec<Authority>,
    /// A web page's origin that may call the gateway, such as https://chat.example.com
    #[arg(long, value_name = "ORIGIN", value_parser = web_url)]
    pub allow_origin: Vec<Url>,
}

fn web_url(text: &str) -> Result<Url, &'static str> {
    let url = Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    url.ok_or("expected a URL that begins with https:// or http://")
}

pub struct Site {
    scheme: &'static str,
    hosts: Vec<String>,
    origins: Vec<String>,
    public_origin: Option<String>,
    /// The endpoint's path as clients see it, which an ingress may or may not cut down to `/mcp`.
    public_path: String,
}

#[derive(Clone, Copy)]
pub(super) enum Route<'a> {
    Endpoint { role: Option<&'a str> },
    Metadata { role: Option<&'a str> },
}

impl Site {
    /// With a `namespace`, the names of the gateway's Service there are accepted too.
    pub fn new(args: &SiteArgs, tls: bool, namespace: Option<&str>) -> Self {
        let SiteArgs { public_url, allow_host, allow_origin } = args;
        let mut hosts: Vec<String> = allow_host.iter().map(|host| host.host().to_owned()).collect();
        hosts.extend(public_url.as_ref().and_then(Url::host_str).map(str::to_owned));
        if let Some(namespace) = namespace {
            hosts.push("rowveil".to_owned());
            hosts.extend(["", ".svc", ".svc.cluster.local"].map(|domain| format!("rowveil.{namespace}{domain}")));
        }
        let origin = |url: &Url| url.origin().ascii_serialization();
        let path = public_url.as_ref().map_or("", |url| url.path().trim_end_matches('/'));
        Self {
            scheme: if tls { "https" } else { "http" },
            hosts,
            origins: allow_origin.iter().chain(public_url).map(origin).collect(),
            public_origin: public_url.as_ref().map(origin),
            public_path: format!("{}{ENDPOINT}", path.strip_suffix(ENDPOINT).unwrap_or(path)),
        }
    }

    /// DNS rebinding needs a name that the attacker controls, so an address is always safe.
    /// The port is left alone, since a port-forward or a proxy changes it.
    pub(super) fn accepts_host(&self, authority: &Authority) -> bool {
        let host = authority.host().trim_end_matches('.');
        address(host).is_some() || is_loopback(host) || self.hosts.iter().any(|known| known.eq_ignore_ascii_case(host))
    }

    /// A page on the user's own machine may call a gateway on that machine, as MCP inspectors do.
    pub(super) fn accepts_origin(&self, origin: &str, host: &Authority) -> bool {
        let Ok(url) = web_url(origin) else { return false };
        self.origins.contains(&url.origin().ascii_serialization())
            || (is_loopback(host.host()) && url.host_str().is_some_and(is_loopback))
    }

    pub(super) fn route<'a>(&self, path: &'a str) -> Option<Route<'a>> {
        let role = |path: &'a str| {
            let rest = [self.public_path.as_str(), ENDPOINT].into_iter().find_map(|start| path.strip_prefix(start))?;
            match rest.trim_end_matches('/') {
                "" => Some(None),
                rest => rest.strip_prefix('/').filter(|role| is_role_name(role)).map(Some),
            }
        };
        match path.strip_prefix(METADATA) {
            Some("" | "/") => Some(Route::Metadata { role: None }),
            Some(path) => role(path).map(|role| Route::Metadata { role }),
            None => role(path).map(|role| Route::Endpoint { role }),
        }
    }

    /// The endpoint's identifier in RFC 9728.
    pub(super) fn resource_url(&self, host: &Authority, role: Option<&str>) -> String {
        self.url(host, "", role)
    }

    pub(super) fn metadata_url(&self, host: &Authority, role: Option<&str>) -> String {
        self.url(host, METADATA, role)
    }

    /// `host` has been accepted. Forwarding headers are never read, since any client can send them.
    fn url(&self, host: &Authority, prefix: &str, role: Option<&str>) -> String {
        let origin = self.public_origin.clone().unwrap_or_else(|| format!("{}://{host}", self.scheme));
        let role = role.map(|role| format!("/{role}")).unwrap_or_default();
        format!("{origin}{prefix}{}{role}", self.public_path)
    }
}

fn address(host: &str) -> Option<IpAddr> {
    host.trim_matches(['[', ']']).parse().ok()
}

fn is_loopback(host: &str) -> bool {
    host.eq_ignore_ascii_case("localhost") || address(host).is_some_and(|address| address.is_loopback())
}

fn is_role_name(name: &str) -> bool {
    name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_.-".contains(&byte))
}
