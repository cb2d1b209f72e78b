"""Keep each case's picture as a file, so that neither memory nor a page grows much with the cases."""

import base64
from pathlib import Path

from susan.cases.records import name_digest
from susan.io.atomic import STATE_FOLDER, write_bytes

EMBEDDED = 100  # pictures in a page; it links to the rest


def data_uri(content: bytes, kind: str) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(content).decode()}"


def store_picture(folder: Path, name: str, uri: str) -> str:
    """Returns its address from a page in `folder`."""
    if not uri:
        return ""
    kind, _, text = uri.removeprefix("data:image/").partition(";base64,")
    address = f"{STATE_FOLDER}/pictures/{name_digest(name)}.{kind}"
    write_bytes(folder / address, base64.b64decode(text))
    return address


def picture_source(folder: Path, address: str, position: int) -> str:
    """For the picture at that position in its page, from 0. The address may be a data URI already."""
    if position < EMBEDDED and address.startswith(STATE_FOLDER) and (folder / address).exists():
        return data_uri((folder / address).read_bytes(), address.rpartition(".")[2])
    return address
