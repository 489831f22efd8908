//! The control thread, which owns the socket and gives each client a thread.

use std::io::{self, ErrorKind};
use std::net::Shutdown;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::Path;
use std::sync::atomic::AtomicUsize;
use std::sync::{Arc, Mutex, Weak};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use ringlab_engine::Result;
use rustix::event::{PollFd, PollFlags, poll};
use rustix::fs::{Mode, fchmod};
use socket2::{Domain, SockAddr, Socket, Type};

use super::change_log::ChangeLog;
use super::handler::Handler;
use super::{MOST_WATCHERS, lock, session};
use crate::ray::endpoints::store::{Store, remove_if_there};
use crate::ray::endpoints::{LiveTable, could_not};

/// Further clients are closed without a greeting, which tells them to try again.
const MOST_CLIENTS: usize = MOST_WATCHERS + 64;

/// How long the last replies have to leave, once the server ends.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(1);

const RETRY_INTERVAL: Duration = Duration::from_millis(2);

/// An open admin socket. Dropping it ends its threads, removes it, and unlocks the folder.
pub(crate) struct AdminServer {
    /// Closing it tells the control thread to end.
    stop: Option<UnixStream>,
    thread: Option<JoinHandle<()>>,
}

impl AdminServer {
    pub(in crate::ray::endpoints) fn start(store: Store, live: Box<dyn LiveTable>) -> Result<Self> {
        let (path, dir) = (store.folder.socket(), store.folder.path.clone());
        // We hold the lock, so any socket in the folder is that of a server that was killed.
        remove_if_there(&path)?;
        let start = || {
            let (listener, (stop, end)) = (listen(&path)?, UnixStream::pair()?);
            let handler = Handler { tables: Mutex::new((store, live)), log: ChangeLog::new() };
            let control = move || serve(listener, &end, &handler);
            let thread = thread::Builder::new().name("control".into()).spawn(control)?;
            io::Result::Ok(Self { stop: Some(stop), thread: Some(thread) })
        };
        start().map_err(could_not("open the admin socket in", &dir))
    }
}

impl Drop for AdminServer {
    fn drop(&mut self) {
        self.stop = None;
        // A panic there has been reported already.
        drop(self.thread.take().map(JoinHandle::join));
    }
}

fn listen(path: &Path) -> io::Result<UnixListener> {
    let socket = Socket::new(Domain::UNIX, Type::STREAM, None)?;
    // Linux gives the file the mode of the socket, so it is never open to others.
    fchmod(&socket, Mode::RUSR | Mode::WUSR)?;
    socket.bind(&SockAddr::unix(path)?)?;
    socket.listen(MOST_CLIENTS as i32)?;
    socket.set_nonblocking(true)?;
    Ok(socket.into())
}

fn serve(listener: UnixListener, end: &UnixStream, handler: &Handler) {
    let watchers = &AtomicUsize::new(0);
    thread::scope(|scope| {
        let mut clients: Vec<Weak<UnixStream>> = Vec::new();
        while let Some(stream) = accept(&listener, end) {
            clients.retain(|client| client.strong_count() > 0);
            if clients.len() < MOST_CLIENTS {
                let stream = Arc::new(stream);
                clients.push(Arc::downgrade(&stream));
                // A client that gets no thread is closed without a greeting, and retries.
                let session = move || session::serve(&stream, handler, watchers);
                drop(thread::Builder::new().name("admin".into()).spawn_scoped(scope, session));
            }
        }
        // A socket that stays is stale, which the next command or server copes with.
        drop(lock(&handler.tables).0.folder.remove_socket());
        drop(listener);
        handler.log.close();
        drain(&clients);
    });
}

/// The next client, until the server ends.
fn accept(listener: &UnixListener, end: &UnixStream) -> Option<UnixStream> {
    loop {
        let mut events = [PollFd::new(listener, PollFlags::IN), PollFd::new(end, PollFlags::IN)];
        if poll(&mut events, None).is_ok() && !events[1].revents().is_empty() {
            return None;
        }
        match listener.accept() {
            Ok((stream, _)) => return Some(stream),
            Err(error) if error.kind() == ErrorKind::WouldBlock => {}
            // Files or memory have run out, and the client waits in the backlog.
            Err(_) => thread::sleep(10 * RETRY_INTERVAL),
        }
    }
}

/// Lets a change that is under way be acknowledged, and then cuts off whoever doesn't read.
fn drain(clients: &[Weak<UnixStream>]) {
    let open = || clients.iter().filter_map(Weak::upgrade);
    // This fails only where the client has gone.
    let shut = |how| open().for_each(|client| drop(client.shutdown(how)));
    shut(Shutdown::Read);
    let deadline = Instant::now() + DRAIN_TIMEOUT;
    while open().next().is_some() && Instant::now() < deadline {
        thread::sleep(RETRY_INTERVAL);
    }
    shut(Shutdown::Both);
}
