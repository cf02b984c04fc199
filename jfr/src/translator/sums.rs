//! Adds up a site's consecutive samples of one slice, thread and size on the way to the batcher.
//!
//! The batcher would add them up too, but its map is large and its keys are long. Looking every
//! sample up there would take most of an import's time.

use heapgauge_model::{
    Batcher, Estimate, Estimator, Name, Sample, SizeBucket, Stack, Trust, slice_start,
};

use super::sites::Sites;

/// Samples are added to their sums this many at a time, so that their cache misses overlap.
const QUEUED_SAMPLES: usize = 64;

pub(super) struct Sums<'a> {
    sites: &'a Sites,
    estimator: Estimator,
    batcher: &'a mut Batcher,
    queued: Vec<SiteSum>,
    /// Each site's open sum: for `estimator`, and for [`Estimator::TlabGuess`].
    by_site: [Vec<Option<SiteSum>>; 2],
}

/// One or more samples with their weights.
#[derive(Clone, Copy)]
pub(super) struct SiteSum {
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
    pub fn add(&mut self, sample: SiteSum) {
        self.queued.push(sample);
        if self.queued.len() == QUEUED_SAMPLES {
            self.add_queued();
        }
    }

    pub fn add_guess(&mut self, sample: SiteSum) {
        self.add_queued();
        self.by_site[1].resize(self.sites.number_limit(), None);
        self.add_to(1, &sample);
    }

    pub fn finish(mut self) {
        self.add_queued();
        for (estimator_index, sums) in std::mem::take(&mut self.by_site).into_iter().enumerate() {
            sums.into_iter().flatten().for_each(|sum| self.record(estimator_index, sum));
        }
    }

    fn add_queued(&mut self) {
        let mut queued = std::mem::take(&mut self.queued);
        queued.iter().for_each(|sample| self.add_to(0, sample));
        queued.clear();
        self.queued = queued;
    }

    #[inline(always)]
    fn add_to(&mut self, estimator_index: usize, sample: &SiteSum) {
        let slice_ns = slice_start(sample.time_ns);
        match &mut self.by_site[estimator_index][sample.site as usize] {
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
                if let Some(sum) = other.replace(SiteSum { time_ns: slice_ns, ..*sample }) {
                    self.record(estimator_index, sum);
                }
            }
        }
    }

    #[inline(never)]
    fn record(&mut self, estimator_index: usize, sum: SiteSum) {
        let (SiteSum { time_ns, size, objects, bytes, trust, .. }, estimator) =
            (sum, [self.estimator, Estimator::TlabGuess][estimator_index]);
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
