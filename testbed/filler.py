"""Grow the store of $HERMES_HOME with invented conversations. Run by Hermes' interpreter."""

from __future__ import annotations

import argparse
import json
import random
import sys
import time
from collections.abc import Iterator
from datetime import datetime, timezone
from itertools import islice
from typing import Any

import hermes_state

DAY = 86_400
# How many conversations go on at once, so that their messages interleave.
OPEN_AT_ONCE = 3
SOURCES = ("telegram", "cli", "slack", "telegram", "discord", "cron", "slack", "subagent")
CHAT_SOURCES = ("telegram", "slack", "discord")
MODELS = ("example/large", "example/small", "example/code")
TOOLS = ("terminal", "read_file", "search_files", "web_extract")
NOUNS = (
    "backup", "invoice", "certificate", "dashboard", "migration", "queue", "release", "sensor",
    "itinerary", "recipe", "budget", "firewall", "schedule", "greenhouse", "manuscript", "cluster",
    "ledger", "playlist", "thermostat", "inventory", "pipeline", "contract", "router", "archive",
)  # fmt: skip
VERBS = ("check", "rename", "summarise", "compare", "restore", "translate", "plan", "measure", "review")
QUALITIES = ("nightly", "oldest", "shared", "broken", "quarterly", "staging", "missing", "second")
SENTENCES = (
    "Please {verb} the {quality} {noun} before the {other} changes.",
    "The {quality} {noun} has {number} entries, and the {other} agrees.",
    "Could we {verb} the {noun} first and leave the {other} for later?",
    "I would {verb} the {quality} {noun}: it took {number} seconds last time.",
    "Nothing in the {other} explains why the {noun} stopped at step {number}.",
)
FOREIGN = (
    "请检查昨天的数据库备份是否完整。",
    "来週の会議の資料をまとめてください。",
    "서버 상태를 다시 확인해 주세요.",
    "Größe geprüft, café réservé ✅",
    "Shipped 🚀🎉 and green again 💚",
)


class Clock:
    """Stands in for the time module inside Hermes, which stamps rows itself."""

    def __init__(self, start: float, step: float) -> None:
        self.now = start
        self.step = step

    def time(self) -> float:
        return self.now

    def tick(self) -> None:
        self.now += self.step

    def __getattr__(self, name: str) -> Any:
        return getattr(time, name)


def past_weeks(latest: float | None, events: int) -> Clock:
    """Spread the events over most of the time left until last midnight, so a later fill has room."""
    midnight = time.time() // DAY * DAY
    start = latest or midnight - 42 * DAY
    return Clock(start, max((midnight - start) * 0.95 / max(events, 1), 1e-5))


def prose(rng: random.Random, sentences: int) -> str:
    parts = [
        rng.choice(SENTENCES).format(
            verb=rng.choice(VERBS),
            quality=rng.choice(QUALITIES),
            noun=rng.choice(NOUNS),
            other=rng.choice(NOUNS),
            number=rng.randrange(2, 9000),
        )
        for _ in range(sentences)
    ]
    if rng.random() < 0.12:
        parts.append(rng.choice(FOREIGN))
    return " ".join(parts)


def tool_output(rng: random.Random) -> str:
    # The long ones span several overflow pages.
    lines = rng.randrange(200, 600) if rng.random() < 0.05 else rng.randrange(2, 50)
    return "\n".join(
        f"{rng.getrandbits(32):08x} {rng.choice(NOUNS)}/{rng.choice(QUALITIES)}.log "
        f"{rng.randrange(10**6)} bytes {rng.choice(('ok', 'ok', 'changed', 'skipped'))}"
        for _ in range(lines)
    )


def conversation(rng: random.Random) -> Iterator[dict[str, Any]]:
    """Yield arguments for append_message, turn after turn."""
    while True:
        question: Any = prose(rng, rng.randint(1, 4))
        if rng.random() < 0.03:
            image = {"url": f"data:image/png;base64,{rng.randbytes(300).hex()}"}
            question = [{"type": "text", "text": question}, {"type": "image_url", "image_url": image}]
        yield {"role": "user", "content": question}
        for _ in range(rng.choice((0, 1, 1, 2))):
            tool, call_id = rng.choice(TOOLS), f"call_{rng.getrandbits(64):016x}"
            function = {"name": tool, "arguments": json.dumps({"path": f"notes/{rng.choice(NOUNS)}.md"})}
            call = {"id": call_id, "type": "function", "function": function}
            yield {"role": "assistant", "tool_calls": [call], "finish_reason": "tool_calls"}
            yield {"role": "tool", "content": tool_output(rng), "tool_name": tool, "tool_call_id": call_id}
        answer = prose(rng, rng.randint(150, 300) if rng.random() < 0.01 else rng.randint(2, 16))
        yield {
            "role": "assistant",
            "content": answer,
            "token_count": len(answer) // 4,
            "finish_reason": "stop",
            "reasoning": prose(rng, 3) if rng.random() < 0.3 else None,
        }


