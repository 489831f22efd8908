//! The kernel's functions by address, from `/proc/kallsyms`.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader};

const KALLSYMS: &str = "/proc/kallsyms";
/// The list has no sizes. An address further into a function than this is in code that it lacks.
const LONGEST_FUNCTION: u64 = 64 << 10;

pub(super) struct KernelSymbols {
    /// Sorted by address.
    functions: Vec<(u64, Box<str>)>,
    modules: Vec<String>,
}

/// Fails with `InvalidData` if the addresses are all shown as 0.
pub(super) fn check() -> io::Result<()> {
    let mut lines = BufReader::new(File::open(KALLSYMS)?).lines().map_while(Result::ok);
    match lines.find_map(|line| Some(function(&line)?.0)) {
        None => Err(io::ErrorKind::UnexpectedEof.into()),
        Some(0) => Err(io::ErrorKind::InvalidData.into()),
        Some(_) => Ok(()),
    }
}

fn function(line: &str) -> Option<(u64, &str)> {
    let mut fields = line.split_ascii_whitespace();
    let (address, kind, name) = (fields.next()?, fields.next()?, fields.next()?);
    let is_code = ["t", "T", "w", "W"].contains(&kind);
    is_code.then_some((u64::from_str_radix(address, 16).ok()?, name))
}

/// The name and the address of each. A kernel without modules has no such file.
fn modules() -> Vec<String> {
    let list = fs::read_to_string("/proc/modules").unwrap_or_default();
    let is_lasting = |(index, field): &(usize, &str)| *index == 0 || field.starts_with("0x");
    let fields = list.lines().flat_map(|line| line.split(' ').enumerate().filter(is_lasting));
    fields.map(|(_, field)| field.to_owned()).collect()
}

impl KernelSymbols {
    pub fn read() -> io::Result<Self> {
        Ok(Self { modules: modules(), ..Self::parse(&fs::read_to_string(KALLSYMS)?) })
    }

    fn parse(list: &str) -> Self {
        let all = list.lines().filter_map(function);
        let mut functions: Vec<(u64, Box<str>)> = all.map(|(at, name)| (at, name.into())).collect();
        // Of the names for one address, the others are aliases and the ends of sections.
        functions
            .sort_by_key(|(at, name)| (*at, name.starts_with("__pi_") || name.contains("text")));
        functions.dedup_by_key(|(at, _)| *at);
        Self { functions, modules: Vec::new() }
    }

    /// Whether no module has come or gone since it was read, as by a variant's set-up.
    pub fn is_current(&self) -> bool {
        self.modules == modules()
    }

    /// Without the suffixes that a compiler gives its copies and parts, such as `.isra.0`.
    pub fn name(&self, address: u64) -> Option<&str> {
        let after = self.functions.partition_point(|&(start, _)| start <= address);
        let (start, name) = &self.functions[after.checked_sub(1)?];
        name.split('.').next().filter(|_| address - start < LONGEST_FUNCTION)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_has_the_name_of_the_function_before_it() {
        let symbols = KernelSymbols::parse(
            "ffff2000 t tcp_ack.isra.0\nffff1000 T __irqentry_text_start\nffff1000 T asm_a\n\
             ffff1800 D some_data\nffff3000 t bbr_main\t[tcp_bbr]\n",
        );
        let names = [0xffff_0fff, 0xffff_1900, 0xffff_2000, 0xffff_3010, 0x1_0000_4000];
        let expected = [None, Some("asm_a"), Some("tcp_ack"), Some("bbr_main"), None];
        assert_eq!(names.map(|address| symbols.name(address)), expected);
    }
}
