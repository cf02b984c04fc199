//! Rules about a service's allocations, over all its instances.

use heapgauge_model::human::{Bytes, Percent, Quantity};

use super::wording::line_through;
use super::{Code, NEVER, Observation, Severity};
use crate::query::allocations::AllocationRow;
use crate::query::amounts::Allocated;
use crate::query::grouping::UNKNOWN;
use crate::query::summary::{OTHER, WarningCode};
use crate::query::{Measure, Summary};

/// An origin is hot if even the low end of its interval is over this share of the total.
const HOT_SHARE: f64 = 0.3;

/// The share that is needed instead if the sampler is in doubt, and may have moved weight between
/// origins.
const HOT_SHARE_IN_DOUBT: f64 = 0.6;

/// If the sampler is in doubt, no single site may hold more than this share of a hot origin. A
/// sampler that is in step with a loop can give any one site most of the weight, but is unlikely to
/// do so for several sites of the same origin.
const ONE_SITE_IN_DOUBT: f64 = 0.75;

/// The lowest rates a second, of objects and of bytes, at which a hotspot is reported.
const NOTABLE_RATES: [f64; 2] = [1e4, (1 << 20) as f64];

/// Finds the hottest origin. `origins` may be estimated from thinned blocks, so it gives only the
/// shares. The rate comes from `all`, which is not thinned.
pub(super) fn allocation_hotspot(
    origins: &Summary<AllocationRow>,
    all: &Allocated,
) -> Option<Observation> {
    let measures = [Measure::Bytes, Measure::Objects.known_in(&origins.total.allocated)];
    let rows = origins.rows.iter().filter(|row| ![UNKNOWN, OTHER].contains(&&*row.key));
    let hot = rows.flat_map(|row| {
        measures.map(|measure| hotspot(row, measure, &origins.total.allocated, all))
    });
    hot.flatten().max_by_key(|hotspot| (hotspot.severity, hotspot.size.to_bits()))
}

fn hotspot(
    row: &AllocationRow,
    measure: Measure,
    total: &Allocated,
    all: &Allocated,
) -> Option<Observation> {
    let doubts = [WarningCode::Aliasing, WarningCode::BiasedSampler];
    let is_in_doubt = row.allocated.warnings.iter().any(|code| doubts.contains(code));
    // A sampler in doubt still gets the total bytes right, so a large share of them means
    // something. It does not get the total of objects right, so objects are not judged.
    let needed = match (is_in_doubt, measure) {
        (false, _) => HOT_SHARE,
        (true, Measure::Bytes) => HOT_SHARE_IN_DOUBT,
        (true, Measure::Objects) => return None,
    };
    let (amount, total) = (row.allocated.amount(measure)?, total.amount(measure)?);
    let share =
        Some(amount.estimate / total.estimate).filter(|_| amount.low > total.estimate * needed)?;
    let rate = share * all.amount(measure)?.per_second?;
    let (rate_name, rate_in_words, unit) = match measure {
        Measure::Objects => ("objects_per_second", Quantity(rate).to_string(), "objects"),
        Measure::Bytes => ("bytes_per_second", Bytes(rate).to_string(), "bytes"),
    };
    let notable = NOTABLE_RATES[measure as usize];
    let severity = Severity::of(rate, [notable, notable * 100.0, NEVER])?;
    let mainly = row
        .mainly
        .as_ref()
        .filter(|mainly| !is_in_doubt || mainly.site_share <= ONE_SITE_IN_DOUBT)?;
    let (line, about) = (mainly.line.as_ref()?, if is_in_doubt { "about " } else { "" });
    let class = mainly
        .class
        .as_ref()
        .map_or(String::new(), |class| format!("The class with the most bytes is {class}. "));
    let remedy = match &mainly.through {
        Some(through) if through.ends_with("String.format") => {
            "String.format parses its pattern on every call; `+` or a StringBuilder does not."
                .into()
        }
        Some(through) => {
            format!("They are made inside {through}: call it less often, or keep what it returns.")
        }
        None => {
            "Reuse them, or keep them from escaping so that the compiler can remove them.".into()
        }
    };
    Some(Observation {
        title: format!(
            "{}{} allocates {about}{} of all {unit}, {rate_in_words} a second",
            line_through(line, mainly.through.as_deref()),
            if mainly.through.is_some() { "," } else { "" },
            Percent(share)
        ),
        evidence: [("share", share), (rate_name, rate), ("samples", row.allocated.samples as f64)]
            .into(),
        advice: format!("{class}{remedy}"),
        origin: Some(line.clone()),
        ..Observation::new(Code::AllocationHotspot, severity, share)
    })
}

pub(super) fn untrusted_data(all: &Summary<AllocationRow>) -> Option<Observation> {
    // Minor doubts about the estimates are no finding if the service hardly allocates. They still
    // show as warnings beside its figures. The same goes for a GC log, which has no samples to
    // doubt.
    let Allocated { bytes, samples, .. } = all.total.allocated;
    let is_quiet = bytes.per_second < Some(NOTABLE_RATES[Measure::Bytes as usize]) || samples == 0;
    let warnings = &all.warnings;
    let doubts = [
        (
            WarningCode::DataLoss,
            Severity::Warning,
            "Some data was lost",
            " If the spool was full, raise --spool-limit.",
        ),
        (
            WarningCode::ClockSkew,
            Severity::Warning,
            "An agent's clock is wrong",
            " Check NTP on its host and on the server's.",
        ),
        (WarningCode::BiasedSampler, Severity::Warning, "Allocation estimates can be far off", ""),
        (
            WarningCode::Aliasing,
            Severity::Info,
            "Object counts can be far off",
            " Record again with another -XX:TLABSize, and compare.",
        ),
        (WarningCode::SizesUnknown, Severity::Info, "Only bytes are known, not object counts", ""),
        (
            WarningCode::LargeObjects,
            Severity::Info,
            "Counts of large objects may be off",
            " A larger -XX:TLABSize makes them fairer.",
        ),
    ];
    let raised = |code| warnings.iter().find(|warning| warning.code == code);
    let (code, severity, title, remedy) = doubts.into_iter().find(|(code, severity, ..)| {
        raised(*code).is_some() && (*severity > Severity::Info || !is_quiet)
    })?;
    Some(Observation {
        title: title.into(),
        evidence: [("warnings", warnings.len() as f64)].into(),
        advice: format!("{}{remedy}", raised(code)?.message),
        ..Observation::new(Code::UntrustedData, severity, 0.0)
    })
}
