//! How much a row varies between slices, or between instances.

/// What a row's amount in each slice or instance is divided by, before its variation is measured.
#[derive(Clone, Copy)]
pub(super) enum Denominator {
    /// The amount of all rows.
    Whole,
    /// The time observed.
    Second,
    /// No divisor: each slice or instance counts as one.
    Unit,
}

/// Running sums over *units*, which are slices or instances. They are enough to work out the
/// variance of a ratio afterwards, without keeping each unit.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Variation {
    pub units: usize,
    amount: f64,
    seconds: f64,
    amount_squares: f64,
    second_squares: f64,
    amount_by_whole: f64,
    amount_by_seconds: f64,
}

impl Variation {
    /// Adds one unit: the row's amount in it, the amount of all rows, and its length. A unit in
    /// which the row has nothing need not be added.
    pub(super) fn add(&mut self, amount: f64, whole: f64, seconds: f64) {
        self.units += 1;
        self.amount += amount;
        self.seconds += seconds;
        self.amount_squares += amount * amount;
        self.second_squares += seconds * seconds;
        self.amount_by_whole += amount * whole;
        self.amount_by_seconds += amount * seconds;
    }

    pub(super) fn merge(&mut self, other: &Self) {
        self.units += other.units;
        self.amount += other.amount;
        self.seconds += other.seconds;
        self.amount_squares += other.amount_squares;
        self.second_squares += other.second_squares;
        self.amount_by_whole += other.amount_by_whole;
        self.amount_by_seconds += other.amount_by_seconds;
    }

    /// The variance of the row's ratio, divided by the square of that ratio. `whole` must be the
    /// variation of all rows together, because only that has seen every unit.
    pub(super) fn relative_variance(&self, whole: &Self, per: Denominator) -> f64 {
        let units = whole.units as f64;
        let (divisor, divisor_squares, products) = match per {
            Denominator::Whole => (whole.amount, whole.amount_squares, self.amount_by_whole),
            Denominator::Second => (whole.seconds, whole.second_squares, self.amount_by_seconds),
            Denominator::Unit => (units, units, self.amount),
        };
        if whole.units < 2 || self.amount <= 0.0 || divisor <= 0.0 {
            return 0.0;
        }
        let ratio = self.amount / divisor;
        let residuals =
            self.amount_squares - 2.0 * ratio * products + ratio * ratio * divisor_squares;
        residuals.max(0.0) * units / (units - 1.0) / self.amount.powi(2)
    }
}
