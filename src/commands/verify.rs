//! `clrewind verify`.

use crate::FOUND;
use crate::output::Out;
use anyhow::{Context, Result};
use clrewind_format::history::{Verdict, verify};
use clrewind_format::{Error, Trace};
use std::path::PathBuf;

/// The text lists this many parts of each kind.
const LISTED: usize = 50;

#[derive(clap::Args)]
pub struct Options {
    /// The trace
    trace: PathBuf,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub fn run(options: Options) -> Result<u8> {
    let verdict = match Trace::open(&options.trace).and_then(|trace| verify(&trace)) {
        Err(Error::Damaged(what)) => {
            Verdict { damage: vec![what], lost: ["everything".into()].into(), has_end: true }
        }
        verdict => verdict.with_context(|| options.trace.display().to_string())?,
    };
    let (is_intact, mut out) = (verdict.damage.is_empty() && verdict.lost.is_empty(), Out::new());
    if options.json {
        let mut report = serde_json::to_value(&verdict)?;
        report["intact"] = is_intact.into();
        out.json(&report)?;
    } else {
        for (word, parts) in
            [("damaged", Vec::from_iter(&verdict.damage)), ("lost", Vec::from_iter(&verdict.lost))]
        {
            parts
                .iter()
                .take(LISTED)
                .try_for_each(|part| out.line(format_args!("{word}: {part}")))?;
            (parts.len() > LISTED)
                .then(|| {
                    out.line(format_args!("and {} more, which --json lists", parts.len() - LISTED))
                })
                .transpose()?;
        }
        (!verdict.has_end)
            .then(|| out.line("note: it does not tell how the program ended"))
            .transpose()?;
        out.line(match (is_intact, verdict.lost.is_empty()) {
            (true, _) => "Every byte is intact.",
            (_, true) => "The trace is damaged. All that the rest of it refers to is intact.",
            _ => "The trace is damaged. What does not depend on those parts still opens.",
        })?;
    }
    out.flush()?;
    Ok(if is_intact { 0 } else { FOUND })
}
