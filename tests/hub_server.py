"""As much of the Hugging Face Hub's HTTP protocol as pushing and downloading a model takes, on the loopback."""

import base64
import hashlib
import json
import re
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

import yaml

# What the Hub demands of a card's header, after modelcard.md in huggingface/hub-docs and the Hub's error messages.
# A string is a pattern, and a key with "?" is optional. The Hub knows more licences, tasks and keys than these.
TEXT = r".+"
RESULT = {
    "task": {"type": TEXT, "name?": TEXT},
    "dataset": {"type": r"([\w-]+/)?[\w.-]+", "name": TEXT},
    "metrics": [{"type": TEXT, "value": float, "name?": TEXT}],
}
HEADER = {
    "library_name?": TEXT,
    "pipeline_tag?": "image-feature-extraction|keypoint-detection|object-detection",
    "tags?": [TEXT],
    "license?": r"other|unknown|mit|apache-2\.0",
    "license_name?": r"[a-z0-9.-]+",
    "license_link?": r"LICENSE(\.md)?|https://\S+",
    "model-index?": [{"name": TEXT, "results": [RESULT]}],
}


def card_errors(card):
    header = re.match(r"---\n(.*?)\n---\n", card, re.DOTALL)
    try:
        return list(mismatches(yaml.safe_load(header[1]) if header else {}, HEADER, "metadata"))
    except yaml.YAMLError as error:
        return [f"Invalid YAML: {error}"]


def mismatches(value, form, path):
    match form, value:
        case dict(), dict():
            forms = {key.removesuffix("?"): part for key, part in form.items()}
            yield from (f'"{path}.{key}" is required' for key in form if key in forms and key not in value)
            for key, part in value.items():
                yield from mismatches(part, forms.get(key), f"{path}.{key}")
        case list(), list():
            for number, part in enumerate(value):
                yield from mismatches(part, form[0], f"{path}[{number}]")
        case str(), str() if re.fullmatch(form, value, re.ASCII):
            pass
        case type(), int() | float():
            pass
        case _:
            yield f'"{path}" with value {value!r} is not allowed'


class Hub(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.private, self.commits, self.large_files = {}, {}, {}  # commits: repository -> sha -> name -> bytes
        self.requests, self.refuse_commits = 0, False


class Handler(BaseHTTPRequestHandler):
    def route(self):
        self.server.requests += 1
        self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        for pattern, answer in {
            r"/api/repos/create": self.create,
            r"/api/repos/delete": self.delete,
            r"/api/validate-yaml": self.validate,
            r"/api/models/(\w+/[^/]+)/preupload/main": self.preupload,
            r"/api/models/(\w+/[^/]+)/commit/main": self.commit,
            r"/api/models/(\w+/[^/]+)/settings": self.settings,
            r"/api/models/(\w+/[^/]+)/tree/(\w+)": self.tree,
            r"/api/models/(\w+/[^/]+)(?:/revision/(\w+))?": self.info,
            r"/\w+/[^/]+\.git/info/lfs/objects/batch": self.lfs_batch,
            r"/lfs/(\w+)": self.lfs_upload,
            r"/(\w+/[^/]+)/resolve/(\w+)/(.+)": self.resolve,
        }.items():
            if found := re.fullmatch(pattern, urlsplit(self.path).path):
                try:
                    return answer(*found.groups())
                except KeyError:
                    return self.send({}, 404, {"X-Error-Code": "RepoNotFound"})
        return self.send({}, 404)

    do_GET = do_HEAD = do_POST = do_PUT = do_DELETE = route

    def send(self, content, status=200, headers=None):
        content = content if isinstance(content, bytes) else json.dumps(content).encode()
        self.send_response(status)
        for name, value in {"Content-Length": len(content), **(headers or {})}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(b"" if self.command == "HEAD" else content)

    def log_message(self, *_):
        pass

    def snapshot(self, repository, revision):
        commits = self.server.commits[repository]
        sha = list(commits)[-1] if revision in (None, "main") else revision
        return sha, commits[sha]

    def asked(self):
        asked = json.loads(self.body)
        return f"{asked['organization']}/{asked['name']}", asked

    def validate(self):
        errors = card_errors(json.loads(self.body)["content"])
        self.send({"errors": [{"message": error} for error in errors], "warnings": []}, 400 if errors else 200)

    def delete(self):
        repository, _ = self.asked()
        del self.server.commits[repository], self.server.private[repository]
        self.send({})

    def create(self):
        repository, asked = self.asked()
        exists = repository in self.server.commits
        self.server.private.setdefault(repository, asked.get("private") or asked.get("visibility") == "private")
        self.server.commits.setdefault(repository, {"0" * 40: {".gitattributes": b"*.safetensors filter=lfs"}})
        self.send({"url": f"{self.server.url}/{repository}"}, 409 if exists else 200)

    def settings(self, repository):
        asked = json.loads(self.body)
        self.server.private[repository] = asked.get("private") or asked.get("visibility") == "private"
        self.send({})

    def info(self, repository, revision):
        sha, files = self.snapshot(repository, revision)
        siblings = [{"rfilename": name} for name in files]
        self.send({"id": repository, "sha": sha, "private": self.server.private[repository], "siblings": siblings})

    def tree(self, repository, revision):
        files = self.snapshot(repository, revision)[1].items()
        self.send([{"type": "file", "path": n, "size": len(c), "oid": hashlib.sha1(c).hexdigest()} for n, c in files])

    def preupload(self, _):
        names = [file["path"] for file in json.loads(self.body)["files"]]
        modes = ["lfs" if name.endswith(".safetensors") else "regular" for name in names]
        self.send(
            {"files": [{"path": n, "uploadMode": m, "shouldIgnore": False} for n, m in zip(names, modes, strict=True)]}
        )

    def lfs_batch(self):
        wanted = json.loads(self.body)["objects"]
        self.send(
            {"objects": [o | {"actions": {"upload": {"href": f"{self.server.url}/lfs/{o['oid']}"}}} for o in wanted]}
        )

    def lfs_upload(self, oid):
        self.server.large_files[oid] = self.body
        self.send({})

    def commit(self, repository):
        if self.server.refuse_commits:
            return self.send({"error": "Storage quota exceeded"}, 403)
        files, sha = dict(self.snapshot(repository, None)[1]), hashlib.sha1(self.body).hexdigest()
        for line in map(json.loads, self.body.splitlines()):
            if line["key"] == "file":
                files[line["value"]["path"]] = base64.b64decode(line["value"]["content"])
            elif line["key"] == "lfsFile":
                files[line["value"]["path"]] = self.server.large_files[line["value"]["oid"]]
        if errors := card_errors(files.get("README.md", b"").decode()):
            return self.send({"error": errors[0]}, 400)
        self.server.commits[repository][sha] = files
        return self.send({"commitOid": sha, "commitUrl": f"{self.server.url}/{repository}/commit/{sha}"})

    def resolve(self, repository, revision, name):
        sha, files = self.snapshot(repository, revision)
        self.send(files[name], headers={"X-Repo-Commit": sha, "ETag": f'"{hashlib.sha1(files[name]).hexdigest()}"'})
