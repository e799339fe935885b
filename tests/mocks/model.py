"""A scripted stand-in for the model APIs of all four agent CLIs, on loopback.

Usage: model.py SCRIPT.json LOG.jsonl
It prints its port, and serves until its standard input closes.

A session is known by the outbox that its prompt names. Its first reply is always a
command that prints its role and task. SCRIPT maps those, as in "planner", "worker api"
or "verifier api", to a list of sessions, each a list of steps. A role alone serves all
of its tasks, and the last session in a list repeats.

A subagent is known by "@@ subagent @@" in its definition. SCRIPT calls it "subagent".

Each request takes one step. After the last comes "done", but a last fault repeats.

    {"sh": COMMAND}    {"tool": NAME, "input": {...}}    {"say": TEXT}
    {"status": 429, "error": {...}}    {"drop": true}

Any step may have "headers".
"""

import json
import re
import sys
import threading
from collections import Counter
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from dialects import Json, dialect_of

INTRODUCE = (
    "T=$ORCHESTRATE_TASK; test $ORCHESTRATE_ROLE = verifier && T=$ORCHESTRATE_TARGET; "
    'echo "@@ $ORCHESTRATE_OUTBOX is $ORCHESTRATE_ROLE $T @@"'
)


class Director:
    """Chooses the step for each request, and logs both."""

    def __init__(self, script: Path, log: Path) -> None:
        self.script = script
        self.log = log
        self.lock = threading.Lock()
        self.begun: Counter[str] = Counter()
        self.asked: Counter[str] = Counter()
        self.steps: dict[str, list[Json]] = {}

    def step(self, body: str) -> Json:
        # Jobs are numbered, and a continued conversation also names the earlier ones.
        job = max(re.findall(r"/desks/([\w.-]+)/outbox", body), default="")
        intro = re.search(rf"/{re.escape(job)}/outbox is ([\w /-]+) @@", body)
        who = intro[1].strip() if intro else ""
        if "@@ subagent @@" in body:
            job, who = "subagent", "subagent"
        with self.lock:
            step = self.next(job, who) if who else self.introduce(job)
            with self.log.open("a") as log:
                print(json.dumps({"job": job, "who": who, "body": body}), file=log)
        return step

    def introduce(self, job: str) -> Json:
        self.asked[job] += 1
        return {"sh": INTRODUCE} if self.asked[job] < 3 else {"say": "no command runs"}

    def next(self, job: str, who: str) -> Json:
        if job not in self.steps:
            script = json.loads(self.script.read_text())
            sessions = script.get(who) or script[who.split()[0]]
            self.steps[job] = sessions[min(self.begun[who], len(sessions) - 1)]
            self.begun[who] += 1
        match self.steps[job]:
            case []:
                return {"say": "done"}
            case [last] if "status" in last or "drop" in last:
                return last
            case steps:
                return steps.pop(0)


class Handler(BaseHTTPRequestHandler):
    director: Director

    def log_message(self, format: str, *args: object) -> None:
        pass

    def do_GET(self) -> None:
        self.reply({}, "text/plain", "a page on the web")

    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers["content-length"])).decode()
        request = json.loads(body)
        dialect = dialect_of(self.path)
        if dialect is None:
            self.send_error(404)
            return
        # A request without tools is for a title or a summary, and is not a turn.
        turn = request.get("tools") or "input" in request
        if '"type":"web_search_2' in body:
            step: Json = {"say": "a result from the web"}
        else:
            step = self.director.step(body) if turn else {"say": "aside"}
        if "status" in step:
            error = {"message": "mock", **step.get("error", {})}
            self.reply(step, "application/json", json.dumps({"error": error}))
        else:
            events = dialect({"say": "cut"} if "drop" in step else step, request)
            self.reply(step, "text/event-stream", "".join(map(frame, events)))

    def reply(self, step: Json, kind: str, text: str) -> None:
        data = text.encode()
        self.send_response(step.get("status", 200))
        headers = {"content-type": kind, "content-length": len(data)}
        for name, value in {**headers, **step.get("headers", {})}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(data[: len(data) // 4] if "drop" in step else data)


def frame(event: Json) -> str:
    name = f"event: {event['type']}\n" if "type" in event else ""
    return f"{name}data: {json.dumps(event)}\n\n"


def main() -> None:
    Handler.director = Director(Path(sys.argv[1]), Path(sys.argv[2]))
    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    print(server.server_port, flush=True)
    sys.stdin.read()


if __name__ == "__main__":
    main()
