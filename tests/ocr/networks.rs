//! Stand-ins for models, so that a test decides what the pipeline gets from them.
#![allow(unreachable_pub)]

use hipline::vision::Image;
use hipline::vision::ocr::{Network, Options, Reader};
use hipline::{DeviceMemory, Result, Stream, View};

/// Gives what `answer` makes of the input, and asks again only if the lengths change.
pub struct Scripted<F> {
    answer: F,
    held: Vec<([usize; 4], DeviceMemory<f32>, Vec<usize>)>,
}

pub fn scripted<F>(answer: F) -> Box<dyn Network>
where
    F: FnMut(Vec<f32>, [usize; 4]) -> (Vec<f32>, Vec<usize>) + Send + 'static,
{
    Box::new(Scripted { answer, held: Vec::new() })
}

impl<F: FnMut(Vec<f32>, [usize; 4]) -> (Vec<f32>, Vec<usize>) + Send> Network for Scripted<F> {
    fn run(
        &mut self,
        stream: &Stream,
        input: View<'_, f32>,
        lens: [usize; 4],
    ) -> Result<(View<'_, f32>, Vec<usize>)> {
        if self.held.iter().all(|held| held.0 != lens) {
            let (values, out) = (self.answer)(stream.download(&input)?, lens);
            self.held.push((lens, stream.upload(&values)?, out));
        }
        let (_, values, out) = self.held.iter().find(|held| held.0 == lens).unwrap();
        Ok((values.view(), out.clone()))
    }
}

/// A detector that gives this map for any picture.
pub fn map_of(values: Vec<f32>, width: usize) -> Box<dyn Network> {
    scripted(move |_, _| (values.clone(), vec![1, 1, values.len() / width, width]))
}

/// A recogniser that reads every line as `a`.
pub fn always_a() -> Box<dyn Network> {
    scripted(|_, [batch, ..]| ([0.1, 0.9, 0.0].repeat(batch), vec![batch, 1, 3]))
}

pub fn options() -> Options {
    Options::new().dictionary(["a"]).batch(1).unclip(1.4)
}

pub fn reader(stream: &Stream, detector: Box<dyn Network>, options: &Options) -> Reader {
    Reader::with_networks(stream, detector, vec![always_a()], options).unwrap()
}

pub fn white(width: u32, height: u32) -> Image {
    Image::from_rgb(width, height, vec![255; (width * height * 3) as usize]).unwrap()
}
