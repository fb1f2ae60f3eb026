// jev-prune in OpenCode's terminal: it shows the server's question. See dialog.js.

import { BEAT_MS, decode, encode, EVENT, PATIENCE_BEATS } from "./dialog.js";

async function tui(api) {
  const publish = (message) => api.client.tui.publish({ body: encode(message) }).catch(() => {});
  const answered = new Set();
  let showing; // The question on the screen.

  function show({ id, session, title, choices }) {
    const answer = (label) => {
      if (showing?.id !== id) return;
      clearTimeout(showing.orphaned);
      showing = undefined;
      answered.add(id);
      publish({ kind: "answer", id, label });
    };
    const elsewhere = api.route.current.params?.sessionID !== session;
    const name = api.state.session.get(session)?.title ?? session;
    showing = { id };
    api.ui.dialog.replace(
      () =>
        api.ui.DialogSelect({
          title: elsewhere ? `${name}: ${title}` : title,
          options: choices.map((label) => ({ title: label, value: label })),
          onSelect({ value }) {
            answer(value);
            api.ui.dialog.clear();
          },
        }),
      () => answer(null),
    );
    api.ui.dialog.setSize("xlarge");
  }

  api.event.on(EVENT, (event) => {
    const message = decode(event);
    if (message.kind === "who") publish({ kind: "here" });
    if (message.kind === "close" && showing?.id === message.id) api.ui.dialog.clear();
    if (message.kind !== "ask" || answered.has(message.id)) return;
    publish({ kind: "heard", id: message.id });
    // Another dialog is left alone: the question comes again.
    if (!api.ui.dialog.open) show(message);
    if (showing?.id !== message.id) return;
    clearTimeout(showing.orphaned);
    showing.orphaned = setTimeout(() => api.ui.dialog.clear(), PATIENCE_BEATS * BEAT_MS).unref();
  });

  publish({ kind: "here" });
}

export default { id: "jev-prune", tui };
