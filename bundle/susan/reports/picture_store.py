"""Keep each case's picture as a file, so that neither memory nor a page grows much with the cases."""

import base64
from pathlib import Path

from susan.cases.records import name_digest
from susan.io.atomic import STATE_FOLDER, write_bytes

EMBEDDED = 30  # a page of up to so many cases holds its pictures, and a longer one links to them


def data_uri(content: bytes, kind: str) -> str:
    """Return a picture of a kind such as "png" as an address that holds it."""
    return f"data:image/{kind};base64,{base64.b64encode(content).decode()}"


def uri_content(uri: str) -> bytes:
    """Return the picture that a data URI holds."""
    return base64.b64decode(uri.partition(";base64,")[2])


def store_picture(folder: Path, name: str, uri: str) -> str:
    """Write the picture in a data URI below `folder`, and return its address from a page there."""
    if not uri:
        return ""
    kind = uri.removeprefix("data:image/").partition(";")[0]
    address = f"{STATE_FOLDER}/pictures/{name_digest(name)}.{kind}"
    write_bytes(folder / address, uri_content(uri))
    return address


def picture_source(folder: Path, address: str, case_count: int) -> str:
    """Return the `src` of a picture in a page of so many cases. The address may be a data URI already."""
    if case_count <= EMBEDDED and address.startswith(STATE_FOLDER) and (folder / address).exists():
        return data_uri((folder / address).read_bytes(), address.rpartition(".")[2])
    return address
