//! Python's pickle, protocols 4 and 5, for a list of records.

mod read;
mod stream;
mod write;

pub use read::decode;
pub use stream::Memo;
pub use write::encode;

/// What a record is in the pickle.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Form {
    Dict,
    Dataclass,
    Pydantic,
    /// `PayloadPydantic.model_validate(msgpack.unpackb(bytes))`, which stands in for the bytecode
    /// that Ray's `msgpack` serializer embeds.
    Packed,
}

const CLASS_MODULE: &str = "ray.serve._private.benchmarks.serialization.common";
const VALIDATE: &str = "model_validate";

/// The keys of a pydantic model's state, in order.
const STATE_KEYS: [&str; 4] =
    ["__dict__", "__pydantic_extra__", "__pydantic_fields_set__", "__pydantic_private__"];

/// The only classes and functions that a pickle may name. They are compared, never looked up.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Global {
    Dataclass,
    Pydantic,
    Getattr,
    Unpackb,
}

impl Global {
    const fn path(self) -> (&'static str, &'static str) {
        match self {
            Self::Dataclass => (CLASS_MODULE, "PayloadDataclass"),
            Self::Pydantic => (CLASS_MODULE, "PayloadPydantic"),
            Self::Getattr => ("builtins", "getattr"),
            Self::Unpackb => ("msgpack", "unpackb"),
        }
    }

    fn is_at(self, module: &[u8], name: &[u8]) -> bool {
        let (own_module, own_name) = self.path();
        // Python names the module that defines a function, not the one that exports it.
        let defines =
            self == Self::Unpackb && matches!(module, b"msgpack._cmsgpack" | b"msgpack.fallback");
        name == own_name.as_bytes() && (module == own_module.as_bytes() || defines)
    }
}

/// The opcodes, as `pickletools` names them.
mod op {
    pub const ADDITEMS: u8 = 0x90;
    pub const APPEND: u8 = b'a';
    pub const APPENDS: u8 = b'e';
    pub const BINBYTES: u8 = b'B';
    pub const BINFLOAT: u8 = b'G';
    pub const BINGET: u8 = b'h';
    pub const BININT: u8 = b'J';
    pub const BININT1: u8 = b'K';
    pub const BININT2: u8 = b'M';
    pub const BINUNICODE: u8 = b'X';
    pub const BUILD: u8 = b'b';
    pub const EMPTY_DICT: u8 = b'}';
    pub const EMPTY_LIST: u8 = b']';
    pub const EMPTY_SET: u8 = 0x8f;
    pub const EMPTY_TUPLE: u8 = b')';
    pub const FRAME: u8 = 0x95;
    pub const LONG1: u8 = 0x8a;
    pub const LONG_BINGET: u8 = b'j';
    pub const MARK: u8 = b'(';
    pub const MEMOIZE: u8 = 0x94;
    pub const NEWOBJ: u8 = 0x81;
    pub const NONE: u8 = b'N';
    pub const PROTO: u8 = 0x80;
    pub const REDUCE: u8 = b'R';
    pub const SETITEM: u8 = b's';
    pub const SETITEMS: u8 = b'u';
    pub const SHORT_BINBYTES: u8 = b'C';
    pub const SHORT_BINUNICODE: u8 = 0x8c;
    pub const STACK_GLOBAL: u8 = 0x93;
    pub const STOP: u8 = b'.';
    pub const TUPLE1: u8 = 0x85;
    pub const TUPLE2: u8 = 0x86;
}
