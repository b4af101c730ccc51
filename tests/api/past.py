"""`serve` with a history. Once it is live its clock is the wall's, so the past has to come from a file."""

from tailwatch.files.dump import dump_line
from tests.support.processes import Service
from tests.support.site import Site


class SiteWithPast(Site):
    def __init__(self, folder, records, **options):
        self._past = folder / "past.dump"
        self._past.write_bytes(b"".join(map(dump_line, records)))
        super().__init__(folder, **options)

    def _start(self, number, variables):
        if self._logs:
            return super()._start(number, variables)
        self._logs += 1
        arguments = ["serve", "--config", self.config, self._past]
        return Service(arguments, self.folder / "1.log", TAILWATCH_DATA_DIR="var-0", **variables)
