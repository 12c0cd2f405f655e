//! `clrewind view`.

use crate::opened::Opened;
use crate::output::{NewFile, Out, tell};
use crate::start::Start;
use crate::view;
use anyhow::Result;

use std::io::{IsTerminal, Write};
use std::path::PathBuf;
use std::process::{Command, Stdio};

#[derive(clap::Args)]
pub struct Options {
    /// The trace
    trace: PathBuf,
    /// Write one self-contained page, and serve nothing
    #[arg(short, long, value_name = "FILE.html")]
    output: Option<PathBuf>,
    /// Replace the page if it exists
    #[arg(long, requires = "output")]
    force: bool,
    /// The port on the loopback address [default: any free one]
    #[arg(long, conflicts_with = "output")]
    port: Option<u16>,
    /// Only print the address, and start no browser
    #[arg(long, conflicts_with = "output")]
    no_open: bool,
    #[command(flatten)]
    start: Start,
}

pub fn run(options: Options) -> Result<u8> {
    let start = options.start;
    let opened = Opened::new(&options.trace)?;
    if let Some(path) = &options.output {
        let mut file = NewFile::new(path, options.force)?;
        let page = view::report(&opened, &start)?;
        file.file.write_all(page.as_bytes())?;
        file.keep()?;
        tell(format_args!(
            "{}: {}; it reveals what the trace does",
            path.display(),
            indicatif::HumanBytes(page.len() as u64)
        ));
        return Ok(0);
    }
    let (server, mut out) = (view::Server::new(options.port.unwrap_or(0))?, Out::new());
    out.line(&server.url)?;
    out.flush()?;
    // Other users can read a browser's arguments, so the token goes through a file.
    let opens = !options.no_open && std::io::stdout().is_terminal();
    let mut lead =
        opens.then(|| tempfile::Builder::new().suffix(".html").tempfile()).transpose()?;
    if let Some(lead) = &mut lead {
        write!(lead, "<meta http-equiv=\"refresh\" content=\"0;url={}\">", server.url)?;
        _ = Command::new("xdg-open")
            .arg(lead.path())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn();
    }
    tell("Only this machine can reach that address. Ctrl-C ends it.");
    server.serve(&options.trace, &start).map(|()| 0)
}
