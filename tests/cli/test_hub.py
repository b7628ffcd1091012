"""Downloads and `tarn models`, against a stand-in for the hub on loopback."""

import os
import re
import shutil
import signal
import socket
import struct
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from email.utils import formatdate

import pytest
import synth_gguf
from driver import TARN, error_of, score, tarn, tarn_json
from stand_in_hub import BREAKS, NAME, Hub, blob_name, tiny_folder

Q4, Q8 = "tiny-Q4_0.gguf", "big/tiny-Q8_0.gguf"
SHARDS = ["tiny-Q8_0-00001-of-00002.gguf", "tiny-Q8_0-00002-of-00002.gguf"]
SHAPE = synth_gguf.Shape("llama", 1, 32, 32, 2, 1, 16, 400)
TENSORS = list(synth_gguf.tensors(SHAPE, "q8_0"))
MIB = 2**20
PATIENT = {"TARN_RETRY_SECONDS": "60"}
REQUESTS = ["/revision/", "/tree/", "/resolve/", "/storage/"]  # a download's four, in order


class User:
    """Has a cache of their own, and knows of one hub."""

    def __init__(self, hub, home):
        self.env = hub.environment(home)
        self.home, self.repo = home, home / "hub" / "models--acme--tiny"

    def run(self, *arguments, **env):
        return tarn(*arguments, env=self.env | env)

    def json(self, *arguments, **env):
        return tarn_json(*arguments, env=self.env | env)

    def score(self, name=NAME, **env):
        return self.json("score", "-m", name, "--ids", "1,2,3", **env)

    def fetch(self, *names, **env):
        return self.json("models", "fetch", *names, **env)

    def error(self, name=NAME, **env):
        return error_of(self.run("info", "-q", "-m", name, **env))

    def states(self):
        return [(model["name"], model["state"]) for model in self.json("models")]

    def files(self):
        return sorted(path for path in self.home.rglob("*") if not path.is_dir())

    def partials(self):
        return list(self.home.rglob("*.incomplete"))


@pytest.fixture
def ggufs(synth):
    return {Q4: synth().read_bytes(), Q8: synth(mix="q8_0").read_bytes()}


@pytest.fixture
def hub(ggufs):
    with Hub() as server:
        server.publish(ggufs)
        yield server


@pytest.fixture
def elsewhere(hub):
    with Hub("127.0.0.2") as server:
        server.mirror(hub)
        yield server


@pytest.fixture
def user(hub, tmp_path):
    return User(hub, tmp_path / "home")


@pytest.fixture
def gguf(tmp_path):
    def make(keys=None, tensors=TENSORS):
        synth_gguf.write(tmp_path / "made.gguf", synth_gguf.metadata("test", SHAPE) | (keys or {}), tensors, 1)
        return (tmp_path / "made.gguf").read_bytes()

    return make


@pytest.fixture
def shards(gguf):
    parts = (TENSORS[:4], TENSORS[4:])
    return {name: gguf({"split.no": i, "split.count": 2}, parts[i]) for i, name in enumerate(SHARDS)}


def with_tq1_0(data, tensor):
    entry = synth_gguf.pack_text(tensor.name)
    at = data.index(entry) + len(entry) + 4 + 8 * len(tensor.dims)
    return data[:at] + struct.pack("<I", 34) + data[at + 4 :]


def test_a_model_lands_in_the_standard_cache_and_then_needs_no_network(hub, user, ggufs, synth):
    expected = score(synth(mix="q8_0"), [1, 2, 3])
    assert user.score(f"{NAME}:q8_0", HF_TOKEN="secret\n") == expected
    assert {request.token for request in hub.requests} == {"secret"}
    assert hub.files_asked_for() == [Q8]
    assert (user.repo / "refs" / "main").read_text() == hub.main
    assert (user.repo / "snapshots" / hub.main / Q8).resolve() == user.repo / "blobs" / blob_name(Q8, ggufs[Q8])
    hub.requests.clear()
    assert user.score(f"{NAME}:Q8_0") == expected
    assert hub.requests == []


