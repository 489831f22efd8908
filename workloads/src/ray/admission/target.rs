//! The call that loads somebody else's server, as the user describes it.

use std::env;
use std::fmt::Write as _;
use std::fs::{self, File};
use std::io::{self, Read};

use http::{HeaderName, HeaderValue};
use ringlab_engine::param::{Kind, Param, Params, Value};
use ringlab_engine::{Error, Report, Result, WarningKind};
use sha2::{Digest, Sha256};

use crate::protocol::grpc::client::Call;
use crate::protocol::grpc::wire::{self, Code};
use crate::ray::proxy::{greeting, messages};

/// An error says what is wrong, and not with which flag.
type Parsed<T> = std::result::Result<T, String>;

const LARGEST_BODY: u64 = 64 << 20;

/// Of all metadata, counted as HTTP/2 does. Most servers take an eighth of it.
const MOST_METADATA: usize = 64 << 10;

/// HTTP/2 or gRPC itself gives these a meaning, as it does all that start with `grpc-`.
const RESERVED: [&str; 9] = [
    "connection",
    "content-length",
    "content-type",
    "host",
    "keep-alive",
    "proxy-connection",
    "te",
    "transfer-encoding",
    "upgrade",
];

/// A key that has one of these in it is likely to carry a secret.
const SECRETIVE: [&str; 6] = ["authorization", "cookie", "api-key", "token", "secret", "password"];

pub(super) const METHOD: Param = Param::new(
    "method",
    Kind::Custom(|text| Some(spelling_of(text)), "/PACKAGE.SERVICE/METHOD"),
    "With --target, the unary method to call, as /PACKAGE.SERVICE/METHOD",
)
.default(messages::CALL);

pub(super) const REQUEST_BODY: Param = Param::new(
    "request_body",
    Kind::File,
    "With --target, the encoded request, without gRPC's 5-byte prefix [default: an empty message, \
     or a greeting for __call__]",
);

pub(super) const METADATA: Param = Param::new(
    "metadata",
    Kind::Repeated(parse_metadata, "KEY=VALUE"),
    "With --target, metadata for each call, in base64 if KEY ends in -bin; may be repeated",
);

pub(super) const SECRET_METADATA: Param = Param::new(
    "secret_metadata",
    Kind::Repeated(parse_secret, "KEY=VARIABLE"),
    "The same with the value of an environment variable, which is stored nowhere",
);

pub(super) const REJECTED_STATUS: Param = Param::new(
    "rejected_status",
    Kind::Repeated(parse_statuses, "STATUSES"),
    "With --target, the gRPC statuses that mean a refusal, as names or numbers with commas between",
)
.default("RESOURCE_EXHAUSTED");

fn parse_statuses(text: &str) -> Parsed<Vec<String>> {
    let refusals = || Code::all().filter(|&code| code != Code::Ok);
    let parse = |word: &str| {
        // Go's spellings, which ghz prints, are ResourceExhausted and Canceled.
        let plain = |name: &str| {
            name.trim()
                .to_ascii_uppercase()
                .replace(['-', '_'], "")
                .replace("CANCELED", "CANCELLED")
        };
        let is_meant = |&code: &Code| {
            plain(word) == plain(code.name()) || word.trim().parse() == Ok(code as usize)
        };
        let code = refusals().find(is_meant);
        code.map(|code| code.name().to_owned()).ok_or_else(|| {
            let names: Vec<_> = refusals().map(Code::name).collect();
            format!("'{word}' is not a number from 1 to 16, or one of {}", names.join(", "))
        })
    };
    text.split(',').map(parse).collect()
}

fn parse_metadata(text: &str) -> Parsed<Vec<String>> {
    let (key, value) = split(text, "KEY=VALUE, as in application=default")?;
    header(&key, value)?;
    Ok(vec![format!("{key}={value}")])
}

fn parse_secret(text: &str) -> Parsed<Vec<String>> {
    const FORM: &str =
        "KEY=VARIABLE with the name of an environment variable, as in authorization=TOKEN";
    let (key, variable) = split(text, FORM)?;
    if variable.is_empty() || !variable.chars().all(|c| c.is_ascii_alphanumeric() || c == '_') {
        return Err(format!("write {FORM}"));
    }
    Ok(vec![format!("{key}={variable}")])
}

