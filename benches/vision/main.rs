//! The vision pipelines without their models, beside OpenCV and NumPy.
//!
//!     cargo bench --features full --bench vision [-- yolo memory]
//!
//! `PYTHON` names an interpreter that has `numpy` and `opencv-python-headless`, for the peer.

#[path = "../common/mod.rs"]
mod common;
mod memory;
mod yolo;

use common::Outcome;
use hipline::{Device, Stream};

type Part = (&'static str, fn(&Stream) -> Outcome);

const PARTS: &[Part] = &[("yolo", yolo::run), ("memory", memory::run)];

fn main() -> Outcome {
    let chosen: Vec<_> = std::env::args().skip(1).filter(|arg| !arg.starts_with('-')).collect();
    if let Some(unknown) = chosen.iter().find(|name| PARTS.iter().all(|part| part.0 != *name)) {
        return Err(format!("there is no part called {unknown:?}").into());
    }
    let stream = Device::best()?.stream()?;
    println!("running on {}", stream.device());
    let is_chosen = |part: &&Part| chosen.is_empty() || chosen.iter().any(|name| name == part.0);
    PARTS.iter().filter(is_chosen).try_for_each(|part| part.1(&stream))
}
