"""A table at an http address, served on loopback."""

import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

pytest.importorskip("aiohttp")


@pytest.mark.parametrize(
    ("written", "sent"),
    [
        ("/rows/", "/rows/"),
        ("/o/a%2Fb%3A%7E.csv?sig=x%2Fy%3d&to=/", "/o/a%2Fb%3A%7E.csv?sig=x%2Fy%3d&to=/"),
        ("/my café.csv#top", "/my%20caf%C3%A9.csv"),
        ("/moved", "/a.csv?sig=x%2Fy"),
    ],
)
def test_an_address_is_sent_as_written(project, written, sent):
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response({sent: 200, "/moved": 302}.get(self.path, 404))
            self.send_header("Location", sent)
            self.end_headers()
            self.wfile.write(b"x,y\n1,a\n2,b\n")

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            result = project.run({"path": f"http://127.0.0.1:{server.server_port}{written}"}, [])
        finally:
            server.shutdown()
    assert result.train["x"].tolist() == [1, 2]
