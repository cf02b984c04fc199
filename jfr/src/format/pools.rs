//! The constants that events refer to: strings, classes, methods, stacks and threads.
//!
//! A checkpoint may refer to a constant in a later one, so entries keep their keys, and are
//! resolved when an event asks. Any key may be missing from its pool.

use std::borrow::Cow;

use foldhash::HashMap;
use heapgauge_model::{AppPackages, Frame, Name, Stack, Tier, limits};

use super::input::RawString;
use super::layout::FieldForm;
use super::old_objects::OldObjects;
use super::{Input, Layout, Metadata, Values};
use crate::error::{Result, check_limit, damaged};
use crate::names;

/// The most types and fields in one chunk, with nested ones written out. The JDK has about 2,000.
const TYPES_AND_FIELDS: u64 = 200_000;

/// The group of the platform threads that run virtual ones.
const CARRIER_GROUP: &str = "CarrierThreads";

/// The constant pools of one chunk.
#[derive(Debug, Default)]
pub(crate) struct Pools {
    layouts: HashMap<u64, (Pool, Layout)>,
    frame_layout: Layout,
    string_type: u64,
    /// Entries that are only a string, by type and key.
    texts: HashMap<(u64, u64), Text>,
    classes: HashMap<u64, Text>,
    methods: HashMap<u64, (u64, Text)>,
    /// Whether each stack is truncated, and its frames. They stay encoded, which takes less memory.
    stacks: HashMap<u64, (bool, Box<[u8]>)>,
    threads: HashMap<u64, ThreadEntry>,
    thread_groups: HashMap<u64, Text>,
    old_objects: OldObjects<Text>,
    class_names: HashMap<u64, Name>,
    function_names: HashMap<u64, Name>,
    any_virtual_thread: bool,
    /// A scratch list of each frame's method key and line, kept to save an allocation for each
    /// stack.
    decoded_frames: Vec<(u64, u32)>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Pool {
    Text,
    Class,
    Method,
    Stack,
    Thread,
    ThreadGroup,
    OldObject,
    Reference,
    Field,
    Unwanted,
}

#[derive(Debug)]
enum Text {
    Null,
    Here(Box<str>),
    /// In the pool of this type, under this key.
    Pooled(u64, u64),
}

#[derive(Debug)]
struct ThreadEntry {
    java_name: Text,
    os_name: Text,
    group: u64,
    is_virtual: bool,
}

impl Pools {
    /// Learns how each pool is written. Later metadata in a chunk only adds to the earlier.
    pub fn describe(&mut self, metadata: &Metadata) -> Result<()> {
        let mut described = 0;
        for (id, name) in metadata.types() {
            let short_name = name.strip_prefix("jdk.types.").or(name.strip_prefix("jfr.types."));
            let (pool, wanted): (_, &[_]) = match short_name.unwrap_or(name) {
                "java.lang.String" => (Pool::Text, &[]),
                "Symbol" => (Pool::Text, &["string"]),
                "GCName" | "ThreadState" => (Pool::Text, &["name"]),
                "GCCause" => (Pool::Text, &["cause"]),
                "GCWhen" => (Pool::Text, &["when"]),
                "VMOperationType" | "G1YCType" | "ZPageTypeType" | "NMTType" => {
                    (Pool::Text, &["type"])
                }
                "java.lang.Class" => (Pool::Class, &["name"]),
                "Method" => (Pool::Method, &["type", "name"]),
                "StackTrace" => (Pool::Stack, &["truncated", "frames"]),
                "java.lang.Thread" => (Pool::Thread, &["group", "virtual", "javaName", "osName"]),
                "ThreadGroup" => (Pool::ThreadGroup, &["name"]),
                "OldObject" => (Pool::OldObject, &["type", "referrer"]),
                "Reference" => (Pool::Reference, &["field", "object"]),
                "OldObjectField" => (Pool::Field, &["name", "modifiers"]),
                _ => (Pool::Unwanted, &[]),
            };
            let layout = Layout::new(metadata, id, wanted)?;
            described += 1 + layout.fields;
            check_limit("the number of types and fields", described, TYPES_AND_FIELDS)?;
            if let (Pool::Stack, FieldForm::Array(frame_type)) = (pool, layout.form(1)) {
                self.frame_layout = Layout::new(metadata, frame_type, &["method", "lineNumber"])?;
            }
            if name == "java.lang.String" {
                self.string_type = id;
            }
            self.layouts.insert(id, (pool, layout));
        }
        Ok(())
    }

