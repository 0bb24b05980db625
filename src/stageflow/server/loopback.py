"""What counts as this machine."""

from ipaddress import ip_address


def is_loopback(host: str) -> bool:
    """Judged by the text alone: a name that resolves to this machine today may not tomorrow."""
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"
