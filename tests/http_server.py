"""An HTTP server on loopback that can truncate responses and ignore Range headers."""

import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class FileRequestHandler(BaseHTTPRequestHandler):
    def do_HEAD(self):
        server, data = self.server, self.server.files.get(self.path[1:])
        range_header = self.headers["Range"] if server.supports_ranges else None
        start = int(range_header.removeprefix("bytes=")[:-1]) if range_header else 0
        self.send_response(404 if data is None else 206 if range_header else 200)
        data = data or b""
        self.send_header("Content-Length", str(len(data) - start))
        if range_header:
            self.send_header("Content-Range", f"bytes {start}-{len(data) - 1}/{len(data)}")
        self.end_headers()
        return start, data[start:]

    def do_GET(self):
        start, data = self.do_HEAD()
        self.server.request_offsets.append(start)
        self.wfile.write(data[: next(self.server.byte_limits, None)])

    def log_message(self, *arguments):
        pass


@contextmanager
def serve_files(files, truncate_after=(), supports_ranges=True):
    """`truncate_after` lists the byte counts at which the first responses are truncated."""
    with ThreadingHTTPServer(("127.0.0.1", 0), FileRequestHandler) as server:
        server.files, server.supports_ranges = files, supports_ranges
        server.byte_limits = iter(truncate_after)
        server.request_offsets = []  # the offset of each GET request
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
