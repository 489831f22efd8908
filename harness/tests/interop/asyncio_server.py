"""An echo server on asyncio. Usage: asyncio_server.py IP PORT MICROSECONDS

It burns that much CPU time for each 64 bytes.
"""

import asyncio
import sys
import time

IP, PORT, BURN = sys.argv[1], int(sys.argv[2]), int(sys.argv[3])


class Echo(asyncio.Protocol):
    def connection_made(self, transport):
        self.transport = transport

    def data_received(self, data):
        end = time.thread_time_ns() + BURN * 1000 * len(data) // 64
        while time.thread_time_ns() < end:
            pass
        self.transport.write(data)


async def main():
    server = await asyncio.get_running_loop().create_server(Echo, IP, PORT)
    await server.serve_forever()


asyncio.run(main())
