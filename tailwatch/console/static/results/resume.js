// What can be resumed of an agent's session. Nothing is ever run from here.

import { badge, copyButton } from "../widgets/controls.js";
import { h } from "../widgets/dom.js";
import { sentence } from "../widgets/format.js";
import { facts } from "../widgets/layout.js";
import { awaited } from "../widgets/states.js";

const quoted = (word) => (/^[\w@%+=:,./-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`);

const commandLine = ({ argv, cwd }) => (cwd ? `cd -- ${quoted(cwd)} && ` : "") + argv.map(quoted).join(" ");

export function resumePanel(api, sessionId, eventId) {
  return awaited(async () => {
    const found = await api.post("v1/resume/describe", { sessionId, match: eventId ? { eventId } : null });
    const offered = (name) => {
      const line = found.commands[name] && commandLine(found.commands[name]);
      return h("li", badge(name, "good"), line ? h("div.row.apart", h("code", line), copyButton("Copy", () => line)) : h("span", "Available"));
    };
    const lacking = ({ capability, reason }) => h("li", badge(capability), h("span.muted", sentence(reason)));
    return h(
      "div.stack",
      facts([
        ["Session", found.sessionId],
        ["Runtime", found.runtime],
        ["Its own id", found.nativeSessionId && h("code", found.nativeSessionId)],
        ["Turn", found.match?.turnId],
      ]),
      h("ul.capabilities", found.capabilities.map(offered), found.unavailable.map(lacking)),
    );
  });
}
