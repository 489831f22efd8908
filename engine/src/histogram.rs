//! Latency histograms, and their text form in records.

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD;
use hdrhistogram::serialization::{Deserializer, Serializer as _, V2DeflateSerializer};

use crate::Nanos;

/// Counts of latencies in nanoseconds.
pub type Histogram = hdrhistogram::Histogram<u64>;

/// The longest latency that a histogram tells apart.
pub(crate) const LONGEST: Nanos = 60_000_000_000;

/// All histograms share their bounds, so that any two of one precision merge exactly.
pub fn empty(significant_digits: u8) -> Histogram {
    Histogram::new_with_bounds(1, LONGEST, significant_digits).expect("the bounds are valid")
}

/// HdrHistogram's portable text: V2, deflated, base64.
pub fn encode(histogram: &Histogram) -> String {
    let mut bytes = Vec::new();
    V2DeflateSerializer::new().serialize(histogram, &mut bytes).expect("a Vec takes any write");
    STANDARD.encode(bytes)
}

/// The reverse of [`encode`].
pub fn decode(text: &str) -> Result<Histogram, String> {
    let bytes = STANDARD.decode(text).map_err(|error| error.to_string())?;
    Deserializer::new().deserialize(&mut bytes.as_slice()).map_err(|error| error.to_string())
}

/// A quantile, or `None` without samples.
pub fn quantile(histogram: &Histogram, quantile: f64) -> Option<Nanos> {
    (!histogram.is_empty()).then(|| histogram.value_at_quantile(quantile))
}
