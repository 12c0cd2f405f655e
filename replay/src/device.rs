//! Naming a device: `--device WHERE[,NAME=VALUE…]`.

use serde::{Deserialize, Serialize};
use std::path::{Path, PathBuf};

/// A device that the user asked for.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct DeviceChoice {
    /// An index, part of a name, or the path of a driver.
    pub place: String,
    /// What is set in that driver's environment.
    pub variables: Vec<(String, String)>,
}

impl std::str::FromStr for DeviceChoice {
    type Err = String;

    /// A comma only separates where `NAME=` follows it, so names and values may hold commas.
    fn from_str(text: &str) -> Result<Self, String> {
        let mut choice = DeviceChoice { place: String::new(), variables: Vec::new() };
        for (at, part) in text.split(',').enumerate() {
            let is_name = |name: &str| {
                !name.is_empty()
                    && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
            };
            match part.trim_start().split_once('=').filter(|(name, _)| at > 0 && is_name(name)) {
                Some((name, value)) => choice.variables.push((name.to_owned(), value.to_owned())),
                None => {
                    let last = choice
                        .variables
                        .last_mut()
                        .map_or(&mut choice.place, |variable| &mut variable.1);
                    last.extend((at > 0).then_some(',').into_iter().chain(part.chars()));
                }
            }
        }
        if choice.place.is_empty() {
            Err("it starts with an index, part of a name, or the path of a driver".into())
        } else {
            Ok(choice)
        }
    }
}

impl std::fmt::Display for DeviceChoice {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str(&self.place)?;
        self.variables.iter().try_for_each(|(name, value)| write!(f, ",{name}={value}"))
    }
}

impl DeviceChoice {
    /// The driver's path, if the choice is one.
    pub(crate) fn path(&self) -> Option<&Path> {
        let path = Path::new(&self.place);
        let looks_like_path =
            self.place.contains('/') || self.place.ends_with(".icd") || self.place.contains(".so");
        (self.place.parse::<usize>().is_err() && looks_like_path && path.exists()
            || path.is_dir() && has_icd(path))
        .then_some(path)
    }

    /// A folder of `.icd` files that names only the chosen drivers, made in `scratch` if need be.
    /// That, with a slash at its end, is the one form that every loader takes.
    pub(crate) fn vendors(&self, scratch: &Path) -> std::io::Result<Option<PathBuf>> {
        let Some(path) = self.path() else { return Ok(None) };
        let path = std::path::absolute(path)?;
        if path.is_dir() {
            return Ok(Some(path.join("")));
        }
        let is_icd = path.extension().is_some_and(|extension| extension == "icd");
        let line =
            if is_icd { std::fs::read(&path)? } else { path.into_os_string().into_encoded_bytes() };
        std::fs::write(scratch.join("chosen.icd"), line)?;
        Ok(Some(scratch.join("")))
    }
}

fn has_icd(folder: &Path) -> bool {
    folder
        .read_dir()
        .into_iter()
        .flatten()
        .flatten()
        .any(|entry| entry.path().extension().is_some_and(|extension| extension == "icd"))
}

/// A device of this machine.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct FoundDevice {
    /// The number that `--device` takes.
    pub index: usize,
    /// Its name.
    pub name: String,
    /// Its platform's name.
    pub platform: String,
    /// The version of its driver.
    pub driver_version: String,
    /// The version of OpenCL that it has.
    pub version: String,
    /// `CPU`, `GPU` or `other`.
    pub kind: String,
}

impl std::fmt::Display for FoundDevice {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "{} ({}, driver {})", self.name, self.platform, self.driver_version)
    }
}

/// What OpenCL offers on this machine.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct DeviceListing {
    /// The devices.
    pub devices: Vec<FoundDevice>,
    /// Platforms that have no device.
    pub empty_platforms: Vec<String>,
    /// What has to be installed first, with the command that does it.
    pub missing: Vec<String>,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn commas_separate_only_before_a_variable() {
        let choice: DeviceChoice = "llvmpipe (LLVM 15, 256 bits),A=x,y,B_2=-D=1".parse().unwrap();
        assert_eq!(choice.place, "llvmpipe (LLVM 15, 256 bits)");
        assert_eq!(choice.variables, [("A".into(), "x,y".into()), ("B_2".into(), "-D=1".into())]);
    }
}
