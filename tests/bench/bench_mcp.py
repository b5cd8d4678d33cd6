"""MCP tools through the SDK's own client, against a tool that does nothing; and the commit guard."""

import asyncio
import compileall
import os
import random
import statistics
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import accumulate, count
from pathlib import Path

import httpx

from gateway.coordination import agents, guard, projects, reservations
from gateway.coordination.callers import Caller
from gateway.post import accounts, compose, deliver, send
from gateway.store import index, indexer
from tests.bench.harness import Row, fresh_site, median_ms, memory_mb
from tests.support import programs
from tests.support.mcp_client import over_http, over_stdio, result_of

MESSAGES = int(os.environ.get("BENCH_MESSAGES", 100_000))
RESERVATIONS = int(os.environ.get("BENCH_RESERVATIONS", 1000))
AGENTS = [f"Agent{number}" for number in range(20)]
ROUNDS = 100
# As in prose, the nth word is about n times as rare as the first.
WORDS = [f"w{number}x" for number in range(20_000)]
WEIGHTS = list(accumulate(1 / rank for rank in range(1, len(WORDS) + 1)))


def run():
    with fresh_site() as site:
        prepare(site)
        yield from measure(site)
    yield _archive()


def folder_of(site):
    return site.home.resolve().with_name("backend")


def prepare(site):
    chance = random.Random(7)
    with site.db() as db:
        with db.transaction():
            team = [accounts.add(db, f"backend:{name}", "named") for name in AGENTS]
        for start in range(0, MESSAGES, 5000):
            with db.transaction():
                for number in range(start, min(start + 5000, MESSAGES)):
                    sender, to = chance.sample(team, 2)
                    words = chance.choices(WORDS, cum_weights=WEIGHTS, k=65)
                    out = compose.Outgoing(
                        [to.address],
                        subject=" ".join(words[:5]),
                        text=" ".join(words[5:]),
                        thread_id=f"bd-{number // 10}",
                    )
                    send.send(db, compose.submission(db.home, sender, out, deliver.MCP))
        # The project comes last, so that the archive has only the benchmark's own mail to write.
        with db.transaction():
            project = projects.ensure(db, str(folder_of(site)), confirmed=True)
            for name in AGENTS:
                agents.register(db, Caller(), project, "bench", "none", name)
            shapes = ("src/m{}/**", "src/m{}/*.py", "src/lib/f{}.py", "tests/**/test_m{}_*.py", "**/gen{}/*.ts")
            for number in range(RESERVATIONS):
                reservations.reserve(db, project, chance.choice(team), [shapes[number % 5].format(number)], 86400)
        with index.writing(db) as built:
            while indexer.step(db, built):
                pass
    site.ok("archive")


def measure(site):
    yield from asyncio.run(_tools("stdio", over_stdio(site), site))
    key = Path(site.ok("project", "credential", folder_of(site))["credential_file"]).read_text().strip()
    yield from _first_request(site.start(), key)
    yield from asyncio.run(_tools("HTTP", over_http(site, key), site))
    site.stop()
    yield _guard(site)


def _first_request(site, key):
    """It loads the SDK, while other requests must go on."""
    pauses, before = [], memory_mb(site.process.pid)
    with httpx.Client(base_url=site.url, trust_env=False, timeout=60) as http, ThreadPoolExecutor() as pool:
        http.get("/healthz")
        start = time.perf_counter()
        first = pool.submit(http.get, "/mcp", headers={"Authorization": f"Bearer {key}"})
        while not first.done():
            pauses.append(median_ms(lambda: http.get("/healthz"), 1))
            time.sleep(0.005)
    yield Row("The first request to /mcp", "ms", (time.perf_counter() - start) * 1000)
    yield Row("The slowest /healthz meanwhile", "ms", max(pauses))
    yield Row("The memory that it adds", "MB", memory_mb(site.process.pid) - before)


