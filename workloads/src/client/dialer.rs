//! Choosing among a server's addresses, and making a generator's first connections.

use std::fmt::Display;
use std::io::{self, Read, Write};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, TcpStream, UdpSocket};
use std::sync::OnceLock;
use std::time::Duration;

use ringlab_engine::options::TARGET;
use ringlab_engine::{
    Address, Error, Report, Result, Setup, StreamId, StreamKind, Trial, UnixPath, WarningKind,
};
use socket2::{SockAddr, Socket, Type};

/// Long enough for a connect to be tried again after a full backlog.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

/// How long a UDP address gets to answer or refuse, before it is taken to be merely silent.
const PROBE_TIMEOUT: Duration = Duration::from_millis(500);

/// How many such times a server gets to answer a question.
const ASKS: u32 = 4;

pub(crate) struct Dialer {
    /// Those of a target, of which the first that works gets all the load, or those of our server.
    pub addresses: Vec<SocketAddr>,
    /// `--target`, if it was given.
    pub target: Option<String>,
    reached: OnceLock<SocketAddr>,
    /// The server's Unix socket, in place of the addresses.
    unix: Option<UnixPath>,
}

impl Dialer {
    pub fn new(addresses: Vec<SocketAddr>) -> Self {
        Self { addresses, target: None, reached: OnceLock::new(), unix: None }
    }

    /// For `--target`, or else for the trial's own server.
    pub fn of(trial: &Trial<'_>) -> Result<Self> {
        let Some(target) = trial.params.text(&TARGET) else {
            return Ok(Self::new(trial.peers.to_vec()));
        };
        let mut addresses = trial.addresses(&TARGET)?;
        // A name server may rotate them, and each trial would then load another server.
        addresses.sort_unstable();
        addresses.dedup();
        Ok(Self { target: Some(target.to_owned()), ..Self::new(addresses) })
    }

    /// The same for a point that may have `--protocol unix`.
    pub fn over(kind: StreamKind, trial: &Trial<'_>) -> Result<Self> {
        if kind != StreamKind::Unix {
            return Self::of(trial);
        }
        let (target, path) = (trial.params.text(&TARGET), trial.params.unix_path(&TARGET));
        if let (Some(target), None) = (target, path) {
            return Err(Error::Usage(format!(
                "--target {target} is no Unix socket; write unix:PATH, or leave out --protocol unix"
            )));
        }
        // While a plan is checked there is no server yet.
        let unix = Some(UnixPath::new(path.or(trial.unix_peer).unwrap_or_default()));
        Ok(Self { target: target.map(str::to_owned), unix, ..Self::new(Vec::new()) })
    }

    pub fn stream_kind(&self) -> StreamKind {
        if self.unix.is_some() { StreamKind::Unix } else { StreamKind::Tcp }
    }

    /// What further connections name as their peer.
    pub fn peer(&self) -> Address {
        if self.unix.is_some() { Address::PEER } else { self.server().into() }
    }

    /// Where further connections over IP go.
    pub fn server(&self) -> SocketAddr {
        self.reached.get().copied().unwrap_or(self.addresses[0])
    }

    pub fn connect_all(&self, count: usize, setup: &mut Setup<'_>) -> Result<Vec<StreamId>> {
        if let Some(path) = &self.unix {
            let streams = setup.connect_unix(path, count, CONNECT_TIMEOUT);
            return streams.map_err(|error| Error::Failed(explain(path.name(), &error)));
        }
        let Some(others) = count.checked_sub(1) else { return Ok(Vec::new()) };
        let mut streams = vec![self.connect_first(setup)?];
        let others = setup.connect_all(self.server(), others, CONNECT_TIMEOUT);
        streams.extend(others.map_err(|error| Error::Failed(explain(self.server(), &error)))?);
        Ok(streams)
    }

    fn connect_first(&self, setup: &mut Setup<'_>) -> Result<StreamId> {
        let addresses = self.reached.get().map_or(&self.addresses[..], std::slice::from_ref);
        let mut cause = None;
        for &address in addresses {
            match setup.connect(address, CONNECT_TIMEOUT) {
                Ok(stream) => {
                    self.reached.get_or_init(|| address);
                    return Ok(stream);
                }
                Err(error) => cause = cause.or_else(|| Some(explain(address, &error))),
            }
        }
        Err(Error::Failed(cause.unwrap_or_else(|| "there is no server".to_owned())))
    }

    /// A target's address for UDP. Only sending shows whether one refuses, so each gets one
    /// `probe`, but for the last: a target with one address gets nothing but its load.
    pub fn choose_for_udp(&self, probe: &[u8]) -> SocketAddr {
        let is_open = |&&address: &&SocketAddr| {
            let answer = exchange(address, probe);
            answer.map_or_else(|error| error.kind() == io::ErrorKind::WouldBlock, |_| true)
        };
        let (last, others) = self.addresses.split_last().expect("a target has an address");
        *self.reached.get_or_init(|| *others.iter().find(is_open).unwrap_or(last))
    }

    /// Settles a target's address before any core needs it. Each but the last gets one connection.
    pub fn choose_for_tcp(&self) {
        let is_open = |own: &&SocketAddr| TcpStream::connect_timeout(own, CONNECT_TIMEOUT).is_ok();
        if let Some((last, others)) = self.addresses.split_last() {
            self.reached.get_or_init(|| *others.iter().find(is_open).unwrap_or(last));
        }
    }

