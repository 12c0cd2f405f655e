//! C expressions over the state at a step.

mod builtin;
mod eval;
mod number;
mod operate;
mod parse;
mod show;
mod types;

pub use eval::Evaluator;
pub use number::float_bits;
pub use parse::{Expr, parse};
pub use types::Types;
