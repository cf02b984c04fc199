//! Adds up each site's run of like samples on the way to the batcher.
//!
//! The batcher would add them up too, but its table is large and its keys are long. Looking every
//! sample up there would take most of an import's time.

use heapgauge_model::{
    Batcher, Estimate, Estimator, Name, Sample, SizeBucket, Stack, Trust, slice_start,
};

use super::sites::Sites;

/// Samples are added to the table this many at a time, so that their cache misses overlap.
const QUEUED_SAMPLES: usize = 64;

pub(super) struct Sums<'a> {
    sites: &'a Sites,
    estimator: Estimator,
    batcher: &'a mut Batcher,
    queued: Vec<Weighted>,
    /// Each site's open sum: for `estimator`, and for [`Estimator::TlabGuess`].
    by_site: [Vec<Option<Weighted>>; 2],
}

/// One or more samples with their weights.
#[derive(Clone, Copy)]
pub(super) struct Weighted {
    pub time_ns: i64,
    pub thread: u64,
    pub site: u32,
    pub size: SizeBucket,
    pub samples: u64,
    pub objects: Estimate,
    pub bytes: Estimate,
    pub trust: Trust,
}

impl<'a> Sums<'a> {
    pub fn new(sites: &'a Sites, estimator: Estimator, batcher: &'a mut Batcher) -> Self {
        let by_site = [vec![None; sites.number_limit()], Vec::new()];
        Self { sites, estimator, batcher, queued: Vec::with_capacity(QUEUED_SAMPLES), by_site }
    }

    #[inline(always)]
    pub fn add(&mut self, sample: Weighted) {
        self.queued.push(sample);
        if self.queued.len() == QUEUED_SAMPLES {
            self.add_queued();
        }
    }

    pub fn add_guess(&mut self, sample: Weighted) {
        self.add_queued();
        self.by_site[1].resize(self.sites.number_limit(), None);
        self.add_to(1, &sample);
    }

    pub fn finish(mut self) {
        self.add_queued();
        for (table, sums) in std::mem::take(&mut self.by_site).into_iter().enumerate() {
            sums.into_iter().flatten().for_each(|sum| self.record(table, sum));
        }
    }

    fn add_queued(&mut self) {
        let mut queued = std::mem::take(&mut self.queued);
        queued.iter().for_each(|sample| self.add_to(0, sample));
        queued.clear();
        self.queued = queued;
    }

    #[inline(always)]
    fn add_to(&mut self, table: usize, sample: &Weighted) {
        let slice_ns = slice_start(sample.time_ns);
        match &mut self.by_site[table][sample.site as usize] {
            Some(sum)
                if (sum.time_ns, sum.thread, sum.size)
                    == (slice_ns, sample.thread, sample.size) =>
            {
                sum.samples += sample.samples;
                sum.objects.merge(&sample.objects);
                sum.bytes.merge(&sample.bytes);
                sum.trust |= sample.trust;
            }
            other => {
                if let Some(sum) = other.replace(Weighted { time_ns: slice_ns, ..*sample }) {
                    self.record(table, sum);
                }
            }
        }
    }

    #[inline(never)]
    fn record(&mut self, table: usize, sum: Weighted) {
        let (Weighted { time_ns, size, objects, bytes, trust, .. }, estimator) =
            (sum, [self.estimator, Estimator::TlabGuess][table]);
        let unknown;
        let (stack, class, thread) = match self.sites.names(sum.site, sum.thread) {
            Some(names) => names,
            None => {
                unknown = (Stack::default(), Name::new("unknown"));
                (&unknown.0, &unknown.1, &unknown.1)
            }
        };
        let sample =
            Sample { time_ns, stack, class, thread, size, objects, bytes, estimator, trust };
        self.batcher.samples(sum.samples, &sample);
    }
}
