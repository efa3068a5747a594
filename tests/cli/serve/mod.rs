//! `serve`, with a stock Git client and plain HTTP. What needs PHP or a browser is in
//! `.forgejo/tests/test-serve.sh`.

mod access;
mod client;
mod crashes;
mod fetch;
mod previews;
mod push;
mod review;
