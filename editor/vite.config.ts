import react from "@vitejs/plugin-react";
import { defineConfig } from "vite";

const server = process.env.STAGEFLOW_URL ?? "http://127.0.0.1:8765";
// An open server refuses a foreign Host or Origin, and the dev server's port is one.
const proxy = { target: server, changeOrigin: true, headers: { origin: server } };

export default defineConfig({
  plugins: [react()],
  base: "./",
  html: { cspNonce: "__CSP_NONCE__" },
  build: {
    outDir: "../src/stageflow/server/static",
    emptyOutDir: true,
    // The Content-Security-Policy allows no data: fonts.
    assetsInlineLimit: 0,
    chunkSizeWarningLimit: 800,
    // React Flow's "use no memo" means nothing once it is bundled.
    rolldownOptions: { checks: { moduleLevelDirective: false } },
    license: { fileName: "assets/licenses.txt" },
  },
  server: { proxy: { "/api": proxy, "/healthz": proxy } },
});