def test_without_a_tag_it_says_which_file_it_chose(user):
    assert f"using {Q4}, as there is no Q4_K_M;" in user.run("info", "-m", NAME).stderr.decode()
    assert f"using {Q4};" in user.run("info", "-m", NAME).stderr.decode()


def test_a_repository_with_no_type_that_runs(hub, user):
    hub.publish({"tiny-TQ1_0.gguf": b"", "mmproj-F16.gguf": b""})
    assert user.error().endswith("nor a GGUF that tarn can run; it has these: tiny-TQ1_0.gguf")
    assert hub.files_asked_for() == []


@pytest.mark.parametrize(
    ("name", "file"),
    [
        (f"hf.co/{NAME}:q8_0", Q8),
        (f"{NAME}:latest", Q4),
        (f"https://huggingface.co/{NAME}/tree/main/big", Q8),
        (f"https://huggingface.co/{NAME}/resolve/main/{Q8}?download=true", Q8),
        (f"{{hub}}/{NAME}/blob/main/{Q4}", Q4),
    ],
)
def test_pasted_names(hub, user, name, file):
    """Whatever host a name has, the requests go to HF_ENDPOINT."""
    name = name.format(hub=hub.url)
    path = str(user.repo / "snapshots" / hub.main / file)
    (fetched,) = user.fetch(name)
    assert (fetched["path"], hub.files_asked_for()) == (path, [file])
    for same in (name, fetched["name"]):
        assert user.json("info", "-m", same, HF_HUB_OFFLINE="1")["path"] == path


def test_an_address_means_its_own_file_and_no_other(hub, user, ggufs, shards):
    hub.publish(tiny_folder() | shards | {Q4: ggufs[Q4], f"a/{Q4}": ggufs[Q8]})
    page = f"hf.co/{NAME}/blob/main/"
    user.fetch(page + f"a/{Q4}", page + Q4, page + SHARDS[1])
    assert hub.files_asked_for() == [f"a/{Q4}", Q4, *SHARDS]
    assert "no GGUF there is named b/model.safetensors" in user.error(page + "b/model.safetensors")
    assert "only the branch main, and this address names 'v2'" in user.error(f"hf.co/{NAME}/blob/v2/{Q4}")
    assert "not the address of a model" in user.error(f"https://huggingface.co/datasets/{NAME}")
    for name in (f"{NAME}:latest", page + "config.json"):
        assert "does not say which files" in error_of(user.run("models", "rm", name))
    assert user.json("models", "rm", page + Q4)[0]["freed_bytes"] == len(ggufs[Q4])
    assert len(user.states()) == 2


def test_a_large_download_first_says_its_size_and_whether_it_fits(hub, user):
    def first_lines(name):
        return user.run("models", "fetch", name).stderr.decode().splitlines()

    hub.faults["/resolve/"] = [(404, {})] * 3
    assert not any("memory" in line for line in first_lines(f"{NAME}:Q4_0"))
    hub.claimed_sizes = {Q4: 150 * MIB, Q8: 2**45}
    assert re.fullmatch(r"tarn: the model is 150.0 MiB, and fits in the .*B of memory available", first_lines(NAME)[1])
    warning = first_lines(f"{NAME}:Q8_0")[0]
    assert re.fullmatch(
        rf"tarn: warning: the model is 32.0 TiB, .* not fit .*; {NAME}:Q4_0 \(150.0 MiB\) would", warning
    )


def test_the_cache_and_the_token_can_be_elsewhere(hub, user, tmp_path):
    user.home.mkdir()
    (user.home / "token").write_text("saved\n")
    assert user.fetch(NAME, HF_HUB_CACHE=str(tmp_path / "other"))[0]["path"].startswith(f"{tmp_path}/other/")
    assert {request.token for request in hub.requests} == {"saved"}


