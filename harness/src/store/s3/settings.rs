//! The `AWS_*` variables. They are the only source of keys: no file is read and no service asked.

use std::env;

use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use rusty_s3::{Bucket, Credentials, UrlStyle};

use super::guard;

const DEFAULT_REGION: &str = "us-east-1";
/// How the regions of Amazon's other partitions begin, and their domains, as in botocore.
const PARTITIONS: [(&str, &str); 6] = [
    ("cn-", "amazonaws.com.cn"),
    ("eusc-", "amazonaws.eu"),
    ("us-iso-", "c2s.ic.gov"),
    ("us-isob-", "sc2s.sgov.gov"),
    ("eu-isoe-", "cloud.adc-e.uk"),
    ("us-isof-", "csp.hci.ic.gov"),
];

pub(super) fn credentials() -> Result<Credentials, String> {
    let (Some(key), Some(secret)) =
        (first_of(&["AWS_ACCESS_KEY_ID"]), first_of(&["AWS_SECRET_ACCESS_KEY"]))
    else {
        return Err("there are no keys; set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY".to_owned());
    };
    Ok(match first_of(&["AWS_SESSION_TOKEN"]) {
        Some(token) => Credentials::new_with_token(key, secret, token),
        None => Credentials::new(key, secret),
    })
}

pub(super) fn bucket(name: &str) -> Result<Bucket, String> {
    let region = first_of(&["AWS_REGION", "AWS_DEFAULT_REGION"]);
    let endpoint = first_of(&["AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL", "AWS_ENDPOINT"]);
    locate(name, region.as_deref().unwrap_or(DEFAULT_REGION), endpoint.as_deref())
}

fn locate(name: &str, region: &str, endpoint: Option<&str>) -> Result<Bucket, String> {
    if !region.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c)) {
        return Err(format!("'{region}' is no region; set AWS_REGION to one such as eu-west-1"));
    }
    // Amazon's certificate doesn't cover a bucket with a dot in the host's name.
    let style = if endpoint.is_some() || name.contains('.') {
        UrlStyle::Path
    } else {
        UrlStyle::VirtualHost
    };
    let partition = PARTITIONS.iter().find(|(start, _)| region.starts_with(start));
    let domain = partition.map_or("amazonaws.com", |(_, domain)| domain);
    let url = endpoint.map_or_else(
        || format!("https://s3.{region}.{domain}"),
        |endpoint| format!("{}/", endpoint.trim_end_matches('/')),
    );
    let bucket = url
        .parse()
        .ok()
        .and_then(|url| Bucket::new(url, style, name.to_owned(), region.to_owned()).ok());
    let bucket = bucket.ok_or(
        "the endpoint is no URL; set AWS_ENDPOINT_URL to one such as https://s3.example.org",
    )?;
    guard::check_host(bucket.base_url().host_str().unwrap_or_default())?;
    Ok(bucket)
}

/// The certificates of `AWS_CA_BUNDLE`, if it is set.
pub(super) fn ca_bundle() -> Result<Option<Vec<CertificateDer<'static>>>, String> {
    let Some(path) = first_of(&["AWS_CA_BUNDLE"]) else { return Ok(None) };
    let unusable = |cause: String| format!("AWS_CA_BUNDLE names {path}: {cause}; name a PEM file");
    let certificates = CertificateDer::pem_file_iter(&path).and_then(Iterator::collect);
    let certificates: Vec<_> = certificates.map_err(|error| unusable(error.to_string()))?;
    if certificates.is_empty() {
        return Err(unusable("it has no certificate".to_owned()));
    }
    Ok(Some(certificates))
}

fn first_of(names: &[&str]) -> Option<String> {
    names.iter().find_map(|name| env::var(name).ok().filter(|value| !value.is_empty()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bucket_is_at_amazon_unless_an_endpoint_is_set() {
        let url = |name, endpoint| {
            locate(name, "eu-west-1", endpoint).map(|own| own.base_url().to_string())
        };
        assert_eq!(url("lab", None).unwrap(), "https://lab.s3.eu-west-1.amazonaws.com/");
        assert_eq!(url("a.b", None).unwrap(), "https://s3.eu-west-1.amazonaws.com/a.b/");
        assert_eq!(url("lab", Some("http://[::1]:9000/s3")).unwrap(), "http://[::1]:9000/s3/lab/");
        assert!(url("lab", Some("localhost:9000")).unwrap_err().contains("no URL"));
        assert!(locate("lab", "example.org/", None).unwrap_err().contains("no region"));
    }

    #[test]
    fn each_partition_has_its_own_domain() {
        for (region, domain) in [
            ("cn-northwest-1", "amazonaws.com.cn"),
            ("eusc-de-east-1", "amazonaws.eu"),
            ("us-gov-west-1", "amazonaws.com"),
            ("us-iso-east-1", "c2s.ic.gov"),
            ("us-isob-east-1", "sc2s.sgov.gov"),
            ("eu-isoe-west-1", "cloud.adc-e.uk"),
            ("us-isof-south-1", "csp.hci.ic.gov"),
        ] {
            let bucket = locate("lab", region, None).unwrap();
            assert_eq!(bucket.base_url().as_str(), format!("https://lab.s3.{region}.{domain}/"));
        }
    }
}
