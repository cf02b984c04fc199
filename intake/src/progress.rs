//! How far the reading of a file has got.

use std::io;
use std::rc::Rc;

/// Takes a file's path, the bytes read so far, and the file's length. Returning `false` stops the
/// import.
type Listener = dyn Fn(&str, u64, u64) -> bool;

/// Tells a listener about each read of a file on disk.
#[derive(Clone, Default)]
pub struct Progress {
    listener: Option<Rc<Listener>>,
}

impl Progress {
    /// The listener takes a file's path, the bytes read so far and the file's length. It returns
    /// whether to go on.
    pub fn to(listener: impl Fn(&str, u64, u64) -> bool + 'static) -> Self {
        Self { listener: Some(Rc::new(listener)) }
    }

    /// A function to call with the length of each read of this file.
    pub(crate) fn of(
        &self,
        path: String,
        length: u64,
    ) -> impl FnMut(u64) -> io::Result<()> + use<> {
        let (listener, mut position) = (self.listener.clone(), 0);
        move |bytes| {
            position += bytes;
            let goes_on =
                listener.as_ref().is_none_or(|listener| listener(&path, position, length));
            if goes_on { Ok(()) } else { Err(io::Error::other("interrupted")) }
        }
    }
}
