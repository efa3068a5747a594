//! Database snapshots as deduplicated pages, and what two snapshots have in common.

mod btree;
mod changed_rows;
mod compact;
mod compare;
mod image;
mod layer;
mod overlay;
mod page;
mod store;
mod survey;

pub use changed_rows::ChangedRow;
pub use compact::Garbage;
pub use compare::Comparison;
pub use image::{Image, ImageId};
pub(super) use overlay::Overlay;
pub use page::Fields;
pub use store::Store;
pub use survey::{PageSurvey, Stretch};
