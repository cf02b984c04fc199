//! Collects samples into the families that the `prometheus` crate's encoder takes. Its registry is
//! no use here, since the values live in the database.

use std::collections::BTreeMap;

use prometheus::TextEncoder;
use prometheus::proto::{self, Metric, MetricFamily, MetricType};

use crate::store::{BOUNDS_NS, Histogram};

pub(super) type Labels<'a> = &'a [(&'a str, &'a str)];

/// Every name gets the prefix `heapgauge_`.
#[derive(Default)]
pub(super) struct Exposition(BTreeMap<&'static str, MetricFamily>);

impl Exposition {
    pub(super) fn counter(
        &mut self,
        name: &'static str,
        help: &str,
        labels: Labels<'_>,
        value: f64,
    ) {
        let mut counter = proto::Counter::default();
        counter.set_value(value);
        self.add(name, help, MetricType::COUNTER, labels, |metric| metric.set_counter(counter));
    }

    pub(super) fn gauge(&mut self, name: &'static str, help: &str, labels: Labels<'_>, value: f64) {
        let mut gauge = proto::Gauge::default();
        gauge.set_value(value);
        self.add(name, help, MetricType::GAUGE, labels, |metric| metric.set_gauge(gauge));
    }

    pub(super) fn histogram(
        &mut self,
        name: &'static str,
        help: &str,
        labels: Labels<'_>,
        stored: &Histogram,
    ) {
        let sum = |counts: &[u64]| counts.iter().copied().fold(0, u64::saturating_add);
        let bucket = |(index, bound_ns): (usize, u64)| {
            let mut bucket = proto::Bucket::default();
            bucket.set_upper_bound(bound_ns as f64 / 1e9);
            bucket.set_cumulative_count(sum(&stored.counts[..=index]));
            bucket
        };
        let mut histogram = proto::Histogram::default();
        histogram.set_bucket(BOUNDS_NS.into_iter().enumerate().map(bucket).collect());
        histogram.set_sample_count(sum(&stored.counts));
        histogram.set_sample_sum(stored.sum_ns / 1e9);
        self.add(name, help, MetricType::HISTOGRAM, labels, |metric| {
            metric.set_histogram(histogram)
        });
    }

    fn add(
        &mut self,
        name: &'static str,
        help: &str,
        metric_type: MetricType,
        labels: Labels<'_>,
        fill: impl FnOnce(&mut Metric),
    ) {
        let family = self.0.entry(name).or_insert_with(|| {
            let mut family = MetricFamily::default();
            family.set_name(format!("heapgauge_{name}"));
            family.set_help(help.into());
            family.set_field_type(metric_type);
            family
        });
        let pair = |&(name, value): &(&str, &str)| {
            let mut pair = proto::LabelPair::default();
            pair.set_name(name.into());
            pair.set_value(value.into());
            pair
        };
        let mut metric = Metric::from_label(labels.iter().map(pair).collect());
        fill(&mut metric);
        family.mut_metric().push(metric);
    }

    pub(super) fn into_text(self) -> String {
        let families: Vec<_> = self.0.into_values().collect();
        TextEncoder::new()
            .encode_to_string(&families)
            .expect("every family has a name and a sample")
    }
}
