"""The files that an operator writes: the configuration and the policy.

`document` reads a TOML file into pydantic models, after `environment` has applied `TAILWATCH_*` variables.
`includes` finds the files that a configuration includes.
`settings` and `policy` hold the top-level models, and `kinds` the types of their values. The docstring of a
table or a key is also its description in the JSON Schemas in docs/, which `tailwatch schema` prints.
"""
