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
    pub fn seal(self, body: impl Into<Vec<u8>>) -> Vec<u8> {
        self.seal_parts([body]).collect::<Vec<_>>().concat()
    }

    /// The same bytes, piece by piece, for a body that is too large to hold twice.
    pub fn seal_parts(
        self,
        body: impl IntoIterator<Item: Into<Vec<u8>>>,
    ) -> impl Iterator<Item = Vec<u8>> {
        let (mut body, mut checksum) = (body.into_iter(), Some(XxHash3_128::new()));
        let rest = std::iter::from_fn(move || match body.next().map(Into::into) {
            Some(part) => checksum.as_mut().map(|it| it.write(&part)).map(|()| part),
            None => checksum.take().map(|it| it.finish_128().to_le_bytes().into()),
        });
        std::iter::once([&self.magic[..], &[self.version]].concat()).chain(rest)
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
        Ok(self.seal(postcard::to_stdvec(value).map_err(Error::internal)?))
    }

    pub fn decode<T: serde::de::DeserializeOwned>(self, bytes: &[u8], path: &Path) -> Result<T> {
        postcard::from_bytes(self.unseal(bytes, path)?)
            .map_err(|error| Error::damaged_store(format!("{}: {error}", path.display())))
    }
}
