//! Escape analysis, on programs with known answers and on random ones.

use heapgauge_model::Batcher;
use heapgauge_runtime::{Options, Sampler, Scenario, Simulation};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

/// A scenario whose setup is `main`, written with single quotes, and whose thread does nothing.
fn scenario(main: &str, helper: &str) -> Scenario {
    let text = format!(
        "version = 1
        name = 'test'
        setup = 'main'
        runtime.heap = '4MiB'
        classes.T.fields = ['f']
        globals.g = {{}}
        threads = [{{ name = 'idle', run = 'idle', rate = 1 }}]
        functions.idle.steps = []
        functions.main.steps = [{{ new = 'T', to = 'a' }}, {main}]
        functions.helper = {{ params = ['p'], steps = [{helper}] }}"
    );
    Scenario::parse(&text).unwrap_or_else(|error| panic!("{error}\n{text}"))
}

/// Runs the setup, and returns how many objects it put in the heap, apart from the global's array,
/// and how many it kept out.
fn run(scenario: &Scenario, sampler: Sampler) -> (u64, u64) {
    let mut options = Options::default();
    (options.sampler, options.shares_process) = (sampler, true);
    let totals = Simulation::start(scenario, &options).unwrap().finish(&mut Batcher::default());
    (totals.objects_allocated - 1, totals.objects_scalar_replaced)
}

const B: &str = "{ new = 'T', to = 'b' }";
const PUBLISH: &str = "{ store = 'a', to = 'g' }";
const CALL: &str = "{ call = 'helper', args = ['a'], to = 'r' }";
const MAKE: &str = "{ new = 'T', to = 'x' }, { return = 'x' }";

#[test]
fn each_site_is_classified_by_what_the_steps_do() {
    let a_holds_b = format!("{B}, {{ store = 'b', to = 'a.f' }}");
    let sometimes = |steps: &str| format!("{{ chance = 0.5, then = [{steps}] }}");
    let ten_times = |steps: &str| format!("{{ repeat = 10, steps = [{steps}] }}");
    // `*` marks a site that is scalar-replaced.
    for (main, helper, expected) in [
        ("".into(), "", "none*"),
        ("{ lock = 'a', steps = [] }".into(), "", "none*"),
        (PUBLISH.into(), "", "full"),
        ("{ keep = 'a', for = '1s' }".into(), "", "full"),
        (sometimes(PUBLISH), "", "partial"),
        (format!("{{ chance = 0.5, then = [{PUBLISH}], else = [{PUBLISH}] }}"), "", "full"),
        (format!("{{ if = 'a', then = [{PUBLISH}] }}"), "", "full"),
        (format!("{}, {PUBLISH}", sometimes("{ return = 'a' }")), "", "partial"),
        (sometimes(&format!("{B}, {{ store = 'b', to = 'g' }}")), "", "none* full"),
        (a_holds_b.clone(), "", "none* none*"),
        (format!("{a_holds_b}, {PUBLISH}"), "", "full full"),
        (format!("{PUBLISH}, {a_holds_b}"), "", "full full"),
        (format!("{a_holds_b}, {}", sometimes(PUBLISH)), "", "partial partial"),
        (format!("{a_holds_b}, {{ store = 'b', to = 'g' }}"), "", "none* full"),
        (
            format!("{a_holds_b}, {{ load = 'a.f', to = 'c' }}, {{ store = 'c', to = 'g' }}"),
            "",
            "none* partial",
        ),
        (CALL.into(), "{ load = 'p.f', to = 'x' }", "none*"),
        (CALL.into(), "{ store = 'p', to = 'g' }", "full"),
        (CALL.into(), MAKE, "none* none*"),
        (format!("{CALL}, {{ store = 'r', to = 'g' }}"), MAKE, "none* full"),
        (format!("{CALL}, {{ store = 'r', to = 'g' }}, {CALL}"), MAKE, "none* partial"),
        (ten_times(B), "", "none* none*"),
        (ten_times(&a_holds_b), "", "none* none"),
        (
            ten_times(&format!("{B}, {{ store = 'a', to = 'b.f' }}, {{ load = 'b', to = 'a' }}")),
            "",
            "none none",
        ),
        (format!("{}, {PUBLISH}", ten_times("{ new = 'T', to = 'a' }")), "", "partial partial"),
    ] {
        let scenario = scenario(&main, helper);
        let sites = scenario.sites();
        let found = sites
            .iter()
            .map(|site| format!("{}{}", site.escape, if site.scalar_replaced { "*" } else { "" }));
        assert_eq!(found.collect::<Vec<_>>().join(" "), expected, "{main} / {helper}");
    }
}

