//! The mechanism behind the ownership promise.
//!
//! Every stream numbers its submissions on a [`Timeline`]. Everything that queued work can need
//! is a [`Resource`], which remembers the numbers of its last use and last write on each stream.
//! [`Timeline::submit`] is the only way to queue work: it makes the stream wait for conflicting
//! uses elsewhere, and stamps the resources. A dropped resource goes to its device's
//! [`Reclaimer`], which releases it once its stamps have passed.
//!
//! No guard's destructor is needed for safety, so `mem::forget` can only leak.
//!
//! Locks nest in this order only: the runtime's replay lock, one timeline (or several, under the
//! replay lock), a capture, and then a resource's list or the reclaimer's.

mod capture;
mod drain;
mod exit;
mod native;
mod reclaim;
mod resource;
mod submit;
mod thread;
mod timeline;

pub(crate) use capture::{Capture, Holds, Recording};
pub(crate) use exit::{Calling, watch_for_exit};
pub(crate) use native::{Native, own};
pub(crate) use reclaim::{Block, Reclaimer, SET_UP_PATIENCE, Stalling};
pub(crate) use resource::{Guests, Location, Resource, Use};
pub(crate) use submit::Queue;
pub(crate) use thread::{may_call, may_queue, run_callback};
pub(crate) use timeline::{Stamp, Timeline};

pub(crate) use crate::util::Raw;
