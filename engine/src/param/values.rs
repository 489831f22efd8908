//! The values of parameters, as records hold them.

use std::fmt;
use std::net::SocketAddr;
use std::time::Duration;

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use super::{Param, address, quantity};

/// One parameter's value.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Value {
    /// On or off.
    Switch(bool),
    /// A count, or a size in bytes.
    Number(u64),
    /// A number below zero, as in a limit of -1. Only a custom kind has it.
    Negative(i64),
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

impl Params {
    /// Sets a value.
    #[doc(hidden)]
    pub fn set(&mut self, name: &str, value: Value) {
        self.0.insert(name.to_owned(), value);
    }

    /// Leaves a parameter out.
    #[doc(hidden)]
    pub fn remove(&mut self, name: &str) {
        self.0.shift_remove(name);
    }

    /// A value of any kind.
    #[doc(hidden)]
    pub fn get(&self, name: &str) -> Option<&Value> {
        self.0.get(name)
    }

    /// All names and values, in order.
    #[doc(hidden)]
    pub fn iter(&self) -> impl Iterator<Item = (&str, &Value)> {
        self.0.iter().map(|(name, value)| (name.as_str(), value))
    }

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
        match self.get(param.name)? {
            Value::Number(number) => Some(*number),
            _ => None,
        }
    }

    /// A switch.
    pub fn switch(&self, param: &Param) -> Option<bool> {
        match self.get(param.name)? {
            Value::Switch(on) => Some(*on),
            _ => None,
        }
    }

    /// A choice, a text, or the path of a file.
    pub fn text(&self, param: &Param) -> Option<&str> {
        match self.get(param.name)? {
            Value::Text(text) if param.word != Some(text) => Some(text),
            _ => None,
        }
    }

    /// The items of a parameter that can be repeated. There are none if it is absent.
    #[doc(hidden)]
    pub fn list(&self, param: &Param) -> &[String] {
        match self.get(param.name) {
            Some(Value::List(items)) => items,
            _ => &[],
        }
    }

    /// A time.
    pub fn duration(&self, param: &Param) -> Option<Duration> {
        quantity::duration(self.text(param)?)
    }

    /// What an address resolves to, IPv4 first. There is none if the parameter is absent.
    pub fn addresses(&self, param: &Param) -> crate::Result<Vec<SocketAddr>> {
        self.text(param).map_or(Ok(Vec::new()), address::resolve)
    }
}
