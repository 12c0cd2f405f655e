//! What a device lacks of all that a trace uses.

use super::machine::Machine;
use super::{Result, devices};
use crate::lockstep::{Fitness, Lack};
use clrewind_format::history::History;
use clrewind_format::*;
use clrewind_instrument::Sources;
use opencl_sys::*;
use rustc_hash::FxHashMap;
use std::collections::{BTreeMap, BTreeSet};

/// Names that need an extension, whether or not the source enables it.
const NEEDS: [(&str, &str); 3] =
    [("double", "cl_khr_fp64"), ("half", "cl_khr_fp16"), ("sub_group_", "cl_khr_subgroups")];
/// Parts of the names through which a kernel can depend on the size of its work-group.
const GROUPED: [&str; 7] =
    ["local", "get_group_id", "get_num_groups", "barrier", "work_group", "sub_group", "reqd_"];

/// Whether a kernel's program never refers to its work-group, so that any size will do.
pub fn is_ungrouped(history: &History, kernel: &Kernel) -> Result<bool> {
    let sources = Sources::of_build(history, history.build(kernel.build)?, &kernel.name)?;
    Ok(sources.is_some_and(|own| {
        !own.names().iter().any(|name| GROUPED.iter().any(|part| name.contains(part)))
    }))
}

fn of_program(
    history: &History,
    kernel: &Kernel,
    [recorded, target]: [&Properties; 2],
) -> Result<Vec<String>> {
    let build = history.build(kernel.build)?;
    let Some(sources) = Sources::of_build(history, build, &kernel.name)? else {
        let is_same = [CL_DEVICE_NAME, CL_DRIVER_VERSION]
            .iter()
            .all(|&name| recorded.text(name) == target.text(name));
        return Ok(match build.code {
            Code::Il(_) if target.text(CL_DEVICE_IL_VERSION).is_empty() => vec!["SPIR-V".into()],
            Code::Il(_) => Vec::new(),
            _ => Vec::from_iter(
                (!is_same).then(|| "the source of a binary that another driver made".into()),
            ),
        });
    };
    let ([had, has], names) =
        ([recorded, target].map(|own| own.text(CL_DEVICE_EXTENSIONS)), sources.names());
    let is_used = |extension: &str| {
        let prefixes = NEEDS.iter().filter(|own| own.1 == extension).map(|own| own.0);
        prefixes.chain([extension]).any(|prefix| names.iter().any(|name| name.starts_with(prefix)))
    };
    let gone = had
        .split_whitespace()
        .filter(|name| !has.split_whitespace().any(|own| own == *name) && is_used(name));
    let is_split =
        matches!(build.code, Code::Link(_)) && target.number(CL_DEVICE_LINKER_AVAILABLE) == 0;
    Ok(gone.map(str::to_owned).chain(is_split.then(|| "a linker".into())).collect())
}

fn of_dispatch(
    machine: &mut Machine,
    dispatch: &Dispatch,
    queue: QueueId,
    target: &Properties,
) -> Result<Vec<String>> {
    let (seat, limit) = (machine.seat(queue)?, |name| target.number(name));
    let (items, mut lacks) = (volume(machine.fitted(&seat, dispatch)?.local_size()), Vec::new());
    let local: u64 = dispatch
        .args
        .iter()
        .map(|arg| if let Arg::Local(size) = arg { *size } else { 0 })
        .fold(0, u64::saturating_add);
    let mut needs = |has: bool, what: &dyn Fn() -> String| lacks.extend((!has).then(what));
    needs(items <= limit(CL_DEVICE_MAX_WORK_GROUP_SIZE), &|| format!("work-groups of {items}"));
    needs(local <= limit(CL_DEVICE_LOCAL_MEM_SIZE), &|| format!("{local} bytes of local memory"));
    for (_, id) in dispatch.memories() {
        let own = machine.history.memory(id)?;
        needs(own.size <= limit(CL_DEVICE_MAX_MEM_ALLOC_SIZE), &|| {
            format!("room for a buffer of {} bytes", own.size)
        });
        needs(own.address == 0 || limit(CL_DEVICE_SVM_CAPABILITIES) != 0, &|| {
            "shared virtual memory".into()
        });
        needs(own.packet_bytes == 0 || limit(CL_DEVICE_MAX_PIPE_ARGS) != 0, &|| "pipes".into());
        if let Some(image) = own.image {
            let [order, kind] = [image.order, image.channel_type].map(api::names::constant);
            let probe = Image { extent: [1; 3], ..image };
            let has =
                own.parent.0 != 0 || seat.place.context.image(own.flags & 7, &probe, None).is_ok();
            needs(has && limit(CL_DEVICE_IMAGE_SUPPORT) != 0, &|| {
                format!("images of {order} and {kind}")
            });
        }
    }
    Ok(lacks)
}

pub fn assess(machine: &mut Machine) -> Result<Fitness> {
    let history = machine.history;
    let (mut lacks, mut programs, mut described) =
        (BTreeMap::<String, BTreeSet<u64>>::new(), FxHashMap::default(), None);
    let mut last = None::<(Dispatch, Vec<String>)>;
    for command in history.schedule().map_while(std::result::Result::ok) {
        let Op::Dispatch(dispatch) = command.op else { continue };
        let (seat, kernel) = (machine.seat(command.queue)?, history.kernel(dispatch.kernel)?);
        let (_, target) = described
            .get_or_insert_with(|| (seat.name.to_string(), devices::properties(seat.device)));
        if !machine.mapping.is_chosen() {
            break;
        }
        if let std::collections::hash_map::Entry::Vacant(entry) = programs.entry(kernel.build) {
            let recorded = &history.device(history.queue(command.queue)?.device)?.properties;
            entry.insert(of_program(history, kernel, [recorded, target])?);
        }
        let is_alike = |own: &(Dispatch, _)| {
            (own.0.kernel, own.0.range) == (dispatch.kernel, dispatch.range)
                && own.0.memories().eq(dispatch.memories())
        };
        let own = last.take().filter(is_alike).map_or_else(
            || of_dispatch(machine, &dispatch, command.queue, target),
            |own| Ok(own.1),
        )?;
        own.iter()
            .chain(&programs[&kernel.build])
            .for_each(|what| _ = lacks.entry(what.clone()).or_default().insert(dispatch.id.0));
        last = Some((dispatch, own));
    }
    // A trace may have only a build that failed.
    let first = history
        .notes
        .builds
        .values()
        .find_map(|build| build.devices.first())
        .filter(|_| described.is_none());
    let first = first.map(|&id| machine.mapping.device(history, id)).transpose()?;
    let (name, properties) = described
        .or(first.map(|(device, found)| (found.to_string(), devices::properties(device))))
        .unwrap_or_default();
    let lacks = lacks.into_iter().map(|(what, dispatches)| Lack { what, dispatches }).collect();
    Ok(Fitness { name, properties: properties.summary(), lacks })
}
