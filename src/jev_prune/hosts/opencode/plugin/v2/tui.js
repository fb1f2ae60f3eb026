// jev-prune in OpenCode 2's terminal: it shows the server's question and notices. See dialog.js.

import { answerer, asDialog, needsDialog, RPC } from "../dialog.js";

const TOAST_MS = 8000;
const NOT_LOADED =
  "jev-prune cannot prune: OpenCode's server has not loaded it. Run `jev-prune doctor`.";

function setup({ client, data, keymap, ui }) {
  // One server serves all of a user's terminals and scripts. These are this terminal's sessions.
  const mine = new Set();
  const server = client.rpc(RPC);

  /** Each project has its own copy of the server plugin. */
  const publisher = (location) => (message) => server.tell(message, { location }).catch(() => {});

  const shownSession = () => ui.router.current().sessionID;

  function isMine(session) {
    const root = data.session.root(session);
    const shown = shownSession();
    if (shown) mine.add(data.session.root(shown));
    return mine.has(root) || ui.tabs.list().some((tab) => tab.sessionID === root);
  }

  async function show({ session, title, choices }, answer) {
    const name = data.session.get(session)?.title ?? session;
    const chosen = ui.dialog.select({
      title: shownSession() === session ? title : `${name}: ${title}`,
      options: choices.map((label) => ({ title: label, value: label })),
    });
    ui.dialog.set({ size: "xlarge" });
    answer((await chosen) ?? null);
  }

  function report({ session, text, level }) {
    if (needsDialog(text) && !screen.isBusy()) {
      ui.dialog.alert(asDialog(text));
      ui.dialog.set({ size: "xlarge" });
    } else {
      ui.toast.show({ message: text, variant: level, duration: TOAST_MS, sessionID: session });
    }
  }

  const screen = {
    show,
    isBusy: () => keymap.mode.current() === "modal",
    clear: () => ui.dialog.clear(),
  };
  const receive = answerer(screen);

  const stop = data.on(`rpc.${RPC.id}.told`, (event) => {
    const message = event.data;
    if (message.session && !isMine(message.session)) return;
    const publish = publisher(event.location);
    if (message.kind === "who") publish({ ...message, kind: "here" });
    if (message.kind === "report") report(message);
    receive(message, publish);
  });

  server
    .tell({ kind: "here" }, { location: data.location.default() })
    .catch(() => report({ text: NOT_LOADED, level: "error" }));
  return stop;
}

export default { id: "jev-prune", setup };
