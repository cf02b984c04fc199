//! What the probe sends. It never receives anything.
//!
//! A connection starts with a [`Hello`]. [`Tick`]s follow, each with the [`Message`]s that bring the
//! reader up to its time. Numbers are little-endian, and bytes follow their length. Times are
//! nanoseconds on the probe's own steady clock, unless they are called wall times.

const MAGIC: [u8; 8] = *b"hgprobe1";

/// The most that a tick, or all that is waiting to be sent, may take.
pub const MOST_BYTES: usize = 11 << 20;

/// What holds for a whole connection.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Hello {
    /// The JVM's feature release, such as 25.
    pub release: u16,
    /// Whether the collector keeps every followed object alive for as long as it is young.
    pub keeps_young: bool,
    /// Whether virtual threads' waits for monitors are sent.
    pub sends_waits: bool,
    /// The wall time from which every sample is sent. Earlier samples are sent only if their
    /// objects are still alive.
    pub since_ns: i64,
}

/// The messages of a fraction of a second.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Tick<'a> {
    /// Every object that a collection had freed by this time has been reported.
    pub time_ns: u64,
    /// The same moment as a wall time.
    pub wall_ns: i64,
    messages: &'a [u8],
}

/// One thing that the probe says. Names are in the JVM's own spelling and encoding.
#[derive(Clone, Copy, Debug, PartialEq)]
#[allow(missing_docs, reason = "each variant describes its fields")]
pub enum Message<'a> {
    /// Gives a method, of the class with this signature, an id.
    Method { id: u32, class: &'a [u8], name: &'a [u8] },
    /// Gives a stack an id. [`frames`] reads it.
    Stack { id: u32, truncated: bool, frames: &'a [u8] },
    /// The reader may forget all ids of methods and stacks. Any that is needed later will be given
    /// again first.
    Forget,
    /// A new sample, which stands for `objects` objects like it.
    Allocated { objects: f64, bytes: u64, event: Event<'a> },
    /// A sample that is being followed. It stands for `objects` objects, which count as alive for
    /// as long as it is.
    Held { id: u64, objects: f64, bytes: u64, event: Event<'a> },
    /// A collection has freed this sample.
    Freed { id: u64 },
    /// This sample is no longer followed, to make room.
    Released { id: u64 },
    /// Some samples were released, and each one that is still held now stands for at least this
    /// many bytes.
    Thinned { bytes: f64 },
    /// A virtual thread waited for a monitor. It stands for `count` such waits.
    Waited { count: u64, duration_ns: u64, event: Event<'a> },
    /// This many samples or waits were dropped for lack of room. No other sample's weight makes up
    /// for them.
    Lost { events: u64 },
}

/// When and where something happened, and to an object of which class.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Event<'a> {
    /// When it began.
    pub time_ns: u64,
    /// The id of the stack.
    pub stack: u32,
    /// The signature of the class.
    pub class: &'a [u8],
    /// The name of the thread, or `None` for a virtual one.
    pub thread: Option<&'a [u8]>,
}

/// The bytes are not what this release's probe sends.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Malformed;

impl Hello {
    /// Its size on the wire.
    pub const BYTES: usize = 20;

    pub(crate) fn write(&self, out: &mut Vec<u8>) {
        (MAGIC, self.release).put(out);
        ((self.keeps_young, self.sends_waits), self.since_ns).put(out);
    }

    /// Reads the start of a connection.
    pub fn read(mut bytes: &[u8]) -> Result<Self, Malformed> {
        let ((magic, release), ((keeps_young, sends_waits), since_ns)): (([u8; 8], _), _) =
            Field::take(&mut bytes).ok_or(Malformed)?;
        let hello = Self { release, keeps_young, sends_waits, since_ns };
        if magic == MAGIC { Ok(hello) } else { Err(Malformed) }
    }
}

impl<'a> Tick<'a> {
    /// Starts a tick, and returns the place for [`Self::end`].
    pub fn begin(out: &mut Vec<u8>) -> usize {
        ((0u64, 0i64), 0u32).put(out);
        out.len()
    }

    /// Ends the tick whose messages start at `place`.
    pub fn end(out: &mut [u8], place: usize, time_ns: u64, wall_ns: i64) {
        let mut head = Vec::new();
        ((time_ns, wall_ns), (out.len() - place) as u32).put(&mut head);
        out[place - head.len()..place].copy_from_slice(&head);
    }

    /// Takes the first tick off `bytes`, if all of it is there.
    pub fn take(bytes: &mut &'a [u8]) -> Result<Option<Self>, Malformed> {
        let mut rest = *bytes;
        let Some(((time_ns, wall_ns), length)) = <(_, u32)>::take(&mut rest) else {
            return Ok(None);
        };
        if length as usize > MOST_BYTES {
            return Err(Malformed);
        }
        let Some((messages, rest)) = rest.split_at_checked(length as usize) else {
            return Ok(None);
        };
        *bytes = rest;
        Ok(Some(Self { time_ns, wall_ns, messages }))
    }

    /// Its messages, up to the first that is malformed.
    pub fn messages(&self) -> impl Iterator<Item = Result<Message<'a>, Malformed>> + use<'a> {
        let mut rest = Some(self.messages);
        std::iter::from_fn(move || {
            let mut bytes = rest.take().filter(|bytes| !bytes.is_empty())?;
            let message = Message::take(&mut bytes);
            rest = message.map(|_| bytes);
            Some(message.ok_or(Malformed))
        })
    }
}

/// Generates both the writing and the reading of messages from one list, so that the two cannot
/// disagree.
macro_rules! messages {
    ($($tag:literal => $name:ident { $($field:ident),* }),* $(,)?) => {
        impl<'a> Message<'a> {
            /// Adds it to a tick.
            pub fn write(&self, out: &mut Vec<u8>) {
                match *self {
                    $(Self::$name { $($field),* } => {
                        out.push($tag);
                        $($field.put(out);)*
                    })*
                }
            }

            fn take(bytes: &mut &'a [u8]) -> Option<Self> {
                match <[u8; 1]>::take(bytes)? {
                    $([$tag] => Some(Self::$name { $($field: Field::take(bytes)?),* }),)*
                    _ => None,
                }
            }
        }
    };
}

messages! {
    1 => Method { id, class, name },
    2 => Stack { id, truncated, frames },
    3 => Forget {},
    4 => Allocated { objects, bytes, event },
    5 => Held { id, objects, bytes, event },
    6 => Freed { id },
    7 => Released { id },
    8 => Thinned { bytes },
    9 => Waited { count, duration_ns, event },
    10 => Lost { events },
}

/// Each frame's method and line, innermost first. An unknown line is 0.
pub fn frames(mut bytes: &[u8]) -> impl Iterator<Item = (u32, u16)> {
    std::iter::from_fn(move || Field::take(&mut bytes))
}

/// The inverse of [`frames`].
pub fn write_frames(frames: impl Iterator<Item = (u32, u16)>) -> Vec<u8> {
    let mut out = Vec::new();
    frames.for_each(|frame| frame.put(&mut out));
    out
}

trait Field<'a>: Sized {
    fn put(self, out: &mut Vec<u8>);
    fn take(bytes: &mut &'a [u8]) -> Option<Self>;
}

impl<const N: usize> Field<'_> for [u8; N] {
    fn put(self, out: &mut Vec<u8>) {
        out.extend(self);
    }

    fn take(bytes: &mut &[u8]) -> Option<Self> {
        bytes.split_off(..N)?.try_into().ok()
    }
}

macro_rules! numbers {
    ($($number:ty),*) => {$(
        impl Field<'_> for $number {
            fn put(self, out: &mut Vec<u8>) {
                self.to_le_bytes().put(out);
            }

            fn take(bytes: &mut &[u8]) -> Option<Self> {
                Field::take(bytes).map(Self::from_le_bytes)
            }
        }
    )*};
}

