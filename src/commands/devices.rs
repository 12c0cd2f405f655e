//! `clrewind devices`.

use crate::output::{Out, tell};
use anyhow::Result;
use clrewind_replay::DeviceChoice;

#[derive(clap::Args)]
pub struct Options {
    /// List the devices of this driver, with these variables set
    #[arg(long, value_name = "WHERE[,NAME=VALUE...]")]
    device: Option<DeviceChoice>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub fn run(options: Options) -> Result<u8> {
    let (listing, mut out) = (
        clrewind_replay::list_devices(&std::env::current_exe()?, options.device.as_ref())?,
        Out::new(),
    );
    if options.json {
        out.json(&listing)?;
    } else {
        for device in &listing.devices {
            out.line(format_args!("{}  {}  {device}", device.index, device.kind))?;
        }
        out.flush()?;
        listing
            .empty_platforms
            .iter()
            .for_each(|platform| tell(format_args!("note: platform {platform} has no device")));
        listing.missing.iter().try_for_each(|what| out.line(format_args!("missing: {what}")))?;
    }
    out.flush()?;
    Ok(0)
}
