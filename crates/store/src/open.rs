//! From the text of `output` to a sink.

use std::{
    fs,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use everypage_contract::{Sink, SinkError};

use crate::{
    Codec, Journal, Output, Peek, Protocol, Site, StateStore,
    jsonl::{JsonlFile, JsonlParts, Pipe},
    scratch_store, state_key,
};

pub const DEFAULT_LEASE: Duration = Duration::from_secs(30);

#[derive(Clone)]
pub struct Options {
    /// `None` keeps the state in or beside the output.
    pub state: Option<Arc<dyn StateStore>>,
    pub stream: String,
    pub force: bool,
    /// How long a silent holder on another host keeps its checkpoint.
    pub lease: Duration,
    /// Takes no lease, recovers nothing and writes nothing.
    pub read_only: bool,
}

impl Default for Options {
    fn default() -> Self {
        Self { state: None, stream: String::new(), force: false, lease: DEFAULT_LEASE, read_only: false }
    }
}

/// Where one output's checkpoint is.
#[derive(Clone)]
pub struct Slot {
    pub store: Arc<dyn StateStore>,
    pub key: String,
}

impl Slot {
    pub fn journal(&self, options: &Options) -> Result<Journal, SinkError> {
        if options.read_only {
            Journal::read(self.store.clone(), &self.key)
        } else {
            Journal::hold(self.store.clone(), &self.key, options.lease)
        }
    }

    pub fn peek(&self) -> Result<Peek, SinkError> {
        Journal::peek(self.store.clone(), &self.key)
    }

    /// Forgets the checkpoint, and tells whether there was one.
    pub fn reset(&self) -> Result<bool, SinkError> {
        Journal::reset(self.store.clone(), &self.key, DEFAULT_LEASE)
    }
}

enum Target {
    Pipe(Option<PathBuf>, Codec),
    File(Site, Codec),
    Parts(Site),
}

impl Target {
    fn parse(output: Option<&str>) -> Result<Self, SinkError> {
        let Some(text) = output.filter(|text| !["-", "/dev/stdout"].contains(text)) else {
            return Ok(Self::Pipe(None, Codec::Plain));
        };
        if let Some((scheme, _)) = text.split_once("://") {
            return Err(SinkError::Refused(format!("this build cannot write that output to {scheme}://")));
        }
        if let Some(folder) = text.strip_prefix("jsonl:") {
            return Ok(Self::Parts(Site::new(folder)?));
        }
        match Codec::of_jsonl(text) {
            codec if is_pipe(Path::new(text)) => Ok(Self::Pipe(Some(text.into()), codec.unwrap_or(Codec::Plain))),
            Some(codec) => Ok(Self::File(Site::new(text)?, codec)),
            None => Err(SinkError::Refused(format!(
                "cannot tell the format of the output '{}'; end a file's name in .jsonl, .jsonl.gz, .jsonl.zst, .csv or \
                 .parquet, or begin with jsonl:, parquet:, delta:, sqlite: or postgres://",
                text.escape_debug()
            ))),
        }
    }

    fn slot(&self, options: &Options) -> Slot {
        match self {
            Self::File(site, _) | Self::Parts(site) => site.slot(options),
            // A pipe has no lasting name, so the stream's is all there is to go by.
            Self::Pipe(..) => Slot {
                store: options.state.clone().unwrap_or_else(scratch_store),
                key: state_key(&format!("pipe:{}", options.stream)),
            },
        }
    }
}

/// An open descriptor counts even if it leads to a file, since a rename would leave its owner with the old one.
pub fn is_pipe(path: &Path) -> bool {
    ["/dev/fd", "/dev/stderr", "/proc/self/fd"].iter().any(|place| path.starts_with(place))
        || fs::metadata(path).is_ok_and(|found| !found.is_file() && !found.is_dir())
}

/// Finds the checkpoint of an output that [`open`] accepts. Creates nothing.
pub fn slot(output: Option<&str>, options: &Options) -> Result<Slot, SinkError> {
    Ok(Target::parse(output)?.slot(options))
}

/// Opens standard output (`None` or `-`), `x.jsonl[.gz|.zst]`, `jsonl:DIR`, a FIFO or a device.
pub fn open(output: Option<&str>, options: &Options) -> Result<Box<dyn Sink>, SinkError> {
    fn sink(mut output: impl Output + 'static, slot: &Slot, options: &Options) -> Result<Box<dyn Sink>, SinkError> {
        // A name that cannot be this kind of output is refused before anything is created beside it.
        output.occupant()?;
        Ok(Box::new(Protocol::open(output, slot.journal(options)?, options.force)?))
    }
    let target = Target::parse(output)?;
    let slot = target.slot(options);
    match target {
        Target::Pipe(path, codec) => sink(Pipe::new(path, codec), &slot, options),
        Target::File(site, codec) => sink(JsonlFile::new(site, codec), &slot, options),
        Target::Parts(site) => sink(JsonlParts::new(site), &slot, options),
    }
}
