import { createHmac } from "node:crypto";
import { once } from "node:events";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { ENVIRONMENT } from "./server";

/** A host's product: one page that frames StageFlow, and a login that gives out JWTs. */
export class Site {
  /** Whom the next JWT is for. With null, nobody is signed in. */
  user: { tenant: string; sub: string; role: string } | null = null;
  lifetime = 3600;
  readonly issued: string[] = [];
  stageflow = "";

  private readonly server = createServer((request, response) => {
    if (request.url !== "/token") response.setHeader("Content-Type", "text/html").end(this.page());
    else if (this.user) response.end(this.sign());
    else response.writeHead(401).end();
  });

  start = () => once(this.server.listen(0, "127.0.0.1"), "listening");
  stop = () => this.server.close().closeAllConnections();

  /** By name, which makes it another site than 127.0.0.1, and not only another origin. */
  get origin() {
    return `http://localhost:${(this.server.address() as AddressInfo).port}`;
  }

  /** The lines of stageflow.toml that let this site in. */
  readonly configure = (toml: string) => `allow_origins = ["${this.origin}"]
${toml}
[auth]
secret = "TEST_JWT_SECRET"
issuer = "https://app.example.com"
audience = "stageflow"
default_plan = "pro"
`;

  private sign() {
    const exp = Math.ceil(Date.now() / 1000 + this.lifetime);
    const claims = { iss: "https://app.example.com", aud: "stageflow", exp, ...this.user };
    const signed = [{ alg: "HS256", typ: "JWT" }, claims]
      .map((part) => Buffer.from(JSON.stringify(part)).toString("base64url"))
      .join(".");
    const mac = createHmac("sha256", ENVIRONMENT.TEST_JWT_SECRET).update(signed);
    const token = `${signed}.${mac.digest("base64url")}`;
    this.issued.push(token);
    return token;
  }

  private readonly page = () => `<!doctype html>
<html lang="en">
<title>Acme</title>
<body style="margin: 0">
<div id="flows" style="height: 100vh"></div>
<script src="${this.stageflow}/embed.js"></script>
<script>
  StageFlow.embed(document.getElementById("flows"), {
    token: async () => (await fetch("/token")).text(),
    page: location.hash.slice(1) || "/",
    onNavigate: (page) => history.replaceState(null, "", "#" + page),
  });
</script>`;
}
