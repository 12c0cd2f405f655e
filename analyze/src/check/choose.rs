//! Which dispatches a check covers.

use crate::Result;
use clrewind_format::history::{DispatchState, History};
use std::collections::{BTreeMap, BTreeSet};

/// The numbers of `all`, or of at `most` so many of each kernel, spread from its first to its last.
pub fn sampled(
    history: &History,
    all: Vec<&DispatchState>,
    most: Option<u64>,
) -> Result<BTreeSet<u64>> {
    let mut kernels = BTreeMap::<_, Vec<_>>::new();
    for state in all {
        let kernel = history.kernel(state.kernel)?;
        kernels.entry((kernel.build, &kernel.name)).or_default().push(state.id.0);
    }
    let spread = |own: &Vec<u64>| {
        let (last, picks) = (own.len() as u64 - 1, most.unwrap_or(u64::MAX).min(own.len() as u64));
        Vec::from_iter((0..picks).map(|pick| own[(pick * last / (picks - 1).max(1)) as usize]))
    };
    Ok(kernels.values().flat_map(spread).collect())
}
