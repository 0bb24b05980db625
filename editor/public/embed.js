// Puts StageFlow's pages inside a host's page: StageFlow.embed(element, { token }).
(() => {
  const script = /** @type {HTMLScriptElement} */ (document.currentScript);
  const home = new URL(".", script.src);

  /**
   * @param {Element} container The frame fills it.
   * @param {object} [options]
   * @param {() => string | Promise<string>} [options.token] Gives a JWT, and is asked again before it expires.
   * @param {string} [options.page] The address to start at, such as "/inbox".
   * @param {(page: string) => void} [options.onNavigate]
   * @param {"en" | "ru"} [options.language]
   * @param {"light" | "dark" | "system"} [options.theme]
   */
  function embed(container, { token, page = "/", onNavigate, language, theme } = {}) {
    const frame = document.createElement("iframe");
    const address = new URL(`#${page}`, home);
    for (const [name, value] of Object.entries({ signin: token && "host", language, theme })) {
      if (value) address.searchParams.set(name, value);
    }
    frame.src = address.href;
    frame.title = "Automations";
    Object.assign(frame.style, { display: "block", width: "100%", height: "100%", border: "0" });

    async function handOver() {
      let given = null;
      try {
        given = await token?.();
      } finally {
        frame.contentWindow?.postMessage({ type: "stageflow:token", token: given }, home.origin);
      }
    }

    /** @param {MessageEvent<{ type?: string, page: string, title: string } | null>} event */
    function listen({ source, origin, data }) {
      if (source !== frame.contentWindow || origin !== home.origin) return;
      if (data?.type === "stageflow:token-wanted") void handOver();
      if (data?.type === "stageflow:page") {
        frame.title = data.title;
        onNavigate?.(data.page);
      }
    }

    addEventListener("message", listen);
    container.append(frame);
    return {
      frame,
      remove() {
        removeEventListener("message", listen);
        frame.remove();
      },
    };
  }

  Object.assign(window, { StageFlow: { embed } });
})();
