//! The address of a server, as people type it.

use std::fmt;
use std::str::FromStr;

use tonic::transport::Uri;

/// A checked server address, such as `http://127.0.0.1:4780`. The scheme may be left out. The
/// address has a path only if a proxy serves heapgauge under that prefix.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ServerUrl(Uri);

impl ServerUrl {
    pub(crate) fn uri(&self) -> &Uri {
        &self.0
    }

    pub(crate) fn is_https(&self) -> bool {
        self.0.scheme_str() == Some("https")
    }

    /// The path that comes before every route, with no slash at its end.
    pub(crate) fn prefix(&self) -> &str {
        self.0.path().trim_end_matches('/')
    }

    /// The host, port and prefix in a form that can name a folder.
    pub(crate) fn folder_name(&self) -> String {
        let authority = self.0.authority().map_or("", |authority| authority.as_str());
        [authority, self.prefix()]
            .concat()
            .replace(|c: char| !c.is_ascii_alphanumeric() && c != '.' && c != '-', "_")
    }
}

impl FromStr for ServerUrl {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let expected = |problem: &str| format!("{problem}; expected http://HOST:PORT");
        let text = text.trim();
        let url = if text.contains("://") { text.to_owned() } else { format!("http://{text}") };
        let uri: Uri = url.parse().map_err(|error| expected(&format!("{error}")))?;
        let authority = uri.authority().map_or("", |authority| authority.as_str());
        if !matches!(uri.scheme_str(), Some("http" | "https")) {
            Err(expected("only http and https are supported"))
        } else if authority.contains('@') {
            Err(expected("a user name or password does not belong in the address"))
        } else if uri.host().is_none_or(str::is_empty) {
            Err(expected("the host is missing"))
        } else if uri.port().is_none() && uri.host() != Some(authority) {
            Err(expected("the port is not a number from 0 to 65535"))
        } else if uri.query().is_some() {
            Err(expected("the address cannot have a query"))
        } else if ["/api", "/api/v1"]
            .iter()
            .any(|end| uri.path().trim_end_matches('/').ends_with(end))
        {
            Err(expected(
                "the address cannot have a path that ends in /api or /api/v1, which is added to it",
            ))
        } else {
            Ok(Self(uri))
        }
    }
}

impl fmt::Display for ServerUrl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.0.to_string().trim_end_matches('/'))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn usual_spellings_mean_the_same_server() {
        for text in ["http://localhost:4780", "localhost:4780", " HTTP://localhost:4780/ "] {
            let url: ServerUrl = text.parse().unwrap();
            assert_eq!(url.to_string(), "http://localhost:4780");
            assert_eq!(url.folder_name(), "localhost_4780");
        }
    }

    #[test]
    fn a_prefix_is_kept_and_has_a_spool_of_its_own() {
        let url: ServerUrl = "https://tools.example/heapgauge/".parse().unwrap();
        assert_eq!(url.to_string(), "https://tools.example/heapgauge");
        assert_eq!((url.prefix(), &*url.folder_name()), ("/heapgauge", "tools.example_heapgauge"));
    }

    #[test]
    fn other_addresses_are_refused_with_the_cause() {
        for (text, cause) in [
            ("ftp://localhost:1", "only http"),
            ("me:secret@localhost:1", "password"),
            (":4780", "host is missing"),
            ("localhost:99999", "port"),
            ("localhost:4780/api/v1", "path"),
        ] {
            let error = text.parse::<ServerUrl>().unwrap_err();
            assert!(error.contains(cause), "{text}: {error}");
        }
    }
}
