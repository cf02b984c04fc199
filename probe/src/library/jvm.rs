//! The calls into the JVM, behind safe types.
//!
//! JNI and JVMTI are arrays of function pointers, in an order that their specifications fix. Each
//! call below gives the function's index, from 0, and its C signature.

#![allow(unsafe_code)]

use std::ffi::{CStr, c_char, c_void};
use std::marker::PhantomData;
use std::mem::{size_of_val, transmute};
use std::ptr::{NonNull, null, null_mut};

/// Longer names are cut.
const NAME_BYTES: usize = 1024;

const JVMTI_11: i32 = 0x300b_0000;
const JNI_1_8: i32 = 0x0001_0008;

/// A `JavaVM*`, `jvmtiEnv*` or `JNIEnv*`. Each is a pointer to a pointer to an array of functions.
type Interface = *const *const *const c_void;

/// Calls a function of an interface. It must be used in an unsafe block.
macro_rules! call {
    ($interface:expr, $index:literal, fn($($type:ty),*) -> $result:ty $(, $argument:expr)*) => {
        transmute::<*const c_void, unsafe extern "C" fn(Interface $(, $type)*) -> $result>(
            *(*$interface).add($index),
        )($interface $(, $argument)*)
    };
}

/// The JVM's invocation interface. Values of this type and of those below come only from the JVM,
/// so safe code cannot make an invalid one.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Vm(Interface);

/// The tool interface. It is never disposed of.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Jvmti(Interface);

// SAFETY: a `JavaVM*` and a `jvmtiEnv*` are both valid on every thread for the life of the process.
unsafe impl Send for Vm {}
// SAFETY: as above.
unsafe impl Sync for Vm {}
// SAFETY: as above.
unsafe impl Send for Jvmti {}
// SAFETY: as above.
unsafe impl Sync for Jvmti {}

/// The current thread's native interface.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Jni<'a>(Interface, PhantomData<&'a ()>);

/// A local reference, which lasts until its callback returns.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Object<'a>(*mut c_void, PhantomData<&'a ()>);

/// A weak global reference. It must be given to [`Jni::release`].
pub struct Weak(NonNull<c_void>);

// SAFETY: a global reference is valid on every thread.
unsafe impl Send for Weak {}

/// A frame of the current thread. While the callback lasts, its class cannot be unloaded.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Frame<'a> {
    method: *mut c_void,
    location: i64,
    callback: PhantomData<&'a ()>,
}

/// Bits of `jvmtiCapabilities`.
#[derive(Clone, Copy)]
pub enum Capability {
    LineNumbers = 12,
    MonitorEvents = 28,
    CollectionEvents = 31,
    SampledAllocations = 43,
    VirtualThreads = 44,
}

/// Values of `jvmtiEvent`.
#[derive(Clone, Copy)]
pub enum JvmtiEvent {
    VmInit = 50,
    VmDeath = 51,
    MonitorContendedEnter = 75,
    MonitorContendedEntered = 76,
    CollectionFinish = 82,
    SampledObjectAlloc = 86,
}

pub struct Callbacks {
    pub vm_init: extern "C" fn(Jvmti, Jni, Object),
    pub vm_death: extern "C" fn(Jvmti, Jni),
    pub monitor_contended_enter: extern "C" fn(Jvmti, Jni, Object, Object),
    pub monitor_contended_entered: extern "C" fn(Jvmti, Jni, Object, Object),
    pub collection_finish: extern "C" fn(Jvmti),
    pub sampled_object_alloc: extern "C" fn(Jvmti, Jni, Object, Object, Object, i64),
}

#[repr(C)]
struct AttachArguments {
    version: i32,
    name: *const c_char,
    group: *mut c_void,
}

#[repr(C)]
struct ThreadInfo {
    name: *mut c_char,
    priority: i32,
    is_daemon: u8,
    group: *mut c_void,
    class_loader: *mut c_void,
}

