"""Time MONAI Label's server on a small and a large real scan, for benchmark.py. It runs in .venv-label."""

import json
import os
import socket
import subprocess
import sys
import time
from pathlib import Path

import httpx
import psutil
from real_scans import TIMED

from susan.io.atomic import write_bytes


def main() -> None:
    studies = Path(sys.argv[1], "studies")
    for size, path in TIMED.items():
        write_bytes(studies / f"{size}.nii.gz", Path(os.environ["SUSAN_DATA"], "knee-scans", path).read_bytes())
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    start = time.perf_counter()
    command = [sys.executable, "-m", "susan", "label", str(studies), "--port", str(port)]
    server = psutil.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    try:
        while not any(one.status == "LISTEN" for one in server.net_connections()):
            if server.poll() is not None:
                raise SystemExit("The server did not start.")
            time.sleep(0.1)
        seconds = {"Starting the server": time.perf_counter() - start}
        with httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=600, trust_env=False) as client:
            for title, size in (("The first mask", "small"), ("The small scan", "small"), ("The large scan", "large")):
                start = time.perf_counter()
                client.post("/infer/susan", params={"image": size}).raise_for_status()
                seconds[title] = time.perf_counter() - start
    finally:
        server.terminate()
        server.wait()
    print(json.dumps(seconds))


if __name__ == "__main__":
    main()
