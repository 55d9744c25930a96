"""The same simulation behind a URL, for the service to call.

Usage: python3 endpoint.py [PORT [HOST]]
"""

import json
import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from simulate import sway


class Endpoint(BaseHTTPRequestHandler):
    def do_POST(self):
        call = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        try:
            reply = json.dumps({"value": sway(**call["x"])})
        except Exception as error:  # a failed evaluation, which is recorded with its cause
            reply = json.dumps({"error": f"{type(error).__name__}: {error}"})
        self.send_response(200)
        self.end_headers()
        self.wfile.write(reply.encode())


port = int(sys.argv[1]) if len(sys.argv) > 1 else 9000
host = sys.argv[2] if len(sys.argv) > 2 else "127.0.0.1"
ThreadingHTTPServer((host, port), Endpoint).serve_forever()