#[repr(C)]
struct LineEntry {
    start: i64,
    line: i32,
}

fn succeeded(error: i32) -> Option<()> {
    (error == 0).then_some(())
}

impl Vm {
    /// `None` before JDK 11.
    pub fn jvmti(self) -> Option<Jvmti> {
        let mut jvmti = null();
        // SAFETY: GetEnv, with a place for its result.
        let error =
            unsafe { call!(self.0, 6, fn(*mut Interface, i32) -> i32, &mut jvmti, JVMTI_11) };
        succeeded(error).map(|()| Jvmti(jvmti))
    }

    /// Runs `work` with this thread, which must be one of our own, as a daemon thread of the JVM.
    pub fn attached(self, name: &CStr, work: impl FnOnce(Jni)) {
        let arguments =
            AttachArguments { version: JNI_1_8, name: name.as_ptr(), group: null_mut() };
        let mut jni = null();
        // SAFETY: AttachCurrentThreadAsDaemon, whose arguments outlive the call.
        let error = unsafe {
            call!(self.0, 7, fn(*mut Interface, &AttachArguments) -> i32, &mut jni, &arguments)
        };
        if error == 0 {
            work(Jni(jni, PhantomData));
            // SAFETY: DetachCurrentThread. The thread has no Java frames, and `work` cannot keep `jni`.
            unsafe { call!(self.0, 5, fn() -> i32) };
        }
    }
}

impl Jvmti {
    /// The JDK's feature release, which the interface's version follows.
    pub fn release(self) -> u16 {
        let mut version = 0;
        // SAFETY: GetVersionNumber, with a place for its result.
        unsafe { call!(self.0, 87, fn(*mut i32) -> i32, &mut version) };
        (version >> 16 & 0xfff) as u16
    }

    pub fn add(self, capabilities: &[Capability]) -> Option<()> {
        let mut words = [0u32; 4];
        for bit in capabilities.iter().map(|&capability| capability as usize) {
            let place = if cfg!(target_endian = "big") { 31 - bit % 32 } else { bit % 32 };
            words[bit / 32] |= 1 << place;
        }
        // SAFETY: AddCapabilities, whose structure is 128 bits of flags.
        succeeded(unsafe { call!(self.0, 141, fn(&[u32; 4]) -> i32, &words) })
    }

    pub fn set_callbacks(self, callbacks: &Callbacks) -> Option<()> {
        use JvmtiEvent::*;
        let mut table = [null::<()>(); SampledObjectAlloc as usize - VmInit as usize + 1];
        for (event, function) in [
            (VmInit, callbacks.vm_init as *const ()),
            (VmDeath, callbacks.vm_death as _),
            (MonitorContendedEnter, callbacks.monitor_contended_enter as _),
            (MonitorContendedEntered, callbacks.monitor_contended_entered as _),
            (CollectionFinish, callbacks.collection_finish as _),
            (SampledObjectAlloc, callbacks.sampled_object_alloc as _),
        ] {
            table[event as usize - VmInit as usize] = function;
        }
        let (start, bytes) = (table.as_ptr(), size_of_val(&table) as i32);
        // SAFETY: SetEventCallbacks copies the table, which is in order of event number.
        // `Callbacks` gives each function its signature.
        succeeded(unsafe { call!(self.0, 121, fn(*const *const (), i32) -> i32, start, bytes) })
    }

    pub fn notify(self, event: JvmtiEvent, enabled: bool) -> Option<()> {
        type Function = unsafe extern "C" fn(Interface, i32, i32, *mut c_void, ...) -> i32;
        // SAFETY: SetEventNotificationMode, for all threads.
        succeeded(unsafe {
            let function = transmute::<*const c_void, Function>(*(*self.0).add(1));
            function(self.0, enabled.into(), event as i32, null_mut())
        })
    }

