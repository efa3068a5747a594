//! The codecs and merges for what is inside a cell.

mod codecs;
mod lists;
mod post_content;
mod properties;
mod rewriting;
mod structured;
mod support;
