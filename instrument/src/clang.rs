//! Running clang. It gets options from an allow-list, and sees only the headers of the trace.

use crate::ast::Node;
use crate::sources::file_name;
use crate::unit::Unit;
use crate::{Error, Sources, Target};
use clrewind_format::lex::{self, BuildOption, Class};
use serde::Deserialize;
use std::path::PathBuf;
use std::process::{Command, Stdio};

const UNIT: &str = "clrw_unit.cl";
const OVERLAY: &str = "clrw_overlay.json";
const STANDARDS: [&str; 6] = ["CL1.0", "CL1.1", "CL1.2", "CL2.0", "CL3.0", "CL3.1"];

/// The clang to use: `$CLREWIND_CLANG`, else `clang`, else the newest `clang-N` on `PATH`.
pub fn find_clang() -> Option<PathBuf> {
    if let Some(chosen) = std::env::var_os("CLREWIND_CLANG") {
        return Some(chosen.into());
    }
    let folders: Vec<_> = std::env::split_paths(&std::env::var_os("PATH")?)
        .filter(|folder| folder.is_absolute())
        .collect();
    let mut names = std::iter::once("clang".to_owned())
        .chain((14..40).rev().map(|version| format!("clang-{version}")));
    names.find_map(|name| {
        folders.iter().map(|folder| folder.join(&name)).find(|path| path.is_file())
    })
}

pub struct Clang<'a> {
    program: PathBuf,
    scratch: tempfile::TempDir,
    sources: &'a Sources,
    target: &'a Target,
    options: Vec<BuildOption>,
}

/// Makes each `#line` say where it really stands, as the name `FILE@LINE@NUMBER`. `__LINE__` keeps
/// its value, and lines are still counted as the user's files have them.
fn with_true_lines(index: usize, text: Vec<u8>) -> Vec<u8> {
    let (mut edited, mut done, mut line) = (Vec::new(), 0, 1);
    for directive in lex::directives(&lex::tokens(&text)) {
        let operands =
            &directive[1 + usize::from(directive.get(1).is_some_and(|word| word.is("line")))..];
        let number =
            operands.first().filter(|word| word.class == Class::Number).map(lex::Token::string);
        if number.is_none() && operands.len() + 1 == directive.len() {
            continue;
        }
        let (start, end) = (directive[0].start, directive[directive.len() - 1].end());
        let breaks = |bytes: &[u8]| bytes.iter().filter(|&&byte| byte == b'\n').count();
        line += breaks(&text[done..end]);
        edited.extend(&text[done..start]);
        edited.extend("\n".repeat(breaks(&text[start..end])).bytes());
        edited.extend(number.iter().flat_map(|number| {
            format!("#line {number} \"{}@{}@{number}\"", file_name(index), line + 1).into_bytes()
        }));
        done = end;
    }
    [&edited, &text[done..]].concat()
}

impl<'a> Clang<'a> {
    pub fn new(sources: &'a Sources, target: &'a Target) -> Result<Self, Error> {
        let options =
            lex::build_options(&sources.options).into_iter().map(|option| option.0).collect();
        Ok(Clang {
            program: find_clang().ok_or(Error::NoClang)?,
            scratch: tempfile::tempdir()?,
            sources,
            target,
            options,
        })
    }

    fn has(&self, option: &str) -> bool {
        self.options
            .iter()
            .any(|own| matches!(own, BuildOption::Other(word) if word.eq_ignore_ascii_case(option)))
    }

