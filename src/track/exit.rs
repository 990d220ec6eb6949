//! Keeps other threads out of the native libraries while the process exits and tears them down.
//!
//! A handler that runs ahead of that teardown refuses new calls, and waits for those in progress.

use std::ffi::c_int;
use std::sync::Mutex;
use std::sync::atomic::Ordering::{Release, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::time::{Duration, Instant};

use super::thread::may_call;
use crate::error::{Result, ensure_hot};
use crate::util::lock;

/// How long an exit waits. A call may never return, as when it waits for a blocked stream.
const PATIENCE: Duration = Duration::from_secs(3);

static EXITING: AtomicBool = AtomicBool::new(false);

/// Calls in progress. Threads use different counters, so that they do not share a cache line.
static CALLS: [Counter; 32] = [const { Counter(AtomicUsize::new(0)) }; 32];

#[repr(align(128))]
struct Counter(AtomicUsize);

#[inline]
pub(super) fn check_not_exiting() -> Result<()> {
    ensure_hot!(!EXITING.load(SeqCst), InvalidState, "the process is exiting");
    Ok(())
}

/// Registers the handler once more, the first time that something of this kind has happened.
/// Handlers run last-registered first, and libraries register theirs as they are first used.
pub(crate) fn watch_for_exit(after: &'static str) {
    extern "C" fn handle_exit() {
        if !EXITING.swap(true, SeqCst) {
            let start = Instant::now();
            while CALLS.iter().any(|calls| calls.0.load(SeqCst) > 0) && start.elapsed() < PATIENCE {
                std::thread::sleep(Duration::from_millis(1));
            }
        }
    }
    // SAFETY: this is the C library's signature, and any function may be registered.
    unsafe extern "C" {
        safe fn atexit(handler: extern "C" fn()) -> c_int;
    }
    static SEEN: Mutex<Vec<&str>> = Mutex::new(Vec::new());
    let mut seen = lock(&SEEN);
    if !seen.contains(&after) {
        seen.push(after);
        atexit(handle_exit);
    }
}

/// Holds up an exit for as long as it lives.
pub(crate) struct Calling(&'static Counter);

impl Calling {
    /// Fails if the thread must not make native calls.
    #[inline]
    pub(crate) fn begin() -> Result<Self> {
        let calling = Self::count();
        may_call().map(|()| calling)
    }

    /// For a call that does not reach the device, and so may be made from a callback.
    #[inline]
    pub(crate) fn begin_on_host() -> Result<Self> {
        let calling = Self::count();
        check_not_exiting().map(|()| calling)
    }

    #[inline]
    fn count() -> Self {
        thread_local!(static PLACE: u8 = const { 0 });
        let page = PLACE.with(|place| std::ptr::from_ref(place).addr() >> 12);
        let calling = Self(&CALLS[page % CALLS.len()]);
        calling.0.0.fetch_add(1, SeqCst);
        calling
    }
}

impl Drop for Calling {
    #[inline]
    fn drop(&mut self) {
        self.0.0.fetch_sub(1, Release);
    }
}