    /// Adds the constants in the body of a checkpoint.
    pub fn add(&mut self, body: Input) -> Result<()> {
        let layouts = std::mem::take(&mut self.layouts);
        let result = self.add_with(&layouts, body);
        self.layouts = layouts;
        result
    }

    fn add_with<'a>(
        &mut self,
        layouts: &'a HashMap<u64, (Pool, Layout)>,
        mut body: Input<'a>,
    ) -> Result<()> {
        let [_start, _duration, _previous] = [body.integer()?, body.integer()?, body.integer()?];
        let _purpose = body.byte()?;
        for _ in 0..body.count()? {
            let type_id = body.integer()?;
            let Some((pool, layout)) = layouts.get(&type_id) else {
                return damaged("a constant pool has a type that the metadata does not describe");
            };
            for _ in 0..body.count()? {
                let key = body.integer()?;
                let values = layout.read(&mut body)?;
                let [first, second] = values.numbers();
                let text = |slot| Text::of(&values, slot, self.string_type);
                match pool {
                    Pool::Text => drop(self.texts.insert((type_id, key), text(0))),
                    Pool::Class => drop(self.classes.insert(key, text(0))),
                    Pool::Method => drop(self.methods.insert(key, (first, text(1)))),
                    Pool::Stack if matches!(values.form(1), FieldForm::Array(_)) => {
                        let frames = values.input_at(1).until(body);
                        self.stacks.insert(key, (first != 0, frames.0.into()));
                    }
                    Pool::Thread => {
                        let (java_name, os_name, is_virtual) = (text(2), text(3), second != 0);
                        let entry = ThreadEntry { java_name, os_name, group: first, is_virtual };
                        self.threads.insert(key, entry);
                        self.any_virtual_thread |= is_virtual;
                    }
                    Pool::ThreadGroup => drop(self.thread_groups.insert(key, text(0))),
                    Pool::OldObject => _ = self.old_objects.objects.insert(key, [first, second]),
                    Pool::Reference => _ = self.old_objects.references.insert(key, [first, second]),
                    Pool::Field => drop(self.old_objects.fields.insert(key, (text(0), second))),
                    Pool::Stack | Pool::Unwanted => {}
                }
            }
        }
        Ok(())
    }

    /// The text of an event's field, whether it is written in place or in a pool.
    pub fn text<'a>(&'a self, values: &Values<'a>, slot: usize) -> Cow<'a, str> {
        match Text::of(values, slot, self.string_type) {
            Text::Here(text) => String::from(text).into(),
            Text::Pooled(type_id, key) => self.pooled_text(type_id, key).unwrap_or("").into(),
            Text::Null => "".into(),
        }
    }