/// A key in lower case, and what follows its `=`, or its `:` as in `grpcurl -H`. No error repeats
/// that, as it may be a secret.
fn split<'a>(text: &'a str, form: &str) -> Parsed<(String, &'a str)> {
    let (key, rest) = text.split_once(['=', ':']).ok_or_else(|| format!("write {form}"))?;
    let key = key.trim().to_ascii_lowercase();
    if key.is_empty() || !key.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c)) {
        return Err(format!("a key has only letters, digits, '-', '_' and '.'; write {form}"));
    }
    if key.starts_with("grpc-") || RESERVED.contains(&key.as_str()) {
        return Err(format!("'{key}' is reserved for gRPC and HTTP/2 themselves; use another key"));
    }
    Ok((key, rest.trim_matches(' ')))
}

fn header(key: &str, value: &str) -> Parsed<(HeaderName, HeaderValue)> {
    if key.as_bytes().ends_with(b"-bin") && !is_base64(value) {
        return Err(format!(
            "the value of '{key}' is not base64, which a key that ends in -bin takes"
        ));
    }
    if !value.bytes().all(|byte| matches!(byte, b' '..=b'~')) {
        return Err(format!(
            "the value of '{key}' is not printable ASCII; give it in base64, under a key that ends in -bin"
        ));
    }
    let name = key.parse().map_err(|_| "a key is too long; shorten it")?;
    Ok((name, value.parse().expect("printable ASCII is valid")))
}

/// With its padding or without.
fn is_base64(text: &str) -> bool {
    let digits = text.trim_end_matches('=');
    digits.chars().all(|c| c.is_ascii_alphanumeric() || "+/".contains(c))
        && digits.len() % 4 != 1
        && [digits.len(), digits.len().next_multiple_of(4)].contains(&text.len())
}

/// What is to be sent to a target, and what to say of it.
pub(super) struct Request {
    pub call: Call,
    pub refusals: Vec<Code>,
    /// The keys of the metadata that is stored with the run, and looks like a secret.
    exposed: Vec<String>,
}

impl Request {
    pub fn read(point: &Params) -> Result<Self> {
        let method = point.required(&METHOD, Params::text)?;
        let mut call = Call { method: path_of(method)?, expected: None, ..greeting("ringlab", 1) };
        if let Some(path) = point.text(&REQUEST_BODY) {
            let body = read_body(path).map_err(|error| {
                Error::Usage(format!(
                    "--request-body: could not read {path}: {error}; name a file with one encoded message"
                ))
            })?;
            call.request = wire::frame(&body);
        } else if call.method != messages::CALL {
            call.request = wire::frame(&[]);
        }
        call.metadata = metadata(point)?;
        let is_named =
            |code: &Code| point.list(&REJECTED_STATUS).iter().any(|own| own == code.name());
        let keys = pairs(point, &METADATA).map(|(key, _)| key.to_owned());
        let exposed = keys.filter(|key| SECRETIVE.iter().any(|word| key.contains(word))).collect();
        Ok(Self { call, refusals: Code::all().filter(is_named).collect(), exposed })
    }

    /// A point has only the body's path, so its size and digest tell whether two trials sent the same.
    pub fn report(&self, report: &mut Report) {
        let body = &self.call.request[wire::frame(&[]).len()..];
        let digest = Sha256::digest(body).iter().fold(String::new(), |mut hex, byte| {
            write!(hex, "{byte:02x}").expect("a string takes any write");
            hex
        });
        report.set_effective("request_bytes", body.len());
        report.set_effective("request_sha256", digest);
        for key in &self.exposed {
            report.warn_as(WarningKind::Configuration, format!(
                "the value of --metadata {key} is stored with the run and printed in its reports; \
                 if it is a secret, use --secret-metadata {key}=VARIABLE"
            ));
        }
    }
}

/// A method with a point for its second slash becomes its path. Any other stays as typed, as stored
/// runs have it so, and [`Request::read`] refuses what is no method.
fn spelling_of(method: &str) -> Value {
    let is_dotted = !method.strip_prefix('/').unwrap_or(method).contains('/');
    path_of(method).ok().filter(|_| is_dotted).map_or_else(|| method.into(), Value::Text)
}

