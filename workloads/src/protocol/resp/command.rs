//! A command of the user's: its words, whether it may be sent, and the type of its keys.

use super::template::{KEY, VALUE};

/// Each of these may change the whole server, end the connection, or not get exactly one reply.
const REFUSED: &str = "SHUTDOWN SWAPDB DEBUG CONFIG ACL MIGRATE REPLICAOF SLAVEOF QUIT RESET HELLO MULTI \
    MONITOR SYNC PSYNC CLIENT SUBSCRIBE PSUBSCRIBE SSUBSCRIBE UNSUBSCRIBE PUNSUBSCRIBE SUNSUBSCRIBE";

/// How the names of each type's commands begin. Any other command is taken to be for strings.
const TYPES: [(&str, &str); 8] = [
    ("counter", "INCR DECR"),
    ("hash", "H"),
    ("list", "LP LR LL LI LS LT LM RP BL BR"),
    ("set", "SADD SREM SPOP SM SIS SCARD SRAND SINTER SUNION SDIFF SSCAN"),
    ("zset", "Z BZ"),
    ("stream", "X"),
    ("hll", "PF"),
    ("geo", "GEO"),
];

/// What the keys of strings, and so the filled ones, are called.
pub(super) const STRINGS: &str = "key";

/// The words of a command as a user types it, with a shell's quotes.
pub(super) fn words_of(command: &str) -> Result<Vec<String>, String> {
    // The last word shows whether a `#` has made a comment of the rest.
    let mut words = shlex::split(&format!("{command} \u{1}")).unwrap_or_default();
    if words.pop().as_deref() != Some("\u{1}") || words.is_empty() {
        let form = "write a command as for a shell, as in 'INCR {key}'; close each quote, and quote \
                    a word that begins with #";
        return Err(form.to_owned());
    }
    let (name, lower) = (words[0].to_ascii_uppercase(), words.join(" ").to_lowercase());
    let is_misspelled = |own| lower.matches(own).count() != command.matches(own).count();
    let has_key_inside = |word: &String| word.contains(KEY) && !word.starts_with(KEY);
    Err(if name == "AUTH" {
        "it would be stored with the run; export the password as REDISCLI_AUTH".to_owned()
    } else if lower.contains("flushall") || lower.contains("flushdb") {
        "it may empty the server; give another command".to_owned()
    } else if REFUSED.split(' ').any(|own| own == name) {
        format!(
            "{name} may change the whole server, end the connection or not get one reply; give another command"
        )
    } else if [KEY, VALUE].into_iter().any(is_misspelled) {
        format!("write {KEY} and {VALUE} in lower case")
    } else if words.iter().any(has_key_inside) {
        format!("text before {KEY} would put it outside ringlab's prefix; begin the word with it")
    } else {
        return Ok(words);
    })
}

/// A key has one type, so each type has keys of its own.
pub(super) fn type_of(name: &str) -> &'static str {
    let name = name.to_ascii_uppercase();
    let own = TYPES.iter().find(|own| own.1.split(' ').any(|start| name.starts_with(start)));
    own.map_or(STRINGS, |own| own.0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_command_that_flushes_strays_or_holds_a_secret_is_refused() {
        assert_eq!(words_of("SET {key}:a 'b #c'").unwrap(), ["SET", "{key}:a", "b #c"]);
        for bad in [
            "flushall",
            "EVAL \"redis.call('FlushDB')\" 0",
            "AUTH word",
            "config set a b",
            "subscribe a",
            "",
            "GET 'a",
            "SET a #b",
            "SET {Key} a",
            "SET user:{key} a",
        ] {
            assert!(words_of(bad).is_err(), "{bad}");
        }
    }

    #[test]
    fn a_command_finds_the_keys_that_another_of_its_type_wrote() {
        for (pair, own) in
            [(["rpush", "LPOP"], "list"), (["SADD", "SMEMBERS"], "set"), (["SETEX", "MGET"], "key")]
        {
            assert_eq!(pair.map(type_of), [own; 2]);
        }
    }
}
