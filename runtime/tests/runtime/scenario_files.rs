//! Reading scenario files: good ones as people save them, and bad ones.

use heapgauge_runtime::Scenario;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

const GOOD: &str = r#"version = 1
name = "café"

[runtime]
heap = "16MiB"
trim_interval = "1s"

[classes]
"Crème" = { size = "64B", fields = ["suivant"] }
Bare = {}

[globals]
cache = { slots = 8 }

[[threads]]
name = "serveur"
run = "Café.servir"
rate = 100

[functions."Café.servir"]
steps = [
  { new = "Crème", to = "crème" },
  { store = "crème", to = "crème.suivant" },
  { chance = 0.5, then = [{ store = "crème", to = "cache" }] },
  { call = "aide", args = ["crème"] },
]

[functions.aide]
params = ["x"]
steps = [{ work = 1 }]
"#;

#[test]
fn every_built_in_scenario_is_valid_and_has_the_name_that_it_is_listed_under() {
    for name in Scenario::built_in_names() {
        assert_eq!(Scenario::built_in(name).unwrap().name(), name);
    }
    assert!(Scenario::built_in("absent").is_none());
}

#[test]
fn a_file_means_the_same_however_it_was_saved_or_spelled() {
    let expected = Scenario::parse(GOOD).unwrap().sites();
    assert_eq!(
        (&*expected[0].site, &*expected[0].class, expected[0].line),
        ("Café.servir", "Crème", 22)
    );
    for variant in [
        format!("\u{feff}{}", GOOD.replace('\n', "\r\n")),
        GOOD.replace("  {", "\t{").replace('\n', "  \n").trim_end().into(),
        GOOD.replace("\"64B\"", "64"),
        GOOD.replace("version = 1", "version = '1'").replace("0.5", "'0.5'"),
        GOOD.replace("\"64B\"", "' 57 b '"),
        GOOD.replace("slots = 8", "slots = 1e3").replace("100", "1_000.5").replace("\"1s\"", "0"),
    ] {
        assert_eq!(
            Scenario::parse(&variant).map(|scenario| scenario.sites()),
            Ok(expected.clone()),
            "{variant}"
        );
    }
}

