//! A line about a pause or a concurrent phase: `Name (remark) (remark) 17M->2M(61M) 29.846ms`.

use heapgauge_model::{TimedEvent, TimedKind};

use crate::entry::{Pause, SizeChange};
use crate::names::Names;
use crate::text::{self, MILLISECOND, SECOND};

#[derive(Debug, Default)]
pub(super) struct TimedLine<'a> {
    pub id: u64,
    pub name: &'a str,
    /// The first two texts in parentheses.
    pub remarks: [Option<&'a str>; 2],
    pub heap: Option<SizeChange>,
    /// `None` on the line that announces the start of the pause or phase.
    pub duration_ns: Option<u64>,
    /// Whether anything follows the name and the remarks.
    pub has_figures: bool,
}

impl<'a> TimedLine<'a> {
    pub fn read(id: u64, message: &'a str) -> Self {
        let name_end = message.bytes().position(|byte| byte == b'(' || byte.is_ascii_digit());
        let (name, mut rest) = message.split_at(name_end.unwrap_or(message.len()));
        let mut timed = Self { id, name: name.trim_end(), ..Self::default() };
        while let Some((remark, after)) = text::parenthesized(rest) {
            if let Some(free) = timed.remarks.iter_mut().find(|slot| slot.is_none()) {
                *free = Some(remark);
            }
            rest = after;
        }
        let mut words = rest.split_ascii_whitespace().peekable();
        timed.has_figures = words.peek().is_some();
        timed.heap = words.next_if(|word| word.contains("->")).and_then(text::change);
        // JDK 9 puts the start and the end, in parentheses, before the duration.
        let last = words.find(|word| !word.starts_with('(') && !word.ends_with(')'));
        timed.duration_ns = last.and_then(|word| {
            let in_unit =
                |unit, suffix| text::duration(word, unit).filter(|(_, rest)| *rest == suffix);
            Some(in_unit(MILLISECOND, "ms").or_else(|| in_unit(SECOND, "s"))?.0)
        });
        timed
    }

    pub fn is_pause(&self) -> bool {
        self.name.starts_with("Pause")
    }

    /// The collector that wrote this line, if only one collector writes such lines. A rotated file
    /// has no header to name its collector.
    pub fn collector(&self) -> Option<&'static str> {
        Some(match self.name {
            _ if self.remarks.iter().flatten().any(|remark| remark.starts_with("G1 ")) => "G1",
            _ if self.remarks[1].is_some() && self.name == "Pause Young" => "G1",
            "Pause Cleanup"
            | "Concurrent Cycle"
            | "Concurrent Mark Cycle"
            | "Concurrent Undo Cycle" => "G1",
            "Concurrent Rebuild Remembered Sets" | "Concurrent Mark From Roots" => "G1",
            "Pause Initial Mark" if self.remarks[0].is_none() => "CMS",
            "Concurrent Abortable Preclean" | "Concurrent Sweep" => "CMS",
            "Pause Mark Start" | "Pause Mark End" | "Pause Relocate Start" => "ZGC",
            "Concurrent Relocate" | "Concurrent Select Relocation Set" => "ZGC",
            "Pause Init Mark" | "Pause Final Mark" | "Pause Degenerated GC" => "Shenandoah",
            "Pause Init Update Refs" | "Pause Final Update Refs" => "Shenandoah",
            "Concurrent reset" | "Concurrent marking" | "Concurrent cleanup" => "Shenandoah",
            _ => return None,
        })
    }

    pub fn as_pause(&self, cause: Option<&'a str>) -> Option<Pause<'a>> {
        let (name, id, heap) = (self.name, Some(self.id), self.heap);
        let duration_ns = self.duration_ns.filter(|_| self.is_pause())?;
        Some(Pause { name, cause, id, duration_ns, heap, ..Pause::default() })
    }

    pub fn as_phase(&self, names: &Names) -> Option<TimedEvent> {
        let duration_ns = self.duration_ns.filter(|_| !self.is_pause())?;
        Some(names.event(TimedKind::Phase, self.name, None, Some(self.id), duration_ns))
    }
}