    pub fn set_sampling_interval(self, bytes: i32) -> Option<()> {
        // SAFETY: SetHeapSamplingInterval.
        succeeded(unsafe { call!(self.0, 155, fn(i32) -> i32, bytes) })
    }

    /// The innermost frames of the current thread.
    pub fn stack<'a>(self, _: Jni<'a>, depth: usize) -> Vec<Frame<'a>> {
        let (mut frames, mut count) = (Vec::with_capacity(depth), 0);
        // SAFETY: GetStackTrace fills `count` frames, and no more than there is room for.
        unsafe {
            let error = call!(
                self.0,
                103,
                fn(*mut c_void, i32, i32, *mut Frame, *mut i32) -> i32,
                null_mut(),
                0,
                depth as i32,
                frames.as_mut_ptr(),
                &mut count
            );
            frames.set_len(if error == 0 { count as usize } else { 0 });
        }
        frames
    }

    /// The signature of a frame's class, and the name of its method.
    pub fn names(self, jni: Jni, frame: Frame) -> Option<[Box<[u8]>; 2]> {
        type Text = *mut *mut c_char;
        let (mut class, mut name) = (null_mut(), null_mut());
        // SAFETY: GetMethodDeclaringClass and GetMethodName, on a method that is running. The
        // class is a new local reference, and the name is ours to free.
        unsafe {
            let method = frame.method;
            succeeded(call!(self.0, 64, fn(_, *mut *mut c_void) -> i32, method, &mut class))?;
            let signature = self.signature(Object(class, PhantomData));
            jni.delete_local(class);
            let none = null_mut();
            succeeded(call!(
                self.0,
                63,
                fn(_, Text, Text, Text) -> i32,
                method,
                &mut name,
                none,
                none
            ))?;
            Some([signature, self.take_text(name)])
        }
    }

    /// Where each line of a frame's method starts. Class files hold both numbers in 16 bits.
    pub fn lines(self, frame: Frame) -> Vec<(u16, u16)> {
        let (mut count, mut table) = (0, null_mut::<LineEntry>());
        // SAFETY: GetLineNumberTable, on a method that is running, gives `count` entries to free.
        unsafe {
            let error = call!(
                self.0,
                69,
                fn(_, *mut i32, *mut _) -> i32,
                frame.method,
                &mut count,
                &mut table
            );
            if error != 0 || table.is_null() {
                return Vec::new();
            }
            let entries = std::slice::from_raw_parts(table, count as usize);
            let lines =
                entries.iter().map(|entry| (entry.start as u16, entry.line as u16)).collect();
            self.deallocate(table.cast());
            lines
        }
    }

    /// The signature of a class, such as `[J`. Empty if the object is not a class.
    pub fn signature(self, class: Object) -> Box<[u8]> {
        type Text = *mut *mut c_char;
        let mut text = null_mut();
        // SAFETY: GetClassSignature checks the reference, and sets the text only if it succeeds.
        unsafe {
            call!(self.0, 47, fn(_, Text, Text) -> i32, class.0, &mut text, null_mut());
            self.take_text(text)
        }
    }

    pub fn thread_name(self, jni: Jni, thread: Object) -> Box<[u8]> {
        let (name, group, class_loader) = (null_mut(), null_mut(), null_mut());
        let mut info = ThreadInfo { name, priority: 0, is_daemon: 0, group, class_loader };
        // SAFETY: GetThreadInfo gives a name to free and two local references, or leaves them null.
        unsafe {
            call!(self.0, 8, fn(_, *mut ThreadInfo) -> i32, thread.0, &mut info);
            jni.delete_local(info.group);
            jni.delete_local(info.class_loader);
            self.take_text(info.name)
        }
    }

    /// Keeps a number with the current thread. A virtual thread takes it along to its next carrier.
    pub fn set_note(self, note: usize) {
        // SAFETY: SetThreadLocalStorage never follows the pointer that it is given.
        unsafe { call!(self.0, 102, fn(*mut c_void, usize) -> i32, null_mut(), note) };
    }

    /// What [`Self::set_note`] kept, or 0.
    pub fn note(self) -> usize {
        let mut note = 0;
        // SAFETY: GetThreadLocalStorage, with a place for its result.
        unsafe { call!(self.0, 101, fn(*mut c_void, *mut usize) -> i32, null_mut(), &mut note) };
        note
    }

    /// # Safety
    /// `text` is null, or a string that this interface allocated and that is not used again.
    unsafe fn take_text(self, text: *mut c_char) -> Box<[u8]> {
        if text.is_null() {
            return Box::default();
        }
        // SAFETY: the caller's promise.
        unsafe {
            let bytes = CStr::from_ptr(text).to_bytes();
            let copy = bytes[..bytes.len().min(NAME_BYTES)].into();
            self.deallocate(text.cast());
            copy
        }
    }

    /// # Safety
    /// This interface allocated the memory, and it is not used again.
    unsafe fn deallocate(self, memory: *mut c_void) {
        // SAFETY: Deallocate, by the caller's promise.
        unsafe { call!(self.0, 46, fn(_) -> i32, memory) };
    }
}

