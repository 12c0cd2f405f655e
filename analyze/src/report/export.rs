//! An excerpt as a program that needs only OpenCL. Text from the trace goes into it only as escaped
//! strings, and no file takes its name from the trace but a header, below `include`.

use super::Bundle;
use crate::{Error, Excerpt, Result};
use clrewind_format::api::names;
use clrewind_format::history::History;
use clrewind_format::*;
use clrewind_instrument::{Sources, Typist};
use opencl_sys as cl;
use std::collections::BTreeSet;
use std::path::Path;

/// What the program is written in.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Language {
    /// C99.
    C,
    /// Python, with pyopencl.
    Python,
}

/// Bytes as a string of C, which is also one of Python after a `b`.
fn literal(bytes: &[u8], is_text: bool) -> String {
    let spell = |&byte: &u8| match byte {
        b' '..=b'~' if is_text && !b"\"\\?".contains(&byte) => char::from(byte).to_string(),
        _ if is_text => format!("\\{byte:03o}"),
        _ => format!("\\x{byte:02x}"),
    };
    format!("\"{}\"", bytes.iter().map(spell).collect::<String>())
}

struct Script<'a> {
    language: Language,
    history: &'a History<'a>,
    excerpt: &'a Excerpt,
    folder: &'a Path,
    made: BTreeSet<BufferId>,
    text: String,
}

impl Script<'_> {
    fn string(&self, bytes: impl AsRef<[u8]>, is_text: bool) -> String {
        format!(
            "{}{}",
            if self.language == Language::C { "" } else { "b" },
            literal(bytes.as_ref(), is_text)
        )
    }

    fn triple(&self, triple: Option<[u64; 3]>) -> String {
        match (triple.map(|own| commas(&own).replace(',', ", ")), self.language) {
            (Some(own), Language::C) => format!("(size_t[]){{{own}}}"),
            (Some(own), _) => format!("({own})"),
            (None, language) => if language == Language::C { "NULL" } else { "None" }.into(),
        }
    }

    fn say(&mut self, statement: String, comment: &str) {
        let comment: String = comment
            .chars()
            .filter(|c| c.is_ascii_alphanumeric() || " _.,=[]+-".contains(*c))
            .take(100)
            .collect();
        let (end, mark) = if self.language == Language::C { (";", "//") } else { ("", "#") };
        self.text += &format!(
            "    {statement}{end}{}\n",
            if comment.is_empty() { comment } else { format!("  {mark} {comment}") }
        );
    }

    fn file(&self, name: String, bytes: &[u8]) -> Result<String> {
        std::fs::write(self.folder.join(&name), bytes)?;
        Ok(self.string(name, true))
    }

    fn build(&mut self, build: &Build) -> Result<()> {
        let (program, options) = (&self.excerpt.programs[&build.id], build.options.to_vec());
        let (function, file, options) = match (&build.code, program.binaries.first()) {
            (Code::Source(source), _) => {
                let text = Sources::read(self.history.trace, source, &options)?.unpack(&self.folder.join("include"))?;
                let search: &[u8] = if source.files.len() > 1 { b"-I include " } else { b"" };
                ("build_source", self.file("kernel.cl".into(), &text)?, [search, &options].concat())
            }
            (Code::Binary(_), Some(binary)) => ("build_binary", self.file("kernel.bin".into(), binary)?, options),
            (Code::Il(_), Some(il)) if build.constants.is_empty() => ("build_il", self.file("kernel.spv".into(), il)?, options),
            _ => return Err(Error::Invalid("built-in kernels, specialised SPIR-V and links of binaries can't be exported\nhelp: `clrewind extract` keeps them".into())),
        };
        self.say(format!("{function}({file}, {})", self.string(options, true)), "");
        Ok(())
    }

    /// Makes the memory with this `id`, after what it is made from, and returns its variable.
    fn memory(&mut self, id: BufferId, name: &str) -> Result<String> {
        let (memory, variable) = (*self.history.memory(id)?, format!("memory{id}"));
        if !self.made.insert(id) {
            return Ok(variable);
        }
        let parent = self
            .history
            .memory(memory.parent)
            .ok()
            .map(|own| self.memory(own.id, ""))
            .transpose()?;
        let input =
            self.excerpt.inputs.get(&id).filter(|own| own.bytes.iter().any(|&byte| byte != 0));
        let data = input
            .map(|own| self.file(format!("data/input{id}.bin"), &own.bytes))
            .transpose()?
            .unwrap_or(self.triple(None));
        let access = [(cl::CL_MEM_READ_ONLY, "READ_ONLY"), (cl::CL_MEM_WRITE_ONLY, "WRITE_ONLY")]
            .into_iter()
            .find(|own| memory.flags & own.0 != 0);
        let (access, mut comment) =
            (format!("CL_MEM_{}", access.map_or("READ_WRITE", |own| own.1)), name.to_owned());
        let call = match (memory.image, parent) {
            (Some(Image { kind, order, channel_type, extent, row_pitch, .. }), parent) => {
                comment +=
                    &format!(", {} {}", names::constant(order), names::constant(channel_type));
                let (extent, parent) =
                    (self.triple(Some(extent)), parent.unwrap_or(self.triple(None)));
                format!(
                    "image({access}, {kind:#x}, {order:#x}, {channel_type:#x}, {extent}, {row_pitch}, {}, {parent}, {data})",
                    memory.size
                )
            }
            (None, Some(parent)) => {
                format!("sub_buffer({access}, {parent}, {}, {})", memory.offset, memory.size)
            }
            (None, None) if memory.address != 0 => format!("allocation({}, {data})", memory.size),
            (None, None) => format!("buffer({access}, {}, {data})", memory.size),
        };
        self.say(
            format!(
                "{}{variable} = {call}",
                if self.language == Language::C { "Memory *" } else { "" }
            ),
            &comment,
        );
        Ok(variable)
    }

    fn dispatch(&mut self, dispatch: &Dispatch, results: &[(BufferId, Vec<u8>)]) -> Result<()> {
        let (history, mut typist) = (self.history, Typist::default());
        let kernel = history.kernel(dispatch.kernel)?;
        let has_pipe = dispatch
            .memories()
            .any(|own| history.memory(own.1).is_ok_and(|own| own.packet_bytes > 0));
        if !dispatch.indirect.is_empty() || has_pipe || history.device_queues().next().is_some() {
            return Err(Error::Invalid("pipes, queues on the device and memory that holds pointers can't be exported\nhelp: `clrewind extract` keeps them".into()));
        }
        dispatch.memories().try_for_each(|(index, id)| {
            self.memory(id, &history.argument_name(dispatch, index)).map(drop)
        })?;
        self.text.push('\n');
        self.say(format!("use_kernel({})", self.string(&kernel.name, true)), "");
        for (index, arg) in dispatch.args.iter().enumerate() {
            let (mut name, param) =
                (history.argument_name(dispatch, index), kernel.params.get(index));
            let statement = match arg {
                Arg::Memory(id) => format!("set_memory({index}, memory{id}, 0)"),
                Arg::Pointer { memory, offset } => {
                    format!("set_memory({index}, memory{memory}, {offset})")
                }
                Arg::Local(size) => format!("set_value({index}, {size}, {})", self.triple(None)),
                Arg::Value(bytes) => {
                    name += &format!(
                        " = {}",
                        elements::value_of(param.map_or("", |own| &own.type_name), bytes)
                    );
                    format!(
                        "set_value({index}, {}, {})",
                        bytes.len(),
                        self.string(&bytes[..], false)
                    )
                }
                Arg::Sampler(id) => {
                    let Sampler { normalized, addressing, filter, .. } = *history.sampler(*id)?;
                    name +=
                        &format!(", {} {}", names::constant(addressing), names::constant(filter));
                    format!(
                        "set_sampler({index}, {}, {addressing:#x}, {filter:#x})",
                        u8::from(normalized)
                    )
                }
                Arg::Unrecorded | Arg::Queue(_) => {
                    return Err(Error::Invalid(format!(
                        "the trace does not have the argument `{name}`"
                    )));
                }
            };
            self.say(statement, &name);
        }
        let NdRange { dimensions, offset, global, local } = dispatch.range;
        let [offset, global, local] =
            [Some(offset), Some(global), local].map(|own| self.triple(own));
        self.say(
            format!("launch({dimensions}, {offset}, {global}, {local})"),
            "offset, global and local size",
        );
        self.text.push('\n');
        for (id, bytes) in results {
            let index = dispatch.memories().find(|own| own.1 == *id).map_or(0, |own| own.0);
            let elements = typist.elements(history, (dispatch.kernel, index), history.memory(*id)?);
            let (is_float, size) =
                elements.number().map_or((false, 1), |own| (own.is_float, own.size));
            let [name, file] = [
                self.string(elements.name().replace(char::is_control, "?"), true),
                self.file(format!("data/expected{id}.bin"), bytes)?,
            ];
            self.say(
                format!(
                    "expect({name}, memory{id}, '{}', {size}, {}, {file})",
                    if is_float { 'f' } else { 'i' },
                    bytes.len()
                ),
                "",
            );
        }
        Ok(())
    }
}

