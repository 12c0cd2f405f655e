//! C expressions over the state at a step.

mod builtin;
mod eval;
mod number;
mod operate;
mod parse;
mod show;
mod types;

pub use eval::{Content, Evaluator, MAX_VALUE_BYTES, Value};
pub use number::{Number, float_bits};
pub use operate::order;
pub use parse::{Expr, parse};
pub use types::Types;
