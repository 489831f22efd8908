//! The client of the admin socket.

use std::io::{self, BufReader, ErrorKind};
use std::ops::ControlFlow;
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::time::Duration;

use ringlab_engine::{Error, Result};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::retry_on_intr;
use socket2::{Domain, SockAddr, Socket, Type};

use super::protocol::{self, LONGEST_REPLY, POLL_TIMEOUT, PROTOCOL, Reply, Request};
use crate::ray::endpoints::could_not;
use crate::ray::endpoints::folder::{Folder, LOCK_TIMEOUT, retry};

const REPLY_TIMEOUT: Duration = POLL_TIMEOUT.saturating_add(LOCK_TIMEOUT);

pub(crate) struct Connection {
    stream: BufReader<UnixStream>,
    dir: PathBuf,
}

impl Connection {
    /// Connects to the server of `dir`, if one runs.
    pub fn open(dir: &Path) -> Result<Option<Self>> {
        Folder::find(dir)?.map_or(Ok(None), |folder| Self::open_or_lock(&folder))
    }

    /// Connects to the folder's server. If none runs, it locks the store and gives `None`. It waits
    /// for other commands, and for a server that is starting or ending.
    pub(in crate::ray::endpoints) fn open_or_lock(folder: &Folder) -> Result<Option<Self>> {
        let attempt = || {
            Ok(if folder.try_lock_store()? { Some(None) } else { Self::dial(folder)?.map(Some) })
        };
        retry(LOCK_TIMEOUT, attempt)?.ok_or_else(|| folder.busy())
    }

    /// The server's reply, unless it hangs up first. A refusal is an error.
    pub fn try_ask(&mut self, request: &Request) -> Result<Option<Reply>> {
        let reply = protocol::send(self.stream.get_ref(), request).and_then(|()| self.receive());
        self.interpret(reply)
    }

    /// As [`try_ask`](Self::try_ask), but it breaks off as soon as `output` has lost its reader.
    pub fn try_ask_while_read(
        &mut self,
        request: &Request,
        output: impl AsFd,
    ) -> Result<ControlFlow<(), Option<Reply>>> {
        let stream = self.stream.get_ref();
        let mut events =
            [PollFd::new(stream, PollFlags::IN), PollFd::new(&output, PollFlags::empty())];
        let time = Timespec { tv_sec: REPLY_TIMEOUT.as_secs() as i64, tv_nsec: 0 };
        let ready = protocol::send(stream, request)
            .and_then(|()| Ok(retry_on_intr(|| poll(&mut events, Some(&time)))?));
        let reply = match ready {
            _ if !events[1].revents().is_empty() => return Ok(ControlFlow::Break(())),
            Ok(0) => Err(ErrorKind::WouldBlock.into()),
            ready => ready.and_then(|_| self.receive()),
        };
        self.interpret(reply).map(ControlFlow::Continue)
    }

    fn interpret(&self, reply: io::Result<Reply>) -> Result<Option<Reply>> {
        match reply {
            Ok(Reply::Invalid(cause)) => Err(Error::Usage(cause)),
            Ok(Reply::Failed(cause)) => Err(Error::Failed(cause)),
            Ok(reply) => Ok(Some(reply)),
            Err(error) if is_server_gone(&error) => Ok(None),
            Err(error) if error.kind() == ErrorKind::WouldBlock => Err(Error::Failed(format!(
                "the server on {} has not answered for {} s, and may yet do as asked; see whether \
                 it is stopped or its disk is stuck",
                self.dir.display(),
                REPLY_TIMEOUT.as_secs()
            ))),
            Err(error) => Err(could_not("talk to the server on", &self.dir)(error)),
        }
    }

    pub fn ask(&mut self, request: &Request) -> Result<Reply> {
        self.try_ask(request)?.ok_or_else(|| {
            Error::Failed(format!(
                "the server on {} ended before it answered, and may or may not have done as \
                 asked; repeating the command is safe",
                self.dir.display()
            ))
        })
    }

    /// A second handle, whose shutdown ends a wait for a reply on another thread.
    pub fn handle(&self) -> Result<UnixStream> {
        self.stream.get_ref().try_clone().map_err(could_not("hold on to the server on", &self.dir))
    }

    /// The error for a reply that doesn't fit its request.
    pub fn unexpected_reply() -> Error {
        Error::Failed("the server's reply fits no request; use its own release of ringlab".into())
    }

    /// Connects and reads the greeting. `None` means that no server answered, so a retry is safe.
    fn dial(folder: &Folder) -> Result<Option<Self>> {
        let greet = || {
            let socket = Socket::new(Domain::UNIX, Type::STREAM, None)?;
            socket.set_write_timeout(Some(LOCK_TIMEOUT))?;
            socket.set_read_timeout(Some(LOCK_TIMEOUT))?;
            socket.connect(&SockAddr::unix(folder.socket())?)?;
            let mut own = Self { stream: BufReader::new(socket.into()), dir: folder.path.clone() };
            let greeting = own.receive()?;
            own.stream.get_ref().set_read_timeout(Some(REPLY_TIMEOUT))?;
            io::Result::Ok((own, greeting))
        };
        match greet() {
            Ok((own, Reply::Hello { protocol: PROTOCOL })) => Ok(Some(own)),
            Ok(_) => Err(Self::unexpected_reply()),
            Err(error) if is_server_gone(&error) || error.kind() == ErrorKind::WouldBlock => {
                Ok(None)
            }
            Err(error) if error.kind() == ErrorKind::PermissionDenied => {
                Err(Error::Failed(format!(
                    "only its owner may use the server on {}; run the command as that user",
                    folder.path.display()
                )))
            }
            Err(error) => Err(could_not("reach the server on", &folder.path)(error)),
        }
    }

    fn receive(&mut self) -> io::Result<Reply> {
        Ok(serde_json::from_slice(&protocol::receive(&mut self.stream, LONGEST_REPLY)?)?)
    }
}

fn is_server_gone(error: &io::Error) -> bool {
    use ErrorKind::{BrokenPipe, ConnectionRefused, ConnectionReset, NotFound, UnexpectedEof};
    matches!(
        error.kind(),
        NotFound | ConnectionRefused | ConnectionReset | BrokenPipe | UnexpectedEof
    )
}
