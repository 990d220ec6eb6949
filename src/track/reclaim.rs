//! What happens to dropped resources: reuse, or release once the device is done with them.
//!
//! A release can stall the whole device, so none happens in a drop. They happen when a stream is
//! synchronised, when an allocation finds nothing to reuse, and on request, but never during a
//! capture, nor unasked while a stream waits for a callback, a value or another rank. If completion
//! cannot be proved, the resource leaks.

use std::cell::Cell;
use std::collections::{HashMap, VecDeque};
use std::ffi::c_void;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Condvar, Mutex, PoisonError, Weak};
use std::thread::{self, ThreadId};
use std::time::Duration;

use super::thread::may_queue;
use super::{Location, Native, Resource, Stamp, Timeline};
use crate::error::{Error, Result, ensure, err};
use crate::util::{catch_panic, lock, try_lock};

/// How many retired objects may pile up in a program that never synchronises.
const CROWD: usize = 64;

thread_local! {
    /// Whether the thread is releasing objects, which can run the program's own destructors.
    static RELEASING: Cell<bool> = const { Cell::new(false) };
}

/// One native allocation.
pub(crate) struct Block {
    pub(crate) native: Native<*mut c_void>,
    pub(crate) location: Location,
    /// The size by which it can be found again, or `None` if it must not be reused.
    pub(crate) size: Option<usize>,
    /// The pool that it came from, which must outlive it.
    pub(crate) pool: Option<Arc<Resource>>,
}

/// One device's dropped resources.
pub(crate) struct Reclaimer {
    limit: AtomicUsize,
    cache: Mutex<Cache>,
    retired: Mutex<Vec<Retired<Box<dyn Send + Sync>>>>,
    /// The length of `retired` from which creating an object collects.
    crowd: AtomicUsize,
    /// For each stream, its last submission that may wait for the program.
    blockers: Mutex<Vec<Stamp>>,
    /// Resources whose every use may wait for the program.
    blocking: Mutex<Vec<Weak<Resource>>>,
    /// Streams whose work was cut short, until a wait for them has said so.
    abandoned: Mutex<Vec<(Weak<Timeline>, Error)>>,
    /// Held while objects are off the retired list, but not yet released or put back.
    releasing: Mutex<()>,
    gate: Mutex<Gate>,
    gate_opened: Condvar,
    error: Mutex<Option<Error>>,
}

struct Retired<T> {
    item: T,
    pending: Vec<Stamp>,
}

/// Blocks of one kind and size, oldest first, each with the cache's clock when it came.
type Shelf = VecDeque<(u64, Retired<Block>)>;

#[derive(Default)]
struct Cache {
    shelves: HashMap<(Location, usize), Shelf>,
    bytes: usize,
    clock: u64,
}

/// How long setting a library or a model up waits for other threads' captures to end.
pub(crate) const SET_UP_PATIENCE: Duration = Duration::from_secs(10);

/// Keeps captures and calls that stall the device apart.
#[derive(Default)]
struct Gate {
    /// The thread of each capture in progress.
    captures: Vec<ThreadId>,
    stalls: usize,
}