    /// A connection that blocks, and gives up on a server that is silent for `patience`.
    pub fn open(&self, patience: Duration) -> Result<Blocking> {
        let connect = |address: SockAddr| {
            let socket = Socket::new(address.domain(), Type::STREAM, None)?;
            socket.set_write_timeout(Some(CONNECT_TIMEOUT))?;
            socket.set_read_timeout(Some(patience))?;
            if address.is_unix() {
                socket.connect(&address)?;
            } else {
                socket.set_tcp_nodelay(true)?;
                socket.connect_timeout(&address, CONNECT_TIMEOUT)?;
            }
            Ok(Blocking(socket))
        };
        if let Some(path) = &self.unix {
            return path
                .address()
                .and_then(connect)
                .map_err(|error| Error::Failed(explain(path.name(), &error)));
        }
        let mut cause = None;
        for &address in &self.addresses {
            match connect(address.into()) {
                Ok(socket) => return Ok(socket),
                Err(error) => cause = cause.or_else(|| Some(explain(address, &error))),
            }
        }
        Err(Error::Failed(cause.unwrap_or_else(|| "there is no server".to_owned())))
    }

    /// Sends a datagram, and gives the answer. There is none from a server that is silent.
    pub fn ask_over_udp(&self, question: &[u8]) -> Option<Vec<u8>> {
        let address = self.choose_for_udp(question);
        (0..ASKS).find_map(|_| exchange(address, question).ok())
    }

    /// Records which of a target's addresses got the load.
    pub fn report(&self, report: &mut Report) {
        let (Some(target), Some(&used)) = (&self.target, self.reached.get()) else { return };
        report.set_effective("target_address", used.to_string());
        // One address of each IP version is usually one server.
        let (v4, v6): (Vec<SocketAddr>, Vec<_>) =
            self.addresses.iter().partition(|own| own.is_ipv4());
        if v4.len().max(v6.len()) > 1 {
            report.warn_as(
                WarningKind::Configuration,
                format!(
                    "{target} has {} addresses, and only {used} got the load; give --target the \
                 address of the server that you mean",
                    self.addresses.len()
                ),
            );
        }
    }
}

/// With a timeout on a socket the kernel restarts no call, and closing a ring interrupts one.
fn uninterrupted<T>(mut call: impl FnMut() -> io::Result<T>) -> io::Result<T> {
    loop {
        match call() {
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            result => return result,
        }
    }
}

/// A connection with timeouts.
pub(crate) struct Blocking(Socket);

impl Read for Blocking {
    fn read(&mut self, bytes: &mut [u8]) -> io::Result<usize> {
        uninterrupted(|| self.0.read(bytes))
    }
}

impl Write for Blocking {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        uninterrupted(|| self.0.write(bytes))
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Sends a datagram from a new socket, and gives the one that comes back.
fn exchange(address: SocketAddr, datagram: &[u8]) -> io::Result<Vec<u8>> {
    let socket = UdpSocket::bind(any_port(address))?;
    socket.connect(address)?;
    socket.set_read_timeout(Some(PROBE_TIMEOUT))?;
    socket.send(datagram)?;
    let mut answer = vec![0; 1 << 16];
    let len = uninterrupted(|| socket.recv(&mut answer))?;
    answer.truncate(len);
    Ok(answer)
}

/// Where to bind a socket that sends to `peer`.
pub(crate) fn any_port(peer: SocketAddr) -> SocketAddr {
    let any: IpAddr =
        if peer.is_ipv6() { Ipv6Addr::UNSPECIFIED.into() } else { Ipv4Addr::UNSPECIFIED.into() };
    SocketAddr::new(any, 0)
}

pub(crate) fn explain(address: impl Display, error: &io::Error) -> String {
    let remedy = match error.kind() {
        io::ErrorKind::ConnectionRefused | io::ErrorKind::NotFound => {
            "check that a server of this protocol listens there"
        }
        io::ErrorKind::AddrNotAvailable => {
            "use fewer connections, or widen net.ipv4.ip_local_port_range"
        }
        _ => {
            "check the address, the route and any firewall, and that the server accepts connections"
        }
    };
    format!("could not connect to {address}: {error}; {remedy}")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn dialer(addresses: &[SocketAddr]) -> Dialer {
        Dialer { target: Some("lab:7".to_owned()), ..Dialer::new(addresses.to_vec()) }
    }

    #[test]
    fn udp_passes_over_an_address_that_refuses_and_the_report_names_the_one_that_was_used() {
        let [closed, open, unused] = [(); 3].map(|()| UdpSocket::bind("127.0.0.1:0").unwrap());
        let addresses = [&closed, &open, &unused].map(|socket| socket.local_addr().unwrap());
        // Connected to itself, it refuses everyone else.
        closed.connect(addresses[0]).unwrap();
        let (dialer, mut report) = (dialer(&addresses), Report::default());
        assert_eq!(dialer.choose_for_udp(b"probe"), addresses[1]);
        dialer.report(&mut report);
        assert_eq!(report.effective["target_address"], addresses[1].to_string());
        let warning = format!("lab:7 has 3 addresses, and only {} got", addresses[1]);
        assert!(report.warnings[0].message.starts_with(&warning), "{:?}", report.warnings);
    }

    #[test]
    fn one_address_of_each_ip_version_is_one_server() {
        let dialer = dialer(&["127.0.0.1:7", "[::1]:7"].map(|text| text.parse().unwrap()));
        dialer.reached.get_or_init(|| dialer.addresses[0]);
        let mut report = Report::default();
        dialer.report(&mut report);
        assert!(report.effective.contains_key("target_address") && report.warnings.is_empty());
    }
}
