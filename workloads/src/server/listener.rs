//! Where a server of streams listens: a port, or a Unix socket.

use std::net::SocketAddr;

use ringlab_engine::options::LISTEN;
use ringlab_engine::{Error, Result, Setup, SharedPort, StreamKind, Trial, UnixPath};

pub(crate) enum Listener {
    Port(SharedPort),
    Unix(UnixPath),
}

impl Listener {
    /// At `--listen` under `ringlab serve`, and else wherever there is room.
    pub fn new(kind: StreamKind, trial: &Trial<'_>) -> Result<Self> {
        if kind != StreamKind::Unix {
            let given = trial.addresses(&LISTEN)?.first().copied();
            return Ok(Self::Port(SharedPort::new(given.unwrap_or((trial.ip(), 0).into()))));
        }
        match (trial.params.unix_path(&LISTEN), trial.params.text(&LISTEN)) {
            (Some(path), _) => Ok(Self::Unix(UnixPath::new(path))),
            (None, Some(given)) if Some(given) != LISTEN.default => Err(Error::Usage(format!(
                "--listen {given} is no Unix socket; write unix:PATH, or leave out --protocol unix"
            ))),
            (None, _) => Ok(Self::Unix(UnixPath::random())),
        }
    }

    pub fn open(&self, setup: &mut Setup<'_>) -> Result<()> {
        match self {
            Self::Port(port) => setup.listen(port),
            Self::Unix(path) => setup.listen_unix(path),
        }
    }

    pub fn port(&self) -> Option<&SharedPort> {
        if let Self::Port(port) = self { Some(port) } else { None }
    }

    pub fn addresses(&self) -> Vec<SocketAddr> {
        Vec::from_iter(self.port().map(SharedPort::address))
    }

    pub fn unix_address(&self) -> Option<&str> {
        if let Self::Unix(path) = self { Some(path.name()) } else { None }
    }
}
