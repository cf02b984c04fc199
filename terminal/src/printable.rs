//! Keeps text from files and other processes from controlling the terminal that shows it.

/// Whether a terminal would act on this character, or reorder the line around it.
pub fn is_terminal_control(c: char) -> bool {
    c.is_control() || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// Escapes every character that a terminal would act on, so that the text is safe to print.
pub fn printable(text: &str) -> String {
    text.chars()
        .map(|c| if is_terminal_control(c) { c.escape_unicode().to_string() } else { c.into() })
        .collect()
}
