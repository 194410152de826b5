"""A TCP relay on loopback that counts what a server sends, and drops connections on request."""

import re
import socket
import threading
from contextlib import suppress


class Relay:
    def __init__(self, server_port):
        self.server_port, self.listener = server_port, socket.create_server(("127.0.0.1", 0))
        self.port, self.open = self.listener.getsockname()[1], []
        self.fetched, self.requests = 0, []  # bytes from the server, and lines such as "GET /bucket/key"
        self.drop(None)

    def drop(self, request, times=1000, after=0):
        """Cut the connections of requests that match: at once, or `after` so many bytes of the answer."""
        self.doomed, self.times, self.after, self.dropped = request, times, after, 0

    def __enter__(self):
        threading.Thread(target=self._accept, daemon=True).start()
        return self

    def __exit__(self, *_):
        _cut(self.listener, *self.open)

    def _accept(self):
        with suppress(OSError):
            while True:
                client = self.listener.accept()[0]
                server = socket.create_connection(("127.0.0.1", self.server_port))
                self.open += [client, server]
                allowance = [float("inf")]  # bytes of the answer that may still pass
                for end in (client, server):  # before either thread starts, since it may close both
                    end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                for work in (self._ask, self._answer):
                    threading.Thread(target=work, args=(client, server, allowance), daemon=True).start()

    def _ask(self, client, server, allowance):
        with suppress(OSError):
            while data := client.recv(2**16):
                if line := re.match(rb"([A-Z]+ \S+) HTTP/1.1\r\n", data):
                    self.requests.append(request := line[1].decode())
                    if self.doomed and self.dropped < self.times and re.search(self.doomed, request):
                        self.dropped += 1
                        allowance[0] = self.after
                        if not self.after:
                            break
                server.sendall(data)
        _cut(client, server)

    def _answer(self, client, server, allowance):
        with suppress(OSError):
            while allowance[0] > 0 and (data := server.recv(2**16)):
                data = data[: int(min(len(data), allowance[0]))]
                self.fetched += len(data)
                allowance[0] -= len(data)
                client.sendall(data)
        _cut(client, server)


def _cut(*ends):
    for end in ends:
        with suppress(OSError):
            end.shutdown(socket.SHUT_RDWR)
        end.close()
