"""The part of the hub's interface that downloads use, on loopback. tests/oracle holds it to huggingface_hub."""

import contextlib
import hashlib
import json
import os
import re
import socket
import struct
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple
from urllib.parse import parse_qs, unquote, urlsplit

NAME = "acme/tiny"
API = re.compile(r"/api/models/(?P<repo>[^/]+/[^/]+)(?:/(?P<kind>revision|tree)/(?P<revision>\w+))?/?$")
FILE = re.compile(r"/(?P<repo>[^/]+/[^/]+)/(?P<kind>resolve)/(?P<revision>\w+)/(?P<file>.+)")
# The first three come half way through the body.
BREAKS = ["close", "close with no length", "stall", "close at once", "reset"]


def is_in_lfs(name):
    return name.endswith((".gguf", ".safetensors"))


def git_hash(data):
    return hashlib.sha1(b"blob %d\0" % len(data) + data).hexdigest()


def blob_name(name, data):
    return hashlib.sha256(data).hexdigest() if is_in_lfs(name) else git_hash(data)


class Request(NamedTuple):
    method: str
    path: str
    token: str | None
    range: str | None


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        hub, url = self.server, urlsplit(self.path)  # a proxy is sent the whole address
        token = self.headers.get("Authorization", "").removeprefix("Bearer ") or None
        hub.requests.append(Request(self.command, self.path, token, self.headers.get("Range")))
        self.fault = hub.next_fault(url.path)
        if isinstance(self.fault, tuple):
            return self.answer(*self.fault)
        if hub.canned:
            return self.answer(*hub.canned)
        if url.path.startswith("/storage/"):
            return self.send_file(hub.blobs[url.path.removeprefix("/storage/")], {})
        route = API.match(url.path) or FILE.match(url.path)
        if token == "expired":
            return self.answer(401, {"X-Error-Message": "Invalid credentials in Authorization header"})
        if route and route["repo"] == hub.former_name:
            return self.answer(307, {"Location": self.path.replace(hub.former_name, NAME)})
        if not route or route["repo"] != NAME:
            return self.answer(404 if token else 401, {"X-Error-Code": "RepoNotFound"})
        commit = hub.main if route["revision"] in (None, "main") else route["revision"]
        if commit not in hub.commits:
            return self.answer(404, {"X-Error-Code": "RevisionNotFound"})
        is_closed = hub.gated and token != "admitted"
        if route["kind"] == "tree":
            return self.send_listing(commit, url, is_closed)
        if route["kind"] != "resolve":
            files = [{"rfilename": name} for name in hub.commits[commit]]
            return self.answer(200, {}, json.dumps({"id": NAME, "sha": commit, "siblings": files}).encode())
        if is_closed:
            return self.answer(403 if token else 401, {"X-Error-Code": "GatedRepo"})
        return self.resolve(commit, unquote(route["file"]))

    do_HEAD = do_CONNECT = do_GET

    def send_listing(self, commit, url, is_closed):
        hub, entries = self.server, []
        for name, data in hub.commits[commit].items():
            size = hub.claimed_sizes.get(name, len(data))
            entries.append({"type": "file", "path": name, "oid": git_hash(data), "size": size})
            if is_in_lfs(name):
                oid = "*" * 64 if is_closed else blob_name(name, data)
                entries[-1]["lfs"] = {"oid": oid, "size": size, "pointerSize": 130}
        first = int(parse_qs(url.query).get("cursor", [0])[0])
        end = first + hub.page_size
        link = {"Link": f'<{hub.pages_at or hub.url}{url.path}?recursive=true&cursor={end}>; rel="next"'}
        self.answer(200, link if end < len(entries) else {}, json.dumps(entries[first:end]).encode())

    def resolve(self, commit, name):
        hub, headers = self.server, {"X-Repo-Commit": commit}
        if name not in hub.commits[commit]:
            return self.answer(404, headers | {"X-Error-Code": "EntryNotFound"})
        data = hub.commits[commit][name]
        blob = blob_name(name, data)
        if not is_in_lfs(name):
            return self.send_file(hub.blobs[blob], headers | {"ETag": f'"{blob}"'})
        location = f"{hub.storage_at or hub.url}/storage/{blob}"
        return self.answer(302, headers | {"Location": location, "X-Linked-Etag": blob, "X-Linked-Size": len(data)})

    def send_file(self, data, headers):
        hub = self.server
        first = int(self.headers.get("Range", "bytes=0-")[6:-1]) if hub.resumes else 0
        if first:
            headers["Content-Range"] = f"bytes {first}-{len(data) - 1}/{len(data)}"
        self.answer(206 if first else 200, headers, data[first:], hub.breaks_after)

    def answer(self, status, headers, body=b"", limit=None):
        fault = self.fault if isinstance(self.fault, str) else None
        if fault == "close at once":
            return
        if fault == "reset":
            self.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            return os.close(self.connection.detach())
        self.send_response_only(status)
        length = {} if fault == "close with no length" else {"Content-Length": len(body)}
        for name, value in (headers | length).items():
            self.send_header(name, value)
        self.end_headers()
        with contextlib.suppress(ConnectionError):  # a client may have seen enough
            self.wfile.write(body[: len(body) // 2 if fault else limit] if self.command == "GET" else b"")
            if fault == "stall":
                self.rfile.read()  # until the client leaves

    def log_message(self, *_):
        pass


class Hub(ThreadingHTTPServer):
    """Serves one repository, NAME. The token "expired" is invalid, and only "admitted" opens it once it is gated."""

    def __init__(self, host="127.0.0.1"):
        super().__init__((host, 0), Handler)
        self.url = f"http://{host}:{self.server_port}"
        self.requests, self.commits, self.blobs, self.main = [], {}, {}, None
        self.former_name, self.gated = None, False
        self.page_size, self.pages_at, self.storage_at = 1000, None, None
        # Ways to misbehave. `canned` is the status, headers and body of the answer to everything.
        self.resumes, self.breaks_after, self.claimed_sizes, self.canned = True, None, {}, None
        # By a part of a path, what happens to the next requests for it: an answer like `canned`, one of BREAKS, or None
        # for no fault.
        self.faults = {}

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def next_fault(self, path):
        return next((faults.pop(0) for part, faults in self.faults.items() if part in path and faults), None)

    def publish(self, files):
        """Makes these the files of the main branch, and returns the commit."""
        self.main = git_hash(b"%d" % len(self.commits))
        self.commits[self.main] = files
        self.blobs |= {blob_name(name, data): data for name, data in files.items()}
        return self.main

    def mirror(self, other):
        self.commits, self.blobs, self.main = other.commits, other.blobs, other.main

    def files_asked_for(self):
        routes = [FILE.match(request.path) for request in self.requests if request.method == "GET"]
        return [unquote(route["file"]) for route in routes if route]

    def environment(self, home):
        """Overrides whatever could lead a client to another server, cache or token, and turns retries off."""
        proxies = ["http_proxy", "https_proxy", "all_proxy", "no_proxy"]
        cleared = ["HF_HUB_CACHE", "HF_HUB_OFFLINE", "HF_TOKEN", "HF_TOKEN_PATH", *proxies, *map(str.upper, proxies)]
        cleared += [
            "HUGGINGFACE_HUB_CACHE",
            "HUGGING_FACE_HUB_TOKEN",
            "TRANSFORMERS_OFFLINE",
            "HF_HUB_DISABLE_IMPLICIT_TOKEN",
            "HF_HUB_DOWNLOAD_TIMEOUT",
        ]
        places = {"HF_ENDPOINT": self.url + "/", "HF_HOME": str(home), "OLLAMA_MODELS": f"{home}/no-ollama"}
        return dict.fromkeys(cleared, "") | places | {"TARN_RETRY_SECONDS": "0"}


def tiny_folder():
    """The files of a Llama whose weights are all zero, in two shards."""
    sizes = {"hidden_size": 32, "intermediate_size": 32, "num_attention_heads": 2, "num_hidden_layers": 1}
    config = sizes | {"model_type": "llama", "vocab_size": 32, "max_position_embeddings": 64}
    matrices = [f"self_attn.{x}_proj" for x in "qkvo"] + [f"mlp.{x}_proj" for x in ("gate", "up", "down")]
    layer = {f"model.layers.0.{name}.weight": [32, 32] for name in matrices}
    layer |= {f"model.layers.0.{name}_layernorm.weight": [32] for name in ("input", "post_attention")}
    ends = {"model.embed_tokens.weight": [32, 32], "lm_head.weight": [32, 32], "model.norm.weight": [32]}
    shards = {"model-1.safetensors": layer, "model-2.safetensors": ends}
    tokenizer = {
        "model": {"type": "BPE", "vocab": {"a": 0, "b": 1, "ab": 2}, "merges": ["a b"]},
        "pre_tokenizer": {"type": "ByteLevel", "add_prefix_space": False},
    }
    documents = {
        "config.json": config,
        "tokenizer.json": tokenizer,
        "tokenizer_config.json": {"eos_token": "b"},
        "special_tokens_map.json": {},
        "model.safetensors.index.json": {"weight_map": {name: file for file in shards for name in shards[file]}},
    }
    files = {name: json.dumps(document).encode() for name, document in documents.items()}
    return files | {"chat_template.jinja": b"{{ messages }}"} | {file: zeros(shards[file]) for file in shards}


def zeros(shapes):
    header, end = {}, 0
    for name, shape in shapes.items():
        size = 4 * 32 ** len(shape)
        header[name] = {"dtype": "F32", "shape": shape, "data_offsets": [end, end + size]}
        end += size
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % 8)
    return len(text).to_bytes(8, "little") + text + bytes(end)
