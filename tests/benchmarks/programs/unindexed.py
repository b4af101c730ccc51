"""`tailwatch`, offering every event to every subscription."""

from importlib.metadata import entry_points

from tailwatch.pipeline.engine.engine import Engine
from tailwatch.pipeline.engine.index import Unindexed

if __name__ == "__main__":
    Engine.index_type = Unindexed
    entry_points(group="console_scripts")["tailwatch"].load()()
