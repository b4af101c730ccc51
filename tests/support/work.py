"""Count the work that a test causes, so that it need not be timed."""

from collections import Counter

from tailwatch.tables.storage.database import Table


def counting(monkeypatch, scanned):
    """Gives the counts, and a function that wraps another to add to them. Scans count as `scanned`."""
    counts = Counter()

    def counted(name, function, weight=lambda result: 1):
        def call(*arguments):
            result = function(*arguments)
            counts[name] += weight(result)
            return result

        return call

    def scan(table, *arguments, real=Table.scan, **options):
        for item in real(table, *arguments, **options):
            counts[scanned] += 1
            yield item

    monkeypatch.setattr(Table, "scan", scan)
    return counts, counted
