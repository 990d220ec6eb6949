//! A process that exits while its other threads are inside MIGraphX.

use std::sync::mpsc;

use super::*;
use crate::common::child::{in_child, message, printed};

fn parse_compile_and_run() -> Result<()> {
    let parsed = Program::parse_onnx_file(amd(), model_path("affine"), &OnnxOptions::new())?;
    let outputs = parsed.compile_ref()?.run(&[("x", &Argument::new(&[2, 3], &X)?)])?;
    assert_eq!(floats(&outputs[0]), AFFINE_OF_X);
    Ok(())
}

#[test]
fn a_process_exits_while_threads_parse_compile_and_run_on_the_host() {
    if !has(Engine::MigraphxRef) {
        return;
    }
    if message().is_none() {
        for _ in 0..if common::is_emulated() { 2 } else { 40 } {
            let output = in_child(&[], &[]);
            let is_quiet = !printed(&output).contains("panicked");
            assert!(output.status.code() == Some(7) && is_quiet, "{output:?}");
        }
        return;
    }
    let (busy, ready) = mpsc::channel();
    for busy in [busy.clone(), busy] {
        std::thread::spawn(move || {
            parse_compile_and_run().unwrap();
            busy.send(()).unwrap();
            while parse_compile_and_run().is_ok() {}
        });
    }
    assert_eq!(ready.iter().take(2).count(), 2);
    std::process::exit(7);
}
