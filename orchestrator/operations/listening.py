"""The rule for both dashboards, Flower and `view`: beyond loopback, they need a login."""

import ipaddress
import os

from models.errors import BadInput

LOGIN_VARIABLE = "MEMSWEEP_FLOWER_LOGIN"


def login_for(who: str, address: str) -> str | None:
    login = os.environ.get(LOGIN_VARIABLE)
    if login is not None and not all(login.partition(":")):
        raise BadInput(f"{LOGIN_VARIABLE} must look like USER:PASSWORD.")
    if login is None and not is_loopback(address):
        raise BadInput(f"{who} needs a login to listen on {address}. Set {LOGIN_VARIABLE} to USER:PASSWORD.")
    return login


def is_loopback(address: str) -> bool:
    try:
        return ipaddress.ip_address(address.strip("[]")).is_loopback
    except ValueError:
        return address == "localhost"


def url(address: str, port: int) -> str:
    return f"http://[{address}]:{port}" if ":" in address else f"http://{address}:{port}"