numbers!(u16, u32, u64, i64, f64);

impl Field<'_> for bool {
    fn put(self, out: &mut Vec<u8>) {
        out.push(self.into());
    }

    fn take(bytes: &mut &[u8]) -> Option<Self> {
        Field::take(bytes).map(|[byte]: [u8; 1]| byte != 0)
    }
}

impl<'a> Field<'a> for &'a [u8] {
    fn put(self, out: &mut Vec<u8>) {
        let length = u16::try_from(self.len()).unwrap_or(u16::MAX);
        length.put(out);
        out.extend(&self[..length.into()]);
    }

    fn take(bytes: &mut &'a [u8]) -> Option<Self> {
        let length = u16::take(bytes)?;
        bytes.split_off(..length.into())
    }
}

impl<'a, A: Field<'a>, B: Field<'a>> Field<'a> for (A, B) {
    fn put(self, out: &mut Vec<u8>) {
        self.0.put(out);
        self.1.put(out);
    }

    fn take(bytes: &mut &'a [u8]) -> Option<Self> {
        Some((A::take(bytes)?, B::take(bytes)?))
    }
}

impl<'a> Field<'a> for Event<'a> {
    fn put(self, out: &mut Vec<u8>) {
        ((self.time_ns, self.stack), self.class).put(out);
        (self.thread.is_some(), self.thread.unwrap_or_default()).put(out);
    }

    fn take(bytes: &mut &'a [u8]) -> Option<Self> {
        let (((time_ns, stack), class), (is_named, name)): (_, (bool, _)) = Field::take(bytes)?;
        Some(Self { time_ns, stack, class, thread: is_named.then_some(name) })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_tick_is_read_only_when_whole_and_damage_never_panics() {
        let event = Event { time_ns: 5, stack: 2, class: b"[J", thread: None };
        let stack = write_frames([(1, 40), (1, 0)].into_iter());
        let messages = [
            Message::Method { id: 1, class: b"LLeak;", name: b"remember" },
            Message::Stack { id: 2, truncated: true, frames: &stack },
            Message::Held { id: 9, objects: 512.5, bytes: 1024, event },
            Message::Forget,
            Message::Freed { id: 9 },
        ];
        let mut out = Vec::new();
        let place = Tick::begin(&mut out);
        messages.iter().for_each(|message| message.write(&mut out));
        Tick::end(&mut out, place, 7, 8);

        let tick = Tick::take(&mut &out[..]).unwrap().unwrap();
        assert_eq!((tick.time_ns, tick.wall_ns), (7, 8));
        assert_eq!(tick.messages().collect::<Result<Vec<_>, _>>().unwrap(), messages);
        assert_eq!(frames(&stack).collect::<Vec<_>>(), [(1, 40), (1, 0)]);
        for at in 0..out.len() {
            assert_eq!(Tick::take(&mut &out[..at]), Ok(None));
            let mut damaged = out.clone();
            damaged[at] ^= 0xff;
            if let Ok(Some(tick)) = Tick::take(&mut &damaged[..]) {
                assert!(tick.messages().count() <= out.len());
            }
        }
    }

    #[test]
    fn another_format_is_refused() {
        let (hello, mut out) = (Hello { release: 25, since_ns: 3, ..Hello::default() }, Vec::new());
        hello.write(&mut out);
        assert_eq!((Hello::read(&out), out.len()), (Ok(hello), Hello::BYTES));
        out[7] += 1;
        assert_eq!(Hello::read(&out), Err(Malformed));
    }
}