def test_older_names_of_the_variables(hub, user, tmp_path):
    env = {"HUGGINGFACE_HUB_CACHE": str(tmp_path / "other"), "HUGGING_FACE_HUB_TOKEN": "old"}
    assert "HF_HUB_OFFLINE" in user.error(TRANSFORMERS_OFFLINE="1")
    assert user.fetch(NAME, **env)[0]["path"].startswith(f"{tmp_path}/other/")
    assert {request.token for request in hub.requests} == {"old"}


def test_an_expired_token_does_not_block_a_public_model(user):
    user.score(HF_TOKEN="expired")
    assert user.states() == [(f"{NAME}:Q4_0", "ready")]


def test_downloads_side_by_side_without_locks_leave_the_right_bytes(user, ggufs):
    blob = blob_name(Q8, ggufs[Q8])
    (user.home / "hub/.locks" / user.repo.name / f"{blob}.lock").mkdir(parents=True)  # which cannot be opened
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda _: user.run("models", "fetch", f"{NAME}:Q8_0"), range(4)))
    assert [result.returncode for result in results] == [0] * 4
    assert (user.repo / "blobs" / blob).read_bytes() == ggufs[Q8]


def test_shards_are_found_on_every_page_of_a_listing(hub, user, ggufs, shards):
    hub.publish({Q4: ggufs[Q4]} | shards)
    hub.page_size = 1
    user.score(f"{NAME}:Q8_0")
    assert hub.files_asked_for() == SHARDS


def test_programs_that_start_together_download_once(hub, user):
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(user.fetch, [NAME] * 4))
    assert hub.files_asked_for() == [Q4]


@pytest.mark.parametrize("resumes", [True, False])
def test_a_broken_download_goes_on(hub, user, model, resumes):
    hub.breaks_after = 5000
    assert "resumes" in user.error()
    hub.breaks_after, hub.resumes = None, resumes
    assert user.score() == score(model, [1, 2, 3])
    assert hub.requests[-1].range == "bytes=5000-"
    assert user.partials() == []


def ranges_asked_for(hub):
    return [request.range for request in hub.requests if "/storage/" in request.path]


@pytest.mark.parametrize("fault", [(429, {"Retry-After": 0}), (500, {}), *BREAKS], ids=str)
@pytest.mark.slow
def test_each_request_is_retried(hub, user, ggufs, fault):
    parts = ["/tree/", "/storage/"] if fault == "stall" else REQUESTS  # a stall takes a second to notice
    hub.faults = {part: [fault] for part in parts}
    timeout = {"HF_HUB_DOWNLOAD_TIMEOUT": "0.5"} if fault == "stall" else {}
    user.fetch(NAME, **PATIENT, **timeout)
    assert not any(hub.faults.values())
    assert (user.repo / "blobs" / blob_name(Q4, ggufs[Q4])).read_bytes() == ggufs[Q4]
    assert ranges_asked_for(hub)[-1] == (f"bytes={len(ggufs[Q4]) // 2}-" if fault in BREAKS[:3] else None)


def test_a_server_that_cannot_resume_is_retried_too(hub, user, ggufs):
    hub.resumes, hub.faults["/storage/"] = False, ["close"]
    user.fetch(NAME, **PATIENT)
    assert (user.repo / "blobs" / blob_name(Q4, ggufs[Q4])).read_bytes() == ggufs[Q4]


@pytest.mark.parametrize("kind", ["a portal's page", "part of the range", "more than the range"])
def test_an_odd_answer_to_a_resume_loses_nothing(hub, user, ggufs, kind):
    data, half = ggufs[Q4], len(ggufs[Q4]) // 2
    answers = {
        "a portal's page": (200, {}, b"<html>Sign in</html>"),
        "part of the range": (206, {"Content-Range": f"bytes {half}-{half + 9}/{len(data)}"}, data[half : half + 10]),
        "more than the range": (206, {"Content-Range": f"bytes 7-{len(data) - 1}/{len(data)}"}, data[7:]),
    }
    hub.faults["/storage/"] = ["close", answers[kind]]
    user.fetch(NAME, **PATIENT)
    assert (user.repo / "blobs" / blob_name(Q4, data)).read_bytes() == data


