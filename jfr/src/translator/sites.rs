//! Resolves stacks, classes and threads once, and keeps them for samples that await a weight.

use foldhash::HashMap;
use heapgauge_model::{Name, Stack};

use super::detail::Detail;
use crate::format::Pools;

/// Allocation sites and thread names, under numbers that outlast the chunk that named them.
#[derive(Debug)]
pub(super) struct Sites {
    pub detail: Detail,
    /// The stacks of a file's previous chunk, by id, for this chunk to reuse.
    pub earlier_stacks: HashMap<u64, Stack>,
    /// What has been resolved from the current chunk's keys, in this window.
    stacks_by_key: HashMap<u64, Stack>,
    sites_by_key: HashMap<(u64, u64), u32>,
    threads_by_key: HashMap<u64, Name>,
    /// A site's number is its index here. Each entry of `sites` and `threads` also has the number
    /// of the last window that used it.
    sites: Vec<Option<(Stack, Name, u32)>>,
    threads: HashMap<u64, (Name, u32)>,
    numbers: HashMap<(u64, u64), u32>,
    free_numbers: Vec<u32>,
    window: u32,
}

impl Sites {
    pub fn new(detail: Detail) -> Self {
        let (stacks_by_key, sites_by_key, threads_by_key) = Default::default();
        let (sites, threads, numbers, free_numbers) = Default::default();
        Self {
            detail,
            earlier_stacks: HashMap::default(),
            stacks_by_key,
            sites_by_key,
            threads_by_key,
            sites,
            threads,
            numbers,
            free_numbers,
            window: 0,
        }
    }

    pub fn stack(&mut self, key: u64, pools: &mut Pools) -> Stack {
        let resolve = || self.detail.stack(pools.stack(key, |id| self.earlier_stacks.remove(&id)));
        self.stacks_by_key.entry(key).or_insert_with(resolve).clone()
    }

    pub fn thread(&mut self, key: u64, pools: &Pools) -> Name {
        let resolve = || {
            let name = pools.thread(key).unwrap_or_else(|| Name::new("unknown"));
            self.detail.name(name, "(other threads)")
        };
        self.threads_by_key.entry(key).or_insert_with(resolve).clone()
    }

    pub fn class_within_budget(&mut self, class: Name) -> Name {
        self.detail.name(class, "(other classes)")
    }

    /// Makes `name` the name of the samples that are recorded with this `thread`.
    pub fn name_thread(&mut self, thread: u64, name: Name) {
        self.threads.insert(thread, (name, self.window));
    }

    /// The number of a stack and a class. It stays the same for as long as the site is in use.
    #[inline]
    pub fn site(&mut self, stack_key: u64, class_key: u64, pools: &mut Pools) -> u32 {
        match self.sites_by_key.get(&(stack_key, class_key)) {
            Some(&site) => site,
            None => self.resolve_site(stack_key, class_key, pools),
        }
    }

    fn resolve_site(&mut self, stack_key: u64, class_key: u64, pools: &mut Pools) -> u32 {
        let stack = self.stack(stack_key, pools);
        let class = Some(pools.class(class_key)).filter(|class| !class.as_str().is_empty());
        let class = self.class_within_budget(class.unwrap_or_else(|| Name::new("unknown")));
        let site = *self.numbers.entry((stack.id(), class.id())).or_insert_with(|| {
            self.free_numbers.pop().unwrap_or_else(|| {
                self.sites.push(None);
                self.sites.len() as u32 - 1
            })
        });
        let known = self.sites[site as usize].get_or_insert((stack, class, 0));
        known.2 = self.window;
        // A site from an earlier window already has a copy of this stack. Caching that copy lets
        // the new one be freed.
        if self.window > 0 {
            self.stacks_by_key.insert(stack_key, known.0.clone());
        }
        self.sites_by_key.insert((stack_key, class_key), site);
        site
    }

    /// Keeps a thread's name and a site for another window, as if a sample had just used them.
    pub fn keep(&mut self, thread: u64, site: u32) {
        self.threads.entry(thread).and_modify(|(_, used)| *used = self.window);
        if let Some((_, _, used)) = &mut self.sites[site as usize] {
            *used = self.window;
        }
    }

    pub fn class(&self, site: u32) -> Option<&Name> {
        self.sites[site as usize].as_ref().map(|(_, class, _)| class)
    }

    /// One more than the highest number of a site.
    pub fn number_limit(&self) -> usize {
        self.sites.len()
    }

    /// The stack, class and thread name of a sample, if they are still kept.
    pub fn names(&self, site: u32, thread: u64) -> Option<(&Stack, &Name, &Name)> {
        let (stack, class, _) = self.sites[site as usize].as_ref()?;
        Some((stack, class, &self.threads.get(&thread)?.0))
    }

    pub fn forget_keys(&mut self) {
        self.stacks_by_key.clear();
        self.sites_by_key.clear();
        self.threads_by_key.clear();
    }

    /// Drops the sites and thread names that no sample in the weigher can still need. Only windows
    /// with samples age them, since the weigher reuses old samples while there are no new ones.
    pub fn next_window(&mut self, had_samples: bool) {
        self.forget_keys();
        self.detail.next_window();
        if !had_samples {
            return;
        }
        let oldest = self.window.saturating_sub(1);
        for (site, number) in self.sites.iter_mut().zip(0..) {
            if let Some((stack, class, _)) = site.take_if(|&mut (_, _, used)| used < oldest) {
                self.numbers.remove(&(stack.id(), class.id()));
                self.free_numbers.push(number);
            }
        }
        self.threads.retain(|_, &mut (_, used)| used >= oldest);
        self.window += 1;
    }
}
