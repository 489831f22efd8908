//! Runs of numbers of one width, which are most of a batch.
//!
//! Pickle and MessagePack both write a float as a tag and eight big-endian bytes. Sizing the
//! output once for a run leaves its loop with no check of capacity.

#[inline]
pub fn write_floats(tag: u8, floats: &[f64], out: &mut Vec<u8>) {
    let start = out.len();
    out.resize(start + 9 * floats.len(), tag);
    for (item, float) in out[start..].as_chunks_mut::<9>().0.iter_mut().zip(floats) {
        item[1..].copy_from_slice(&float.to_be_bytes());
    }
}

/// Whether every int is from 0 to 2^bits - 1. It has no early exit, so that it is vectorised.
#[inline]
pub fn all_fit(bits: u32, ints: &[i64]) -> bool {
    ints.iter().fold(0, |all, int| all | int) >> bits == 0
}

/// Moves up to `most` leading items of `N` bytes to `list`, for as long as `fits` takes their tag.
#[inline]
pub fn read_run<T, const N: usize>(
    input: &mut &[u8],
    most: usize,
    list: &mut Vec<T>,
    fits: impl Fn(u8) -> bool,
    value: impl Fn([u8; N]) -> T,
) {
    let items = input.as_chunks::<N>().0;
    let count = items.iter().take(most).take_while(|item| fits(item[0])).count();
    list.extend(items[..count].iter().map(|&item| value(item)));
    *input = &input[N * count..];
}

#[inline]
pub fn read_floats(tag: u8, input: &mut &[u8], most: usize, floats: &mut Vec<f64>) {
    let value = |[_, bytes @ ..]: [u8; 9]| f64::from_be_bytes(bytes);
    read_run(input, most, floats, |first| first == tag, value);
}
