//! The frame around forkpress's binary files: a kind, a format version, the body, a checksum.

use std::path::Path;

use twox_hash::XxHash3_128;

use crate::{Error, Result};

#[derive(Clone, Copy)]
pub struct Format {
    pub magic: [u8; 7],
    pub version: u8,
}

impl Format {
    pub fn seal(self, body: &[u8]) -> Vec<u8> {
        let checksum = XxHash3_128::oneshot(body).to_le_bytes();
        [&self.magic[..], &[self.version], body, &checksum].concat()
    }

    /// The body of `bytes`, which were read from `path`.
    pub fn unseal<'a>(self, bytes: &'a [u8], path: &Path) -> Result<&'a [u8]> {
        let damaged = || Error::damaged_store(format!("{} is damaged", path.display()));
        let (&version, rest) =
            bytes.strip_prefix(&self.magic).and_then(<[u8]>::split_first).ok_or_else(damaged)?;
        if version > self.version {
            return Err(Error::newer_format(path.display(), version.into(), self.version.into()));
        }
        rest.split_last_chunk()
            .filter(|(body, checksum)| XxHash3_128::oneshot(body).to_le_bytes() == **checksum)
            .map(|(body, _)| body)
            .ok_or_else(damaged)
    }

    pub fn encode(self, value: &impl serde::Serialize) -> Result<Vec<u8>> {
        Ok(self.seal(&postcard::to_stdvec(value).map_err(Error::internal)?))
    }

    pub fn decode<T: serde::de::DeserializeOwned>(self, bytes: &[u8], path: &Path) -> Result<T> {
        postcard::from_bytes(self.unseal(bytes, path)?)
            .map_err(|error| Error::damaged_store(format!("{}: {error}", path.display())))
    }
}
