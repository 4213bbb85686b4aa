"""Usage: conda_forge.py PREFIX PACKAGE...
Installs packages of conda-forge. Rattler is the library behind conda's own installers, so no conda is needed.
"""

import asyncio
import os
import sys

from rattler import VirtualPackage, install, solve


async def main(prefix: str, *packages: str) -> None:
    records = await solve(["conda-forge"], packages, virtual_packages=VirtualPackage.detect())
    await install(records, prefix, show_progress=False)
    os._exit(0)  # rattler's threads can crash an interpreter that is shutting down


if __name__ == "__main__":
    sys.tracebacklimit = 0
    asyncio.run(main(*sys.argv[1:]))