pub(crate) struct Capturing(&'static Reclaimer, ThreadId);

pub(crate) struct Stalling(&'static Reclaimer);

impl<T> Retired<T> {
    fn is_idle(&self) -> bool {
        self.pending.iter().all(|stamp| stamp.poll().unwrap_or(false))
    }
}

impl Reclaimer {
    pub(crate) fn new(limit: usize) -> Self {
        Self {
            limit: limit.into(),
            cache: Mutex::default(),
            retired: Mutex::default(),
            crowd: CROWD.into(),
            blockers: Mutex::default(),
            blocking: Mutex::default(),
            abandoned: Mutex::default(),
            releasing: Mutex::default(),
            gate: Mutex::default(),
            gate_opened: Condvar::new(),
            error: Mutex::default(),
        }
    }

    pub(crate) fn limit(&self) -> usize {
        self.limit.load(Relaxed)
    }

    pub(crate) fn set_limit(&self, bytes: usize) {
        self.limit.store(bytes, Relaxed);
    }

    pub(crate) fn cached_bytes(&self) -> usize {
        lock(&self.cache).bytes
    }

    /// Keeps an error that has no caller for the next synchronise.
    pub(crate) fn defer(&self, error: Error) {
        lock(&self.error).get_or_insert(error);
    }

    pub(crate) fn take_error(&self) -> Result<()> {
        lock(&self.error).take().map_or(Ok(()), Err)
    }

    pub(super) fn retire(&self, item: Box<dyn Send + Sync>, pending: Vec<Stamp>) {
        lock(&self.retired).push(Retired { item, pending });
    }

    pub(super) fn retire_block(&self, block: Block, pending: Vec<Stamp>) {
        let Some(size) = block.size else { return self.retire(Box::new(block), pending) };
        let cache = &mut *lock(&self.cache);
        cache.bytes += size;
        cache.clock += 1;
        let shelf = cache.shelves.entry((block.location, size)).or_default();
        shelf.push_back((cache.clock, Retired { item: block, pending }));
    }

    /// Takes a cached block that is idle, or that only `timeline` is still using, with the stamp
    /// of that use. Waiting for another stream instead could deadlock the two.
    pub(crate) fn reuse(
        &self,
        key: (Location, usize),
        timeline: Option<&Arc<Timeline>>,
    ) -> Option<(Block, Option<Stamp>)> {
        let ours = |stamp: &Stamp| timeline.is_some_and(|ours| Arc::ptr_eq(ours, &stamp.timeline));
        let take = || {
            let cache = &mut *lock(&self.cache);
            let shelf = cache.shelves.get_mut(&key)?;
            let usable = |(_, block): &(u64, Retired<Block>)| {
                block.pending.iter().all(|stamp| ours(stamp) || stamp.has_passed())
            };
            let (_, block) = shelf.remove(shelf.iter().rposition(usable)?)?;
            cache.bytes -= key.1;
            Some((block.item, block.pending.into_iter().find(ours)))
        };
        take().or_else(|| {
            let oldest = lock(&self.cache).shelves.get(&key)?.front()?.1.pending.clone();
            Retired { item: (), pending: oldest }.is_idle().then(take)?
        })
    }

    pub(crate) fn collect_if_crowded(&'static self) {
        if lock(&self.retired).len() >= self.crowd.load(Relaxed) {
            self.collect();
        }
    }

    pub(super) fn note_blocker(&self, stamp: Stamp) {
        let mut blockers = lock(&self.blockers);
        blockers.retain(|old| !old.has_passed() && !Arc::ptr_eq(&old.timeline, &stamp.timeline));
        blockers.push(stamp);
    }

    /// Notes that all work on `resource` may wait for the program, or for another one.
    pub(crate) fn note_blocking(&self, resource: &Arc<Resource>) {
        let mut blocking = lock(&self.blocking);
        blocking.retain(|old| old.strong_count() > 0);
        blocking.push(Arc::downgrade(resource));
    }

    pub(super) fn note_abandoned(&self, timeline: &Arc<Timeline>, error: &Error) {
        let mut abandoned = lock(&self.abandoned);
        abandoned.retain(|(old, _)| old.strong_count() > 0);
        abandoned.push((Arc::downgrade(timeline), error.clone()));
    }

    /// Takes the notes of one stream, or of all, and gives the first.
    pub(crate) fn take_abandoned(&self, of: Option<&Timeline>) -> Result<()> {
        let mut abandoned = lock(&self.abandoned);
        let taken = abandoned.extract_if(.., |(timeline, _)| {
            of.is_none_or(|wanted| std::ptr::eq(wanted, timeline.as_ptr()))
        });
        taken.reduce(|first, _| first).map_or(Ok(()), |(_, error)| Err(error))
    }

    /// Whether some stream may be waiting for the program.
    pub(crate) fn is_blocked(&self) -> bool {
        let mut pending = lock(&self.blockers).clone();
        let blocking: Vec<_> = lock(&self.blocking).iter().filter_map(Weak::upgrade).collect();
        pending.extend(blocking.iter().flat_map(|resource| resource.pending(true)));
        !Retired { item: (), pending }.is_idle()
    }

    /// Releases what the device is done with, apart from cached memory within the limit.
    pub(crate) fn collect(&'static self) {
        if lock(&self.retired).is_empty() && self.cached_bytes() <= self.limit() {
            return;
        }
        if !self.is_blocked()
            && let Ok(_stalling) = self.exclude_captures()
            && let Some(_releasing) = try_lock(&self.releasing)
        {
            self.release(self.limit(), Retired::is_idle);
        }
    }

    /// Waits for, and releases, everything.
    pub(crate) fn trim(&'static self) -> Result<()> {
        let _stalling = self.exclude_captures()?;
        ensure!(!RELEASING.get(), InvalidState, "memory cannot be trimmed by an object's release");
        let _releasing = lock(&self.releasing);
        let mut outcome = Ok(());
        self.release(0, |retired| {
            let waited = retired.pending.iter().try_for_each(Stamp::wait);
            waited.map_err(|error| outcome = Err(error)).is_ok()
        });
        outcome
    }

    fn release(
        &self,
        keep: usize,
        mut is_done: impl FnMut(&Retired<Box<dyn Send + Sync>>) -> bool,
    ) {
        let (mut busy, nested) = (Vec::new(), RELEASING.replace(true));
        // Releasing one object can retire others that it kept alive.
        loop {
            self.evict(keep);
            let batch = std::mem::take(&mut *lock(&self.retired));
            let count = busy.len() + batch.len();
            for retired in batch {
                if !is_done(&retired) {
                    busy.push(retired);
                } else if let Err(why) = catch_panic(|| drop(retired)) {
                    // A graph's host node owns a closure of the program's.
                    self.defer(err!(Panicked, "dropping a callback panicked: {why}"));
                }
            }
            if busy.len() == count {
                break;
            }
        }
        RELEASING.set(nested);
        self.crowd.store(CROWD.max(2 * busy.len()), Relaxed);
        lock(&self.retired).append(&mut busy);
    }

    /// Moves the oldest cached blocks to the retired list, until at most `keep` bytes are left.
    fn evict(&self, keep: usize) {
        let cache = &mut *lock(&self.cache);
        while cache.bytes > keep {
            cache.shelves.retain(|_, shelf| !shelf.is_empty());
            let shelves = cache.shelves.iter_mut();
            let oldest = shelves.min_by_key(|(_, shelf)| shelf.front().map(|(age, _)| *age));
            let Some(((_, size), shelf)) = oldest else { break };
            let Some((_, block)) = shelf.pop_front() else { break };
            cache.bytes -= size;
            self.retire(Box::new(block.item), block.pending);
        }
    }

    /// Keeps captures from starting while the guard lives. It fails if one is in progress.
    pub(crate) fn exclude_captures(&'static self) -> Result<Stalling> {
        may_queue()?;
        let mut gate = lock(&self.gate);
        ensure!(
            gate.captures.is_empty(),
            InvalidState,
            "waiting for the whole device, or freeing memory, is not allowed during a capture"
        );
        gate.stalls += 1;
        Ok(Stalling(self))
    }

    /// The same, but other threads' captures get some time to end.
    pub(crate) fn outwait_captures(&'static self, patience: Duration) -> Result<Stalling> {
        may_queue()?;
        let gate = lock(&self.gate);
        let is_ours = gate.captures.iter().any(|&id| id == thread::current().id());
        ensure!(!is_ours, InvalidState, "setting up is not allowed while this thread is capturing");
        let waited =
            self.gate_opened.wait_timeout_while(gate, patience, |gate| !gate.captures.is_empty());
        let (mut gate, _) = waited.unwrap_or_else(PoisonError::into_inner);
        ensure!(gate.captures.is_empty(), InvalidState, "another stream is being captured");
        gate.stalls += 1;
        Ok(Stalling(self))
    }

    pub(super) fn begin_capture(&'static self) -> Capturing {
        let gate = self.gate_opened.wait_while(lock(&self.gate), |gate| gate.stalls > 0);
        let id = thread::current().id();
        gate.unwrap_or_else(PoisonError::into_inner).captures.push(id);
        Capturing(self, id)
    }
}

impl Drop for Capturing {
    fn drop(&mut self) {
        let captures = &mut lock(&self.0.gate).captures;
        if let Some(at) = captures.iter().position(|&id| id == self.1) {
            captures.swap_remove(at);
        }
        self.0.gate_opened.notify_all();
    }
}

impl Drop for Stalling {
    fn drop(&mut self) {
        lock(&self.0.gate).stalls -= 1;
        self.0.gate_opened.notify_all();
    }
}
