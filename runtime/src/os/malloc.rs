//! The C library's heap.

use std::ffi::c_void;
use std::ptr::NonNull;

/// Whether [`trim`] and [`usage`] do anything. Both need glibc.
pub(crate) const IS_GLIBC: bool = cfg!(all(target_os = "linux", target_env = "gnu"));

/// A resident block from `malloc`, whatever the program's global allocator is.
pub(crate) struct Block(NonNull<c_void>);

impl Block {
    pub fn new(bytes: usize) -> Option<Self> {
        // SAFETY: `malloc` has no preconditions.
        let block = NonNull::new(unsafe { libc::malloc(bytes) })?;
        // SAFETY: the block is ours and `bytes` long.
        unsafe { block.cast::<u8>().write_bytes(0xa5, bytes) };
        // Nothing reads the block, so the optimiser would otherwise leave it untouched.
        Some(Self(std::hint::black_box(block)))
    }
}

impl Drop for Block {
    fn drop(&mut self) {
        // SAFETY: the pointer came from `malloc`, and this is its only owner.
        unsafe { libc::free(self.0.as_ptr()) };
    }
}

/// The state of the whole process's C heap.
pub(crate) struct Usage {
    pub outstanding_bytes: u64,
    /// Free chunks, whether or not their pages are still resident.
    pub free_bytes: u64,
}

/// Returns the free pages of every arena to the operating system.
pub(crate) fn trim() {
    // SAFETY: `malloc_trim` has no preconditions.
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    unsafe {
        libc::malloc_trim(0)
    };
}

/// `None` before glibc 2.33, whose only figures wrap round at 4 GiB.
#[cfg(all(target_os = "linux", target_env = "gnu"))]
pub(crate) fn usage() -> Option<Usage> {
    // `mallinfo2` is looked up at run time. Linking to it would keep the whole program from
    // starting on an older glibc.
    // SAFETY: the name is a C string.
    let address = unsafe { libc::dlsym(libc::RTLD_DEFAULT, c"mallinfo2".as_ptr()) };
    // SAFETY: that is the function's type, and a null address becomes `None`.
    let mallinfo2: Option<extern "C" fn() -> libc::mallinfo2> =
        unsafe { std::mem::transmute(address) };
    let info = mallinfo2?();
    let outstanding_bytes = (info.uordblks + info.hblkhd) as u64;
    Some(Usage { outstanding_bytes, free_bytes: info.fordblks as u64 })
}

#[cfg(not(all(target_os = "linux", target_env = "gnu")))]
pub(crate) fn usage() -> Option<Usage> {
    None
}
