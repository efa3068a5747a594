//! The codecs and merges for what is inside a cell.

mod choices;
mod codecs;
mod identity;
mod lists;
mod positions;
mod post_content;
mod properties;
mod rewriting;
mod structured;
mod support;
