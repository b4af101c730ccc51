"""The bodies of the HTTP API's requests and answers, for the server, the client and the OpenAPI document.

Whatever the client decodes is a `Payload`, a msgspec struct that ignores the fields that a newer server adds.
Whatever only the server decodes is a strict pydantic model in `requests`, so the client never loads pydantic.
`Delivery`, `Outcome` and `Descriptor` are sent as the layers that make them define them.
"""
