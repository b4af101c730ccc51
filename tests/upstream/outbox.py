"""Write to the outbox as inventory-api does: two logical messages in each transaction."""

import json
from uuid import uuid4

from tests.support.records import change


def transaction(resource, operation, data=None, **options):
    record = change(resource, data, operation=operation, **options)
    payloads = {
        "kessel.resources": json.loads(record.value)["payload"],
        "kessel.tuples": {"reporter_resource_key": {"local_resource_id": resource}, "common_version": 1},
    }
    statements = []
    for aggregate, payload in payloads.items():
        message = {
            "id": str(uuid4()),
            "aggregatetype": aggregate,
            "aggregateid": resource,
            "operation": operation,
            "txid": "" if aggregate == "kessel.resources" else str(uuid4()),
            "payload": payload,
        }
        statements.append(f"SELECT pg_logical_emit_message(true, '{aggregate}', $${json.dumps(message)}$$);")
    return "\n".join(["BEGIN;", *statements, "COMMIT;\n"])
