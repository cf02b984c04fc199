//! JDK versions, as numbers that can be compared.

use crate::error::JvmError;

/// OpenJDK 8 has had the Flight Recorder since this update.
const FIRST_JDK_8_UPDATE: u32 = 262;

/// The feature release, interim release and update: `[17, 0, 15]` for `17.0.15`, and `[8, 0, 402]` for
/// `1.8.0_402`. Missing numbers are 0. `None` if the text does not start with a number.
pub(crate) fn parse_version(version: &str) -> Option<[u32; 3]> {
    let version = version.strip_prefix("1.").unwrap_or(version);
    let numbered = version.split(|c: char| !c.is_ascii_digit() && c != '.' && c != '_').next()?;
    let mut numbers = numbered.split(['.', '_']).map_while(|number| number.parse().ok());
    Some([numbers.next()?, numbers.next().unwrap_or(0), numbers.next().unwrap_or(0)])
}

/// Refuses the versions whose Flight Recorder cannot be driven from outside.
pub(crate) fn check_version(version: &str) -> Result<(), JvmError> {
    match parse_version(version) {
        Some([8, _, update]) if update >= FIRST_JDK_8_UPDATE => Ok(()),
        Some([release, ..]) if release < 11 => Err(JvmError::TooOld(version.into())),
        _ => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_of_a_version_is_read() {
        for (version, numbers, can_be_recorded) in [
            ("1.8.0_402", [8, 0, 402], true),
            ("8.0_262-b10", [8, 0, 262], true),
            ("1.8.0_252", [8, 0, 252], false),
            ("10.0.2", [10, 0, 2], false),
            ("17.0.15.1", [17, 0, 15], true),
            ("21+35", [21, 0, 0], true),
            ("25-internal", [25, 0, 0], true),
        ] {
            assert_eq!(parse_version(version), Some(numbers));
            assert_eq!(check_version(version).is_ok(), can_be_recorded, "{version}");
        }
        assert_eq!(parse_version("unknown"), None);
    }
}