#[test]
fn a_bad_file_gets_its_line_its_key_and_what_was_expected() {
    for (good, bad, message) in [
        (
            "version = 1",
            "version = 2",
            "line 1, `version`: expected 1, the only version that this release reads, found 2",
        ),
        ("version = 1", "", "line 1, `version`: missing; expected `version = 1`"),
        ("\"16MiB\"", "16MiB", "line 5, `heap`: string values must be quoted"),
        (
            "\"16MiB\"",
            "\"lots\"",
            "line 5, `heap`: expected a size from \"4.0 MiB\" to \"16.0 GiB\", found \"lots\"",
        ),
        (
            "heap = ",
            "heap =\u{a0}",
            "line 5, `heap`: expected plain spaces and quotes, found '\\u{a0}'",
        ),
        ("\"16MiB\"", "“16MiB”", "line 5, `heap`: expected plain spaces and quotes, found '“'"),
        (
            "heap =",
            "haep =",
            "line 5, `haep`: unknown key; expected heap, reservation, trim_interval or",
        ),
        ("\"1s\"", "5", "line 6, `trim_interval`: expected a duration such as"),
        (
            "trim_interval = \"1s\"",
            "reservation = \"on\"",
            "line 6, `reservation`: expected off, adaptive or all",
        ),
        ("\"64B\"", "\"8B\"", "line 9, `size`: expected a size from \"16 B\""),
        (
            "Bare = {}",
            "shop.Bare = {}",
            "line 10, `Bare`: a name with dots needs quotes, as in \"shop.Bare\"",
        ),
        (
            "Bare = {}",
            "Bare = { escape = \"none\" }",
            "line 10, `escape`: unknown key; expected size or fields",
        ),
        (
            "slots = 8",
            "slots = -1",
            "line 13, `slots`: expected a whole number from 1 to 16777216, found -1",
        ),
        (
            "[[threads]]",
            "[threads]",
            "line 15, `threads`: expected at least one [[threads]] table, found a table",
        ),
        (
            "run = \"Café.servir\"",
            "",
            "line 15, `run`: missing; expected the function that they run",
        ),
        (
            "run = \"Café.servir\"",
            "run = \"aide\"",
            "line 17, `run`: expected a function with no params",
        ),
        (
            "rate = 100",
            "rate = nan",
            "line 18, `rate`: expected a number from 0.0001 to 1000000000, found nan",
        ),
        ("rate = 100", "count = 257", "line 18, `count`: expected a whole number from 1 to 256"),
        (
            "new = \"Crème\"",
            "new = \"Creme\"",
            "line 22, `new`: expected a class (Crème or Bare), found \"Creme\"",
        ),
        (
            "new = \"Crème\"",
            "make = \"Crème\"",
            "line 22, `make`: not a step; expected new, load, store,",
        ),
        (
            "to = \"crème\" }",
            "to = \"cache\" }",
            "line 22, `to`: expected a variable, found \"cache\"; only `store`",
        ),
        (
            "new = \"Crème\"",
            "new = \"Bare\"",
            "line 23, `to`: `crème` can be a Bare; expected `suivant` among",
        ),
        ("crème.suivant", "crème.next", "line 23, `to`: expected a field that some class lists"),
        (
            "chance = 0.5",
            "chance = 50",
            "line 24, `chance`: expected a number from 0 to 1, found 50",
        ),
        (
            "to = \"cache\"",
            "to = \"cahce\"",
            "line 24, `to`: expected a global, a variable that an earlier step sets",
        ),
        ("args = [\"crème\"]", "args = []", "line 25, `call`: expected 1 in `args`, found 0"),
        (
            "args = [\"crème\"]",
            "args = [\"cache\"]",
            "line 25, `args`: expected a variable (`load` the global",
        ),
        (
            "{ work = 1 }",
            "{ call = \"Café.servir\" }",
            "line 30, `call`: Café.servir would call itself",
        ),
        (
            "{ work = 1 }",
            "{ malloc = \"1GiB\", count = 5 }",
            "line 30, `count`: expected a whole number from 1 to 4,",
        ),
        ("{ work = 1 }", "\"work\"", "line 30, `steps`: expected a table, found \"work\""),
    ] {
        let error = Scenario::parse(&GOOD.replacen(good, bad, 1)).unwrap_err().to_string();
        assert!(error.starts_with(message), "{bad}: {error}");
    }
}

#[test]
fn a_file_past_a_limit_is_refused_with_the_limit() {
    let steps = |step: &str, count| GOOD.replace("{ work = 1 }", &vec![step; count].join(","));
    let chain: String = (0..1000)
        .map(|n| format!("[functions.f{n}]\nsteps = [{{ call = 'f{}' }}]\n", n + 1))
        .collect();
    for (text, message) in [
        (format!("{GOOD}{}", "#".repeat(1 << 20)), "limit of 1 MiB"),
        (steps("{ work = 1 }", 5000), "limit of 4096 steps"),
        (steps("{ new = 'Bare', to = 'y' }", 2000), "limit of 1024 `new` steps"),
        (format!("{GOOD}{chain}[functions.f1000]\nsteps = []"), "deeper than the limit of 200"),
        (GOOD.replace("{ work = 1 }", &"{ repeat = 2, steps = [".repeat(10_000)), "line 30"),
    ] {
        let error = Scenario::parse(&text).unwrap_err().to_string();
        assert!(error.contains(message), "{error}");
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 2000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn a_damaged_file_is_read_or_refused_at_one_of_its_lines(
        start in 0..GOOD.len(),
        removed in 0..30usize,
        inserted in r#"[\[\]{}=",.#\n é0-9a-z-]{0,6}|-1|1e400|99999999999999999999|"1e99GiB"|"9999999999999y""#,
    ) {
        let (start, end) = (GOOD.floor_char_boundary(start), GOOD.floor_char_boundary(start + removed));
        let text = format!("{}{inserted}{}", &GOOD[..start], &GOOD[end..]);
        if let Err(error) = Scenario::parse(&text) {
            let line: usize = error.to_string()["line ".len()..].split([',', ':']).next().unwrap().parse().unwrap();
            prop_assert!((1..=text.split('\n').count()).contains(&line), "{error}");
        }
    }
}
