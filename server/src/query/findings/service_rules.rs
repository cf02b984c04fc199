//! Rules about a service's allocations, over all its instances.

use heapgauge_model::human::{Bytes, Percent, Quantity};

use super::{Code, Observation, Severity};
use crate::query::allocations::AllocationRow;
use crate::query::amounts::Allocated;
use crate::query::grouping::UNKNOWN;
use crate::query::summary::{OTHER, Warning, WarningCode};
use crate::query::{Measure, Summary};

/// A site is hot when even its lower bound is this share of the total.
const HOT_SHARE: f64 = 0.3;

/// `sites` may be estimated from thinned blocks, and `all` is not.
pub(super) fn allocation_hotspot(
    sites: &Summary<AllocationRow>,
    all: &Allocated,
) -> Option<Observation> {
    let measure = Measure::Objects.known_in(&sites.total.allocated);
    let doubts = [WarningCode::Aliasing, WarningCode::BiasedSampler, WarningCode::FewSamples];
    let is_sound =
        |row: &&AllocationRow| !row.allocated.warnings.iter().any(|code| doubts.contains(code));
    let site = sites
        .rows
        .first()
        .filter(is_sound)
        .filter(|site| ![UNKNOWN, OTHER].contains(&&*site.key))?;
    let (amount, total) = (site.allocated.amount(measure)?, sites.total.allocated.amount(measure)?);
    let share = Some(amount.estimate / total.estimate)
        .filter(|_| amount.low > total.estimate * HOT_SHARE)?;
    let rate = share * all.amount(measure)?.per_second?;
    let (rate_name, notable, rate_in_words, unit) = match measure {
        Measure::Objects => ("objects_per_second", 1e4, Quantity(rate).to_string(), "objects"),
        Measure::Bytes => {
            ("bytes_per_second", f64::from(1 << 20), Bytes(rate).to_string(), "bytes")
        }
    };
    Some(Observation {
        code: Code::AllocationHotspot,
        severity: Severity::of(rate, [notable, notable * 100.0, f64::INFINITY])?,
        title: format!("{} allocates {} of all {unit}, {rate_in_words} a second", site.key, Percent(share)),
        evidence: [("share", share), (rate_name, rate), ("samples", site.allocated.samples as f64)].into(),
        advice: "Reuse these objects, use primitives, or keep them from escaping so that the compiler can \
                 remove them. The flame graph shows which callers matter."
            .into(),
        size: rate,
    })
}

pub(super) fn untrusted_data(warnings: &[Warning]) -> Option<Observation> {
    let doubts = [
        (
            WarningCode::DataLoss,
            Severity::Warning,
            "Some data was lost",
            " If the spool was full, raise --spool-limit.",
        ),
        (
            WarningCode::Aliasing,
            Severity::Warning,
            "Object counts can be far off",
            " Record again with another -XX:TLABSize, and compare.",
        ),
        (WarningCode::BiasedSampler, Severity::Warning, "Allocation estimates can be far off", ""),
        (
            WarningCode::ClockSkew,
            Severity::Warning,
            "An agent's clock is wrong",
            " Check NTP on its host and on the server's.",
        ),
        (WarningCode::SizesUnknown, Severity::Info, "Only bytes are known, not object counts", ""),
        (
            WarningCode::LargeObjects,
            Severity::Info,
            "Counts of large objects may be off",
            " A larger -XX:TLABSize makes them fairer.",
        ),
        (
            WarningCode::FewSamples,
            Severity::Info,
            "Allocation estimates are rough",
            " -XX:TLABSize=256k -XX:-ResizeTLAB makes TLABs smaller.",
        ),
    ];
    let raised = |code| warnings.iter().find(|warning| warning.code == code);
    let (code, severity, title, remedy) =
        doubts.into_iter().find(|(code, ..)| raised(*code).is_some())?;
    Some(Observation {
        code: Code::UntrustedData,
        severity,
        title: title.into(),
        evidence: [("warnings", warnings.len() as f64)].into(),
        advice: format!("{}{remedy}", raised(code)?.message),
        size: 0.0,
    })
}
