//! `AWS_CA_BUNDLE`, with certificates that openssl makes.

use std::sync::Arc;

use rustls::ServerConfig;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};

use super::{KEYS, Mock};
use crate::support::{Finished, Lab, finish, skip};

const FOR_LOOPBACK: &str = "-addext subjectAltName=IP:127.0.0.1";

/// Writes `NAME.pem` and `NAME.key`.
fn certify(lab: &Lab, name: &str, flags: &str) {
    let key = "-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes";
    let args =
        format!("req -x509 {key} -keyout {name}.key -out {name}.pem -subj /CN={name} {flags}");
    finish(&mut lab.program("openssl", &args)).exits(0);
}

fn upload(lab: &Lab, served: &str, variables: &[(&str, &str)]) -> Finished {
    let certificate = CertificateDer::from_pem_file(lab.path(&format!("{served}.pem"))).unwrap();
    let key = PrivateKeyDer::from_pem_file(lab.path(&format!("{served}.key"))).unwrap();
    #[expect(deprecated, reason = "its successor takes minutes to build")]
    let builder =
        ServerConfig::builder_with_provider(rustls::crypto::ring::default_provider().into());
    let builder = builder.with_safe_default_protocol_versions().unwrap().with_no_client_auth();
    let mock =
        Mock::start_with(Some(Arc::new(builder.with_single_cert(vec![certificate], key).unwrap())));
    let finished =
        mock.run(lab, &[&KEYS, variables].concat(), "run --resume run --upload s3://lab/a");
    if finished.status == Some(0) {
        assert_eq!(mock.object("/lab/a/trials.jsonl"), lab.read("run/trials.jsonl"));
    }
    finished
}

#[test]
fn a_plain_self_signed_certificate_is_accepted_or_gets_its_remedy() {
    let lab = Lab::with_stored_run();
    if lab.program("openssl", "version").output().is_err() {
        return skip("there is no openssl");
    }
    certify(&lab, "plain", FOR_LOOPBACK);
    certify(&lab, "nameless", "");
    let issued = "-CA nameless.pem -CAkey nameless.key -addext basicConstraints=CA:FALSE";
    certify(&lab, "issued", &format!("{FOR_LOOPBACK} {issued}"));
    let trusting = |file| [("AWS_CA_BUNDLE", file)];

    upload(&lab, "plain", &trusting("plain.pem")).exits(0);
    upload(&lab, "issued", &trusting("nameless.pem")).exits(0);
    upload(&lab, "nameless", &trusting("nameless.pem")).exits(1).says("-addext subjectAltName");
    upload(&lab, "plain", &trusting("nameless.pem")).exits(1).says("set AWS_CA_BUNDLE");
    upload(&lab, "issued", &trusting("plain.pem")).exits(1).says("set AWS_CA_BUNDLE");
    upload(&lab, "plain", &[]).exits(1).says("set AWS_CA_BUNDLE");
}
