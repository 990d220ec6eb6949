//! Pictures in host memory, and reading and writing their files.

use std::fmt;
use std::io::Cursor;
use std::path::Path;

use image::metadata::Orientation;
use image::{DynamicImage, ImageDecoder, ImageError, ImageFormat, ImageReader};

use crate::error::{Error, Result, ensure, err};

const FORMATS: [ImageFormat; 5] =
    [ImageFormat::Png, ImageFormat::Jpeg, ImageFormat::WebP, ImageFormat::Bmp, ImageFormat::Tiff];

/// An 8-bit RGB picture of at least one pixel, in rows from the top.
///
/// ```
/// let image = hipline::vision::Image::open("examples/assets/toy-scene.png")?;
/// assert_eq!(image.pixels().len() as u32, image.width() * image.height() * 3);
/// # Ok::<(), hipline::Error>(())
/// ```
#[derive(Clone, PartialEq, Eq)]
pub struct Image {
    width: u32,
    height: u32,
    pixels: Vec<u8>,
}

impl Image {
    /// The most pixels that a picture may have: about 134 million.
    pub const MAX_PIXELS: u64 = 1 << 27;

    /// Takes three bytes for each pixel: red, green and blue.
    pub fn from_rgb(width: u32, height: u32, pixels: Vec<u8>) -> Result<Self> {
        let (wanted, given) = (rgb_len(width, height)?, pixels.len());
        ensure!(
            wanted == given,
            InvalidInput,
            "a {width} x {height} RGB image has {wanted} bytes, but {given} came"
        );
        Ok(Self { width, height, pixels })
    }

    /// Reads a file, as [`decode`](Self::decode) does.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let bytes =
            std::fs::read(path).map_err(|e| err!(Io, "cannot read {}: {e}", path.display()))?;
        Self::decode(&bytes).map_err(|error| error.context(path.display()))
    }

    /// Decodes a PNG, JPEG, WebP, BMP or TIFF as a viewer shows it: turned as its EXIF data says, and
    /// with anything transparent over white. Grey, palette, CMYK and 16-bit pictures become 8-bit RGB.
    /// Of several pages or frames it takes the first.
    pub fn decode(bytes: &[u8]) -> Result<Self> {
        ensure!(!bytes.is_empty(), InvalidData, "the image file is empty");
        let is_big_tiff = bytes.starts_with(b"II+\0") || bytes.starts_with(b"MM\0+");
        let format = image::guess_format(bytes).ok().or(is_big_tiff.then_some(ImageFormat::Tiff));
        let format = format.filter(|format| FORMATS.contains(format));
        let format =
            format.ok_or_else(|| err!(InvalidData, "not a PNG, JPEG, WebP, BMP or TIFF image"))?;
        let unusual =
            if format == ImageFormat::Tiff { super::tiff::decode_unusual(bytes)? } else { None };
        let (mut picture, orientation) = unusual.map_or_else(|| decode_as(format, bytes), Ok)?;
        picture.apply_orientation(orientation);

        let (width, height) = (picture.width(), picture.height());
        let pixels = if picture.color().has_alpha() {
            picture.into_rgba8().pixels().flat_map(|pixel| over_white(pixel.0)).collect()
        } else {
            picture.into_rgb8().into_raw()
        };
        Self::from_rgb(width, height, pixels)
    }

    /// Writes a PNG file.
    pub fn save_png(&self, path: impl AsRef<Path>) -> Result<()> {
        let path = path.as_ref();
        std::fs::write(path, self.encode_png()?)
            .map_err(|e| err!(Io, "cannot write {}: {e}", path.display()))
    }

    /// The bytes of a PNG file.
    pub fn encode_png(&self) -> Result<Vec<u8>> {
        let (mut file, colour) = (Cursor::new(Vec::new()), image::ColorType::Rgb8);
        let Self { width, height, pixels } = self;
        image::write_buffer_with_format(
            &mut file,
            pixels,
            *width,
            *height,
            colour,
            ImageFormat::Png,
        )
        .map_err(|e| err!(InvalidData, "cannot encode {self:?} as PNG: {e}"))?;
        Ok(file.into_inner())
    }

    /// The width in pixels.
    pub fn width(&self) -> u32 {
        self.width
    }

    /// The height in pixels.
    pub fn height(&self) -> u32 {
        self.height
    }

    /// The width and height.
    pub fn size(&self) -> [u32; 2] {
        [self.width, self.height]
    }

    /// Red, green and blue for each pixel.
    pub fn pixels(&self) -> &[u8] {
        &self.pixels
    }

    /// The same bytes, to change.
    pub fn pixels_mut(&mut self) -> &mut [u8] {
        &mut self.pixels
    }

    /// The same bytes, to keep.
    pub fn into_pixels(self) -> Vec<u8> {
        self.pixels
    }
}

impl fmt::Debug for Image {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Image({} x {})", self.width, self.height)
    }
}

/// Three for each pixel of a picture of an allowed size. Kernels rely on it fitting an `i32`.
pub(super) fn rgb_len(width: u32, height: u32) -> Result<usize> {
    let (pixels, limit) = (u64::from(width) * u64::from(height), Image::MAX_PIXELS);
    ensure!(
        (1..=limit).contains(&pixels),
        InvalidInput,
        "an image must have from 1 to {limit} pixels, not {width} x {height}"
    );
    Ok(pixels as usize * 3)
}

/// The picture as it is stored, and how to turn it.
fn decode_as(format: ImageFormat, bytes: &[u8]) -> Result<(DynamicImage, Orientation)> {
    let failed = |error: ImageError| match error {
        ImageError::Unsupported(error) => {
            err!(Unsupported, "cannot decode this kind of image: {error}")
        }
        error => damaged(error),
    };
    let mut decoder =
        ImageReader::with_format(Cursor::new(bytes), format).into_decoder().map_err(failed)?;
    let (width, height) = decoder.dimensions();
    rgb_len(width, height)?;
    ensure!(
        format != ImageFormat::Jpeg || jpeg_is_whole(bytes),
        InvalidData,
        "the JPEG image is truncated"
    );
    let orientation = decoder.orientation().map_err(failed)?;
    Ok((DynamicImage::from_decoder(decoder).map_err(failed)?, orientation))
}

/// Whether the first scan is followed by an end marker. The decoder does not mind its absence,
/// and fills in what is missing with grey.
fn jpeg_is_whole(bytes: &[u8]) -> bool {
    const START_OF_SCAN: u8 = 0xda;
    const END_OF_IMAGE: [u8; 2] = [0xff, 0xd9];
    // Segments are stepped over, because one may hold a thumbnail with an end marker of its own.
    let mut rest = bytes.get(2..).unwrap_or_default();
    while let &[0xff, marker, high, low, ..] = rest
        && !matches!(marker, START_OF_SCAN | 0xff)
    {
        rest = rest.get(2 + usize::from(u16::from_be_bytes([high, low]))..).unwrap_or_default();
    }
    rest.windows(2).rev().any(|pair| pair == END_OF_IMAGE)
}

pub(super) fn damaged(error: impl fmt::Display) -> Error {
    err!(InvalidData, "cannot decode the image, which may be damaged or truncated: {error}")
}

fn over_white([red, green, blue, alpha]: [u8; 4]) -> [u8; 3] {
    let ink = |value: u8| (u32::from(255 - value) * u32::from(alpha) + 127) / 255;
    [red, green, blue].map(|value| 255 - ink(value) as u8)
}