def test_progress_starts_the_retries_anew(hub, user):
    hub.faults["/storage/"] = ["close"] * 5  # whose waits add up to far more than the limit
    user.fetch(NAME, TARN_RETRY_SECONDS="0.05")
    assert len(set(ranges_asked_for(hub))) == 6


@pytest.mark.parametrize("kind", ["refuses", "starts again"])
def test_it_gives_up_and_the_next_run_resumes(hub, user, ggufs, kind):
    half = len(ggufs[Q4]) // 2
    hub.resumes = kind == "refuses"
    hub.faults["/storage/"] = ["close"] + [(502, {}) if hub.resumes else "close"] * 100
    assert re.search(r"\(tried [23] times\); .* which resumes", user.error(TARN_RETRY_SECONDS="0.5"))
    assert [path.read_bytes() for path in user.partials()] == [ggufs[Q4][:half]]
    hub.resumes, hub.faults = True, {}
    user.fetch(NAME)
    assert ranges_asked_for(hub)[-1] == f"bytes={half}-"


def test_it_does_not_ask_again_before_retry_after(hub, user):
    hub.faults["/tree/"] = [(429, {"Retry-After": 1})]
    start = time.monotonic()
    user.fetch(NAME, **PATIENT)
    assert time.monotonic() - start >= 1


@pytest.mark.parametrize(
    ("status", "headers", "wait"),
    [
        (429, {"Retry-After": 50}, "50"),
        (429, {"RateLimit": '"api";r=0;t=50'}, "50"),
        (503, {"Retry-After": "soon"}, "0.25"),
        (503, {"RateLimit": '"api";r=9;t=50'}, "0.25"),
        (503, {"Retry-After": "Sun, 06 Nov 1994 08:49:55 GMT", "Date": "Sun, 06 Nov 1994 08:49:05 GMT"}, "50"),
        (503, {"Retry-After": "Sun, 06 Nov 1994 08:49:55 GMT"}, "0.25"),
    ],
)
def test_a_wait_is_announced_and_ctrl_c_ends_it(hub, user, status, headers, wait):
    hub.canned = (status, headers)
    env = os.environ | user.env | {"TARN_RETRY_SECONDS": ""}
    with subprocess.Popen([TARN, "models", "fetch", NAME], env=env, stderr=subprocess.PIPE, text=True) as process:
        line = process.stderr.readline()
        process.send_signal(signal.SIGINT)
        assert process.wait(30) == 130
    assert line.endswith(f"; trying again in {wait} s\n")


@pytest.mark.parametrize("as_date", [False, True])
def test_a_wait_beyond_the_limit_ends_at_once(hub, user, as_date):
    hub.canned = (429, {"Retry-After": formatdate(time.time() + 3600, usegmt=True) if as_date else 3600})
    assert "try again in 60 minutes" in user.error(TARN_RETRY_SECONDS="")
    assert len(hub.requests) == 1


def test_what_cannot_pass_is_not_retried(hub, user):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        offline = {"HF_ENDPOINT": f"http://127.0.0.1:{closed.getsockname()[1]}"}
        assert "cannot fetch" in error_of(user.run("info", "-m", NAME, **PATIENT, **offline))  # and no other line
    assert "no such model" in error_of(user.run("info", "-m", "acme/absent", **PATIENT))
    assert "TARN_RETRY_SECONDS is '2m'" in user.error(TARN_RETRY_SECONDS="2m")


def test_a_network_that_goes_down_on_the_way_is_waited_for(hub, user):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        hub.faults["/resolve/"] = [(302, {"Location": f"http://127.0.0.1:{closed.getsockname()[1]}/"})]
        user.fetch(NAME, **PATIENT)
    assert hub.files_asked_for() == [Q4, Q4]


