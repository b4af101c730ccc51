import pytest

from tailwatch.pipeline.access.grants import EVERYTHING, WorkspaceTree
from tailwatch.pipeline.basics.errors import TailwatchError

TREE = WorkspaceTree({"eu": "prod", "us": "prod", "paris": "eu"})


def test_a_grant_reaches_down_and_neither_up_nor_sideways():
    assert TREE.resolve([("eu", None)]).workspaces == {"eu": None, "paris": None}


def test_a_workspace_need_not_be_listed():
    assert TREE.resolve([("other", None)]).allow("other", "host")


@pytest.mark.parametrize("order", [1, -1])
def test_grants_add_up_in_any_order(order):
    grants = TREE.resolve([("prod", ["host"]), ("eu", ["service"]), ("paris", None)][::order])

    assert grants.workspaces == {"prod": {"host"}, "us": {"host"}, "eu": {"host", "service"}, "paris": None}


@pytest.mark.parametrize(
    ("workspace", "type"), [(None, "host"), ("eu", None), ("eu", "service"), ("EU", "host"), ("us", "host")]
)
def test_what_no_grant_allows_is_denied(workspace, type):
    assert not TREE.resolve([("eu", ["host"]), ("us", [])]).allow(workspace, type)
    assert EVERYTHING.allow(workspace, type)


def test_the_digest_follows_what_is_visible_and_not_how_it_was_granted():
    digest = TREE.resolve([("eu", ["a", "b"])]).digest()

    assert TREE.resolve([("paris", ["b"]), ("eu", ["b", "a"])]).digest() == digest
    assert TREE.resolve([("eu", ["a"])]).digest() != digest


def test_a_cycle_is_named_without_the_way_to_it():
    with pytest.raises(TailwatchError, match=r"cycle: a -> b -> a$"):
        WorkspaceTree({"leaf": "a", "a": "b", "b": "a"})


def test_a_tree_may_be_deep():
    tree = WorkspaceTree({str(level + 1): str(level) for level in range(5000)})

    assert tree.resolve([("0", None)]).allow("5000", "host")
