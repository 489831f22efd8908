//! The codecs against themselves. `make interop` checks them against Python.

mod bad_input;
mod round_trips;
mod support;
