//! Compares two collections of rows or of index entries in any order, without holding either.

use rusqlite::types::ValueRef;
use twox_hash::XxHash3_64;

use crate::sqlite::pages::Store;
use crate::sqlite::{Row, Value};

/// Tells whether two sides have the same rows, by the keyed 128-bit hash that pages have too.
#[derive(Default)]
pub struct Balance {
    sums: [u128; 2],
    spelling: Vec<u8>,
}

impl Balance {
    pub fn add(&mut self, store: &Store, side: usize, row: &Row) {
        self.spelling.clear();
        for value in &row.cells {
            let (tag, word, bytes) = match value {
                Value::Null => (0, 0, &[][..]),
                Value::Integer(number) => (1, number.cast_unsigned(), &[][..]),
                Value::Real(bits) => (2, *bits, &[][..]),
                Value::Text(bytes) => (3, bytes.len() as u64, &bytes[..]),
                Value::Blob(bytes) => (4, bytes.len() as u64, &bytes[..]),
            };
            self.spelling.push(tag);
            self.spelling.extend(word.to_le_bytes());
            self.spelling.extend_from_slice(bytes);
        }
        let hash = u128::from_le_bytes(store.hash(&self.spelling));
        self.sums[side] = self.sums[side].wrapping_add(hash);
    }

    pub fn is_even(&self) -> bool {
        self.sums[0] == self.sums[1]
    }
}

/// The number of entries, and the sum of their hashes.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Sum {
    pub count: u64,
    hashes: u64,
}

impl Sum {
    pub fn add(&mut self, values: impl Iterator<Item = u64>) {
        let entry = values.fold(0, |entry: u64, value| mix(entry.rotate_left(23) ^ value));
        *self = Self { count: self.count + 1, hashes: self.hashes.wrapping_add(entry) };
    }
}

/// SplitMix64's last step: one to one, and every bit depends on every other.
fn mix(word: u64) -> u64 {
    let word = (word ^ (word >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let word = (word ^ (word >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    word ^ (word >> 31)
}

pub fn hash(value: ValueRef<'_>, seed: u64) -> u64 {
    match value {
        ValueRef::Null => seed,
        ValueRef::Integer(number) => mix(number.cast_unsigned() ^ !seed),
        // SQLite may store a whole number from a `REAL` column as an integer.
        ValueRef::Real(number) if number as i64 as f64 == number => {
            hash(ValueRef::Integer(number as i64), seed)
        }
        ValueRef::Real(number) => mix(number.to_bits() ^ seed.rotate_left(32)),
        ValueRef::Text(bytes) => XxHash3_64::oneshot(bytes) ^ seed,
        ValueRef::Blob(bytes) => XxHash3_64::oneshot(bytes) ^ !seed,
    }
}
