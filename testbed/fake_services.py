"""A model and an IRC server on loopback, so that the real gateway can have a conversation offline.

The model answers "echo" and the last word it was told. The gateway replies even when it cannot
store the turn, so look at the rows afterwards.
"""

from __future__ import annotations

import contextlib
import json
import socket
import socketserver
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, ClassVar

LOOPBACK = "127.0.0.1"
MODEL_PORT, IRC_PORT = 18080, 16667
NO_SUCH_NICK = "401"


def answer_to(text: str) -> str:
    return " ".join(["echo", *text.split()[-1:]])


class Model(BaseHTTPRequestHandler):
    """The part of OpenAI's chat API that Hermes uses."""

    def do_GET(self) -> None:
        if self.path.endswith("/v1/models"):
            self.respond("application/json", json.dumps({"object": "list", "data": [{"id": "echo"}]}))
        else:
            self.send_error(404)

    def do_POST(self) -> None:
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if not self.path.endswith("/chat/completions"):
            self.send_error(404)
            return
        asked = [message["content"] for message in request["messages"] if message["role"] == "user"]
        # Hermes appends notes of its own to a message, after a blank line.
        message = {"role": "assistant", "content": answer_to(str(asked[-1]).split("\n\n")[0])}
        streamed = request.get("stream")
        body = {
            "id": "echo",
            "object": "chat.completion.chunk" if streamed else "chat.completion",
            "created": int(time.time()),
            "model": "echo",
            "choices": [{"index": 0, "delta" if streamed else "message": message, "finish_reason": "stop"}],
            "usage": {"prompt_tokens": 10, "completion_tokens": 2, "total_tokens": 12},
        }
        if streamed:
            self.respond("text/event-stream", f"data: {json.dumps(body)}\n\ndata: [DONE]\n\n")
        else:
            self.respond("application/json", json.dumps(body))

    def respond(self, content_type: str, body: str) -> None:
        self.send_response(200)
        self.send_header("Content-Type", content_type)
        self.send_header("Content-Length", str(len(body.encode())))
        self.end_headers()
        self.wfile.write(body.encode())

    def log_message(self, format: str, *args: Any) -> None:
        """Stay quiet."""


class IrcClient(socketserver.StreamRequestHandler):
    """Registers a nick and relays private messages."""

    online: ClassVar[dict[str, IrcClient]] = {}
    nick = ""

    def handle(self) -> None:
        with contextlib.suppress(ConnectionError):
            for line in self.rfile:
                command, _, rest = line.decode().rstrip("\r\n").partition(" ")
                if command == "NICK":
                    self.nick = rest
                    self.online[rest] = self
                    self.send(f":fake 001 {rest} :Welcome")
                elif command == "PRIVMSG":
                    self.relay(rest)
        if self.online.get(self.nick) is self:
            del self.online[self.nick]

    def relay(self, message: str) -> None:
        target = message.partition(" ")[0]
        try:
            self.online[target].send(f":{self.nick}!{self.nick}@fake PRIVMSG {message}")
        except (KeyError, OSError):
            self.send(f":fake {NO_SUCH_NICK} {self.nick} {target} :Not here")

    def send(self, line: str) -> None:
        self.wfile.write(f"{line}\r\n".encode())


class IrcServer(socketserver.ThreadingTCPServer):
    allow_reuse_address = True
    daemon_threads = True


def serve() -> None:
    model = ThreadingHTTPServer((LOOPBACK, MODEL_PORT), Model)
    irc = IrcServer((LOOPBACK, IRC_PORT), IrcClient)
    threading.Thread(target=model.serve_forever, daemon=True).start()
    irc.serve_forever()


def say(text: str, *, to: str = "hermes", timeout: float = 90, port: int = IRC_PORT) -> str:
    """Send the gateway a message as soon as it is online, and wait for the model's answer."""
    deadline = time.monotonic() + timeout
    message = f"PRIVMSG {to} :{text}\r\n".encode()
    with socket.create_connection((LOOPBACK, port), timeout) as irc, irc.makefile("rb") as lines:
        irc.sendall(b"NICK tester\r\n" + message)
        for line in lines:
            _sender, command, rest = line.decode().rstrip("\r\n").split(" ", 2)
            if command == "PRIVMSG" and answer_to(text) in rest:
                return rest.partition(" :")[2]
            if time.monotonic() > deadline:
                break
            if command == NO_SUCH_NICK:
                time.sleep(0.25)
                irc.sendall(message)
    raise TimeoutError(f"{to} did not answer")


if __name__ == "__main__":
    serve()
