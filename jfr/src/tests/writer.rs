//! Writes chunks as a JVM does, for tests that must run without one.

use std::collections::BTreeMap;

/// The start of the chunks that tests write: 2024-01-01, in Unix nanoseconds.
pub const START_NS: i64 = 1_704_067_200_000_000_000;

/// Each type's name and fields. `*` marks a key into a pool, and `[]` an array.
const TYPES: &str = "
    long
    int
    boolean
    float
    java.lang.String
    jdk.types.Symbol string:java.lang.String
    jdk.types.ThreadGroup name:java.lang.String
    java.lang.Thread osName:java.lang.String javaName:java.lang.String group:*jdk.types.ThreadGroup virtual:boolean
    java.lang.Class name:*jdk.types.Symbol
    jdk.types.Method type:*java.lang.Class name:*jdk.types.Symbol
    jdk.types.StackFrame method:*jdk.types.Method lineNumber:int
    jdk.types.StackTrace truncated:boolean frames:[]jdk.types.StackFrame
    jdk.types.VirtualSpace start:long committedSize:long
    jdk.ObjectAllocationInNewTLAB startTime:long eventThread:*java.lang.Thread stackTrace:*jdk.types.StackTrace objectClass:*java.lang.Class allocationSize:long tlabSize:long
    jdk.ObjectAllocationSample startTime:long eventThread:*java.lang.Thread stackTrace:*jdk.types.StackTrace objectClass:*java.lang.Class weight:long
    jdk.PromoteObjectInNewPLAB startTime:long objectClass:*java.lang.Class objectSize:long
    jdk.ThreadAllocationStatistics startTime:long allocated:long thread:*java.lang.Thread
    jdk.GCPhasePause startTime:long duration:long gcId:int name:java.lang.String
    jdk.GarbageCollection startTime:long duration:long gcId:int name:java.lang.String cause:java.lang.String sumOfPauses:long
    jdk.GCHeapSummary startTime:long gcId:int when:java.lang.String heapSpace:jdk.types.VirtualSpace heapUsed:long
    jdk.ExecuteVMOperation startTime:long duration:long operation:java.lang.String safepoint:boolean safepointId:long
    jdk.SafepointBegin startTime:long duration:long safepointId:long
    jdk.JavaMonitorEnter startTime:long duration:long monitorClass:*java.lang.Class previousOwner:*java.lang.Thread eventThread:*java.lang.Thread
    jdk.ThreadPark startTime:long duration:long parkedClass:*java.lang.Class
    jdk.DataLoss startTime:long amount:long
    jdk.ActiveSetting startTime:long id:long name:java.lang.String value:java.lang.String
    jdk.ActiveRecording name:java.lang.String
    jdk.JVMInformation jvmVersion:java.lang.String jvmArguments:java.lang.String jvmStartTime:long pid:long
    jdk.InitialEnvironmentVariable key:java.lang.String value:java.lang.String
";

/// A field's value. Strings in a pool field are added to that pool.
#[derive(Clone, Copy)]
pub enum Value<'a> {
    N(u64),
    S(&'a str),
}

/// A chunk that is being written, with one tick a nanosecond.
pub struct Writer {
    pub bytes: Vec<u8>,
    pub start_ns: i64,
    /// The tick count at the start. The times given for events are counted from it.
    pub start_ticks: u64,
    /// The length that the header states, where the wall clock has not kept up with the ticks.
    pub stated_length_ns: Option<u64>,
    types: Vec<Vec<String>>,
    /// The key of every constant so far, and the encoded entries of the next checkpoint.
    keys: BTreeMap<(String, String), u64>,
    pending: Vec<(u64, Vec<u8>)>,
    last_checkpoint: usize,
    metadata: usize,
}

impl Writer {
    pub fn new(start_ns: i64) -> Self {
        Self::with_types(start_ns, TYPES)
    }

    /// The usual types with `from` replaced, as another producer might write them.
    pub fn with_change(from: &str, to: &str) -> Self {
        assert!(TYPES.contains(from));
        Self::with_types(START_NS, &TYPES.replace(from, to))
    }

    fn with_types(start_ns: i64, types: &str) -> Self {
        let words = |line: &str| line.split_whitespace().map(str::to_owned).collect();
        let types = types.trim().lines().map(words).collect();
        let (keys, pending) = Default::default();
        let mut writer = Self {
            bytes: vec![0; 68],
            start_ns,
            start_ticks: 0,
            stated_length_ns: None,
            types,
            keys,
            pending,
            last_checkpoint: 0,
            metadata: 0,
        };
        writer.header(0, 1);
        writer
    }

    pub fn type_id(&self, name: &str) -> u64 {
        self.types.iter().position(|fields| fields[0].ends_with(name)).unwrap() as u64 + 10
    }

    /// Writes an event. Its values are in the order of its fields, nested ones flattened.
    pub fn event(&mut self, name: &str, values: &[Value]) -> &mut Self {
        let id = self.type_id(name);
        let mut body = integers(&[id]);
        let fields = self.types[id as usize - 10].clone();
        let mut pools =
            fields[1..].iter().map(|field| field.split_once(":*").map(|(_, pool)| pool));
        for (index, value) in values.iter().enumerate() {
            match (*value, pools.next().flatten()) {
                (Value::N(time), _) if index == 0 && fields[1] == "startTime:long" => {
                    body.extend(integers(&[time.wrapping_add(self.start_ticks)]));
                }
                (Value::N(number), _) => body.extend(integers(&[number])),
                (Value::S(text), None) => body.extend(string(text)),
                (Value::S(text), Some(pool)) => body.extend(integers(&[self.constant(pool, text)])),
            }
        }
        self.record(&body);
        self
    }

