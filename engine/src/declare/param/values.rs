//! The values of parameters, as records hold them.

use std::cmp::Ordering;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::net::SocketAddr;
use std::time::Duration;

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use super::{Param, address, quantity};

/// One parameter's value. Whole numbers and fractions sort together, by size.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Value {
    /// On or off.
    Switch(bool),
    /// A count, or a size in bytes.
    Number(u64),
    /// A number below zero, as in a limit of -1. Only a custom kind has it.
    Negative(i64),
    /// A rate that is not a whole number.
    Fraction(Fraction),
    /// A choice, a time with its unit, a list of CPUs, or a word such as `auto`.
    Text(String),
    /// The items of a parameter that can be repeated.
    List(Vec<String>),
}

impl Value {
    /// The time that it spells, if it does.
    pub fn duration(&self) -> Option<Duration> {
        if let Self::Text(text) = self { quantity::duration(text) } else { None }
    }

    /// A rate in its only spelling. It keeps six digits and at least three decimals, so that
    /// `100/m` reads well in a table, and is a [`Value::Number`] if that leaves it whole.
    pub fn from_rate(per_second: f64) -> Self {
        let decimals = (5.0 - per_second.log10().floor()).clamp(3.0, 15.0);
        let scale = 10_u64.pow(decimals as u32) as f64;
        let rounded = (per_second * scale).round() / scale;
        Fraction::try_from(rounded).map_or(Self::Number(rounded as u64), Self::Fraction)
    }

    /// The number that it is, whole or not.
    pub fn as_f64(&self) -> Option<f64> {
        match self {
            Self::Number(number) => Some(*number as f64),
            Self::Negative(number) => Some(*number as f64),
            Self::Fraction(Fraction(number)) => Some(*number),
            Self::Switch(_) | Self::Text(_) | Self::List(_) => None,
        }
    }

    fn rank(&self) -> u8 {
        match self {
            Self::Switch(_) => 0,
            Self::Number(_) | Self::Fraction(_) => 1,
            // -1 stands for no limit, which is above any other.
            Self::Negative(_) => 2,
            Self::Text(_) => 3,
            Self::List(_) => 4,
        }
    }
}

impl Ord for Value {
    fn cmp(&self, other: &Self) -> Ordering {
        match (self, other) {
            (Self::Switch(a), Self::Switch(b)) => a.cmp(b),
            (Self::Number(a), Self::Number(b)) => a.cmp(b),
            (Self::Negative(a), Self::Negative(b)) => a.cmp(b),
            (Self::Text(a), Self::Text(b)) => a.cmp(b),
            (Self::List(a), Self::List(b)) => a.cmp(b),
            _ => {
                let size = |value: &Self| value.as_f64().unwrap_or_default();
                self.rank().cmp(&other.rank()).then(size(self).total_cmp(&size(other)))
            }
        }
    }
}

impl PartialOrd for Value {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

/// A finite number above zero that is not whole, and so equals no [`Value::Number`].
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "f64")]
pub struct Fraction(f64);

impl TryFrom<f64> for Fraction {
    type Error = &'static str;

    fn try_from(number: f64) -> Result<Self, Self::Error> {
        if number.fract() > 0.0 { Ok(Self(number)) } else { Err("not a fraction above zero") }
    }
}

impl Eq for Fraction {}

impl Hash for Fraction {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.0.to_bits().hash(state);
    }
}

impl fmt::Display for Fraction {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let text = self.0.to_string();
        // A fourth decimal lets it be typed back.
        write!(f, "{text}{}", if quantity::has_ambiguous_point(&text) { "0" } else { "" })
    }
}

impl From<Duration> for Value {
    fn from(time: Duration) -> Self {
        Self::Text(quantity::spell_duration(time))
    }
}

impl From<&str> for Value {
    fn from(text: &str) -> Self {
        Self::Text(text.to_owned())
    }
}

impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Switch(on) => f.write_str(if *on { "on" } else { "off" }),
            Self::Number(number) => write!(f, "{number}"),
            Self::Negative(number) => write!(f, "{number}"),
            Self::Fraction(number) => write!(f, "{number}"),
            Self::Text(text) => f.write_str(text),
            Self::List(items) => f.write_str(&items.join(" ")),
        }
    }
}

/// A point: one value for each parameter that applies.
///
/// A getter gives `None` for a parameter that is absent, or that has no value of its kind.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Params(IndexMap<String, Value>);

#[doc(hidden)]
impl Params {
    /// Sets a value.
    pub fn set(&mut self, name: &str, value: Value) {
        self.0.insert(name.to_owned(), value);
    }

    /// Leaves a parameter out.
    pub fn remove(&mut self, name: &str) {
        self.0.shift_remove(name);
    }

    /// A value of any kind.
    pub fn get(&self, name: &str) -> Option<&Value> {
        self.0.get(name)
    }

    /// All names and values, in order.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &Value)> {
        self.0.iter().map(|(name, value)| (name.as_str(), value))
    }

    /// A rate, in events a second.
    pub fn rate(&self, param: &Param) -> Option<f64> {
        self.get(param.name)?.as_f64()
    }

    /// The path of an address that is a Unix socket.
    pub fn unix_path(&self, param: &Param) -> Option<&str> {
        let path = self.text(param)?.strip_prefix(address::UNIX)?;
        Some(path).filter(|path| !super::is_number(path))
    }

    /// The items of a parameter that can be repeated. There are none if it is absent.
    pub fn list(&self, param: &Param) -> &[String] {
        if let Some(Value::List(items)) = self.get(param.name) { items } else { &[] }
    }
}

impl Params {
    /// Reads a parameter that every point has, as in `params.required(&SIZE, Params::number)?`.
    pub fn required<'a, T>(
        &'a self,
        param: &Param,
        getter: impl FnOnce(&'a Self, &Param) -> Option<T>,
    ) -> crate::Result<T> {
        let missing = || crate::Error::Usage(format!("the point has no value for {}", param.name));
        getter(self, param).ok_or_else(missing)
    }

    /// A count or a size.
    pub fn number(&self, param: &Param) -> Option<u64> {
        if let Value::Number(number) = self.get(param.name)? { Some(*number) } else { None }
    }

    /// A switch.
    pub fn switch(&self, param: &Param) -> Option<bool> {
        if let Value::Switch(on) = self.get(param.name)? { Some(*on) } else { None }
    }

    /// A choice, a text, or the path of a file.
    pub fn text(&self, param: &Param) -> Option<&str> {
        match self.get(param.name)? {
            Value::Text(text) if param.word != Some(text) => Some(text),
            _ => None,
        }
    }

    /// A time.
    pub fn duration(&self, param: &Param) -> Option<Duration> {
        quantity::duration(self.text(param)?)
    }

    /// What an address resolves to, IPv4 first. There is none if the parameter is absent.
    pub fn addresses(&self, param: &Param) -> crate::Result<Vec<SocketAddr>> {
        let text = self.text(param).filter(|_| self.unix_path(param).is_none());
        let found = text.map_or(Ok(Vec::new()), address::resolve)?;
        if param.default_host.is_some_and(|host| host.is_loopback()) {
            return Ok(found.into_iter().map(address::destination).collect());
        }
        Ok(found)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rate_is_a_json_number_and_sorts_by_size() {
        let rates = [0.0, 1.0 / 3600.0, 0.5, 1.0, 100.0 / 60.0, 2.000_000_1, 2.5, 12_345_678.5];
        let values = rates.map(Value::from_rate);
        let json = serde_json::to_string(&values).unwrap();
        assert_eq!(json, "[0,0.000277778,0.5,1,1.66667,2,2.5,12345678.5]");
        assert_eq!(serde_json::from_str::<Vec<Value>>(&json).unwrap(), values);
        assert!(values.is_sorted_by(|a, b| a < b));
    }
}
