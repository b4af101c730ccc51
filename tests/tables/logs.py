from tailwatch.pipeline.sequencing.sequencer import Draft, SequencerSettings
from tailwatch.tables.log.batches import Append


def append(replica, *records):
    """One batch, written at the time of its latest record."""
    draft = Draft(replica, SequencerSettings(duplicate_count=3), max(each.timestamp for each in records))
    draft.add(records)
    draft.swept = replica.sweepable(draft)
    replica.append(Append.of(draft.batch()))