    /// A stack is `Class.method` names with spaces between them. Threads named `v...` are virtual.
    fn constant(&mut self, pool: &str, text: &str) -> u64 {
        if let Some(&key) = self.keys.get(&(pool.into(), text.into())) {
            return key;
        }
        let entry = match pool.rsplit('.').next().unwrap() {
            "Symbol" => string(text),
            "Thread" => {
                [string("os"), string(text), vec![0, text.starts_with('v').into()]].concat()
            }
            "Class" => integers(&[self.constant("types.Symbol", text)]),
            "Method" => {
                let (class, name) = text.split_once('.').unwrap();
                integers(&[self.constant("lang.Class", class), self.constant("types.Symbol", name)])
            }
            _ => {
                let frames: Vec<_> =
                    text.split(' ').map(|f| [self.constant("Method", f), 7]).collect();
                [integers(&[0, frames.len() as u64]), integers(frames.as_flattened())].concat()
            }
        };
        let key = (self.keys.len() as u64 + 1) << 40;
        self.keys.insert((pool.into(), text.into()), key);
        self.pending.push((self.type_id(pool), [integers(&[key]), entry].concat()));
        key
    }

    /// Writes the constants and the metadata after the events, and moves the header forward.
    pub fn flush(&mut self, duration_ns: u64) -> &mut Self {
        let step = if self.metadata == 0 {
            0
        } else {
            self.last_checkpoint as i64 - self.bytes.len() as i64
        };
        let ticks = self.start_ticks + duration_ns;
        let mut body = integers(&[1, ticks, 0, step as u64, 0, self.pending.len() as u64]);
        for (type_id, entry) in self.pending.drain(..) {
            body.extend([integers(&[type_id, 1]), entry].concat());
        }
        self.last_checkpoint = self.record(&body);
        if self.metadata == 0 {
            self.metadata = self.record(&self.describe());
        }
        self.header(duration_ns, 2);
        self
    }

    pub fn finish(&mut self, duration_ns: u64) -> Vec<u8> {
        self.flush(duration_ns).header(duration_ns, 0);
        self.bytes.clone()
    }

    pub fn header(&mut self, duration_ns: u64, state: u8) {
        let offsets = [self.bytes.len(), self.last_checkpoint, self.metadata].map(|at| at as u64);
        let length_ns = self.stated_length_ns.unwrap_or(duration_ns);
        let clock = [self.start_ns as u64, length_ns, self.start_ticks, 1_000_000_000];
        let fields = offsets.iter().chain(&clock).flat_map(|field| field.to_be_bytes());
        self.bytes.splice(
            ..68,
            b"FLR\0\0\x02\0\x01".iter().copied().chain(fields).chain([state, 0, 0, 1]),
        );
    }

    fn record(&mut self, body: &[u8]) -> usize {
        let offset = self.bytes.len();
        self.bytes.extend(record(body));
        offset
    }

    fn describe(&self) -> Vec<u8> {
        let mut strings = Vec::<String>::new();
        let mut element = |tag: &str, attributes: &[(&str, &str)], children: usize| {
            let mut index = |text: &str| {
                strings.iter().position(|known| known == text).unwrap_or_else(|| {
                    strings.push(text.into());
                    strings.len() - 1
                }) as u64
            };
            let mut numbers = vec![index(tag), attributes.len() as u64];
            numbers.extend(attributes.iter().flat_map(|(key, value)| [index(key), index(value)]));
            integers(&[numbers, vec![children as u64]].concat())
        };
        let mut tree =
            [element("root", &[], 1), element("metadata", &[], self.types.len())].concat();
        for (fields, id) in self.types.iter().zip(10..) {
            let attributes = [("name", &*fields[0]), ("id", &id.to_string()), ("novel", "x")];
            tree.extend(element("class", &attributes, fields.len() - 1));
            for (name, written) in fields[1..].iter().map(|field| field.split_once(':').unwrap()) {
                let class = self.type_id(written.trim_start_matches(['*', '[', ']'])).to_string();
                let mut attributes = vec![("name", name), ("class", &class)];
                attributes.extend(written.starts_with('*').then_some(("constantPool", "true")));
                attributes.extend(written.starts_with('[').then_some(("dimension", "1")));
                tree.extend(element("field", &attributes, 0));
            }
        }
        let table = strings.iter().flat_map(|text| string(text)).collect();
        [integers(&[0, 0, 0, 1, strings.len() as u64]), table, tree].concat()
    }
}

/// Puts a size before a body, padded to four bytes as the JVM pads it.
pub fn record(body: &[u8]) -> Vec<u8> {
    let size = body.len() + 4;
    let padded = [0, 7, 14, 21]
        .map(|shift| (size >> shift) as u8 & 0x7f | if shift < 21 { 0x80 } else { 0 });
    [&padded, body].concat()
}

pub fn integers(numbers: &[u64]) -> Vec<u8> {
    let mut bytes = Vec::new();
    for &number in numbers {
        let (mut rest, start) = (number, bytes.len());
        while rest >= 0x80 && bytes.len() - start < 8 {
            bytes.push(rest as u8 | 0x80);
            rest >>= 7;
        }
        bytes.push(rest as u8);
    }
    bytes
}

pub fn string(text: &str) -> Vec<u8> {
    [&integers(&[3, text.len() as u64]), text.as_bytes()].concat()
}
