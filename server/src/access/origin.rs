//! Recognises requests that a foreign web page makes through its visitor's browser, which can reach
//! a server on that visitor's machine.

use std::net::IpAddr;

use axum::extract::Request;
use axum::http::Method;
use axum::http::uri::Authority;

/// Whether a browser says that a page of another origin made the request. A link is harmless,
/// since the page that holds it cannot see the answer.
pub(super) fn is_from_another_site(request: &Request) -> bool {
    let is_link =
        request.method() == Method::GET && header(request, "sec-fetch-mode") == Some("navigate");
    match header(request, "sec-fetch-site") {
        Some("same-origin" | "none") => false,
        Some(_) => !is_link,
        // Browsers send `Sec-Fetch-Site` only to https and loopback addresses. For other addresses,
        // compare `Origin` with the host.
        None => header(request, "origin")
            .is_some_and(|origin| origin.split_once("://").map(|(_, host)| host) != host(request)),
    }
}

/// Whether the request could come from DNS rebinding. A stranger can point a host name of their own
/// at this machine. The browser then treats their page and this server as one origin, and lets the
/// page read the answers.
pub(super) fn may_be_rebound(request: &Request) -> bool {
    // A browser always sends `Origin` with a POST. Without that header, the caller is an agent or a
    // script.
    if request.method() == Method::POST && header(request, "origin").is_none() {
        return false;
    }
    host(request).is_some_and(|host| !host.parse().is_ok_and(|host| is_local_name(&host)))
}

fn is_local_name(authority: &Authority) -> bool {
    let host = authority.host().to_ascii_lowercase();
    // Nobody can register a name under these two domains, so a stranger cannot control one.
    matches!(host.rsplit('.').next(), Some("localhost" | "internal"))
        || host.trim_matches(['[', ']']).parse::<IpAddr>().is_ok()
}

fn host(request: &Request) -> Option<&str> {
    request.uri().authority().map(Authority::as_str).or_else(|| header(request, "host"))
}

fn header<'r>(request: &'r Request, name: &str) -> Option<&'r str> {
    request.headers().get(name).map(|value| value.to_str().unwrap_or_default())
}
