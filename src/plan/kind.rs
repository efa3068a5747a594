//! The types of conflict.

use std::fmt;

use serde::Serialize;

/// A conflict's `type`. Scripts and stored fingerprints rely on the names: change none.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum ConflictKind {
    AmbiguousBase,
    CellConflict,
    ConstraintViolation,
    Credential,
    DatabaseFile,
    DeletedReference,
    DuplicateEmail,
    DuplicateKey,
    DuplicateLogin,
    DuplicateSite,
    DuplicateSlug,
    FatalError,
    FileAddCollision,
    FileConflict,
    FileDirectoryDeleteConflict,
    FileRenameConflict,
    FileSourceDeleted,
    FileTargetDeleted,
    FileTypeConflict,
    ForeignKeyViolation,
    IdCollision,
    Migration,
    ParentLoop,
    PluginValidatorConflict,
    ReleaseConflict,
    RowConflict,
    RowInsertCollision,
    RowSourceDeleted,
    RowTargetDeleted,
    SchemaColumnConflict,
    SchemaConflict,
    SchemaTableConflict,
    TrashConflict,
    UniqueCollision,
}

impl fmt::Display for ConflictKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}
