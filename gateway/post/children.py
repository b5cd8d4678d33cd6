"""Runs a module of ours in a process of its own, where it takes neither the server's GIL nor its memory."""

import asyncio
import os
import sys
from contextlib import suppress


async def run(module: str, *arguments: str) -> str:
    """Returns what went wrong, or "". Cancelling this ends the process."""
    # -P, since the working folder may hold some other package named gateway.
    process = await asyncio.create_subprocess_exec(
        *(sys.executable, "-P", "-m", module, *arguments),
        env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
        stdin=asyncio.subprocess.DEVNULL,
        stdout=asyncio.subprocess.DEVNULL,
        stderr=asyncio.subprocess.PIPE,
        start_new_session=True,  # Ctrl-C is for us, and we then end it.
    )
    try:
        _, complaint = await process.communicate()
    finally:
        with suppress(ProcessLookupError):
            process.terminate()
        await process.wait()
    if not process.returncode:
        return ""
    return complaint.decode(errors="replace").strip() or f"It ended with {process.returncode}."
