//! Black-box tests: they drive the built `rowveil` against real servers. `tests/run` starts those.

mod author;
mod calls;
mod disclosure;
mod evidence;
mod harness;
mod protocol;
