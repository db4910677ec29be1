//! The shipped stores, and the suites that check them.

#[path = "stores/churn.rs"]
mod churn;
#[path = "stores/damage.rs"]
mod damage;
#[path = "stores/model.rs"]
mod model;
#[path = "stores/on_disk.rs"]
mod on_disk;
#[path = "stores/suites.rs"]
mod suites;
#[path = "stores/support.rs"]
mod support;
