//! Leak suspects by origin: the old objects that a JVM picked out. They are not a fair sample, so
//! they are only counted, and no bytes are estimated from them.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use foldhash::HashMap;
use heapgauge_model::{Name, ProfileKind, Stack, held_by};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::query::blame::{Blames, allocation_site};
use crate::query::grouping::{Key, UNKNOWN};
use crate::query::records::ProfileReader;
use crate::query::scan::{Instance, Scan};
use crate::query::stack_memo::StackMemo;
use crate::query::{GroupBy, Result};
use crate::store::{Cut, Granularity, Id, Names};

/// The most origins that are kept. A JVM lists 256 objects by default, so only a large fleet comes
/// near this.
const MOST_ORIGINS: usize = 20_000;

#[derive(Clone, Debug, Deserialize, Serialize, ToSchema)]
pub struct Suspect {
    /// The origin, as `package.Class.method`.
    pub key: String,
    /// Its line with the most objects.
    pub line: String,
    /// The commonest class.
    pub class: String,
    /// How many of its objects the JVM listed. A larger count does not mean more bytes.
    pub samples: u64,
    /// An age that none of them has passed.
    pub oldest_ns: u64,
    /// The field that holds the most of them, if the recording has paths to the roots.
    pub held_by: Option<String>,
}

#[derive(Default)]
pub(in crate::query) struct Suspects {
    pub as_of_ns: Option<i64>,
    origins: HashMap<Name, SuspectOrigin>,
}

#[derive(Default)]
struct SuspectOrigin {
    service_id: Id,
    samples: u64,
    oldest_ns: u64,
    /// The sum of the objects' ages, by which origins are ranked. A leak's objects only get older,
    /// so in time it overtakes any origin whose objects die and are replaced.
    ages_ns: u64,
    lines: BTreeMap<String, u64>,
    classes: BTreeMap<Id, u64>,
    holders: BTreeMap<String, u64>,
}

impl Suspects {
    /// Adds the latest list of suspects that an instance has in the range.
    pub(in crate::query) async fn add(
        &mut self,
        scan: &mut Scan<'_>,
        instance: &Instance,
    ) -> Result<()> {
        let whole = Granularity { cut: Cut::Whole, ..scan.granularity };
        let mut reader =
            ProfileReader::open_at(scan, instance, ProfileKind::Suspect, whole, scan.step_ns)
                .await?;
        let mut holders = StackMemo::default();
        let mut blames = Blames::new(allocation_site, &GroupBy::Origin);
        while let Some((time, profile)) = reader.next(scan).await? {
            self.as_of_ns = Some(self.as_of_ns.map_or(time.start, |ns| ns.min(time.start)));
            let stacks: Vec<_> = profile.records.iter().map(|record| record.stack).collect();
            let holder = |stack: &Stack| held_by::of(stack).map(str::to_owned);
            holders.learn(&mut scan.snapshot, instance, stacks.clone(), holder).await?;
            blames.learn(&mut scan.snapshot, instance, stacks).await?;
            for record in &profile.records {
                let (blame, samples) = (blames.of(record.stack), record.samples);
                // If the recording has no stack traces, a suspect's only frame is the one that
                // names its holder. That is no code, so the origin is unknown.
                let is_known = !held_by::is_frame_name(&blame.key);
                let [key, line] = [&blame.key, &blame.line]
                    .map(|name| if is_known { name.clone() } else { UNKNOWN.into() });
                if self.origins.len() >= MOST_ORIGINS && !self.origins.contains_key(&key) {
                    continue;
                }
                let (origin, age_ns) =
                    (self.origins.entry(key).or_default(), record.age.max_ns().unwrap_or(0));
                let add = |count: &mut u64| *count = count.saturating_add(samples);
                origin.service_id = instance.row.service_id;
                origin.oldest_ns = origin.oldest_ns.max(age_ns);
                origin.ages_ns = origin.ages_ns.saturating_add(age_ns.saturating_mul(samples));
                add(&mut origin.samples);
                add(origin.lines.entry(line.to_string()).or_default());
                add(origin.classes.entry(record.class).or_default());
                if let Some(holder) = holders.get(record.stack) {
                    add(origin.holders.entry(holder.clone()).or_default());
                }
            }
        }
        Ok(())
    }

    pub(in crate::query) async fn finish(
        self,
        scan: &mut Scan<'_>,
        limit: usize,
    ) -> Result<Vec<Suspect>> {
        let mut origins = Vec::from_iter(self.origins);
        origins.sort_by_cached_key(|(key, origin)| (Reverse(origin.ages_ns), key.to_string()));
        let (mut suspects, mut names) = (Vec::new(), Names::default());
        for (key, origin) in origins.into_iter().take(limit) {
            let class = commonest(origin.classes).unwrap_or_default();
            scan.snapshot.load_names(origin.service_id, vec![class], &mut names).await?;
            suspects.push(Suspect {
                key: key.to_string(),
                line: commonest(origin.lines).unwrap_or_default(),
                class: Key::Name(class).text(&names)?,
                samples: origin.samples,
                oldest_ns: origin.oldest_ns,
                held_by: commonest(origin.holders),
            });
        }
        Ok(suspects)
    }
}

fn commonest<T>(counts: BTreeMap<T, u64>) -> Option<T> {
    counts.into_iter().max_by_key(|(_, count)| *count).map(|(value, _)| value)
}
