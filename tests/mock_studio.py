"""A loopback server that stands in for Label Studio's authentication, or for a proxy."""

import base64
import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

MEMBER = {"email": "ann@example.com", "active_organization": 1}


def create_jwt(token_type):
    """The SDK reads the claims, and does not verify the signature."""
    parts = ({"alg": "HS256"}, {"token_type": token_type, "exp": 2**32}, "signature")
    encoded_parts = (base64.urlsafe_b64encode(json.dumps(part).encode()) for part in parts)
    return ".".join(part.decode().rstrip("=") for part in encoded_parts)


PERSONAL_TOKEN, ACCESS_TOKEN = create_jwt("refresh"), create_jwt("access")


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.paths.append(self.path)
        credential = self.headers.get("Authorization", "").rpartition(" ")[2]
        default = (200, MEMBER | {"access": ACCESS_TOKEN, "status": "UP"})
        status, body = self.server.responses.get(credential, default)
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def do_POST(self):
        self.do_GET()

    def log_message(self, *arguments):
        pass


@contextmanager
def run_mock_studio():
    """`paths` records the requests. `responses` maps a token to a status and a body."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.paths, server.responses = [], {}
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
