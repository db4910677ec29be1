//! The admin API and commands, on sled, beside a running host and without one.
#![cfg(unix)]

mod api;
mod backup;
mod check;
mod commands;
mod damage;
mod fixture;
mod host;
mod reaching;
mod scale;
mod scene;
