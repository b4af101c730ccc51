"""Keep the PostgreSQL table `hosts` equal to a Tailwatch view."""

import os
import sys

import psycopg

from tailwatch.client import ApiError, Client, Delivery

NAME = "hosts-copy"
QUERY = """from resources
| where resource.type = "host"
| project resource.workspace_id as workspace, resource.data.cpus as cpus"""
TABLES = """
CREATE TABLE IF NOT EXISTS hosts (id text PRIMARY KEY, workspace text, cpus numeric);
CREATE TABLE IF NOT EXISTS cursors (name text PRIMARY KEY, cursor text NOT NULL)"""
UPSERT = """
INSERT INTO hosts VALUES (%(id)s, %(workspace)s, %(cpus)s)
ON CONFLICT (id) DO UPDATE SET workspace = excluded.workspace, cpus = excluded.cpus"""
SAVE = "INSERT INTO cursors VALUES (%s, %s) ON CONFLICT (name) DO UPDATE SET cursor = excluded.cursor"


def apply(db: psycopg.Connection, delivery: Delivery) -> None:
    if delivery.kind in ("enter", "update"):
        db.execute(UPSERT, {"id": delivery.key, **delivery.row})
    elif delivery.kind == "leave":
        db.execute("DELETE FROM hosts WHERE id = %s", [delivery.key])
    elif delivery.code == "gap":  # the server lost its place, and now sends the whole view again
        db.execute("DELETE FROM hosts")
    elif delivery.code not in ("grants_changed", "withheld", "restored"):
        sys.exit(f"the subscription has stopped: {delivery.message}")


def follow(db: psycopg.Connection, client: Client, cursor: str | None) -> None:
    if cursor is None:  # a new subscription begins with every row of the view
        print("loading the whole view", flush=True)
        if any(each.name == NAME for each in client.list_subscriptions()):
            client.delete_subscription(NAME)
        db.execute("DELETE FROM hosts")
    client.put_subscription(NAME, QUERY)
    with client.deliveries(NAME, cursor=cursor) as stream:
        for event in stream.events():
            if isinstance(event, Delivery):
                apply(db, event)
            if stream.caught_up:
                db.execute(SAVE, [NAME, stream.cursor])
                db.commit()


client = Client(os.environ["TAILWATCH_URL"], os.environ["TAILWATCH_TOKEN"], retry_for=3600)
with psycopg.connect(os.environ["DATABASE_URL"]) as db:
    db.execute("SELECT pg_advisory_lock(hashtext(%s))", [NAME])  # a second process waits here
    db.execute(TABLES)
    (cursor,) = db.execute("SELECT max(cursor) FROM cursors WHERE name = %s", [NAME]).fetchone()
    db.commit()
    while True:
        try:
            follow(db, client, cursor)
        except ApiError as error:
            if error.code not in ("cursor_expired", "cursor_mismatch", "not_found"):
                raise
            db.rollback()
            cursor = None
