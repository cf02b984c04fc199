//! Finds the line, callee, site and class that make up most of each origin's row.

use foldhash::HashMap;
use heapgauge_model::Name;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::Result;
use super::blame::Blame;
use super::grouping::UNKNOWN;
use super::scan::Instance;
use crate::store::{Id, Names, Snapshot};

/// How many candidates a row keeps for each of its heaviest line, site and class. A candidate with
/// more than one part in this many of the row's weight is never dropped.
const CONTENDERS: usize = 12;

/// The most rows that are tracked, in about 20 MiB. Past this the lighter half is forgotten, and
/// those rows may get no `mainly`.
const MOST_ROWS: usize = 20_000;

/// What most of an origin's row is made of.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, ToSchema)]
pub struct Mainly {
    /// Its heaviest line, as `package.Class.method:line`.
    pub line: Option<String>,
    /// The method that this line calls. Null if the line does the work itself.
    pub through: Option<String>,
    /// Its heaviest site.
    pub site: Option<String>,
    /// Its heaviest class of object, or of lock.
    pub class: Option<String>,
    /// The part of the row's amount that its heaviest site holds.
    #[serde(skip)]
    pub site_share: f64,
}

/// Tracks the heaviest lines, sites and classes of each origin's row, by the row's key.
#[derive(Default)]
pub(super) struct MainlyBuilder(HashMap<Name, RowContenders>);

#[derive(Default)]
struct RowContenders {
    service_id: Id,
    amount: f64,
    calls: Contenders<(Name, Option<Name>)>,
    sites: Contenders<Name>,
    classes: Contenders<Id>,
}

/// Finds the heaviest values of a stream in bounded memory, by the space-saving algorithm.
struct Contenders<T>(Vec<(T, [f64; 2])>);

impl MainlyBuilder {
    /// Adds a record to its origin's row. `weights` are a count, and an amount such as bytes.
    pub(super) fn add(&mut self, instance: &Instance, blame: &Blame, class: Id, weights: [f64; 2]) {
        if self.0.len() >= MOST_ROWS {
            let mut rows = Vec::from_iter(self.0.drain());
            rows.sort_by(|(_, a), (_, b)| b.amount.total_cmp(&a.amount));
            self.0.extend(rows.into_iter().take(MOST_ROWS / 2));
        }
        let row = self.0.entry(blame.key.clone()).or_default();
        (row.service_id, row.amount) = (instance.row.service_id, row.amount + weights[1]);
        row.calls.add((blame.line.clone(), blame.through.clone()), weights);
        row.sites.add(blame.site.clone(), weights);
        row.classes.add(class, weights);
    }

    /// The heaviest line, site and class of each row in `keys`. `weight` is 0 to rank them by
    /// count, and 1 by amount.
    pub(super) async fn finish(
        self,
        snapshot: &mut Snapshot,
        keys: Vec<&str>,
        weight: usize,
    ) -> Result<HashMap<String, Mainly>> {
        let rows = keys.into_iter().filter(|key| *key != UNKNOWN && !self.0.is_empty());
        let rows: Vec<_> = rows.filter_map(|key| Some((key, self.0.get(&key.into())?))).collect();
        let (mut classes, mut names) = (HashMap::<Id, Vec<Id>>::default(), Names::default());
        for (_, row) in &rows {
            classes.entry(row.service_id).or_default().extend(row.classes.winner(weight));
        }
        for (service_id, ids) in classes {
            snapshot.load_names(service_id, ids, &mut names).await?;
        }
        let mainly = |(key, row): (&str, &RowContenders)| {
            let (line, through) = row.calls.winner(weight).unzip();
            let class = row.classes.winner(weight).and_then(|id| names.get(id).ok().cloned());
            let [line, through, site, class] =
                [line, through.flatten(), row.sites.winner(weight), class]
                    .map(|name| Some(name?.to_string()).filter(|name| !name.is_empty()));
            let most = row.sites.0.iter().map(|(_, weights)| weights[1]).fold(0.0, f64::max);
            (key.to_owned(), Mainly { line, through, site, class, site_share: most / row.amount })
        };
        Ok(rows.into_iter().map(mainly).collect())
    }
}

impl<T> Default for Contenders<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<T: Clone + PartialEq> Contenders<T> {
    fn add(&mut self, value: T, [count, amount]: [f64; 2]) {
        let place = self.0.iter().position(|(known, _)| *known == value).unwrap_or_else(|| {
            if self.0.len() < CONTENDERS {
                self.0.push((value.clone(), [0.0; 2]));
                return self.0.len() - 1;
            }
            // The new value replaces the lightest candidate and inherits its weight. The new value
            // may have been dropped earlier with up to that much, so starting from 0 could keep a
            // heavy value out for ever.
            let weigh =
                |place: &usize| (64.0 * self.0[*place].1[0] + self.0[*place].1[1]).to_bits();
            (0..CONTENDERS).min_by_key(weigh).unwrap_or(0)
        });
        let (known, weights) = &mut self.0[place];
        (*known, *weights) = (value, [weights[0] + count, weights[1] + amount]);
    }

    fn winner(&self, weight: usize) -> Option<T> {
        let rank = |(_, weights): &&(T, [f64; 2])| [weights[weight], weights[0]].map(f64::to_bits);
        self.0.iter().max_by_key(rank).map(|(value, _)| value.clone())
    }
}
