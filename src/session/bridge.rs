//! Brings a job's services to a command that has a network of its own, by way of a Unix socket.
//!
//! A connection to the keeper's end begins with a port, in two bytes. Port 0 asks which ports have a service.

use std::io::{self, Read, Write};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, Shutdown, SocketAddr, TcpListener, TcpStream};
use std::ops::Range;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::Path;
use std::thread;

use anyhow::{Context, Result};

use super::job::ActiveJob;
use super::scratch::this_program;
use crate::text;

const LOOPBACK: [IpAddr; 2] = [IpAddr::V4(Ipv4Addr::LOCALHOST), IpAddr::V6(Ipv6Addr::LOCALHOST)];

/// Opens the keeper's end, which leads to the job's own ports and no others. Gives the line of shell with which a
/// command opens its own.
pub fn open(job: &ActiveJob) -> Result<String> {
    let (socket, ports) = (job.scratch.tmp()?.join(".services"), job.ports.all());
    let listener =
        UnixListener::bind(&socket).with_context(|| format!("cannot listen at {}", socket.display()))?;
    thread::spawn(move || {
        for client in listener.incoming().flatten() {
            let ports = ports.clone();
            thread::spawn(move || answer(&client, ports));
        }
    });
    let (program, socket) = (text::shell_path(this_program()), text::shell_path(&socket));
    Ok(format!("({program} bridge {socket} </dev/null 2>/dev/null &) | read -r _"))
}

fn answer(mut client: &UnixStream, ports: Range<u16>) -> io::Result<()> {
    let connect = |port| TcpStream::connect(&LOOPBACK.map(|address| SocketAddr::new(address, port))[..]);
    let mut port = [0; 2];
    client.read_exact(&mut port)?;
    match u16::from_be_bytes(port) {
        0 => ports
            .filter(|&port| connect(port).is_ok())
            .try_for_each(|port| client.write_all(&port.to_be_bytes())),
        port if ports.contains(&port) => join(client, &connect(port)?),
        _ => Ok(()),
    }
}

/// The command's end. It prints a line once it listens, and ends with the command's sandbox.
pub fn serve_bridge(socket: &Path) -> Result<()> {
    let call = |port: u16| {
        let mut keeper = UnixStream::connect(socket)?;
        keeper.write_all(&port.to_be_bytes()).map(|()| keeper)
    };
    let mut listed = Vec::new();
    call(0)?.read_to_end(&mut listed)?;
    let ports = listed.as_chunks().0.iter().map(|&bytes| u16::from_be_bytes(bytes));
    thread::scope(|scope| {
        for (address, port) in ports.flat_map(|port| LOOPBACK.map(|address| (address, port))) {
            // A machine may have no IPv6.
            let Ok(listener) = TcpListener::bind((address, port)) else { continue };
            scope.spawn(move || {
                for client in listener.incoming().flatten() {
                    scope.spawn(move || join(&call(port)?, &client));
                }
            });
        }
        Ok(writeln!(io::stdout())?)
    })
}

/// Copies in both directions, until both have ended.
fn join(mut unix: &UnixStream, mut tcp: &TcpStream) -> io::Result<()> {
    tcp.set_nodelay(true)?;
    thread::scope(|scope| {
        scope.spawn(move || {
            let _ = io::copy(&mut unix, &mut tcp);
            tcp.shutdown(Shutdown::Write)
        });
        let _ = io::copy(&mut tcp, &mut unix);
        unix.shutdown(Shutdown::Write)
    })
}
