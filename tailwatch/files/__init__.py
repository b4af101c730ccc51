"""Read event files as records.

`sources` opens a file, `text` unpacks and decodes it, `stream` cuts the text into JSON values, and `dump` or
`console` makes a record of each. `merge` puts several files in the order of time, after `outliers` has
checked the times.
"""
