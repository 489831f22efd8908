//! Sorts a stack into a category, by `rules.toml`, which also says how its rules are read.

use std::collections::HashMap;
use std::sync::LazyLock;

use serde::Deserialize;

static RULES: LazyLock<Rules> =
    LazyLock::new(|| toml::from_str(include_str!("rules.toml")).expect("a test reads the rules"));

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Rules {
    scope: Vec<Scope>,
    category: Vec<CategoryRule>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Scope {
    category: String,
    functions: Patterns,
    called_from: Option<Patterns>,
    keeps: Vec<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct CategoryRule {
    name: String,
    label: String,
    #[serde(default)]
    functions: Patterns,
    #[serde(default)]
    leaves: Patterns,
}

#[derive(Default, Deserialize)]
struct Patterns(Vec<String>);

/// They are ordered as in the rules.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Category(usize);

/// What the rules say of one function. The sets have a bit for each scope.
#[derive(Clone, Copy)]
struct Matches {
    anywhere: Option<Category>,
    as_leaf: Option<Category>,
    opens_scopes: u32,
    calls_scopes: u32,
}

/// It remembers the functions that it has seen.
#[derive(Default)]
pub(super) struct Classifier<'a>(HashMap<&'a str, Matches>);

impl Category {
    pub(crate) fn all() -> impl Iterator<Item = Self> {
        (0..RULES.category.len()).map(Self)
    }

    fn named(name: &str) -> Self {
        Self::all().find(|own| own.name() == name).expect("a test looks up every name")
    }

    pub(crate) fn user_space() -> Self {
        Self::named("user_space")
    }

    pub(crate) fn kernel() -> Self {
        Self::named("kernel")
    }

    pub(crate) fn unexplained() -> Self {
        Self::named("unexplained")
    }

    pub(crate) fn loopback_receive() -> Self {
        Self::named("loopback_receive")
    }

    /// What JSON calls it.
    pub(crate) fn name(self) -> &'static str {
        &RULES.category[self.0].name
    }

    /// What a sentence calls it.
    pub(crate) fn label(self) -> &'static str {
        &RULES.category[self.0].label
    }
}

impl Patterns {
    fn cover(&self, function: &str) -> bool {
        let is_match = |pattern: &str, name: &str| match (
            pattern.starts_with('*'),
            pattern.ends_with('*'),
            pattern.trim_matches('*'),
        ) {
            (true, true, text) => name.contains(text),
            (true, false, text) => name.ends_with(text),
            (false, true, text) => name.starts_with(text),
            (false, false, text) => name == text,
        };
        let bare = function.trim_start_matches('_');
        self.0.iter().any(|pattern| is_match(pattern, bare) || is_match(pattern, function))
    }
}

impl Matches {
    fn of(function: &str) -> Self {
        let category = |patterns: fn(&CategoryRule) -> &Patterns| {
            RULES.category.iter().position(|own| patterns(own).cover(function)).map(Category)
        };
        let scopes = |is_match: &dyn Fn(&Scope) -> bool| {
            RULES.scope.iter().zip(0..).map(|(own, bit)| u32::from(is_match(own)) << bit).sum()
        };
        Self {
            anywhere: category(|own| &own.functions),
            as_leaf: category(|own| &own.leaves),
            opens_scopes: scopes(&|own| own.functions.cover(function)),
            calls_scopes: scopes(&|own| {
                own.called_from.as_ref().is_some_and(|callers| callers.cover(function))
            }),
        }
    }
}

impl<'a> Classifier<'a> {
    /// From a stack's frames in the kernel, the outermost first. Also says whether it is in an
    /// interrupt.
    pub(super) fn classify(&mut self, kernel: &[&'a str]) -> (Category, bool) {
        let matches = |&name: &&'a str| *self.0.entry(name).or_insert_with(|| Matches::of(name));
        let frames: Vec<Matches> = kernel.iter().map(matches).collect();
        let Some(leaf) = frames.last() else { return (Category::user_space(), false) };
        if let Some((depth, scope)) = innermost_scope(&frames) {
            let mut inside = frames[depth..].iter().filter_map(|frame| frame.anywhere);
            let kept = inside.find(|own| scope.keeps.iter().any(|name| name == own.name()));
            return (kept.unwrap_or_else(|| Category::named(&scope.category)), true);
        }
        let listed = frames.iter().rev().find_map(|frame| frame.anywhere);
        (listed.or(leaf.as_leaf).unwrap_or_else(Category::unexplained), false)
    }
}

fn innermost_scope(frames: &[Matches]) -> Option<(usize, &'static Scope)> {
    let opened_at = |depth: usize| {
        let is_open = |&(scope, bit): &(&Scope, u32)| {
            let is_caller = |outer: &Matches| outer.calls_scopes >> bit & 1 == 1;
            frames[depth].opens_scopes >> bit & 1 == 1
                && (scope.called_from.is_none() || frames[..depth].iter().any(is_caller))
        };
        RULES.scope.iter().zip(0..).find(is_open).map(|(scope, _)| (depth, scope))
    };
    (0..frames.len()).rev().find_map(opened_at)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn category(stack: &str) -> &'static str {
        let frames: Vec<&str> = stack.split_whitespace().collect();
        Classifier::default().classify(&frames).0.name()
    }

    const CALL: &str = "entry_SYSCALL_64_after_hwframe do_syscall_64";
    const SEND: &str =
        "__x64_sys_sendto udp_sendmsg ip_send_skb ip_finish_output2 __dev_queue_xmit";
    const RECEIVE: &str = "do_softirq handle_softirqs net_rx_action process_backlog ip_rcv udp_rcv";

    #[test]
    fn every_name_in_the_rules_is_a_category() {
        let of_scopes = RULES.scope.iter().flat_map(|own| own.keeps.iter().chain([&own.category]));
        for name in of_scopes {
            assert_eq!(Category::named(name).name(), name);
        }
        assert_ne!(Category::kernel(), Category::loopback_receive());
    }

    #[test]
    fn the_innermost_listed_function_decides() {
        assert_eq!(category(""), "user_space");
        assert_eq!(category(&format!("{CALL} __x64_sys_sendto fdget")), "socket");
        assert_eq!(category(&format!("{CALL} {SEND} _raw_spin_lock")), "ip");
        assert_eq!(category("io_sq_thread io_send udp_sendmsg _copy_from_iter"), "copying");
        assert_eq!(category("io_wq_worker io_wq_submit_work"), "io_uring");
        assert_eq!(category("vfs_read io_schedule"), "scheduling");
    }

    #[test]
    fn an_unknown_system_call_is_unexplained_and_not_its_entry() {
        assert_eq!(category(CALL), "system_calls");
        assert_eq!(category(&format!("{CALL} __x64_sys_getrandom chacha_block")), "unexplained");
    }

    #[test]
    fn the_receive_path_under_a_send_is_its_own_but_for_waking() {
        let on_loopback = |inside| category(&format!("{CALL} {SEND} {RECEIVE} {inside}"));
        assert_eq!(on_loopback("kmem_cache_free"), "loopback_receive");
        assert_eq!(on_loopback("io_poll_wake"), "loopback_receive");
        assert_eq!(on_loopback("__wake_up_sync_key io_poll_wake"), "scheduling");
        assert_eq!(category(&format!("asm_common_interrupt irq_exit_rcu {RECEIVE}")), "softirq");
    }
}
