"""Stops a Python process from reaching, or looking up, anything but this machine."""

import ipaddress
import socket
import sys


class LeftLoopback(RuntimeError):
    """Not an OSError, which clients would take for a network fault and retry."""


def is_local_host(host):
    if isinstance(host, bytes):
        host = host.decode(errors="replace")
    if host is None or host.lower() == "localhost":
        return True
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return False
    return (getattr(address, "ipv4_mapped", None) or address).is_loopback


def is_local_address(address):
    """Anything but a (host, port) tuple is a unix socket's path, or a peer already checked."""
    return not isinstance(address, tuple) or is_local_host(address[0])


def stays_local(event, args):
    match event:
        case "socket.connect" | "socket.sendto" | "socket.sendmsg":
            return is_local_address(args[1])
        case "socket.getaddrinfo" | "socket.gethostbyname" | "socket.gethostbyaddr":
            return is_local_host(args[0])
        case "socket.getnameinfo":
            return is_local_address(args[0])
    return True


def refuse_remote(event, args):
    if not stays_local(event, args):
        raise LeftLoopback(f"tests may use loopback only, not {event}{args}")


def checked_first(method, event):
    def checked(self, *args):
        refuse_remote(event, (self, args[-1]))
        return method(self, *args)

    return checked


def install():
    sys.addaudithook(refuse_remote)
    # These resolve a host name before they raise their audit event.
    socket.socket.connect = checked_first(socket.socket.connect, "socket.connect")
    socket.socket.connect_ex = checked_first(socket.socket.connect_ex, "socket.connect")
    socket.socket.sendto = checked_first(socket.socket.sendto, "socket.sendto")