@pytest.mark.parametrize("file", ["tokenizer.json", "model-2.safetensors"])
@pytest.mark.parametrize(("ending", "cause"), [(b"?", "hash"), (b"", "bytes in place of"), (b"??", "longer")])
def test_wrong_bytes_never_land(hub, user, file, ending, cause):
    files = tiny_folder()
    hub.publish(files)
    blob = blob_name(file, files[file])
    hub.blobs[blob] = files[file][:-1] + ending
    assert re.search(f"{file} .*{cause}.* removed", user.error())
    assert not any(blob in path.name for path in user.repo.rglob("*"))
    hub.blobs[blob] = files[file]
    user.score()


def test_the_hash_covers_the_part_that_was_resumed(hub, user, ggufs):
    hub.breaks_after = len(ggufs[Q4]) - 100
    user.error()
    (partial,) = user.partials()
    partial.write_bytes(partial.read_bytes()[:-4] + b"oops")
    assert "hash" in user.error()
    assert user.files() == []


@pytest.mark.parametrize("resumes", [True, False])
@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"general.architecture": "mamba"}, "'mamba' is not supported"),
        ({"llama.attention.causal": False}, "attention.causal"),
        ({"tokenizer.ggml.model": "bert"}, "'bert' is not supported"),
        ({}, f"{NAME}: {Q4}: the type TQ1_0"),
    ],
)
def test_an_unsupported_gguf_is_refused_by_its_header(hub, user, gguf, keys, cause, resumes):
    data = gguf(keys | {"general.description": "a long header " * 60000})
    hub.publish({Q4: (data if keys else with_tq1_0(data, TENSORS[-1])) + bytes(4 * MIB)})
    hub.resumes, hub.breaks_after = resumes, 5000
    assert "resumes" in user.error()
    hub.breaks_after = 2 * MIB  # so that the bulk never comes
    assert cause in user.error()
    assert user.files() == []
    assert not user.repo.exists()


def test_a_long_header_is_fetched_once(hub, user, gguf):
    hub.publish({Q4: gguf({"general.description": "a long header " * 60000}) + bytes(MIB)})
    user.score()
    assert hub.files_asked_for() == [Q4]


def test_a_refused_shard_takes_its_fellows_and_no_other_model(hub, user, ggufs, shards):
    hub.publish({Q4: ggufs[Q4]} | shards | {SHARDS[1]: with_tq1_0(shards[SHARDS[1]], TENSORS[-1])})
    user.fetch(NAME)
    before = sorted(user.repo.rglob("*"))
    assert "TQ1_0" in user.error(f"{NAME}:Q8_0")
    assert sorted(user.repo.rglob("*")) == before


def test_a_model_that_cannot_run_still_lends_its_vocabulary(hub, user, gguf):
    hub.publish({Q4: gguf({"general.architecture": "mamba"})})
    assert user.json("tokenize", "-m", NAME, "-p", "a")["ids"]


def test_an_unsupported_folder_is_refused_by_its_config(hub, user):
    hub.publish(tiny_folder() | {"config.json": b'{"model_type": "mamba"}'})
    assert "'mamba' is not supported" in user.error()
    assert hub.files_asked_for() == ["config.json"]
    assert user.files() == []