def _archive(count=5000):
    with fresh_site() as site, site.db() as db:
        with db.transaction():
            project = projects.ensure(db, str(folder_of(site)), confirmed=True)
            agent = accounts.get(db, agents.register(db, Caller(), project, "bench", "none").account)
            for number in range(count):
                out = compose.Outgoing([agent.address], subject=str(number), text="word " * 80)
                send.send(db, compose.submission(db.home, agent, out, deliver.MCP))
        return Row("The archive catches up", "messages/s", count * 1000 / median_ms(lambda: site.ok("archive"), 1))


async def _tools(transport, connection, site):
    chance, numbers = random.Random(), count(time.time_ns())
    project = {"project_key": str(folder_of(site))}

    def me():
        return project | {"agent_name": chance.choice(AGENTS)}

    def mail():
        sender, to = chance.sample(AGENTS, 2)
        return project | {
            "sender_name": sender,
            "to": [to],
            "subject": "Hi",
            "body_md": "word " * 80,
            "thread_id": "bd-1",
        }

    def reserve(shape):
        return lambda: me() | {"paths": [shape.format(next(numbers))], "ttl_seconds": 1}

    def search(shape, low, high):
        return lambda: project | {"query": shape.format(*chance.sample(WORDS[low:high], 3))}

    calls = {
        "nothing": ("health_check", dict, ""),
        "send": ("send_message", mail, "2x"),
        "fetch inbox, 20 messages": ("fetch_inbox", me, "2x"),
        "reserve a file, no conflict": ("file_reservation_paths", reserve("src/lib/new{}.py"), "2x"),
        "reserve a glob, one conflict": ("file_reservation_paths", reserve("src/m5/**/a{}*.py"), "2x"),
        "reserve **/*.ext, 200 conflicts": ("file_reservation_paths", reserve("**/*.x{}"), "2x"),
        "search, a common word": ("search_messages", search("{}", 0, 10), "5x"),
        "search, a rare word": ("search_messages", search("{}", 10_000, None), "5x"),
        "search, (a OR b) NOT c": ("search_messages", search("({} OR {}) NOT {}", 0, 1000), "5x"),
        "search, a phrase": ("search_messages", search('"{} {}"', 0, 100), "5x"),
    }
    times = {work: [] for work in calls}
    async with connection as client:
        await client.list_tools()
        # In turns, so that a noisy moment costs every tool alike.
        for _ in range(ROUNDS):
            for work, (tool, arguments, _) in calls.items():
                given, start = arguments(), time.perf_counter()
                done = await client.call_tool(tool, given)
                times[work].append(time.perf_counter() - start)
                result_of(done)
    medians = {work: statistics.median(taken) * 1000 for work, taken in times.items()}
    nothing = medians.pop("nothing")
    return [
        Row(f"{transport}: {work}", f"ms, {ms / nothing:.1f}x the empty tool's {nothing:.2f}", ms, goal=calls[work][2])
        for work, ms in medians.items()
    ]


def _guard(site, files=1000, rounds=5):
    folder = folder_of(site)
    folder.mkdir(exist_ok=True)
    compileall.compile_dir(Path(guard.__file__).parents[1], quiet=1)  # As installing does.
    git = [programs.require("git"), "-C", folder, "-c", "user.name=Bench", "-c", "user.email=bench@example.org"]
    subprocess.run([*git, "init", "-q"], check=True)
    with site.db() as db:
        guard.install(db.home, projects.get(db, str(folder)), str(folder))
    paths = [
        folder / ("src", "tests", "docs")[number % 3] / f"p{number % 50}" / f"f{number}.py" for number in range(files)
    ]

    def commit(*flags):
        for path in paths:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(str(time.time_ns()))
        subprocess.run([*git, "add", "."], check=True)
        start = time.perf_counter()
        subprocess.run([*git, "-c", "gc.auto=0", "commit", "-qm", "Change", *flags], check=True)
        return (time.perf_counter() - start) * 1000

    added = statistics.median(commit() - commit("--no-verify") for _ in range(rounds))
    return Row(f"The guard adds to a commit of {files:,} files", "ms", added, goal="under 100 ms")
