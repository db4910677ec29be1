//! Tests that need a PostgreSQL server. `.ci/postgres` starts one and runs them.
//!
//! Leases run on the server's clock, so these tests wait in real time.
#![cfg(unix)]

mod chaos;
mod commands;
mod node;
mod nodes;
mod server;
mod settings;
mod store;
mod whatsapp;
