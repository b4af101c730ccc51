"""The console's recipes are those of the manual, whose answers tests/docs checks."""

import re
import tomllib

from tailwatch.console.site import RECIPES
from tests.docs.pages import examples_in
from tests.language.running import ROOT


def in_the_manual():
    """The first query under each title."""
    for section in (ROOT / "docs/guides/recipes.md").read_text().split("\n## ")[1:]:
        group, *recipes = section.split("\n### ")
        for recipe in recipes:
            example = examples_in(recipe, "recipes.md")[0]
            query = re.sub(r"(?m)^# with .*\n", "", example.query)
            yield group.partition("\n")[0], recipe.partition("\n")[0], query, example.options()["params"]


def in_the_console():
    for each in tomllib.loads(RECIPES.read_text())["recipes"]:
        given = [f"{name}={value}" for name, value in each.get("parameters", {}).items()]
        yield each["group"], each["title"], each["query"], given


def test_every_recipe_has_a_description():
    for file in (RECIPES, ROOT / "tailwatch/tools/demo/tour.toml"):
        assert all(each["description"] for each in tomllib.loads(file.read_text())["recipes"])


def test_the_console_offers_every_recipe_of_the_manual():
    assert list(in_the_console()) == list(in_the_manual())
