//! What can be at a path.

use std::fmt;

use bstr::BString;
use serde::{Deserialize, Serialize};

/// The name of a Git object.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct ObjectId(#[serde(with = "digest")] pub(super) [u8; 20]);

impl fmt::Display for ObjectId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&hex::encode(self.0))
    }
}

/// A folder and all below it. The Git tree holds the stored files. Its listing is the whole truth,
/// with what Git cannot hold: permission bits, empty folders, and files known only by hash.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct TreeId {
    pub(super) git: ObjectId,
    pub(super) listing: ObjectId,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Content {
    pub size: u64,
    /// BLAKE3.
    #[serde(with = "digest")]
    pub hash: [u8; 32],
    /// Where Git has the bytes, if it does.
    pub(super) blob: Option<ObjectId>,
}

impl PartialEq for Content {
    fn eq(&self, other: &Self) -> bool {
        self.hash == other.hash
    }
}

impl Content {
    pub fn is_stored(&self) -> bool {
        self.blob.is_some()
    }

    pub fn hex(&self) -> String {
        hex::encode(self.hash)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Entry {
    File { mode: u32, content: Content },
    Link { target: BString },
    Folder { mode: u32 },
}

impl Entry {
    /// A merge never carries set-user-id bits from one site to another.
    pub fn file(mode: u32, content: Content) -> Self {
        Self::File { mode: mode & 0o777, content }
    }

    pub fn folder(mode: u32) -> Self {
        Self::Folder { mode: mode & 0o7777 }
    }

    pub fn is_folder(&self) -> bool {
        matches!(self, Self::Folder { .. })
    }

    pub fn git_mode(&self) -> &'static str {
        match self {
            Self::File { mode, .. } if mode & 0o100 != 0 => "100755",
            Self::File { .. } => "100644",
            Self::Link { .. } => "120000",
            Self::Folder { .. } => "40000",
        }
    }

    pub fn content(&self) -> Option<&Content> {
        if let Self::File { content, .. } = self { Some(content) } else { None }
    }
}

impl fmt::Display for Entry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::File { mode, content } => {
                write!(f, "file, mode {mode:o}, {} bytes, hash {:.12}", content.size, content.hex())
            }
            Self::Link { target } => write!(f, "link to {target}"),
            Self::Folder { mode } => write!(f, "folder, mode {mode:o}"),
        }
    }
}

/// One entry of a listing, which is sorted by name.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Item {
    pub name: BString,
    pub entry: Entry,
    /// Set for a folder.
    pub subtree: Option<TreeId>,
}

/// A change to one path. What is in a folder has changes of its own.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FileChange {
    pub path: BString,
    pub before: Option<Entry>,
    pub after: Option<Entry>,
}

impl FileChange {
    pub fn is_of_mode_alone(&self) -> bool {
        match (&self.before, &self.after) {
            (Some(old), Some(new)) if old != new => {
                old.is_folder() && new.is_folder()
                    || old.content().is_some() && old.content() == new.content()
            }
            _ => false,
        }
    }

    #[must_use]
    pub fn inverse(&self) -> Self {
        Self { path: self.path.clone(), before: self.after.clone(), after: self.before.clone() }
    }
}

/// Hex digits in JSON, and plain bytes in binary files.
mod digest {
    use serde::{Deserialize, Deserializer, Serialize, Serializer};

    pub fn serialize<S: Serializer>(
        bytes: &(impl AsRef<[u8]> + Serialize),
        to: S,
    ) -> Result<S::Ok, S::Error> {
        if to.is_human_readable() { hex::serialize(bytes, to) } else { bytes.serialize(to) }
    }

    pub fn deserialize<'de, D, T>(from: D) -> Result<T, D::Error>
    where
        D: Deserializer<'de>,
        T: Deserialize<'de> + hex::FromHex<Error: std::fmt::Display>,
    {
        if from.is_human_readable() { hex::deserialize(from) } else { T::deserialize(from) }
    }
}
