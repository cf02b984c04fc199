//! Figures as people read them: three significant digits and a unit.

use std::fmt::{self, Display, Formatter};

/// A duration, such as `1.25 ms`.
pub struct Nanoseconds(pub f64);

/// A duration in nanoseconds that can be long, such as `12.5 min` or `3.00 days`.
pub struct Lapse(pub f64);

/// A size, such as `256 MiB`.
pub struct Bytes(pub f64);

/// A count, such as `1.50M`.
pub struct Quantity(pub f64);

/// A share from 0 to 1, such as `12.5%`.
pub struct Percent(pub f64);

/// The last parts of a name with dots, which leaves out its package: with 2, `String.format`.
pub fn last_names(name: &str, parts: usize) -> &str {
    let parts = if crate::tier::is_machine_code(name) { 1 } else { parts };
    &name[name.rmatch_indices('.').nth(parts - 1).map_or(0, |(dot, _)| dot + 1)..]
}

impl Display for Nanoseconds {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        scaled(f, self.0, 1000.0, &[" ns", " µs", " ms", " s"])
    }
}

impl Display for Lapse {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let units = [(86_400e9, " days"), (3_600e9, " h"), (60e9, " min")];
        match units.into_iter().find(|(unit_ns, _)| self.0 >= 2.0 * unit_ns) {
            Some((unit_ns, name)) => scaled(f, self.0 / unit_ns, 1.0, &[name]),
            None => Nanoseconds(self.0).fmt(f),
        }
    }
}

impl Display for Bytes {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        scaled(f, self.0, 1024.0, &[" B", " KiB", " MiB", " GiB", " TiB"])
    }
}

impl Display for Quantity {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        scaled(f, self.0, 1000.0, &["", "k", "M", "G", "T"])
    }
}

impl Display for Percent {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self.0 * 100.0 {
            percent if percent > 0.0 && percent < 0.05 => f.write_str("<0.1%"),
            percent => write!(f, "{percent:.1}%"),
        }
    }
}

fn scaled(f: &mut Formatter<'_>, mut value: f64, step: f64, units: &[&str]) -> fmt::Result {
    let mut unit = 0;
    while value.abs() >= 999.5 && unit + 1 < units.len() {
        (value, unit) = (value / step, unit + 1);
    }
    let decimals = match value.abs() {
        _ if unit == 0 && value.fract() == 0.0 => 0,
        ..9.995 => 2,
        ..99.95 => 1,
        _ => 0,
    };
    write!(f, "{value:.decimals$}{}", units[unit])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn figures_keep_three_digits() {
        assert_eq!(
            [0.0, 999.0, 999_600.0, 12.34e6, 250e9].map(|ns| Nanoseconds(ns).to_string()),
            ["0 ns", "999 ns", "1.00 ms", "12.3 ms", "250 s"]
        );
        assert_eq!(
            [65.5e9, 750e9, 3e14].map(|ns| Lapse(ns).to_string()),
            ["65.5 s", "12.5 min", "3.47 days"]
        );
        assert_eq!(
            [24.0, 1000.0, 268_435_456.0].map(|bytes| Bytes(bytes).to_string()),
            ["24 B", "0.98 KiB", "256 MiB"]
        );
        assert_eq!(
            [0.126, 9.999, 1.5e6].map(|count| Quantity(count).to_string()),
            ["0.13", "10.0", "1.50M"]
        );
        assert_eq!(
            [0.0, 0.0001, 0.125].map(|share| Percent(share).to_string()),
            ["0.0%", "<0.1%", "12.5%"]
        );
    }
}