class Filler:
    """Adds sessions and messages to one open store."""

    def __init__(self, db: Any, rng: random.Random, clock: Clock, session_ids: list[str]) -> None:
        self.db = db
        self.rng = rng
        self.clock = clock
        self.session_ids = session_ids

    def start_session(self) -> str:
        rng, number = self.rng, len(self.session_ids)
        self.clock.tick()
        started = datetime.fromtimestamp(self.clock.now, timezone.utc).replace(tzinfo=None)
        session_id = f"{started:%Y%m%d_%H%M%S}_{rng.getrandbits(32):08x}"
        source = SOURCES[number % len(SOURCES)]
        # Sessions share prompts in pairs, as the newer layout expects when it stores each once.
        prompt_rng = random.Random(number // 2)
        self.db.create_session(
            session_id,
            source,
            model=rng.choice(MODELS),
            model_config={"max_iterations": rng.choice((30, 60, 90))},
            system_prompt="You are a careful assistant. " + prose(prompt_rng, prompt_rng.randint(15, 110)),
            parent_session_id=rng.choice(self.session_ids) if source == "subagent" else None,
        )
        if number % 5 != 4:
            title = f"{rng.choice(VERBS).title()} the {rng.choice(QUALITIES)} {rng.choice(NOUNS)} {number}"
            self.db.set_session_title(session_id, title)
        if source in CHAT_SOURCES:
            self.route(session_id, source, str(700_000 + number), started)
        self.session_ids.append(session_id)
        return session_id

    def route(self, session_id: str, platform: str, chat_id: str, started: datetime) -> None:
        key = f"agent:main:{platform}:dm:{chat_id}"
        peer = {"chat_id": chat_id, "chat_type": "dm", "user_id": f"u{chat_id}"}
        origin = {"platform": platform, **peer}
        self.db.record_gateway_session_peer(
            session_id, source=platform, session_key=key, origin_json=json.dumps(origin), **peer
        )
        entry = {
            "session_key": key,
            "session_id": session_id,
            "created_at": started.isoformat(),
            "updated_at": started.isoformat(),
            "platform": platform,
            "chat_type": "dm",
            "origin": origin,
        }
        scope = str((self.db.db_path.parent / "sessions").resolve())
        self.db.save_gateway_routing_entry(key, json.dumps(entry), scope=scope)

    def talk(self, shares: dict[str, int]) -> None:
        """Append each session's share of messages, interleaved, and account for the tokens."""
        scripts = {session_id: islice(conversation(self.rng), n) for session_id, n in shares.items()}
        while scripts:
            session_id = self.rng.choice(list(scripts))
            message = next(scripts[session_id], None)
            if message is None:
                del scripts[session_id]
                self.wind_up(session_id, shares[session_id])
            else:
                self.clock.tick()
                self.db.append_message(session_id, **message)

    def wind_up(self, session_id: str, messages: int) -> None:
        session = self.db.get_session(session_id)
        self.db.update_token_counts(
            session_id,
            model=session["model"],
            input_tokens=messages * self.rng.randrange(900, 4000),
            output_tokens=messages * self.rng.randrange(40, 300),
            estimated_cost_usd=messages * self.rng.random() / 100,
            billing_provider="custom",
            api_call_count=messages // 2 + 1,
        )
        # The gateway drops the route of an ended session, so chats stay open.
        if session["source"] not in CHAT_SOURCES:
            self.db.end_session(session_id, "user_exit")

    def grow(self, sessions: int, messages: int) -> None:
        resumed = self.rng.sample(self.session_ids, min(3, len(self.session_ids)))
        if resumed and messages:
            revisits = min(messages // 4, 60) if sessions else messages
            self.talk(dict(zip(resumed, split(self.rng, revisits, len(resumed)))))
            messages -= revisits
        shares = split(self.rng, messages, sessions)
        for first in range(0, sessions, OPEN_AT_ONCE):
            self.talk({self.start_session(): n for n in shares[first : first + OPEN_AT_ONCE]})


def split(rng: random.Random, total: int, parts: int) -> list[int]:
    """Cut a total into uneven parts, none of them empty if there is enough."""
    if not parts:
        return []
    least = min(total // parts, 2)
    spare = total - least * parts
    cuts = [0, *sorted(rng.randint(0, spare) for _ in range(parts - 1)), spare]
    return [least + high - low for low, high in zip(cuts, cuts[1:])]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sessions", type=int, required=True, help="total to reach")
    parser.add_argument("--messages", type=int, required=True, help="total to reach")
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()

    db = hermes_state.SessionDB()
    try:
        connection = db._conn
        session_ids = [row[0] for row in connection.execute("SELECT id FROM sessions ORDER BY rowid")]
        stored, latest = connection.execute("SELECT count(*), max(timestamp) FROM messages").fetchone()
        sessions, messages = args.sessions - len(session_ids), args.messages - stored
        if sessions < 0 or messages < 0 or (messages and not args.sessions):
            sys.exit(
                f"Cannot grow {len(session_ids)} sessions and {stored} messages "
                f"into {args.sessions} and {args.messages}."
            )
        # A scratch store needs no durability, and one index merge at the end instead of many.
        connection.execute("PRAGMA synchronous = OFF")
        connection.execute("PRAGMA cache_size = -65536")
        db._CHECKPOINT_EVERY_N_WRITES = db._OPTIMIZE_EVERY_N_WRITES = sys.maxsize
        hermes_state.time = clock = past_weeks(latest, sessions + messages)
        rng = random.Random(f"{args.seed}/{len(session_ids)}/{stored}")
        Filler(db, rng, clock, session_ids).grow(sessions, messages)
        if not stored:
            db.optimize_fts()
    finally:
        db.close()


if __name__ == "__main__":
    main()
