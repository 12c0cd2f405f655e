//! Findings that the user knows of already.

use super::Finding;
use crate::{Error, Result};
use clrewind_format::log::FindingKind;
use std::path::Path;

/// Lines of `KIND [KERNEL [FUNCTION | [FILE:]LINE]]`, in which `*` stands for any.
#[derive(Debug, Clone, Default)]
pub struct Suppressions(Vec<[String; 3]>);

impl Suppressions {
    /// Adds the lines of a file.
    pub fn add(&mut self, text: &str) -> Result<()> {
        for (number, line) in (1..).zip(text.trim_start_matches('\u{FEFF}').lines()) {
            let mut rest = line.split('#').next().unwrap_or_default().trim();
            let [kind, kernel] = [(); 2].map(|()| {
                let (word, more) = rest.split_once(char::is_whitespace).unwrap_or((rest, ""));
                rest = more.trim_start();
                word
            });
            let kinds = FindingKind::ALL.map(FindingKind::name);
            if !["", "*"].contains(&kind) && !kinds.contains(&kind) {
                return Err(Error::Invalid(format!(
                    "line {number}: `{kind}` is not a kind of finding; there are {}",
                    kinds.join(", ")
                )));
            }
            self.0.extend((!kind.is_empty()).then(|| [kind, kernel, rest].map(str::to_owned)));
        }
        Ok(())
    }

    pub(super) fn covers(&self, finding: &Finding) -> bool {
        let is = |pattern: &str, name: Option<&str>| {
            ["", "*"].contains(&pattern) || name == Some(pattern)
        };
        self.0.iter().any(|[kind, kernel, place]| {
            let (file, line) = place.rsplit_once(':').unwrap_or((clrewind_format::OWN_TEXT, place));
            std::iter::once(&finding.at).chain(&finding.other).any(|at| {
                let is_line = line.parse().ok() == at.line
                    && at.file.as_ref().is_some_and(|own| Path::new(own).ends_with(file));
                is(kind, Some(finding.kind))
                    && is(kernel, at.kernel.as_deref())
                    && (is_line || is(place, at.function.as_deref()))
            })
        })
    }
}
