"""Random things that happen to rules, grants, receivers and processes, with a check at each quiet point."""

import json
import re
import shutil
import time
from uuid import uuid4

from tailwatch.agents.embedded.backup import back_up
from tailwatch.agents.embedded.restore import restore_backup
from tests.sinks.truth.audience import OUTAGES, TIMEOUT_SECONDS, AlertmanagerFront, FileReader, Listener
from tests.sinks.truth.world import LONGEST_HOLD, SHAPES, Rule, State, World
from tests.support.api import asking
from tests.support.processes import eventually
from tests.support.records import change, delete

_GRANTABLE = ("prod", "staging", "lab")
_WORKSPACES = (*_GRANTABLE, "prod", "secret")
_SINKS = ("am", "hook", "file")
_RULES = [f"rule-{n}" for n in range(6)]
_RESOURCES = [f"r{n}" for n in range(10)]


class UntruthError(AssertionError):
    pass


class Story:
    """`calm` is how many seconds nothing must arrive for, before a point counts as quiet."""

    def __init__(self, site, alertmanager, own, random, calm, patience=30):
        self._site, self._random, self._calm, self._patience = site, random, calm, patience
        self._world, self._id = World(frozenset(_GRANTABLE[:2])), uuid4().hex
        self._am, self._hook = own(AlertmanagerFront(alertmanager, self._id)), own(Listener("hook"))
        self._believers = [self._am, self._hook, FileReader(site.folder / "alerts.jsonl")]
        self._retry_for = random.choice(("200ms", "1d"))
        self._retention = random.choice(("", '[retention]\nlog = "3s"\ndeliveries = "500ms"'))
        self._paused_rules, self._paused_sinks = set(), set()
        self._backup, self._since_backup, self._marks, self.told = None, [], 0, []
        self._steps = {
            self._send_events: 10,
            self._seed: 1,
            self._edit: 10,
            self._remove_rule: 1,
            self._pause_rule: 2,
            self._pause_sink: 1,
            self._change_grants: 4,
            self._begin_outage: 4,
            self._handle_parked: 1,
            self._wait: 3,
            self._crash: 2 if site.command == "serve" else 0.3,
        } | ({self._back_up: 1, self._restore: 1} if site.command == "serve" else {})

    def play(self, periods, steps, workers=1, always=()):
        """Each period also has the steps that `always` names."""
        self._configure()
        self._write_grants()
        self._site.start(workers)
        for step in [self._send_events] * 4 + [self._edit] * 6:
            step()
        self._check()
        for _ in range(periods):
            chosen = self._random.choices(list(self._steps), list(self._steps.values()), k=steps)
            for name in always:
                chosen.insert(self._random.randrange(steps), getattr(self, f"_{name}"))
            for step in chosen:
                step()
            self._check()

    # The steps.

    def _send_events(self):
        changes = []
        for name in self._random.choices(_RESOURCES, k=self._random.randint(1, 5)):
            state = None if self._random.random() < 0.1 else self._next_state(name)
            record = change(name, state.data, workspace=state.workspace) if state else delete(name)
            changes.append((name, state, record))
        self._since_backup += changes
        self._send(changes)

    def _send(self, changes):
        self._tell("events", [(name, state and tuple(state)) for name, state, _ in changes])
        for name, state, _ in changes:
            self._world.resources[name] = state
            self._world.note_change()
        self._site.send(*(record for *_, record in changes))

    def _next_state(self, name):
        random, before = self._random, self._world.resources.get(name)
        stays = before and random.random() < 0.7
        workspace, team = (before.workspace, before.team) if stays else (random.choice(_WORKSPACES), None)
        self._marks += 1
        used, mark = random.choice((10, 50, 70, 90, 90)), f"m{self._marks:04}-in-{workspace}"
        return State(workspace, used, team or random.choice(("red", "green", "blue")), mark)

    def _seed(self):
        state = self._next_state(name := f"s{self._marks}")
        self._tell("seed", name, state)
        self._world.resources[name] = state
        self._world.note_change()
        row = {"id": name, "type": "host", "workspace_id": state.workspace, "data": state.data}
        self._ask("ops", "POST", "/v1/seed", json.dumps(row).encode())

    def _edit(self):
        random, name = self._random, self._random.choice(_RULES)
        alert = {
            "severity": random.choice(("warning", "critical")),
            "labels": random.choice(({}, {"team": "a"})),
            "snapshot": random.random() < 0.8,
        } | random.choice(({}, {"throttle": {"messages": 2, "per": "100ms"}}))
        fresh = Rule(
            random.choice(SHAPES),
            random.choice((0, 40, 60, 80)),
            random.choice((1, 100, LONGEST_HOLD)),
            random.choice((1, 2)),
            random.choice(("now", "now", "earliest")),
            random.choice((None, alert, alert)),
            tuple(sink for sink in _SINKS if random.random() < 0.8),
        )
        parts = random.sample(Rule._fields, random.choice((1, 1, 2)))
        before = self._world.rules.get(name, fresh)
        self._put(name, before._replace(**{part: getattr(fresh, part) for part in parts}))

    def _put(self, name, rule):
        self._tell("put", name, rule)
        self._world.rules[name] = rule
        self._world.note_change()
        body = asking(rule.query, start=rule.start, sinks=rule.sinks, alert=rule.alert)
        self._ask("alice", "PUT", f"/v1/subscriptions/{name}", body)

    def _remove_rule(self):
        if self._world.rules.pop(name := self._random.choice(_RULES), None):
            self._tell("remove", name)
            self._world.note_change()
            self._ask("alice", "DELETE", f"/v1/subscriptions/{name}")

    def _pause_rule(self):
        if (name := self._random.choice(_RULES)) in self._world.rules:
            self._tell("pause", name)
            self._paused_rules.add(name)
            body = self._random.choice(({}, {"for": "200ms"}))
            self._ask("alice", "PUT", f"/v1/subscriptions/{name}/pause", body)

    def _pause_sink(self):
        self._paused_sinks ^= {self._random.choice(("am", "hook"))}
        self._tell("paused sinks", sorted(self._paused_sinks))
        self._reload(self._configure, "reloaded the configuration")

    def _change_grants(self):
        for _ in range(self._random.choice((1, 1, 2))):
            self._world.grants ^= {self._random.choice(_GRANTABLE)}
            self._tell("grants", sorted(self._world.grants))
            self._world.note_change()
            self._reload(self._write_grants, "reloaded the policy")

    def _begin_outage(self):
        listener, outage = self._random.choice((self._am, self._hook)), self._random.choice((*OUTAGES, None))
        self._tell("outage", listener.sink, outage)
        listener.set_outage(outage)

    def _handle_parked(self):
        self._tell("parked", action := self._random.choice(("resend", "discard")))
        self._ask("alice", "POST", f"/v1/parked/{action}", {"sink": self._random.choice(("am", "hook"))})

    def _wait(self):
        self._tell("wait", seconds := self._random.choice((0.02, 0.1, 0.3, 1)))
        time.sleep(seconds)

    def _crash(self):
        site = self._site
        number = self._random.randrange(len(site.services))
        time.sleep(self._random.choice((0, 0.01, 0.05)))
        self._tell("kill -9", number)
        site.services[number].kill()
        self._start(number)

    def _start(self, number):
        site = self._site
        service = site.services[number] = site._start(number, {})
        site.urls[number] = service.until(lambda: re.search(r"listening on (\S+)", service.log))[1]
        service.until(site.api(None, number).is_ready)

    def _back_up(self):
        self._tell("backup")
        self._backup, self._since_backup = self._site.folder / f"backup-{len(self.told)}.tar", []
        back_up(self._site.folder / "var-0", self._backup)
        self._world.back_up()

    def _restore(self):
        if self._backup is None:
            return self._back_up()
        self._tell("restore")
        self._site.services[0].kill()
        shutil.rmtree(self._site.folder / "var-0")
        restore_backup(self._backup, self._site.folder / "var-0")
        self._world.restore()
        rules = self._world.rules
        for (
            each
        ) in self._believers:  # the restored store knows nothing of a later rule, or a rule's later sink
            each.holds()
            each.close_by_hand(lambda name, sink=each.sink: name in rules and sink in rules[name].sinks)
        self._paused_rules |= set(rules)
        self._start(0)
        if self._since_backup and self._random.random() < 0.5:
            self._send(self._since_backup)
        self._backup = None

    # The quiet point.

    def _check(self):
        self._mend()
        world, wanted = self._world, self._world.alerts()
        time.sleep(LONGEST_HOLD / 1000)
        deadline, calm_since, before = time.monotonic() + self._patience, time.monotonic(), None
        while time.monotonic() - calm_since < self._calm:
            held = {name: row for each in self._believers for name, row in each.holds().items()}
            wrong = {name for name in {*held, *wanted} if held.get(name) != wanted.get(name)}
            heard = [len(each.heard) for each in self._believers]
            if wrong or heard != before or not self._is_idle():
                calm_since, before = time.monotonic(), heard
                if calm_since > deadline:
                    details = {name: f"holds {held.get(name)}, not {wanted.get(name)}" for name in wrong}
                    self._fail("a receiver is wrong" if wrong else "it never comes to rest", details)
            time.sleep(0.1)
        for each in self._believers:
            if resolved := each.resolved & world.steady:
                self._fail("a true alert was resolved", dict.fromkeys(resolved))
            identities = {name: set(each.identities.get(name, ())) for name in world.steady}
            if changed := {name: found for name, found in identities.items() if len(found) > 1}:
                self._fail("a true alert changed its key or its since", changed)
            if leaked := [mark for mark, place in each.marks.items() if place not in world.workspaces_had]:
                self._fail(f"{each.sink} was sent the hidden {leaked}", {})
            each.begin_period()
        assert not any("Traceback" in path.read_text() for path in self._site.folder.glob("*.log"))
        world.begin_period()
        self._tell("quiet")

    def _mend(self):
        """End all that rightly keeps a row from a receiver."""
        self._tell("mend")
        for listener in (self._am, self._hook):
            listener.set_outage(None)
        if self._paused_sinks:
            self._paused_sinks.clear()
            self._reload(self._configure, "reloaded the configuration")
        for name, rule in list(self._world.rules.items()):
            if name in self._paused_rules:
                self._ask("alice", "DELETE", f"/v1/subscriptions/{name}/pause")
            if rule.alert and not rule.alert["snapshot"]:
                self._put(name, rule._replace(alert=rule.alert | {"snapshot": True}))
        self._paused_rules.clear()

    def _is_idle(self):
        self._site.send(delete("pulse"))  # a source that has been busy and then stops would stop the clock
        rules = self._ask("alice", "GET", "/v1/progress")["subscriptions"]
        sinks = self._ask("ops", "GET", "/v1/status")["sinks"]
        return all(each["state"] == "live" for each in rules) and not any(each["backlog"] for each in sinks)

    def _fail(self, what, details):
        heard = [
            f"  {each}"
            for believer in self._believers
            for each in believer.heard
            if any(each[0] in (name, (*name[:2], None)) for name in sorted(details)[:3])
        ]
        setting = f"retry_for {self._retry_for}, {self._retention!r}, in {self._site.folder}"
        raise UntruthError("\n".join([f"{what}: {details}", setting, *self.told, "It heard:", *heard]))

    # The means.

    def _tell(self, *words):
        self.told.append(" ".join([f"  {time.time() % 1000:.2f}", *map(str, words)]))

    def _ask(self, principal, method, path, body=None):
        """While a shard moves between workers, a request may have to be repeated."""
        api = self._site.api(principal)
        answer = eventually(lambda: (got := api.request(method, path, body)).status != 503 and got)
        assert answer.status < 300, answer
        return answer.body

    def _reload(self, write, logged):
        counts = [service.raw_log.count(logged) for service in self._site.services]
        write()
        for service, count in zip(self._site.services, counts, strict=True):
            service.until(lambda s=service, n=count: s.raw_log.count(logged) > n)

    def _write_grants(self):
        grants = ", ".join(f'{{ workspace = "{each}" }}' for each in sorted(self._world.grants))
        self._site.set_grants(alice=f"grants = [{grants}]")

    def _configure(self):
        def common(sink):
            return f"""
                max_backoff = "50ms"
                retry_for = "{self._retry_for}"
                timeout = "{TIMEOUT_SECONDS * 1000:.0f}ms"
                paused = {str(sink in self._paused_sinks).lower()}
            """

        self._site.configure(f"""
            {self._hook.server.webhook("hook", common("hook"))}
            [sinks.am]
            type = "alertmanager"
            url = "{self._am.server.url}"
            principals = ["alice"]
            labels = {{ story = "{self._id}" }}
            resend = "1s"
            {common("am")}
            {self._retention}
        """)