/// Takes the method without its first slash too, and with a point for its second, as `grpcurl` and
/// `ghz` do.
fn path_of(method: &str) -> Result<String> {
    let is_name = |name: &str| {
        !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
    };
    let path = method.trim().strip_prefix('/').unwrap_or(method.trim());
    // A full name in a descriptor starts with a point.
    match path.split_once('/').or_else(|| path.trim_start_matches('.').rsplit_once('.')) {
        Some((service, name)) if is_name(service) && is_name(name) => {
            Ok(format!("/{service}/{name}"))
        }
        _ => Err(Error::Usage(format!(
            "--method: '{method}' is not a method; write /package.Service/Method, as in {}",
            messages::HEALTH_CHECK
        ))),
    }
}

fn read_body(path: &str) -> io::Result<Vec<u8>> {
    if !fs::metadata(path)?.is_file() {
        return Err(io::Error::other("it is not a plain file, which each trial could read anew"));
    }
    let mut body = Vec::new();
    if File::open(path)?.take(LARGEST_BODY + 1).read_to_end(&mut body)? as u64 > LARGEST_BODY {
        return Err(io::Error::other(format!("it has over {} MiB", LARGEST_BODY >> 20)));
    }
    Ok(body)
}

fn pairs<'a>(point: &'a Params, param: &Param) -> impl Iterator<Item = (&'a str, &'a str)> {
    point.list(param).iter().filter_map(|item| item.split_once('='))
}

fn metadata(point: &Params) -> Result<Vec<(HeaderName, HeaderValue)>> {
    let plain = pairs(point, &METADATA).map(|(key, value)| header(key, value));
    let secret = pairs(point, &SECRET_METADATA).map(|(key, variable)| {
        let value = env::var(variable)
            .map_err(|_| format!("--secret-metadata: ${variable} holds no text; export it"))?;
        let (name, mut value) = header(key, value.trim())?;
        value.set_sensitive(true);
        Ok((name, value))
    });
    let all: Vec<_> = plain.chain(secret).collect::<Parsed<_>>().map_err(Error::Usage)?;
    let size: usize = all.iter().map(|(name, value)| name.as_str().len() + value.len() + 32).sum();
    if size > MOST_METADATA {
        return Err(Error::Usage(format!(
            "the metadata takes {size} bytes, and may take {MOST_METADATA}; give less --metadata"
        )));
    }
    Ok(all)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn metadata_has_one_spelling_and_stays_one_header() {
        assert_eq!(parse_metadata("X-Id = a,b=c ").unwrap(), ["x-id=a,b=c"]);
        assert_eq!(parse_metadata("X-Id: a:b=c").unwrap(), ["x-id=a:b=c"]);
        for good in ["a=", "a-bin=", "a-bin=QQ", "a-bin=QQ==", "a-bin=QUI=", "a-bin=+/+/"] {
            assert_eq!(parse_metadata(good).unwrap(), [good]);
        }
        for bad in [
            "a",
            "=b",
            ":path=/",
            "te=x",
            "grpc-timeout=1S",
            "a=b\nc=d",
            "a=é",
            "a-bin=Q",
            "a-bin=QQ=",
            "a-bin=a b",
        ] {
            assert!(parse_metadata(bad).is_err(), "{bad}");
        }
    }

    #[test]
    fn a_method_is_taken_as_ghz_and_grpcurl_write_it() {
        for method in ["/shop.Cart/Get", "shop.Cart/Get", "shop.Cart.Get", ".shop.Cart.Get"] {
            assert_eq!(path_of(method).unwrap(), "/shop.Cart/Get");
        }
        assert!(["Get", ".Get", "shop.Cart.", "a/b/c"].iter().all(|bad| path_of(bad).is_err()));
    }

    #[test]
    fn a_dotted_method_is_the_same_value_as_its_path() {
        for method in ["/shop.Cart/Get", "shop.Cart.Get", ".shop.Cart.Get", "/shop.Cart.Get"] {
            assert_eq!(METHOD.parse_list(method).unwrap(), ["/shop.Cart/Get".into()]);
        }
        assert_eq!(METHOD.parse_list("my-shop.Cart/Get").unwrap(), ["my-shop.Cart/Get".into()]);
    }

    #[test]
    fn statuses_are_names_or_numbers_and_never_ok() {
        let names = ["RESOURCE_EXHAUSTED", "UNAVAILABLE"];
        assert_eq!(parse_statuses("resource-exhausted, 14").unwrap(), names);
        assert_eq!(parse_statuses("ResourceExhausted,Canceled").unwrap(), [names[0], "CANCELLED"]);
        assert!(["0", "OK", "17", "8,", "BUSY"].iter().all(|bad| parse_statuses(bad).is_err()));
    }
}
