"""For the JSON Schemas: what the keys mean that have no docstring in their model."""

DESCRIPTIONS = {
    "Http": {
        "listen": "The address of the API.",
        "cert_file": "Turns on TLS. PEM, valid for `advertise` too.",
        "key_file": "Its key, unless that is in cert_file.",
        "keepalive": "The period of a stream's keepalive events.",
        "max_body": "Of a request, after decompression.",
        "max_events_body": "The same, for POST /v1/events.",
    },
    "Quotas": {
        "subscriptions": "Durable subscriptions made through the API.",
        "streams": "Open streams.",
        "query_time": "For one page of a one-off query.",
    },
    "Key": {"id": "Its name in what it seals.", "secret": "At least 32 random characters."},
    "CaseFile": {
        "config": "The configuration whose subscriptions are tested.",
        "query": "One query to test, in place of config.",
        "parameters": "A value for each `$name` in that query.",
        "principal": "Whose grants apply to that query.",
        "test": "Each begins with no resources and no state.",
    },
    "Case": {
        "name": "What the test shows.",
        "start": "The timestamp from which other times count.",
        "events": "In the order of their arrival.",
        "events_file": "A file in any form that `tailwatch query` reads.",
        "rejected": "How many of the records are unreadable.",
        "until": "Where the clock stops. By default, when nothing more is due.",
        "expect": 'For each subscription, all its deliveries in order, or "nothing".',
    },
    "SampleEvent": {
        "id": "Of the resource.",
        "type": "Of the resource. Required in its first event.",
        "workspace": 'Of the resource. Required in its first event; "" is none.',
        "operation": "By default, created for a new resource, else updated.",
        "data": "Replaces the resource's data as a whole.",
        "labels": "Replaces its labels as a whole.",
        "org": "The resource's org_id.",
        "reporter": "Replaces its reporter as a whole.",
        "event_id": "Repeat one to make a duplicate.",
    },
    "SampleReporter": {
        "type": "Such as acm.",
        "instance_id": "Which one of that type.",
        "version": "Of the reporter.",
    },
    "Expected": {
        "at": 'When it is made, such as "10m30s" after the start.',
        "kind": "Of the delivery.",
        "key": "Of a view's row.",
        "row": "Columns that it must have, with their values.",
        "rows": "Every row of a ranking, in order.",
        "code": "Of a notice.",
    },
}
