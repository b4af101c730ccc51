"""Apply edits to the policy and the configuration without a restart. A broken edit changes nothing."""

import asyncio
import logging
from pathlib import Path

from tailwatch.agents.host.base import Host
from tailwatch.agents.host.watched import POLL_SECONDS, Watched, WatchedConfiguration
from tailwatch.agents.sinks.kinds.registry import make_sinks
from tailwatch.config.policy import Policy
from tailwatch.config.settings import Settings
from tailwatch.config.subscriptions import check_all
from tailwatch.pipeline.basics.errors import TailwatchError

RELOADED = ("include", "subscriptions", "teams", "sinks", "keyring", "quotas", "insights")
log = logging.getLogger(__name__)


async def follow_files(host: Host, config: Path | None) -> None:
    node = host.node
    policy_file, config_file = Watched(node.settings.policy), WatchedConfiguration(config)
    config_is_broken = False
    while True:
        await asyncio.sleep(POLL_SECONDS)
        new_policy = policy_file.has_changed() and await _reload_policy(host)
        # A refused configuration may have named a principal that the new policy adds.
        if config and (config_file.has_changed() or (new_policy and config_is_broken)):
            config_is_broken = not await _reload_config(host, config, config_file)


async def _reload_policy(host: Host) -> bool:
    node = host.node
    refused = host.vitals.refused_files
    assert node.settings.policy is not None
    try:
        policy = await asyncio.to_thread(Policy.load, node.settings.policy)
    except TailwatchError as error:
        log.error("keeping the old policy: %s", error.message)
        refused["policy"] = error.message
        return False
    refused.pop("policy", None)
    if node.access.policy and policy.hash == node.access.policy.hash:
        return False
    node.access.replace_policy(policy)
    log.info("reloaded the policy, whose hash is now %s", policy.hash)
    return True


async def _reload_config(host: Host, path: Path, watched: Watched) -> bool:
    node = host.node
    old, refused = node.settings, host.vitals.refused_files
    try:
        edited = await asyncio.to_thread(Settings.load, path)
        if not watched.is_as_read:  # a checkout is under way, and what was read may lack some rules
            watched.read_again()
            return False
        if edited.shards == host.shards_setting:
            edited = edited.model_copy(update={"shards": old.shards})
        if edited == old:
            refused.pop("configuration", None)
            return True
        settings = old.model_copy(update={name: getattr(edited, name) for name in RELOADED})
        checked = await asyncio.to_thread(check_all, settings, node.access.policy, True)
        changed = {name: sink for name, sink in settings.sinks.items() if old.sinks.get(name) != sink}
        if old.kafka is None and edited.kafka is not None:
            raise TailwatchError("invalid_parameter", "adding [kafka] needs a restart")
    except TailwatchError as error:
        log.error("keeping the old configuration: %s", error.message)
        refused["configuration"] = error.message
        return False
    refused.pop("configuration", None)
    former = node.sinks
    kept = {name: sink for name, sink in former.items() if name in settings.sinks and name not in changed}
    host.use_sinks(kept | make_sinks(settings.model_copy(update={"sinks": changed})))
    node.settings, node.configured = settings, [each.definition for each in checked]
    node.access.note_change()
    log.info("reloaded the configuration, with %d subscriptions", len(checked))
    if waiting := [
        name for name in Settings.model_fields if getattr(edited, name) != getattr(settings, name)
    ]:
        log.warning("the change to %s takes effect at the next start", ", ".join(waiting))
    for name in former.keys() - kept.keys():
        await former[name].close()
    return True