impl Bundle {
    /// Writes the program, its kernel, its data and a Makefile into the empty `folder`.
    pub fn export(&mut self, folder: &Path, language: Language) -> Result<()> {
        let is_linked = self.excerpt.programs.len() > 1;
        let excerpt = if is_linked { &self.flattened()? } else { &self.excerpt };
        let file = excerpt.to_scratch()?;
        let trace = Trace::open(file.path())?;
        let history = History::new(&trace)?;
        std::fs::create_dir(folder.join("data"))?;
        let mut script = Script {
            language,
            history: &history,
            excerpt,
            folder,
            made: BTreeSet::new(),
            text: String::new(),
        };
        for build in history.notes.builds.values() {
            let device =
                &history.device(build.devices.first().copied().unwrap_or_default())?.properties;
            let [name, driver] = [cl::CL_DEVICE_NAME, cl::CL_DRIVER_VERSION]
                .map(|own| script.string(device.text(own).replace(char::is_control, "?"), true));
            script.say(format!("open_device({name}, {driver})"), "");
            script.build(build)?;
        }
        for step in &excerpt.steps {
            if let Op::Dispatch(dispatch) = &step.command.op {
                script.dispatch(dispatch, &step.results)?;
                let is_short = step.completion.is_some()
                    && step.results.len() < history.outputs(dispatch).len();
                self.notes.extend(is_short.then(|| {
                    "the trace does not store all of the results, and those are not compared".into()
                }));
            }
        }
        let (name, template, recipe) = match language {
            Language::C => ("repro.c", include_str!("export/repro.c"), include_str!("export/c.mk")),
            Language::Python => {
                ("repro.py", include_str!("export/repro.py"), include_str!("export/python.mk"))
            }
        };
        let line = |own: &str| {
            if own.contains("THE RECORDED CALLS") { script.text.clone() } else { own.into() }
        };
        std::fs::write(
            folder.join(name),
            template.split_inclusive('\n').map(line).collect::<String>(),
        )?;
        Ok(std::fs::write(folder.join("Makefile"), recipe)?)
    }
}
