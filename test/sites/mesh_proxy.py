"""A service mesh's proxy: takes the TCP connections that are redirected to port 15000, and passes them on."""

import asyncio
import contextlib
import socket
import struct

SO_ORIGINAL_DST = 80
OWN_MARK = 7


async def copy(source, sink):
    with contextlib.suppress(OSError):
        while data := await source.read(1 << 18):
            sink.write(data)
            await sink.drain()
    sink.close()


async def carry(near_in, near_out):
    meant = near_out.get_extra_info("socket").getsockopt(socket.SOL_IP, SO_ORIGINAL_DST, 16)
    port, address = struct.unpack("!2xH4s8x", meant)
    far = socket.socket()
    far.setblocking(False)
    far.setsockopt(socket.SOL_SOCKET, socket.SO_MARK, OWN_MARK)
    try:
        await asyncio.get_running_loop().sock_connect(far, (socket.inet_ntoa(address), port))
    except OSError:
        far.close()
        near_out.close()
        return
    far_in, far_out = await asyncio.open_connection(sock=far)
    await asyncio.gather(copy(near_in, far_out), copy(far_in, near_out))


async def main():
    server = await asyncio.start_server(carry, "0.0.0.0", 15000)
    await asyncio.wait_for(server.serve_forever(), 60)


asyncio.run(main())