    /// A text that is written in place, however long it is.
    pub fn long_text<'a>(values: &Values<'a>, slot: usize) -> Option<Cow<'a, str>> {
        let written =
            (values.form(slot) == FieldForm::String).then(|| values.input_at(slot).string());
        written?.ok()?.text()
    }

    fn pooled_text(&self, type_id: u64, key: u64) -> Option<&str> {
        let mut text = self.texts.get(&(type_id, key))?;
        // A symbol may refer to a pooled string. Only one such reference is followed, so a damaged
        // pool cannot cause an endless loop.
        if let Text::Pooled(type_id, key) = *text {
            text = self.texts.get(&(type_id, key))?;
        }
        if let Text::Here(text) = text { Some(text) } else { None }
    }

    fn resolve<'a>(&'a self, text: &'a Text) -> Option<&'a str> {
        match *text {
            Text::Null => None,
            Text::Here(ref text) => Some(text),
            Text::Pooled(type_id, key) => self.pooled_text(type_id, key),
        }
    }

    /// A class's name as in Java source; empty if there is no such class.
    pub fn class(&mut self, key: u64) -> Name {
        if let Some(name) = self.class_names.get(&key) {
            return name.clone();
        }
        let Some(text) = self.classes.get(&key).and_then(|text| self.resolve(text)) else {
            return Name::new("");
        };
        let name = Name::new(&names::class(text));
        self.class_names.insert(key, name.clone());
        name
    }

    pub fn old_object_class(&self, key: u64) -> u64 {
        self.old_objects.class(key)
    }

    /// Names the static field that holds an old object, or else the application's outermost field
    /// on the way to the object. A static field's class is left out: it appears only in an object's
    /// `description`, which is never read.
    pub fn old_object_holder(&self, key: u64) -> Option<String> {
        let mut holder = None;
        for link in self.old_objects.links(key) {
            let Some(field) = self.resolve(link.field) else { continue };
            if link.is_static {
                let by_way_of = holder.map_or(String::new(), |inner| format!(", through {inner}"));
                return Some(format!("the static field {field}{by_way_of}"));
            }
            let class = self.classes.get(&link.class).and_then(|text| self.resolve(text));
            let field = format!("{}.{field}", names::class(class.unwrap_or("java.lang.Object")));
            if AppPackages::default().tier(&field) == Tier::Application {
                holder = Some(format!("the field {field}"));
            }
        }
        holder
    }

    /// The stack with this key, or an empty one. Each call decodes it anew, so callers keep the
    /// result.
    ///
    /// Each chunk lists its stacks anew, and most were in the chunk before. So `known` is given the
    /// stack's id first, and can return an existing stack. Making and freeing a stack costs more
    /// than decoding it.
    pub fn stack(&mut self, key: u64, known: impl FnOnce(u64) -> Option<Stack>) -> Stack {
        let Some((truncated, written)) = self.stacks.get(&key) else { return Stack::default() };
        let (truncated, mut input) = (*truncated, Input(written));
        let depth = input.count().unwrap_or(0).min(limits::STACK_DEPTH + 1);
        let mut frames = std::mem::take(&mut self.decoded_frames);
        frames.clear();
        for _ in 0..depth {
            let Ok(values) = self.frame_layout.read(&mut input) else { break };
            let [method, line] = values.numbers();
            frames.push((method, (line as i32).max(0) as u32));
        }
        let ids = frames.iter().map(|&(method, line)| (self.function(method, Name::id), line));
        let stack = known(Stack::id_of(ids, truncated)).unwrap_or_else(|| {
            let frame = |&(method, line): &(u64, u32)| Frame {
                function: self.function(method, Name::clone),
                line,
            };
            Stack::new(frames.iter().map(frame).collect(), truncated)
        });
        self.decoded_frames = frames;
        stack
    }

    /// Passes a method's name to `take`, so that a caller who needs only the id avoids a clone.
    #[inline]
    fn function<R>(&mut self, key: u64, take: impl FnOnce(&Name) -> R) -> R {
        match self.function_names.get(&key) {
            Some(name) => take(name),
            None => take(&self.resolve_function(key)),
        }
    }

    fn resolve_function(&mut self, key: u64) -> Name {
        let Some(&(class, _)) = self.methods.get(&key) else { return Name::new("unknown") };
        let class = self.class(class);
        let method = self.resolve(&self.methods[&key].1).unwrap_or("unknown");
        let name = match class.as_str() {
            "" => Name::new(method),
            class => Name::new(&format!("{class}.{method}")),
        };
        self.function_names.insert(key, name.clone());
        name
    }

    /// A thread's name, if there is such a thread. All virtual threads share one name, since they
    /// are too many to tell apart.
    pub fn thread(&self, key: u64) -> Option<Name> {
        let thread = self.threads.get(&key)?;
        if thread.is_virtual {
            return Some(Name::new(names::VIRTUAL_THREADS));
        }
        let java_name = self.resolve(&thread.java_name).filter(|name| !name.is_empty());
        java_name.or(self.resolve(&thread.os_name)).map(Name::new)
    }

    /// Whether this is a virtual thread, or one of the threads that carry them.
    pub fn shares_carrier(&self, key: u64) -> bool {
        self.threads.get(&key).is_some_and(|thread| {
            let group = self.thread_groups.get(&thread.group).and_then(|name| self.resolve(name));
            thread.is_virtual || group == Some(CARRIER_GROUP)
        })
    }

    /// Whether the JVM uses virtual threads. A virtual thread is in the pool only if an event
    /// refers to it, so the carriers' thread group, which is always there, counts as evidence too.
    pub fn has_virtual_threads(&self) -> bool {
        self.any_virtual_thread
            || self.thread_groups.values().any(|name| self.resolve(name) == Some(CARRIER_GROUP))
    }
}

impl Text {
    fn of(values: &Values, slot: usize, string_type: u64) -> Self {
        match values.form(slot) {
            FieldForm::Pool(type_id) => Self::Pooled(type_id, values.key(slot)),
            FieldForm::String => match values.input_at(slot).string() {
                Ok(RawString::Pooled(key)) => Self::Pooled(string_type, key),
                Ok(raw) => raw.text().map_or(Self::Null, |text| Self::Here(shortened(&text))),
                Err(_) => Self::Null,
            },
            _ => Self::Null,
        }
    }
}

/// Cuts a text to little more than a name can hold. Many entries can refer to one string, and a
/// huge one would otherwise be copied for each of them.
fn shortened(text: &str) -> Box<str> {
    text[..text.floor_char_boundary(2 * limits::NAME_BYTES)].into()
}
