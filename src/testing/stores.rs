//! What the two store suites share.

use chrono::{DateTime, TimeDelta, Utc};

use crate::StoreError;

/// More records than a back end is likely to handle in one step.
pub(super) const MANY: usize = 1100;
/// How many calls race each other.
pub(super) const RACERS: usize = 32;
/// Less than a store keeps. Rounding to the nearest millisecond would not lose it.
pub(super) const UNDER_A_MILLISECOND: TimeDelta = TimeDelta::microseconds(900);

/// A time, in milliseconds from a fixed start.
pub(super) fn at(millis: i64) -> DateTime<Utc> {
    DateTime::UNIX_EPOCH + TimeDelta::days(20_000) + TimeDelta::milliseconds(millis)
}

#[track_caller]
pub(super) fn ok<T>(result: Result<T, StoreError>) -> T {
    match result {
        Ok(value) => value,
        Err(error) => panic!("a valid call must succeed, but {error}"),
    }
}

/// How many of the calls answered `true`.
#[track_caller]
pub(super) fn successes(results: Vec<Result<bool, StoreError>>) -> usize {
    ok(results.into_iter().try_fold(0, |count, result| Ok(count + usize::from(result?))))
}
