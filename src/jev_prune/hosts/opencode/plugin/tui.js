// jev-prune in OpenCode's terminal: it shows the server's question and status. See dialog.js.

import { answerer, asDialog, decode, encode, EVENT } from "./dialog.js";

async function tui(api) {
  const publish = (message) => api.client.tui.publish({ body: encode(message) }).catch(() => {});

  function show({ session, title, choices }, answer) {
    const elsewhere = api.route.current.params?.sessionID !== session;
    const name = api.state.session.get(session)?.title ?? session;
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

  function report({ text, level }) {
    if (api.ui.dialog.open) return api.ui.toast({ message: text, variant: level });
    api.ui.dialog.replace(() => api.ui.DialogAlert(asDialog(text)));
    api.ui.dialog.setSize("xlarge");
  }

  const screen = { show, isBusy: () => api.ui.dialog.open, clear: () => api.ui.dialog.clear() };
  const receive = answerer(screen);

  api.event.on(EVENT, (event) => {
    const message = decode(event);
    if (message.kind === "who") publish({ kind: "here" });
    if (message.kind === "report") report(message);
    receive(message, publish);
  });

  publish({ kind: "here" });
}

export default { id: "jev-prune", tui };
