// The warning above every page while the server does not answer.

import { connection } from "../api/connection.js";
import { h, redraw } from "../widgets/dom.js";
import { moment, sentence } from "../widgets/format.js";
import { notice } from "../widgets/states.js";

export function serverWarning() {
  const element = h("div.server-warning");
  connection.onChange(() => {
    const { trouble, heardAt } = connection;
    redraw(element, trouble && notice("danger", `${sentence(trouble)} What is shown may be out of date: the last answer came at ${moment(heardAt)}.`));
  });
  return element;
}