@pytest.mark.parametrize("kind", ["gguf", "folder"])
def test_shards_that_do_not_fit_together_are_refused(hub, user, shards, tmp_path, kind):
    files = shards if kind == "gguf" else tiny_folder()
    hub.publish(files)
    large = [name for name in files if name.endswith((".gguf", ".safetensors"))]
    hub.claimed_sizes = dict.fromkeys(large, shutil.disk_usage(tmp_path).free * 3 // 4)
    assert re.search(r"needs [\d.]+ \w+, but the disk of .* has [\d.]+ \w+ free", user.error())
    assert not set(large) & set(hub.files_asked_for())
    assert user.files() == []


def test_what_is_there_needs_no_more_space(hub, user):
    hub.breaks_after = 5000
    user.error()
    (partial,) = user.partials()
    with partial.open("r+b") as file:
        file.truncate(2**40)  # a hole, which takes no space
    hub.claimed_sizes = {Q4: 51 * 2**40}
    assert re.search(r"needs (50[.0]* TiB|51200[.0]* GiB)", user.error())
    partial.unlink()


def test_a_disk_that_fills_on_the_way(hub, user):
    hub.breaks_after = 5000
    user.error()
    (partial,) = user.partials()
    partial.unlink()
    partial.symlink_to("/dev/full")
    assert "is full" in user.error()


@pytest.mark.parametrize("files", [None, tiny_folder()])
def test_a_gated_model(hub, user, files):
    hub.gated = True
    if files:
        hub.publish(files)
    assert f"gated; accept its terms at {hub.url}/{NAME}, and set HF_TOKEN" in user.error()
    assert "gated, and your token has no access" in user.error(HF_TOKEN="stranger")
    assert re.search("token as invalid|renew it", user.error(HF_TOKEN="expired"))
    assert user.files() == []
    user.score(HF_TOKEN="admitted")


def test_wrong_names(hub, user):
    assert "no such model on the hub; check the name, or set HF_TOKEN" in user.error("acme/absent")
    assert "no such model on the hub; check the name, and" in user.error("acme/absent", HF_TOKEN="secret")
    assert Q4 in user.error(f"{NAME}:Q2_K")
    assert user.files() == []


def test_offline(hub, user):
    assert "HF_HUB_OFFLINE" in user.error(HF_HUB_OFFLINE="1")
    assert "HF_HUB_OFFLINE" in error_of(user.run("models", "fetch", NAME, HF_HUB_OFFLINE="1"))
    assert hub.requests == []
    fetched = user.fetch(NAME)
    hub.requests.clear()
    assert user.fetch(NAME, HF_HUB_OFFLINE="TRUE") == fetched
    assert hub.requests == []


@pytest.mark.parametrize(
    ("answer", "message"),
    [
        ((429, {"RateLimit": '"api";r=0;t=55'}), "rate limit is reached; try again in 55 s"),
        ((429, {"Retry-After": 7}), "in 7 s"),
        ((503, {"X-Error-Message": "down\x1b[2J"}), "HTTP 503: down\\x1"),
        ((200, {}, b"<html>Sign in to this network"), "not JSON"),
        ((200, {}, b'{"sha": "../../x"}'), "where a hash belongs"),
    ],
)
def test_other_answers(hub, user, answer, message):
    hub.canned = answer
    assert message in user.error()


def test_a_listing_cannot_name_a_place_outside_the_snapshot(hub, user, ggufs, tmp_path):
    hub.publish({f"../../../../{Q4}": ggufs[Q4], f"{tmp_path}/{Q4}": ggufs[Q4]})
    assert "neither safetensors nor a GGUF" in user.error()


@pytest.mark.parametrize("part", ["storage_at", "pages_at"])
def test_the_token_goes_to_no_other_host(hub, elsewhere, user, part):
    setattr(hub, part, elsewhere.url)
    hub.page_size = 1
    user.score(HF_TOKEN="secret")
    assert {request.token for request in hub.requests} == {"secret"}
    assert {request.token for request in elsewhere.requests} == {None}


def test_a_renamed_repository_keeps_the_token(hub, user):
    hub.former_name, hub.gated = "acme/old", True
    user.score("acme/old", HF_TOKEN="admitted")


@pytest.mark.parametrize("variable", ["http_proxy", "all_proxy", "ALL_PROXY"])
def test_proxies(hub, elsewhere, user, variable):
    elsewhere.storage_at = hub.url
    user.fetch(f"{NAME}:Q4_0", **{variable: elsewhere.url})
    assert hub.requests == []
    assert all(request.path.startswith(hub.url) for request in elsewhere.requests)
    elsewhere.requests.clear()
    user.fetch(f"{NAME}:Q8_0", **{variable: elsewhere.url}, no_proxy="127.0.0.1")
    assert elsewhere.requests == []


@pytest.mark.parametrize("variable", ["https_proxy", "HTTPS_PROXY"])
def test_a_proxy_for_https_is_asked_for_a_tunnel_and_sees_no_token(hub, elsewhere, user, variable):
    elsewhere.canned = (403, {})
    address = hub.url.removeprefix("http://")
    assert "cannot fetch" in user.error(
        HF_ENDPOINT=f"https://{address}", HF_TOKEN="secret", **{variable: elsewhere.url}
    )
    assert elsewhere.requests == [("CONNECT", address, None, None)]


def test_a_folder_comes_with_its_templates_and_then_needs_no_network(hub, user):
    files = tiny_folder() | {"chat_template.json": b"{ }"}
    hub.publish(files | {"README.md": b"Hello", "tokenizer.model": b"not needed"})
    assert user.json("tokenize", "-m", NAME, "-p", "ab")["ids"] == [2]
    assert set(hub.files_asked_for()) == {name for name in files if "safetensors" not in name}
    user.score()
    assert sorted(hub.files_asked_for()) == sorted(files)
    hub.requests.clear()
    user.score()
    user.json("tokenize", "-m", NAME, "-p", "ab")
    assert hub.requests == []


@pytest.mark.parametrize("command", [("info",), ("tokenize", "-p", "a")])
def test_a_folder_that_lacks_a_small_file_is_completed_from_its_own_commit(hub, user, command):
    lost = user.repo / "snapshots" / hub.publish(tiny_folder()) / "tokenizer_config.json"
    user.fetch(NAME)
    lost.resolve().unlink()
    lost.unlink()
    assert user.states() == [(NAME, "unchecked")]
    hub.publish(tiny_folder() | {"tokenizer.json": b"newer"})
    hub.requests.clear()
    user.json(*command, "-m", NAME, HF_HUB_OFFLINE="1")
    assert hub.requests == []

    hub.canned = (503, {})
    result = user.run(*command, "-m", NAME, **PATIENT)
    assert (result.returncode, b"may lack some small files" in result.stderr, len(hub.requests)) == (0, True, 1)

    hub.canned = None
    user.json(*command, "-m", NAME)
    assert hub.files_asked_for() == [lost.name]
    assert user.states() == [(NAME, "ready")]


def test_fetch_gets_a_newer_revision_and_keeps_the_rest(hub, user, ggufs, gguf):
    user.fetch(f"{NAME}:Q4_0", f"{NAME}:Q8_0")
    old = user.score()
    hub.publish(ggufs | {Q4: gguf()})
    assert user.score() == old
    hub.breaks_after = 5000
    error_of(user.run("models", "pull", "-q", NAME))
    assert user.score(HF_HUB_OFFLINE="1") == old

    hub.breaks_after = None
    assert user.run("models", "pull", NAME).stdout.decode() == f"{user.repo}/snapshots/{hub.main}/{Q4}\n"
    assert user.score(HF_HUB_OFFLINE="1") != old
    assert user.states() == [(f"{NAME}:Q4_0", "ready"), (f"{NAME}:Q4_0", "other-revision"), (f"{NAME}:Q8_0", "ready")]
    assert user.json("models", "rm", f"{NAME}:Q4_0")[0]["freed_bytes"] == len(ggufs[Q4]) + len(gguf())
    user.score(f"{NAME}:Q8_0", HF_HUB_OFFLINE="1")


def test_list(hub, user, ggufs, shards):
    assert user.json("models", "list") == []
    folder = tiny_folder()
    snapshot = user.repo / "snapshots" / hub.publish(folder | shards | {Q4: ggufs[Q4]})
    user.fetch(NAME, f"{NAME}:Q8_0")
    hub.breaks_after = 5000
    user.error(f"{NAME}:Q4_0")
    expected = [
        (NAME, sum(map(len, folder.values())), "ready", str(snapshot)),
        (f"{NAME}:Q4_0", 5000, "unfinished", str(user.partials()[0])),
        (f"{NAME}:Q8_0", sum(map(len, shards.values())), "ready", str(snapshot / SHARDS[0])),
    ]
    assert [(m["name"], m["bytes"], m["state"], m["path"]) for m in user.json("models")] == expected
    lines = [line.split() for line in user.run("models").stdout.decode().splitlines()]
    assert [(words[0], *words[-2:]) for words in lines] == [(name, state, path) for name, _, state, path in expected]


def test_list_among_the_files_of_other_tools(user, ggufs):
    commit = "c0" * 20
    files = {
        "CACHEDIR.TAG": b"",
        "models--a--file": b"",
        f"datasets--a--b/snapshots/{commit}/{Q4}": ggufs[Q4],
        f"models--gpt2/snapshots/{commit}/config.json": b'{"model_type": "gpt2"}',
        f"models--a--bert/snapshots/{commit}/config.json": b'{"model_type": "bert"}',
        f"models--a--broken/snapshots/{commit}/config.json": b"{",
        f"models--a--broken/snapshots/{commit}/{Q4}": b"GGUF",
        "models--a--broken/refs/main": b"../..",
        f"models--a--copied/snapshots/{commit}/\x1b[2J-Q4_0.gguf": ggufs[Q4],
        "models--a--copied/refs/main": commit.encode(),
    }
    for name, data in files.items():
        (user.home / "hub" / name).parent.mkdir(parents=True, exist_ok=True)
        (user.home / "hub" / name).write_bytes(data)
    (user.home / f"hub/models--a--broken/snapshots/{commit}/gone-Q8_0.gguf").symlink_to("../../blobs/gone")
    assert user.states() == [("a/copied:Q4_0", "ready")]
    assert b"\x1b" not in user.run("models").stdout


def test_remove_takes_one_gguf_and_the_blobs_that_nothing_else_uses(hub, user, ggufs, shards):
    hub.publish(shards | {Q4: ggufs[Q4], "twin-Q5_0.gguf": ggufs[Q4]})
    user.fetch(f"{NAME}:Q4_0", f"{NAME}:Q5_0", f"{NAME}:Q8_0")
    assert Q4 in error_of(user.run("models", "remove", f"{NAME}:Q2_K"))
    removed = user.json("models", "remove", f"{NAME}:q8_0", f"{NAME}:Q5_0")
    assert [entry["freed_bytes"] for entry in removed] == [sum(map(len, shards.values())), 0]
    assert user.states() == [(f"{NAME}:Q4_0", "ready")]
    assert b"freed" in user.run("models", "rm", f"{NAME}:Q4_0").stdout
    assert user.files() == []
    assert "no such model in the cache" in error_of(user.run("models", "rm", NAME))


@pytest.mark.parametrize("name", [NAME, f"{NAME}:Q4_0"])
def test_remove_takes_an_unfinished_download(hub, user, name):
    hub.breaks_after = 5000
    user.error()
    assert user.json("models", "rm", name) == [{"name": name, "freed_bytes": 5000}]
    assert user.files() == []


@pytest.mark.parametrize("name", [NAME, f"{NAME}:Q4_0"])
@pytest.mark.parametrize("part", [".", "blobs", "snapshots", "refs", "blobs/*", "snapshots/*", "snapshots/*/*"])
def test_remove_follows_no_link_out_of_the_cache(user, tmp_path, name, part):
    user.fetch(NAME)
    moved = user.repo if part == "." else next(user.repo.glob(part))
    outside = tmp_path / "outside"
    outside.mkdir()
    moved.symlink_to(moved.rename(outside / "part"))
    before = sorted(outside.rglob("*"))
    result = user.run("models", "rm", name)
    assert result.returncode == 0 or "out of the cache" in error_of(result)
    assert sorted(outside.rglob("*")) == before


@pytest.mark.parametrize(
    ("arguments", "hint"),
    [("get a/b", "fetch"), ("fetch", "needs a name"), ("rm ../..", "owner/repo"), ("list a/b", "no name")],
)
def test_wrong_usage(user, arguments, hint):
    assert hint in error_of(user.run("models", *arguments.split()), status=2)
