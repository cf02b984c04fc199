//! The flags that give a server's address, and the token and certificates for connecting to it.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, bail, ensure};
use clap::Args;
use heapgauge_delivery::{Config, ServerUrl, parse_token};

use crate::bad_usage;

const TOKEN_FILE_BYTES: u64 = 1 << 20;

/// A server's address, and the credentials for it.
#[derive(Args)]
pub struct ConnectionFlags {
    /// The server's address
    #[arg(long, value_name = "URL", default_value = "http://127.0.0.1:4780")]
    server: String,

    /// The server's ingest token for an agent, or its read token for a query
    #[arg(long)]
    token: Option<String>,

    /// A file whose first token is sent
    #[arg(long, value_name = "FILE", conflicts_with = "token")]
    token_file: Option<PathBuf>,

    /// The authorities to trust for https, in PEM form [default: the system's]
    #[arg(long, value_name = "FILE")]
    tls_ca: Option<PathBuf>,
}

impl ConnectionFlags {
    /// The server's address. It is parsed here and not by clap, whose error would quote a bad
    /// address with any password in it.
    pub fn server(&self) -> ServerUrl {
        self.server.parse().unwrap_or_else(|cause| bad_usage(format!("--server: {cause}")))
    }

    /// An agent's defaults, with these flags applied.
    pub fn config(&self) -> anyhow::Result<Config> {
        let mut config = Config::new(self.server());
        config.token = match (&self.token, &self.token_file) {
            (Some(text), _) if !text.trim().is_empty() => {
                Some(parse_token(text).context("--token")?)
            }
            (_, Some(path)) => tokens_in(path)?.into_iter().next(),
            _ => None,
        };
        config.tls_ca = self.tls_ca.clone();
        Ok(config)
    }
}

/// Reads a file that has one token on each line, and fails if it has none. A line that starts with
/// `#` is a comment.
pub fn tokens_in(path: &Path) -> anyhow::Result<Vec<String>> {
    let (mut bytes, name) = (Vec::new(), path.display());
    File::open(path)
        .and_then(|file| file.take(TOKEN_FILE_BYTES + 1).read_to_end(&mut bytes))
        .with_context(|| format!("cannot read {name}"))?;
    ensure!(bytes.len() as u64 <= TOKEN_FILE_BYTES, "{name} is over the limit of 1 MiB");
    let (text, ..) = encoding_rs::UTF_8.decode(&bytes);
    let tokens: Vec<_> = (text.lines().map(str::trim).zip(1..))
        .filter(|(line, _)| !line.is_empty() && !line.starts_with('#'))
        .map(|(line, number)| parse_token(line).with_context(|| format!("{name}, line {number}")))
        .collect::<Result<_, _>>()?;
    if tokens.is_empty() {
        bail!("{name} holds no token; a line that starts with # is a comment");
    }
    Ok(tokens)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(content: &[u8]) -> Result<Vec<String>, String> {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, content).unwrap();
        tokens_in(file.path()).map_err(|error| format!("{error:#}"))
    }

    #[test]
    fn a_token_file_reads_the_same_however_it_was_saved() {
        let windows = "\u{feff}# until March\r\n new \r\n\r\n#old\r\n";
        let utf16: Vec<_> = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
        for content in [b"#####\nnew\n #old", windows.as_bytes(), &utf16] {
            assert_eq!(read(content).unwrap(), ["new"]);
        }
    }

    #[test]
    fn a_bad_token_file_is_refused_by_line_and_not_quoted() {
        let error = read(b"fine\nBearer hunter2\n").unwrap_err();
        assert!(
            error.contains("line 2: a token can hold") && !error.contains("hunter2"),
            "{error}"
        );
        assert!(read(b"\n# none yet\n#old").unwrap_err().contains("holds no token"));
        assert!(read(&vec![b'a'; 2 << 20]).unwrap_err().ends_with("limit of 1 MiB"));
    }
}
