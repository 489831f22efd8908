//! ringlab as its users meet it: every test runs the real binary.

mod admission;
mod compare;
mod confinement;
mod doctor;
mod echo;
mod endpoints;
mod examples;
mod exchange;
mod exchange_hosts;
mod experiment_files;
mod formats;
mod grpc;
mod hosts;
mod interruptions;
mod limits;
mod merging;
mod pictures;
mod plans;
mod reference;
mod reports;
mod routes;
mod runs;
mod s3;
mod serialize;
mod shells;
mod support;
