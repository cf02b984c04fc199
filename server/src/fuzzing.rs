//! Entry points for the fuzz targets in `fuzz/`. This is not part of the library's API.

/// Parses a selector, and matches it against its own text.
pub fn selector(text: &str) {
    if let Ok(selector) = text.parse::<crate::query::Selector>() {
        selector.matches(|_| text);
    }
}

/// Reads bytes as each kind of block.
pub fn block(bytes: &[u8]) {
    crate::store::fuzz_block(bytes);
}
