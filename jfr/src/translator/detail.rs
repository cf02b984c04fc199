//! The budget for distinct stacks and names. Past it they get coarser, but totals stay right.
//!
//! Recursion or a thread for each task can make every event's stack or name a new one, and each new
//! one is held by the agent, sent and stored. So a source may bring only so many. A stack or name
//! that is refused is replaced by a coarser form, which many events share and which has a budget of
//! its own.

use foldhash::{HashMap, HashSet};
use heapgauge_model::{AppPackages, Frame, Name, Stack};

/// Folding away recursion leaves this many of the innermost frames as they are.
const UNFOLDED_FRAMES: usize = 8;

/// Where folding is not enough, a stack is cut to each of these depths in turn.
const CUT_DEPTHS: [usize; 3] = [24, 8, 1];

/// Stands for the frames that a cut leaves out between the innermost ones and the origin, which is
/// the innermost frame of the application, or else of a library.
const LEFT_OUT: &str = "(frames left out)";

/// What keeping a stack costs beside its frames, counted in frames.
const STACK_OVERHEAD: u64 = 8;

/// An allowance remembers between one and two times this many of the values that it has admitted.
const REMEMBERED: usize = 50_000;

/// One source's budget for distinct stacks and names.
#[derive(Debug)]
pub struct Detail {
    whole_stacks: Allowance,
    folded_stacks: Allowance,
    cut_stacks: [Allowance; CUT_DEPTHS.len()],
    names: Allowance,
    names_without_numbers: Allowance,
    /// The stacks that were admitted in this window, so that there is one copy of each.
    stacks: HashMap<u64, Stack>,
    /// How many stacks have been replaced by a coarser one.
    pub coarsened_stacks: u64,
}

/// Admits values up to a cost: in frames for stacks, and 1 for each name.
#[derive(Debug)]
struct Allowance {
    /// The most that the distinct values of one window may cost, which bounds memory.
    per_window: u64,
    /// What each window adds to `savings`. A value that was not seen lately is paid for from the
    /// savings, which bounds how fast the server's database grows.
    income: u64,
    savings: u64,
    most_savings: u64,
    in_window: HashSet<u64>,
    window_cost: u64,
    /// The values that were admitted lately, and those from before that.
    known: [HashSet<u64>; 2],
}

impl Detail {
    /// The budget for a live JVM, whose windows last one slice. At 40 frames a stack, it allows
    /// 5,000 whole stacks in a window. After the first 15,000 new stacks, only 500 a window may be
    /// new.
    pub fn live() -> Self {
        let stacks = |share: u64| Allowance::new(240_000 / share, 24_000 / share, 720_000 / share);
        Self::new(stacks(1), || stacks(8), || Allowance::new(2_000, 100, 10_000))
    }

    /// For one chunk of a file: 50,000 whole stacks of 40 frames.
    pub fn recorded() -> Self {
        let once = |cost| Allowance::new(cost, 0, cost);
        Self::new(once(2_400_000), || once(300_000), || once(20_000))
    }

    fn new(
        whole: Allowance,
        coarser: impl Fn() -> Allowance,
        names: impl Fn() -> Allowance,
    ) -> Self {
        Self {
            whole_stacks: whole,
            folded_stacks: coarser(),
            cut_stacks: CUT_DEPTHS.map(|_| coarser()),
            names: names(),
            names_without_numbers: names(),
            stacks: HashMap::default(),
            coarsened_stacks: 0,
        }
    }

    /// The stack, or the most of it that the budget allows.
    pub fn stack(&mut self, whole: Stack) -> Stack {
        let admitted = if self.whole_stacks.admits_stack(&whole) {
            whole
        } else {
            self.coarsened_stacks += 1;
            self.coarser(&whole)
        };
        self.stacks.entry(admitted.id()).or_insert(admitted).clone()
    }

    fn coarser(&mut self, whole: &Stack) -> Stack {
        let folded = Stack::new(fold_recursion(whole.frames()), whole.is_truncated());
        if self.folded_stacks.admits_stack(&folded) {
            return folded;
        }
        let (frames, origin) = (folded.frames(), AppPackages::default().origin(folded.frames()));
        let cut = |(allowance, depth): (&mut Allowance, usize)| {
            let kept = cut_around(frames, depth, origin.unwrap_or(0));
            let stack = Stack::new(kept, folded.is_truncated() || frames.len() > depth);
            allowance.admits_stack(&stack).then_some(stack)
        };
        let admitted = self.cut_stacks.iter_mut().zip(CUT_DEPTHS).find_map(cut);
        admitted.unwrap_or_else(|| Stack::new(Vec::new(), true))
    }

    /// The name, or else `worker-#` for `worker-1234`, or else `last_resort`.
    pub fn name(&mut self, name: Name, last_resort: &str) -> Name {
        if self.names.admits(name.id(), 1) {
            return name;
        }
        let mut text = name.as_str().replace(|character: char| character.is_ascii_digit(), "#");
        while text.contains("##") {
            text = text.replace("##", "#");
        }
        let family = Name::from(text);
        if self.names_without_numbers.admits(family.id(), 1) { family } else { last_resort.into() }
    }

    /// Takes the stacks that this window admitted, by id.
    pub(crate) fn take_stacks(&mut self) -> HashMap<u64, Stack> {
        std::mem::take(&mut self.stacks)
    }

