//! Label selectors, in Prometheus's syntax: `{region="eu", pod=~"a.*"}`.

use std::str::FromStr;

use regex::{Regex, RegexBuilder};

const MOST_MATCHERS: usize = 64;

/// The most memory for one compiled regular expression.
const REGEX_BYTES: usize = 1 << 20;

/// Conditions that an instance's labels must all meet. A missing label counts as empty.
#[derive(Clone, Debug, Default)]
pub(crate) struct Selector(Vec<Matcher>);

#[derive(Clone, Debug)]
struct Matcher {
    label: String,
    negated: bool,
    value: Pattern,
}

#[derive(Clone, Debug)]
enum Pattern {
    Text(String),
    Regex(Regex),
}

impl Selector {
    /// The conditions on labels that are `chosen`, and the rest.
    pub(crate) fn partition(self, chosen: impl Fn(&str) -> bool) -> (Self, Self) {
        let (chosen, rest) = self.0.into_iter().partition(|matcher| chosen(&matcher.label));
        (Self(chosen), Self(rest))
    }

    pub(crate) fn and(mut self, other: Self) -> Result<Self, String> {
        self.0.extend(other.0);
        if self.0.len() > MOST_MATCHERS { Err(too_many()) } else { Ok(self) }
    }

    pub(crate) fn matches<'a>(&self, value_of: impl Fn(&str) -> &'a str) -> bool {
        self.0.iter().all(|matcher| {
            let value = value_of(&matcher.label);
            let matched = match &matcher.value {
                Pattern::Text(text) => value == text,
                Pattern::Regex(regex) => regex.is_match(value),
            };
            matched != matcher.negated
        })
    }
}

impl FromStr for Selector {
    type Err = String;

    /// The braces may be left out, since shells and curl give them a meaning of their own.
    fn from_str(text: &str) -> Result<Self, String> {
        let mut parser = Parser { text, rest: text };
        let braced = parser.eat("{");
        let mut matchers = Vec::new();
        while !parser.at_end() && !parser.rest.starts_with('}') {
            if matchers.len() == MOST_MATCHERS {
                return Err(too_many());
            }
            matchers.push(parser.matcher()?);
            if !parser.eat(",") {
                break;
            }
        }
        if braced && !parser.eat("}") {
            return Err(parser.expected("a comma or a closing brace"));
        }
        if parser.at_end() {
            Ok(Self(matchers))
        } else {
            Err(parser.expected("a comma or the end"))
        }
    }
}

fn too_many() -> String {
    format!("the limit is {MOST_MATCHERS} conditions")
}

struct Parser<'a> {
    text: &'a str,
    rest: &'a str,
}

impl Parser<'_> {
    fn matcher(&mut self) -> Result<Matcher, String> {
        let label = self.label()?;
        let operators =
            [("=~", false, true), ("!~", true, true), ("!=", true, false), ("=", false, false)];
        let operator = operators.into_iter().find(|(operator, ..)| self.eat(operator));
        let (_, negated, is_regex) = operator.ok_or_else(|| self.expected("=, !=, =~ or !~"))?;
        let value = self.quoted()?.ok_or_else(|| self.expected("a value in straight quotes"))?;
        let value =
            if is_regex { Pattern::Regex(whole_match(&value)?) } else { Pattern::Text(value) };
        Ok(Matcher { label, negated, value })
    }

    fn label(&mut self) -> Result<String, String> {
        if let Some(label) = self.quoted()? {
            return Ok(label);
        }
        let rest =
            self.rest.trim_start_matches(|c: char| c.is_alphanumeric() || "_.-/".contains(c));
        let label = &self.rest[..self.rest.len() - rest.len()];
        if label.is_empty() {
            return Err(self.expected("a label name"));
        }
        self.rest = rest;
        Ok(label.to_owned())
    }

    fn quoted(&mut self) -> Result<Option<String>, String> {
        let Some(quote) = ["\"", "'", "`"].into_iter().find(|quote| self.eat(quote)) else {
            return Ok(None);
        };
        let mut value = String::new();
        loop {
            match self.next().ok_or_else(|| self.expected(&format!("a closing {quote}")))? {
                c if quote.starts_with(c) => return Ok(Some(value)),
                '\\' if quote != "`" => value.push(self.escape()?),
                c => value.push(c),
            }
        }
    }

    fn escape(&mut self) -> Result<char, String> {
        let mut hex = Self { ..*self };
        hex.next();
        let escaped = match self.rest.chars().next() {
            Some(c @ ('\\' | '"' | '\'')) => Some(c),
            Some('n') => Some('\n'),
            Some('r') => Some('\r'),
            Some('t') => Some('\t'),
            Some('x') => hex.code_point(2),
            Some('u') => hex.code_point(4),
            Some('U') => hex.code_point(8),
            _ => None,
        };
        let escaped = escaped.ok_or_else(|| self.expected(r"an escape; a backslash is \\"))?;
        self.rest = hex.rest;
        Ok(escaped)
    }

    fn code_point(&mut self, digits: usize) -> Option<char> {
        let hex;
        (hex, self.rest) = self.rest.split_at_checked(digits)?;
        char::from_u32(u32::from_str_radix(hex, 16).ok()?)
    }

    fn next(&mut self) -> Option<char> {
        let next = self.rest.chars().next()?;
        self.rest = &self.rest[next.len_utf8()..];
        Some(next)
    }

    fn eat(&mut self, token: &str) -> bool {
        self.rest = self.rest.trim_start();
        self.rest.strip_prefix(token).inspect(|rest| self.rest = rest).is_some()
    }

    fn at_end(&mut self) -> bool {
        self.rest = self.rest.trim_start();
        self.rest.is_empty()
    }

    fn expected(&self, what: &str) -> String {
        let position = self.text.chars().count() - self.rest.chars().count() + 1;
        format!(r#"at character {position}, expected {what}, as in {{region="eu",pod=~"a.*"}}"#)
    }
}

