import { once } from "node:events";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { json } from "node:stream/consumers";

/** A stand-in for a model: it calls each tool that it is offered, and then says "Done". */
export class ScriptedModel {
  private readonly server = createServer((request, response) => {
    void json(request).then((body) => {
      response.setHeader("Content-Type", "text/event-stream");
      response.end(`data: ${JSON.stringify(replyTo(body as Asked))}\n\ndata: [DONE]\n\n`);
    });
  });

  /** Returns the table of stageflow.toml that offers it as the model "scripted". */
  async start() {
    await once(this.server.listen(0, "127.0.0.1"), "listening");
    const { port } = this.server.address() as AddressInfo;
    return `\n[models.scripted]\nbase_url = "http://127.0.0.1:${port}"\nname = "scripted"\n`;
  }

  stop = () => this.server.close().closeAllConnections();
}

interface Asked {
  messages: { role: string }[];
  tools: { function: { name: string } }[];
}

function replyTo({ messages, tools }: Asked) {
  const calls = tools.map(({ function: { name } }, index) => ({
    index,
    id: `call-${index}`,
    type: "function",
    function: { name, arguments: "{}" },
  }));
  const choice = messages.some(({ role }) => role === "tool")
    ? { delta: { content: "Done" }, finish_reason: "stop" }
    : { delta: { tool_calls: calls }, finish_reason: "tool_calls" };
  const usage = { prompt_tokens: 400, completion_tokens: 100, total_tokens: 500 };
  return { choices: [{ index: 0, ...choice }], usage };
}
