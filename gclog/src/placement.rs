//! Puts the files of a rotated log in order, and finds a start time for JVMs that log only uptimes.

use std::collections::VecDeque;

use crate::import::LogFile;
use crate::survey::Survey;
use crate::text::SECOND;

/// One file of a log, with its place in the order of reading.
pub(crate) struct PlacedFile<R> {
    pub file: LogFile<R>,
    /// Whether its first line is of the same JVM as the last line of the file before.
    pub continues: bool,
    /// The start time of each JVM in the file. Empty for a file that has dates.
    pub starts_ns: VecDeque<i64>,
}

/// Orders the files, and gives a start time to each JVM that logged only uptimes. With `start_ns`,
/// the first JVM starts then, and each later one just after the one before it ends. Without it, a
/// JVM's last line is taken to have been written when its last file was last modified.
pub(crate) fn place<R>(files: Vec<LogFile<R>>, start_ns: Option<i64>) -> VecDeque<PlacedFile<R>> {
    let (mut dated, undated): (Vec<_>, Vec<_>) =
        files.into_iter().partition(|file| file.survey.date_ns().is_some());
    dated.sort_by_key(|file| (file.survey.date_ns(), !file.survey.starts_with_a_jvm));
    // Files with dates are read as one stream, since the journal can tell from the dates where
    // another JVM starts.
    let as_it_is = |file| PlacedFile { file, continues: true, starts_ns: VecDeque::new() };
    let mut placed: VecDeque<_> = dated.into_iter().map(as_it_is).collect();

    let mut next_start_ns = start_ns;
    for chain in chains(undated) {
        let mut lives_ns = Vec::<i64>::new();
        for survey in chain.iter().map(|file| &file.survey) {
            lives_ns.pop_if(|_| !survey.last_uptimes_ns.is_empty());
            lives_ns.extend(&survey.last_uptimes_ns);
        }
        // A second between JVMs keeps the end of one apart from the start of the next.
        let after = |start_ns: i64, life_ns: &i64| start_ns.saturating_add(life_ns + SECOND as i64);
        let written_ns = chain.last().map_or(0, |file| file.modified_ns);
        let first_ns = next_start_ns
            .unwrap_or(written_ns.saturating_sub(lives_ns.iter().fold(-(SECOND as i64), after)));
        let mut starts_ns = vec![first_ns];
        lives_ns
            .iter()
            .for_each(|life_ns| starts_ns.push(after(starts_ns[starts_ns.len() - 1], life_ns)));
        next_start_ns = next_start_ns.and(starts_ns.last().copied());

        let mut jvm = 0;
        for (index, file) in chain.into_iter().enumerate() {
            let count = file.survey.last_uptimes_ns.len();
            let starts_ns = starts_ns.iter().skip(jvm).take(count).copied().collect();
            placed.push_back(PlacedFile { file, continues: index > 0, starts_ns });
            jvm += count.saturating_sub(1);
        }
    }
    placed
}

/// Groups files into chains, in which each file carries on from the one before. The oldest chain
/// comes first. Sorting by uptime would not do, because a JVM that restarts takes over the rotation
/// of the one before, and the files of both are mixed.
fn chains<R>(mut files: Vec<LogFile<R>>) -> Vec<Vec<LogFile<R>>> {
    files.sort_by_key(|file| {
        (!file.survey.starts_with_a_jvm, file.survey.first.uptime_ns, file.survey.ids)
    });
    let mut chains = Vec::<Vec<LogFile<R>>>::new();
    for file in files {
        let ends = chains
            .iter_mut()
            .filter_map(|chain| Some((distance(&chain.last()?.survey, &file.survey)?, chain)));
        match ends.min_by_key(|(distance, _)| *distance) {
            Some((_, chain)) => chain.push(file),
            None => chains.push(vec![file]),
        }
    }
    chains.sort_by_key(|chain| chain.last().map(|file| file.modified_ns));
    chains
}

/// How far apart two files are, in collections and in time. `None` if `later` cannot be a
/// continuation of `earlier`.
fn distance(earlier: &Survey, later: &Survey) -> Option<(u64, i64)> {
    let between_ns = later.first.uptime_ns? - earlier.last_uptimes_ns.last()?;
    let ids = earlier.ids.zip(later.ids).map_or(0, |((_, last), (first, _))| first.abs_diff(last));
    (!later.starts_with_a_jvm && between_ns > -(SECOND as i64)).then_some((ids, between_ns))
}
