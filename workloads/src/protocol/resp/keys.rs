//! Which key a request is for.

use ringlab_engine::param::Value;

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Distribution {
    Uniform,
    /// The key of rank *k* is drawn in proportion to *k* to the power of minus this.
    Zipf(f64),
}

impl Distribution {
    /// YCSB's exponent is the usual one.
    pub fn parse(text: &str) -> Option<Self> {
        let text = text.to_ascii_lowercase();
        match text
            .split_once([':', '='])
            .map_or((&*text, "0.99"), |(name, own)| (name.trim(), own.trim()))
        {
            _ if text == "uniform" => Some(Self::Uniform),
            ("zipf" | "zipfian", exponent) => {
                exponent.parse().ok().filter(|own| (0.01..=10.0).contains(own)).map(Self::Zipf)
            }
            _ => None,
        }
    }

    pub fn spelling(self) -> Value {
        match self {
            Self::Uniform => "uniform".into(),
            Self::Zipf(exponent) => Value::Text(format!("zipf:{exponent}")),
        }
    }
}

/// Draws numbers below `count`.
#[derive(Debug, Clone)]
pub(super) struct Keys {
    count: u64,
    /// Zipf's exponent, and the area under its bounding curve from the first key to the last.
    zipf: Option<(f64, [f64; 2])>,
}

/// The integral of x to the power of minus `exponent`, from 1.
fn area(x: f64, exponent: f64) -> f64 {
    let rest = 1.0 - exponent;
    if rest.abs() < 1e-9 { x.ln() } else { (rest * x.ln()).exp_m1() / rest }
}

fn inverse(area: f64, exponent: f64) -> f64 {
    let rest = 1.0 - exponent;
    (if rest.abs() < 1e-9 { area } else { (rest * area).max(-1.0).ln_1p() / rest }).exp()
}

impl Keys {
    pub fn new(count: u64, distribution: Distribution) -> Self {
        let zipf = match distribution {
            Distribution::Uniform => None,
            Distribution::Zipf(own) => {
                Some((own, [area(1.5, own) - 1.0, area(count as f64 + 0.5, own)]))
            }
        };
        Self { count, zipf }
    }

    /// Zipf's are drawn by Hörmann and Derflinger's rejection-inversion, which needs no table.
    #[inline]
    pub fn draw(&self, rng: &mut fastrand::Rng) -> u64 {
        let Some((exponent, [first, last])) = self.zipf else { return rng.u64(..self.count) };
        loop {
            let drawn = first + rng.f64() * (last - first);
            let x = inverse(drawn, exponent);
            let rank = x.round().clamp(1.0, self.count as f64);
            if x >= rank || drawn >= area(rank + 0.5, exponent) - rank.powf(-exponent) {
                return rank as u64 - 1;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_key_comes_as_often_as_its_rank_says() {
        const DRAWS: u32 = 100_000;
        for (text, exponent) in
            [("uniform", 0.0), ("zipf", 0.99), ("zipf:1", 1.0), ("Zipf=2.5", 2.5)]
        {
            let keys = Keys::new(20, Distribution::parse(text).unwrap());
            let (mut rng, mut counts) = (fastrand::Rng::with_seed(1), [0.0_f64; 20]);
            (0..DRAWS).for_each(|_| counts[keys.draw(&mut rng) as usize] += 1.0);
            let weight = |rank: i32| f64::from(rank).powf(-exponent);
            for (count, rank) in counts.into_iter().zip(1..) {
                let expected = f64::from(DRAWS) * weight(rank) / (1..=20).map(weight).sum::<f64>();
                assert!(
                    (count - expected).abs() < 4.0 * expected.sqrt(),
                    "{text}, {rank}: {count}"
                );
            }
        }
    }
}
