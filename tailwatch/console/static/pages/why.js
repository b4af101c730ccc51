// Why a subscription did or did not fire for a resource, now or at an earlier time.

import { FATES_TITLE, fatesTable } from "../alerts/fates.js";
import { findingCards } from "../alerts/findings.js";
import { apiFor, notYours, reachableSubscriptions, subscriptionAddress } from "../alerts/owners.js";
import { membersOf, resourcesNamed } from "../alerts/subjects.js";
import { subscriptionPath } from "../api/http.js";
import { queryBlock } from "../editor/highlight.js";
import { addressOf } from "../shell/address.js";
import { field } from "../widgets/controls.js";
import { h, redraw } from "../widgets/dom.js";
import { sentence, timeElement } from "../widgets/format.js";
import { card, pageHeading } from "../widgets/layout.js";
import { awaited, empty, failure, notice, reporting } from "../widgets/states.js";
import { TimeInput } from "../widgets/time_input.js";

const VERSIONS = { current: "The rule", earlier: "The rule as it was then", later: "The oldest known version of the rule" };

export const whyPage = (context) => new WhyPage(context).element;

class WhyPage {
  #context;
  #api;
  /** The question, as the address has it. `group` is the JSON key of a grouped alert, which names no resource. */
  #asked;
  #answer = h("div");

  constructor(context) {
    const [name, owner, id, group, asOf] = ["name", "owner", "id", "group", "asOf"].map((each) => context.params.get(each) || undefined);
    this.#asked = { name, owner: owner ?? context.capabilities.principal, id, group, asOf };
    this.#context = context;
    this.#api = apiFor(context, this.#asked.owner);
    const heading = pageHeading("Why", "What a rule made of one resource, and what its sinks were told.");
    this.element = h("div.page.stack", heading, this.#form(), this.#answer);
    this.#show();
  }

  #addressWith(changes) {
    return addressOf("why", { ...this.#asked, ...changes });
  }

  #form() {
    const { name, owner, id, group, asOf } = this.#asked;
    const rules = this.#ruleChoice();
    const resource = h("input", { value: id, required: !group, autocomplete: "off", autocapitalize: "off", spellcheck: "false", placeholder: "An id or a name" });
    const [time, trouble] = [new TimeInput("past", { value: asOf }), h("div")];
    const onsubmit = reporting(trouble, () => {
      const chosen = JSON.parse(rules.value);
      const isSameRule = chosen.name === name && chosen.owner === owner;
      const address = this.#addressWith({ ...chosen, id: resource.value.trim() || undefined, group: isSameRule ? group : undefined, asOf: time.read() });
      if (address === location.hash) this.#show();
      else location.hash = address;
    });
    const fields = [field("Subscription", rules), field("Resource", resource), field("As of", time.element), h("button.primary", { type: "submit" }, "Explain")];
    return h("form.card.padded.stack", { onsubmit, "aria-label": "Question" }, h("div.question", fields), trouble);
  }

  /** The subscription of the address can be used at once. The others are added when they have been listed. */
  #ruleChoice() {
    const { name, owner } = this.#asked;
    const option = (each, principal) => h("option", { value: JSON.stringify({ name: each, owner: principal }) }, each);
    const first = name ? option(name, owner) : h("option", { value: "" }, "Choose one…");
    const choice = h("select", { required: true }, first);
    const add = (all) => {
      const others = all.filter((each) => each.name !== name || each.principal !== owner);
      const groups = [...Map.groupBy(others, ({ principal }) => principal)];
      choice.append(...groups.map(([label, members]) => h("optgroup", { label }, members.map((each) => option(each.name, label)))));
    };
    reachableSubscriptions(this.#context).then(add, (error) => error.name === "AbortError" || this.#answer.before(failure(error)));
    return choice;
  }

  #show() {
    const { name, owner, id, group } = this.#asked;
    if (!this.#api) return redraw(this.#answer, notYours(this.#context, owner));
    if (!name || !(id || group)) {
      return redraw(this.#answer, h("div.card", empty("Ask about any resource", "Choose a subscription and a resource. It need not have fired.")));
    }
    redraw(this.#answer, awaited(async () => h("div.stack", await (group ? this.#ofGroup() : this.#ofResource(id)))));
  }

  /** A group is explained by way of one of its resources. */
  async #ofGroup() {
    const { name, id, group, asOf } = this.#asked;
    let members;
    try {
      members = await membersOf(this.#api, this.#context.language, name, group, asOf);
    } catch (error) {
      if (error.name === "AbortError") throw error;
      return [notice("warning", `The group's resources could not be listed, so name one above. ${sentence(error.message)}`), id && (await this.#ofResource(id))];
    }
    const chosen = id ?? members.rows[0]?.id;
    if (!chosen) return notice("info", "No resource counts in this group at that time. Name one above, or choose an earlier time.");
    return [this.#subjects("Resources in this group", members, chosen), await this.#ofResource(chosen)];
  }

  async #ofResource(id) {
    const { name, asOf } = this.#asked;
    try {
      return this.#explained(await this.#api.post(`${subscriptionPath(name)}/why`, { id, asOf }));
    } catch (error) {
      if (error.code !== "not_found") throw error;
      await this.#api.get(subscriptionPath(name)); // this fails if it is the subscription that is missing
      const named = await resourcesNamed(this.#api, id, asOf);
      return named.rows.length ? this.#subjects("No resource has that id, but these have it in their name", named) : notice("warning", sentence(error.message));
    }
  }

  #subjects(title, { rows, nextCursor }, current) {
    const item = ({ id, name, workspace }) =>
      h("li", h("a", { href: this.#addressWith({ id }), title: id, "aria-current": id === current }, name ?? id), workspace && h("span.muted", ` ${workspace}`));
    return card(title, h("ul.subjects.padded", rows.map(item), nextCursor && h("li.muted", "and more")));
  }

  #explained(why) {
    const { name, owner, asOf } = this.#asked;
    const { resource, since, rule, deliveries, others = [] } = why;
    const link = (text, href) => h("a.button", { href }, text);
    const actions = h(
      "div.row",
      link("What changed", addressOf("resource", { id: resource.id })),
      since && link("Just before", this.#addressWith({ id: resource.id, asOf: new Date(Date.parse(since) - 1).toISOString() })),
      link("Its subscription", subscriptionAddress(name, owner)),
    );
    const time = timeElement(why.asOf);
    return [
      asOf ? notice("info", ["This is how things stood at ", time, "."], link("Explain the present", this.#addressWith({ asOf: undefined }))) : h("p.muted", "As of ", time, ". Choose Explain to ask again."),
      findingCards(why, actions),
      card(FATES_TITLE, fatesOf(deliveries, Boolean(asOf))),
      others.map((finding) => findingCards(finding)),
      card(VERSIONS[rule.version], h("div.padded", queryBlock(rule.sessionql, this.#context.language))),
    ];
  }
}

function fatesOf(deliveries, isPast) {
  if (!deliveries) return h("div", notice("warning", "This is not known, since the subscription's worker did not answer."));
  if (!deliveries.length) return h("p.padded.muted", `No delivery about it ${isPast ? "from before that time " : ""}is among those that are kept.`);
  return [fatesTable(deliveries), isPast && h("p.footnote", "These were made by that time. Their fates are the present ones.")];
}
