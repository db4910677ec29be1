//! The Cloud API transport, against a mock of Meta on loopback.

mod bodies;
mod host;
mod meta;

mod limits;
mod media;
mod reading;
mod reference;
mod secrecy;
mod sending;
mod stories;
mod webhook;