#[test]
fn a_replaced_object_never_reaches_the_heap_and_its_fields_still_work() {
    // The hundred objects are made only if loading the field of `a` gives `b` back.
    let main = format!(
        "{B}, {{ store = 'b', to = 'a.f' }}, {{ load = 'a.f', to = 'c' }}, {{ if = 'c', then = [
            {{ repeat = 100, steps = [{{ new = 'T', to = 'd' }}, {{ new = 'T', to = 'e' }}, {{ store = 'e', to = 'g' }}] }},
        ] }}"
    );
    assert_eq!(run(&scenario(&main, ""), Sampler::Poisson), (100, 102));
}

/// Random steps over the variables `a`, `b` and `c`.
fn steps(may_call: bool) -> impl Strategy<Value = String> {
    let variable = || prop::sample::select(&["a", "b", "c"][..]);
    let simple = (0..16, variable(), variable()).prop_map(move |(kind, x, y)| match kind {
        0..4 => format!("{{ new = 'T', to = '{x}' }}"),
        4..7 => format!("{{ store = '{x}', to = '{y}.f' }}"),
        7..9 => format!("{{ load = '{x}.f', to = '{y}' }}"),
        9 => format!("{{ load = '{x}', to = '{y}' }}"),
        10 => format!("{{ store = '{x}', to = 'g' }}"),
        11 => format!("{{ load = 'g', to = '{x}' }}"),
        12..15 if may_call => format!("{{ call = 'helper', args = ['{x}'], to = '{y}' }}"),
        12 => format!("{{ return = '{x}' }}"),
        _ => format!("{{ new = 'T', to = 't' }}, {{ store = '{x}', to = 't.f' }}, {{ load = 't.f', to = '{y}' }}"),
    });
    let block = |step: BoxedStrategy<String>| {
        prop::collection::vec(step, 1..5).prop_map(|steps| steps.join(", "))
    };
    let step = simple.prop_recursive(3, 12, 4, move |step| {
        (0..4, variable(), block(step)).prop_map(|(kind, x, steps)| match kind {
            0 => format!("{{ repeat = 3, steps = [{steps}] }}"),
            1 => format!("{{ lock = '{x}', steps = [{steps}] }}"),
            2 => format!("{{ chance = 0.5, then = [{steps}] }}"),
            _ => {
                format!("{{ if = '{x}', then = [{steps}], else = [{{ new = 'T', to = '{x}' }}] }}")
            }
        })
    });
    block(step.boxed())
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    /// The `exact` sampler turns scalar replacement off, so a run under it gives the expected
    /// count. The steps at the end allocate only if certain fields are set, so a wrong object graph
    /// changes the count.
    #[test]
    fn scalar_replacement_never_changes_what_a_program_does(main in steps(true), helper in steps(false)) {
        let declare = "{ load = 'a.f', to = 'b' }, { load = 'a.f', to = 'c' }";
        let probes = ["a", "b", "c"].map(|x| {
            format!("{{ repeat = 5, steps = [{{ load = '{x}.f', to = '{x}' }}, {{ if = '{x}', then = [{{ new = 'T', to = 'probe' }}] }}] }}")
        });
        let main = format!("{declare}, {main}, {}", probes.join(", "));
        let scenario = scenario(&main, &format!("{{ load = 'p', to = 'a' }}, {declare}, {helper}"));
        let (in_heap, replaced) = run(&scenario, Sampler::Poisson);
        prop_assert_eq!((in_heap + replaced, 0), run(&scenario, Sampler::Exact));
    }
}