    fn standard(&self) -> Option<&'static str> {
        let asked =
            STANDARDS.into_iter().rfind(|standard| self.has(&format!("-cl-std={standard}")));
        asked.map(|standard| standard.min("CL3.0"))
    }

    /// `also` is an extension to assume, besides the device's.
    fn command(&self, standard: &str, also: Option<&str>) -> Command {
        let mut command = Command::new(&self.program);
        command
            .current_dir(self.scratch.path())
            .stdin(Stdio::null())
            .env_remove("CPATH")
            .env_remove("C_INCLUDE_PATH");
        command.args([
            "-x",
            "cl",
            "-w",
            "-fno-color-diagnostics",
            "-fno-caret-diagnostics",
            "-ferror-limit=200",
            "-fbracket-depth=4096",
        ]);
        command.args([
            "-target",
            if self.target.address_bits == 32 { "spir" } else { "spir64" },
            &format!("-cl-std={standard}"),
        ]);
        // clang declares the functions that the two share only under the second name.
        let implied = self
            .target
            .features
            .iter()
            .any(|name| name == "cl_intel_subgroups")
            .then_some("cl_khr_subgroups");
        let features =
            self.target.features.iter().map(String::as_str).chain(also).chain(implied).filter(
                |name| name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_'),
            );
        command.args([
            "-Xclang",
            &features.fold("-cl-ext=-all".to_owned(), |list, name| list + ",+" + name),
        ]);
        command
            .args(["-cl-single-precision-constant"].into_iter().filter(|option| self.has(option)));
        command
    }

    fn write(&self, name: &str, bytes: &[u8]) -> std::io::Result<()> {
        std::fs::write(self.scratch.path().join(name), bytes)
    }

    /// Runs `command`. `place` turns a file and line of its messages into the user's.
    fn run(
        &self,
        command: &mut Command,
        place: impl Fn(&str, usize) -> Option<String>,
    ) -> Result<Vec<u8>, Error> {
        let output = command.output().map_err(|error| {
            std::io::Error::other(format!("can't run {}: {error}", self.program.display()))
        })?;
        if output.status.success() {
            return Ok(output.stdout);
        }
        let reword = |message: &str| {
            let [file, line, _column, rest] = message.splitn(4, ':').collect::<Vec<_>>()[..] else {
                return None;
            };
            Some(format!("  {}:{rest}", place(file.trim_start_matches("./"), line.parse().ok()?)?))
        };
        let messages = String::from_utf8_lossy(&output.stderr);
        let errors = messages.lines().filter(|line| line.contains("error:")).take(5);
        let errors: Vec<_> =
            errors.map(|line| reword(line).unwrap_or_else(|| format!("  {line}"))).collect();
        Err(Error::Rejected(if errors.is_empty() {
            format!("  clang ended with {}", output.status)
        } else {
            errors.join("\n")
        }))
    }

    /// Expands the user's macros as the device would, in each part of the program. The standard
    /// header's macros stay, since their values differ by vendor. `tail` follows the first part.
    pub fn preprocess(&self, tail: &str) -> Result<Vec<Vec<u8>>, Error> {
        let text = self.sources.write_headers(self.scratch.path(), "", with_true_lines)?;
        self.write(&file_name(0), &[&text, tail.as_bytes()].concat())?;
        self.write("clrw_device.h", self.target.macros.directives().as_bytes())?;
        // With this, no `#include` reaches outside the scratch folder, however it is spelled.
        let folder = self.scratch.path().canonicalize()?.to_string_lossy().into_owned();
        let root = serde_json::json!({ "type": "directory-remap", "name": folder, "external-contents": folder });
        let overlay = serde_json::json!({ "version": 0, "fallthrough": false, "use-external-names": false, "roots": [root] });
        self.write(OVERLAY, overlay.to_string().as_bytes())?;
        self.sources.parts().map(|(file, options)| self.preprocess_part(file, options)).collect()
    }

    fn preprocess_part(&self, file: usize, options: &[u8]) -> Result<Vec<u8>, Error> {
        let mut command = self.command(self.standard().unwrap_or("CL1.2"), None);
        command.args([
            "-E",
            "-dD",
            "-undef",
            "-nostdinc",
            "-cl-no-stdinc",
            "-I.",
            "-include",
            "clrw_device.h",
            "-ivfsoverlay",
            OVERLAY,
        ]);
        for (option, _) in lex::build_options(options) {
            if let BuildOption::Define(text) = option {
                command
                    .args((!text.is_empty() && !text.contains('\0')).then(|| format!("-D{text}")));
            }
        }
        let place = |file: &str, line| {
            Some(self.sources.place(
                (0..self.sources.files.len()).find(|&at| file_name(at) == file)?,
                line as u32,
            ))
        };
        self.run(command.arg(file_name(file)), place)
    }

    /// The syntax tree of `unit`, and the standard that it was read by, if the options name none.
    pub fn parse(&self, unit: &Unit) -> Result<(Node, Option<&'static str>), Error> {
        self.write(UNIT, unit.text_for_clang().as_bytes())?;
        self.write("clrw_prelude.h", unit.prelude(self.target).as_bytes())?;
        let attempt = |standard| {
            // clang 14 declares `vload_half` and its like only with this, though every device has them.
            let mut command =
                self.command(standard, unit.text.contains("_half").then_some("cl_khr_fp16"));
            command.args([
                "-fsyntax-only",
                "-Xclang",
                "-ast-dump=json",
                "-include",
                "clrw_prelude.h",
                UNIT,
            ]);
            // Newer releases of clang refuse these by default, and drivers do not.
            command.args([
                "-Wno-int-conversion",
                "-Wno-incompatible-pointer-types",
                "-Wno-implicit-int",
            ]);
            self.run(&mut command, |file, line| {
                (file == UNIT).then(|| self.sources.place_of(unit.origin(line - 1)))
            })
        };
        let implicit = |standard| attempt(standard).map(|json| (json, Some(standard)));
        let (json, standard) = match self.standard() {
            Some(standard) => (attempt(standard)?, None),
            // Some drivers take more than OpenCL C 1.2 without being asked.
            None if self.target.version >= 300 => {
                implicit("CL1.2").or_else(|error| implicit("CL3.0").map_err(|_| error))?
            }
            None if self.target.version >= 200 => {
                implicit("CL1.2").or_else(|error| implicit("CL2.0").map_err(|_| error))?
            }
            None => (attempt("CL1.2")?, None),
        };
        let mut reader = serde_json::Deserializer::from_slice(&json);
        reader.disable_recursion_limit();
        Node::deserialize(&mut reader).map(|tree| (tree, standard)).map_err(|error| {
            Error::Rejected(format!("  its syntax tree is not as expected: {error}"))
        })
    }
}

impl Sources {
    fn place(&self, file: usize, line: u32) -> String {
        match self.files.get(file).map_or("", |file| &file.path) {
            "" => format!("line {line}"),
            path => format!("{path}:{line}"),
        }
    }

    /// A line, as messages name it.
    pub(crate) fn place_of(&self, line: clrewind_format::log::Line) -> String {
        self.place(line.file.0 as usize, line.number)
    }
}
