import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import numpy as np
import pytest

from ovpipe.errors import InputError
from ovpipe.pipeline import embed_concepts
from ovpipe.pipeline.commands.generate_concepts import generate_concepts, parse_list
from ovpipe.pipeline.datasets import as_phrase, count_shared
from ovpipe.pipeline.text import chat
from ovpipe.pipeline.text.bank import BUILT_IN, pick, read_concepts
from ovpipe.pipeline.text.embedding import Embedder

KEY = "sk-not-a-real-key"


def test_the_bank_has_twenty_categories_of_a_hundred_distinct_concepts():
    heading, *categories = BUILT_IN["default"].read_text().strip().split("\n\n")
    assert "Model-generated" in heading
    assert [len(category.splitlines()) - 1 for category in categories] == [100] * 20
    assert len(read_concepts()) == 2000
    assert len({place // 100 for place in pick(read_concepts(), 500)}) == 20


def test_a_users_lists_are_joined(tmp_path):
    (tmp_path / "a.txt").write_bytes("\ufeffRowing\r\n\r\n# sports\r\n  high   jump \r\n".encode())
    (tmp_path / "b.csv").write_text("id;Label\n1;HighJump\n2;cutting, slowly\n")
    concepts = read_concepts([tmp_path / "a.txt", tmp_path / "b.csv"])
    assert concepts == ["Rowing", "high jump", "cutting, slowly"]
    assert count_shared(concepts, ["HighJump", "LongJump"]) == 1
    assert [as_phrase(name) for name in ("CleanAndJerk", "take_photo", "BMX")] == [
        "clean and jerk",
        "take photo",
        "bmx",
    ]


def test_embeddings_are_kept_and_damaged_ones_are_made_again(world, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", "cache")
    world.save("store")
    first = embed_concepts(["scenes"])
    with monkeypatch.context() as patch:
        patch.setattr(Embedder, "_encoder", None)
        assert np.array_equal(embed_concepts(["scenes"]), first)
    (kept,) = Path("cache").rglob("*.sqlite")
    kept.write_bytes(kept.read_bytes()[:100])
    assert np.array_equal(embed_concepts(["scenes"]), first)


@pytest.mark.parametrize(
    "reply",
    [
        "Sure! Here you go:\n\n1. **Rowing**: on a lake\n2) Tai-chi (slow).\n\nHope this helps",
        "<think>\n- hmm\n</think>\n- rowing - with oars\n* tai-chi",
        'Two actions:\n```json\n[\n "rowing",\n "tai-chi"\n]\n```',
    ],
)
def test_lists_are_read_as_models_write_them(reply):
    assert parse_list(reply) == ["rowing", "tai-chi"]


@pytest.fixture
def server(monkeypatch):
    """Answers from a script of texts and HTTP errors, and then repeats its last answer."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            endpoint.requests.append((self.path, self.headers["Authorization"]))
            refusal = f"Refused {KEY}"
            if endpoint.thoughts is not None and "max_tokens" in request:
                answer, refusal = 400, "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens'."
            elif endpoint.thoughts is not None and request["max_completion_tokens"] < 3000:
                answer = f"{endpoint.thoughts}..."
            else:
                answer = endpoint.script.pop(0) if len(endpoint.script) > 1 else endpoint.script[0]
            if isinstance(answer, int):
                self.send_response(answer)
                body = {"error": refusal}
            else:
                self.send_response(200)
                reason = "length" if answer.endswith("...") else "stop"
                body = {
                    "choices": [{"message": {"content": answer.removesuffix("...")}, "finish_reason": reason}]
                }
            self.end_headers()
            self.wfile.write(json.dumps(body).encode())

        def log_message(self, *_):
            pass

    monkeypatch.setattr(chat, "WAITS_SECONDS", (0, 0))
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with HTTPServer(("127.0.0.1", 0), Handler) as endpoint:
        endpoint.requests, endpoint.url = [], f"http://127.0.0.1:{endpoint.server_port}/v1"
        endpoint.thoughts = None  # What a reasoning model shows of them.
        threading.Thread(target=endpoint.serve_forever, args=(0.01,), daemon=True).start()
        yield endpoint
        endpoint.shutdown()


def generate(server, path, *script):
    server.script = list(script)
    return generate_concepts(path, url=server.url, model="toy", categories=2, per_category=2)


def test_faults_duplicates_and_short_replies_are_overcome(server, tmp_path):
    script = (
        429,
        "1. Sport\n2. Food",
        503,
        "1. Rowing\n2. rowing\n3. ska...",
        "",
        "1. Diving",
        "- Diving\n- Frying",
    )
    bank = generate(server, tmp_path / "bank.txt", *script, "- Baking\n- Boiling")
    assert bank == {"sport": ["rowing", "diving"], "food": ["frying", "baking"]}
    assert read_concepts([tmp_path / "bank.txt"]) == ["rowing", "diving", "frying", "baking"]
    assert set(server.requests) == {("/v1/chat/completions", f"Bearer {KEY}")}
    assert KEY not in (tmp_path / "bank.txt").read_text()
    with pytest.raises(InputError, match="exists"):
        generate(server, tmp_path / "bank.txt", "- Sport")


@pytest.mark.parametrize("thoughts", ["", "<think>\n- maybe chess\n- or"])
def test_a_reasoning_model_gets_its_own_parameter_and_room_to_think(server, tmp_path, thoughts):
    server.thoughts = thoughts
    bank = generate(
        server, tmp_path / "bank.txt", "- Sport\n- Food", "- Rowing\n- Diving", "- Frying\n- Baking"
    )
    assert bank == {"sport": ["rowing", "diving"], "food": ["frying", "baking"]}
    assert len(server.requests) == 5  # Each lesson is learnt once.


def test_a_model_that_repeats_itself_gives_a_short_bank(server, tmp_path):
    assert generate(server, tmp_path / "bank.txt", "- Sport\n- Food", "- Rowing") == {"sport": ["rowing"]}


@pytest.mark.parametrize(("status", "requests"), [(401, 3), (500, 5)])
def test_a_failing_server_loses_nothing_and_shows_no_key(server, tmp_path, status, requests):
    with pytest.raises(InputError, match=f"HTTP {status}") as error:
        generate(server, tmp_path / "bank.txt", "- Sport\n- Food", "- Rowing\n- Diving", status)
    assert KEY not in str(error.value)
    assert len(server.requests) == requests
    assert read_concepts([tmp_path / "bank.txt"]) == ["rowing", "diving"]


def test_a_file_of_labels_gives_its_classes_and_not_its_lines(tmp_path):
    (path := tmp_path / "labels.jsonl").write_text('{"video": "a", "label": "wave"}\n')
    assert read_concepts([str(path)]) == ["wave"]