fn whole_match(pattern: &str) -> Result<Regex, String> {
    let build = |pattern: &str| {
        let regex =
            RegexBuilder::new(pattern).dot_matches_new_line(true).size_limit(REGEX_BYTES).build();
        regex.map_err(|error| error.to_string())
    };
    // The pattern is first compiled by itself. Otherwise `a)|(b` would be valid once wrapped, and
    // each half would escape one of the anchors.
    build(pattern)?;
    build(&format!("^(?:{pattern})$"))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn matches(selector: &str) -> bool {
        selector.parse::<Selector>().unwrap().matches(|label| match label {
            "region" => "eu",
            "pod" => "api-1",
            "otel.name" => "Zürich \"a\"",
            _ => "",
        })
    }

    #[test]
    fn selectors_match_as_in_prometheus() {
        for selector in [
            "",
            "{}",
            r#"{region="eu",pod=~"a.*"}"#,
            r#" { region = 'eu' , pod != `x`, } "#,
            r#"region="eu""#,
            r#"{missing="",pod!~"api"}"#,
            r#"{pod=~"api-\\d"}"#,
            r#"{"otel.name"="Z\u00fcrich \"a\"",otel.name=~"Zü.*"}"#,
        ] {
            assert!(matches(selector), "{selector}");
        }
        for selector in [r#"{region="us"}"#, r#"{pod=~"api"}"#, r#"{region="eu",missing!=""}"#] {
            assert!(!matches(selector), "{selector}");
        }
    }

    #[test]
    fn an_error_says_where_and_what() {
        for (selector, cause) in [
            ("{region=eu}", "at character 9, expected a value in straight quotes"),
            ("{region=“eu”}", "at character 9, expected a value in straight quotes"),
            (r#"{region="eu""#, "at character 13, expected a comma or a closing brace"),
            (r#"{region="eu}"#, "expected a closing \""),
            (r#"{region:"eu"}"#, "expected =, !=, =~ or !~"),
            (r#"{pod=~"\d"}"#, r"a backslash is \\"),
            (r#"{pod=~"a)|(b"}"#, "unopened group"),
            (r#"{pod=~"(\\w{99}){99}"}"#, "size limit"),
            (r#"{a="b"} x"#, "expected a comma or the end"),
        ] {
            let error = selector.parse::<Selector>().unwrap_err();
            assert!(error.contains(cause), "{selector}: {error}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn any_label_and_value_can_be_selected(label in ".*", value in ".*") {
            let quote = |text: &str| format!("\"{}\"", text.replace('\\', r"\\").replace('"', "\\\""));
            let selector: Selector = format!("{{{}={}}}", quote(&label), quote(&value)).parse().unwrap();
            let value_of = |name: &str| if name == label { &*value } else { "other" };
            prop_assert!(selector.matches(value_of));
        }

        #[test]
        fn any_text_parses_or_is_explained(text in r#"[{}a=~!"'`\\,uxé0 ]{0,12}"#) {
            prop_assert!(text.parse::<Selector>().err().is_none_or(|error| !error.is_empty()));
        }
    }
}