    /// Starts the next window, with what the last has left unspent.
    pub fn next_window(&mut self) {
        self.stacks = HashMap::default();
        let stacks = [&mut self.whole_stacks, &mut self.folded_stacks];
        let names = [&mut self.names, &mut self.names_without_numbers];
        stacks
            .into_iter()
            .chain(&mut self.cut_stacks)
            .chain(names)
            .for_each(Allowance::next_window);
    }
}

impl Allowance {
    fn new(per_window: u64, income: u64, most_savings: u64) -> Self {
        let (in_window, known) = Default::default();
        let savings = most_savings;
        Self { per_window, income, savings, most_savings, in_window, window_cost: 0, known }
    }

    fn admits_stack(&mut self, stack: &Stack) -> bool {
        self.admits(stack.id(), stack.frames().len() as u64 + STACK_OVERHEAD)
    }

    fn admits(&mut self, id: u64, cost: u64) -> bool {
        if self.in_window.contains(&id) {
            return true;
        }
        let price = if self.known.iter().any(|known| known.contains(&id)) { 0 } else { cost };
        if self.window_cost + cost > self.per_window || price > self.savings {
            return false;
        }
        self.savings -= price;
        self.window_cost += cost;
        self.in_window.insert(id)
    }

    fn next_window(&mut self) {
        if self.known[0].len() > REMEMBERED {
            self.known = [HashSet::default(), std::mem::take(&mut self.known[0])];
        }
        self.known[0].extend(self.in_window.drain());
        self.window_cost = 0;
        self.savings = (self.savings + self.income).min(self.most_savings);
    }
}

/// The innermost frames, and the origin with the frame that it calls, however far out they are.
fn cut_around(frames: &[Frame], depth: usize, origin: usize) -> Vec<Frame> {
    if origin <= depth + 1 {
        return frames.iter().take(depth.max(origin + 1)).cloned().collect();
    }
    let gap = [Frame { function: LEFT_OUT.into(), line: 0 }];
    [&frames[..depth], &gap, &frames[origin - 1..=origin]].concat()
}

/// Removes recursion. Where a function appears again further out, its outer call and all the frames
/// between the two are left out. Each frame that stays was thus really called by the next one's
/// function.
fn fold_recursion(frames: &[Frame]) -> Vec<Frame> {
    let outermost: HashMap<u64, usize> =
        frames.iter().enumerate().map(|(index, frame)| (frame.function.id(), index)).collect();
    let (mut folded, mut index) = (Vec::new(), 0);
    while let Some(frame) = frames.get(index) {
        folded.push(frame.clone());
        index = 1 + if folded.len() < UNFOLDED_FRAMES {
            index
        } else {
            outermost[&frame.function.id()]
        };
    }
    folded
}

#[cfg(test)]
mod tests {
    use super::*;

    fn frames(functions: &str) -> Vec<Frame> {
        let frame = |function: char| Frame { function: function.to_string().into(), line: 1 };
        functions.chars().map(frame).collect()
    }

    #[test]
    fn folding_keeps_the_innermost_frames_and_true_callers() {
        for (innermost_first, expected) in [
            ("abcdefghijk", "abcdefghijk"),
            ("svvvvvvvvvvvvvvm", "svvvvvvvm"),
            ("sababababababm", "sababababm"),
        ] {
            assert_eq!(fold_recursion(&frames(innermost_first)), frames(expected));
        }
    }

    /// The bits of `path` choose the line of each of 30 calls; `function` names each by its depth.
    fn branching(path: u64, function: &[Name]) -> Stack {
        let call = |depth: usize| Frame {
            function: function[depth % function.len()].clone(),
            line: (path >> depth & 1) as u32,
        };
        Stack::new((0..30).map(call).collect(), false)
    }

    #[test]
    fn a_flood_of_new_stacks_brings_few_and_keeps_their_inner_frames() {
        let distinct: Vec<Name> = (0..30).map(|depth| format!("f{depth}").into()).collect();
        for (functions, recursive) in [(&distinct[..1], true), (&distinct[..], false)] {
            let (mut detail, mut seen) = (Detail::live(), HashSet::default());
            for event in 0..60_000u64 {
                let whole = branching(event.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 20, functions);
                let kept = detail.stack(whole.clone());
                assert_eq!(kept.frames()[..8], whole.frames()[..8]);
                assert_eq!(kept.is_truncated(), !recursive && kept != whole);
                seen.insert(kept.id());
                if event % 10_000 == 0 {
                    detail.next_window();
                }
            }
            assert!((15_000..30_000).contains(&seen.len()), "{}", seen.len());
        }
    }

    #[test]
    fn the_same_stacks_stay_whole_however_long_they_keep_coming() {
        let (mut detail, function) = (Detail::live(), [Name::new("f")]);
        for _window in 0..10 {
            (0..4_000).for_each(|path| drop(detail.stack(branching(path, &function))));
            detail.next_window();
        }
        assert_eq!(detail.coarsened_stacks, 0);
    }

    #[test]
    fn names_past_the_budget_lose_their_numbers_and_then_everything() {
        let mut detail = Detail::live();
        let mut name = |text: String| detail.name(text.into(), "(other)").to_string();
        let numbered: Vec<_> = (0..3_000).map(|number| name(format!("pool-7-{number}"))).collect();
        assert_eq!([&numbered[1_999], &numbered[2_000]], ["pool-7-1999", "pool-#-#"]);
        let letters = |number: u32| char::from_u32(0x4e00 + number).unwrap().to_string();
        assert_eq!((0..3_000).map(|number| name(letters(number))).last().unwrap(), "(other)");
        assert_eq!(name("pool-7-5".into()), "pool-7-5");
    }
}
