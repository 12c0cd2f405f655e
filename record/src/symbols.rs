//! Return addresses to functions, files and lines, while the program's files are still at hand.

use addr2line::Loader;
use clrewind_format::HostFrame;
use clrewind_format::words::Bytes;
use clrewind_wire::Address;
use rustc_hash::FxHashMap;

#[derive(Default)]
pub struct Symbols {
    modules: FxHashMap<Bytes, Module>,
}

struct Module {
    name: String,
    loader: Option<Loader>,
    resolved: FxHashMap<u64, Vec<HostFrame>>,
}

impl Symbols {
    /// The frames at one address: several where functions were inlined, innermost first.
    pub fn resolve(&mut self, at: &Address) -> Vec<HostFrame> {
        let module = self.modules.entry(at.module.clone()).or_insert_with(|| {
            let path = crate::unix::path(&at.module);
            let name = path.file_name().unwrap_or_default().to_string_lossy().into_owned();
            Module { name, loader: Loader::new(path).ok(), resolved: FxHashMap::default() }
        });
        let bare = || HostFrame {
            module: module.name.clone(),
            address: at.address,
            ..HostFrame::default()
        };
        let look_up =
            || module.loader.as_ref().map_or_else(|| vec![bare()], |loader| frames(loader, bare()));
        module.resolved.entry(at.address).or_insert_with(look_up).clone()
    }
}

fn frames(loader: &Loader, bare: HostFrame) -> Vec<HostFrame> {
    // A return address may already belong to the next line.
    let call = bare.address.saturating_sub(1);
    let mut frames = Vec::new();
    if let Ok(mut found) = loader.find_frames(call) {
        while let Ok(Some(frame)) = found.next() {
            frames.push(HostFrame {
                function: frame.function.and_then(|name| Some(name.demangle().ok()?.into_owned())),
                file: frame.location.as_ref().and_then(|location| location.file).map(str::to_owned),
                line: frame.location.and_then(|location| location.line),
                ..bare.clone()
            });
        }
    }
    if frames.is_empty() {
        frames.push(bare);
    }
    if let Some(outer) = frames.last_mut().filter(|frame| frame.function.is_none()) {
        outer.function = loader
            .find_symbol(call)
            .map(|name| addr2line::demangle_auto(name.into(), None).into_owned());
    }
    frames
}