impl<'a> Jni<'a> {
    /// Whether the thread is throwing, in which case most of JNI must not be used.
    pub fn is_throwing(self) -> bool {
        // SAFETY: ExceptionCheck.
        unsafe { call!(self.0, 228, fn() -> u8) != 0 }
    }

    /// `None` if the JVM has no room for it. The thread must not be throwing.
    pub fn follow(self, object: Object) -> Option<Weak> {
        // SAFETY: NewWeakGlobalRef on a valid reference, and ExceptionClear for what that threw.
        unsafe {
            let weak = NonNull::new(call!(self.0, 226, fn(_) -> *mut c_void, object.0));
            if weak.is_none() {
                call!(self.0, 17, fn() -> ());
            }
            weak.map(Weak)
        }
    }

    /// Whether the object has been collected. Unlike other uses of a weak reference, this check
    /// does not keep the object alive.
    pub fn is_freed(self, weak: &Weak) -> bool {
        // SAFETY: IsSameObject, on a reference that has not been released.
        unsafe { call!(self.0, 24, fn(_, *mut c_void) -> u8, weak.0.as_ptr(), null_mut()) != 0 }
    }

    pub fn release(self, weak: Weak) {
        // SAFETY: DeleteWeakGlobalRef, on a reference that cannot be used again.
        unsafe { call!(self.0, 227, fn(_) -> (), weak.0.as_ptr()) }
    }

    pub fn class_of(self, object: Object) -> Object<'a> {
        // SAFETY: GetObjectClass, on a valid reference.
        Object(unsafe { call!(self.0, 31, fn(_) -> *mut c_void, object.0) }, PhantomData)
    }

    pub fn is_virtual(self, thread: Object) -> bool {
        const JNI_21: i32 = 0x0015_0000;
        // SAFETY: GetVersion, and then IsVirtualThread only if the table is long enough to have it.
        unsafe {
            call!(self.0, 4, fn() -> i32) >= JNI_21
                && call!(self.0, 234, fn(_) -> u8, thread.0) != 0
        }
    }

    /// # Safety
    /// `reference` is null, or a local reference that is not used again.
    unsafe fn delete_local(self, reference: *mut c_void) {
        // SAFETY: DeleteLocalRef, by the caller's promise.
        unsafe { call!(self.0, 23, fn(_) -> (), reference) }
    }
}

impl Frame<'_> {
    /// The method's id. HotSpot never reuses it for another method, so it is safe as the key of a
    /// cache.
    pub fn method(self) -> usize {
        self.method.addr()
    }

    /// The index of the bytecode, or -1 in a native method.
    pub fn location(self) -> i64 {
        self.location
    }
}
