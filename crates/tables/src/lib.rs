//! Typed outputs: CSV, Parquet, Delta Lake, SQLite and Postgres, and every output on S3.
//!
//! `schema` reads each batch once, to infer its columns and find its values. From there `database` writes rows in
//! transactions, and `formats` writes them to the files that `parts` stages and publishes.
#![cfg_attr(not(all(feature = "delta", feature = "sqlite", feature = "postgres", feature = "s3")), allow(unused))]

mod address;
#[cfg(feature = "arrow")]
mod arrow;
mod cadence;
mod changes;
#[cfg(any(feature = "sqlite", feature = "postgres"))]
mod database;
#[cfg(feature = "delta")]
mod delta;
mod formats;
mod home;
mod open;
mod parts;
mod place;
mod record;
#[cfg(any(feature = "s3", feature = "delta"))]
mod runtime;
#[cfg(feature = "s3")]
mod s3;
mod schema;
mod stored;

#[cfg(feature = "arrow")]
pub use self::arrow::ArrowBatches;
pub use self::open::{open, serves, slot};
pub use self::schema::Digits;
