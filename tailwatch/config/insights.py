"""The `[insights]` table."""

from typing import Annotated

from tailwatch.config.document import Table
from tailwatch.config.kinds import Listed


class Insights(Table):
    """Restrictions on what insights may be proposed."""

    sensitive_kinds: Annotated[list[str], Listed] = []
    """Kinds of insight that are refused, whoever proposes them."""

    def refuses(self, kind: str) -> bool:
        return kind.strip().casefold() in {each.strip().casefold() for each in self.sensitive_kinds}
