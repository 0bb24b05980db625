import js from "@eslint/js";
import hooks from "eslint-plugin-react-hooks";
import { defineConfig } from "eslint/config";
import typescript from "typescript-eslint";

const markup = "/^(dangerouslySetInnerHTML|innerHTML|outerHTML|insertAdjacentHTML)$/";

export default defineConfig(
  { ignores: ["test-results", "eslint.config.js", "src/api/schema.d.ts"] },
  js.configs.recommended,
  typescript.configs.strictTypeChecked,
  { files: ["src/**"], ...hooks.configs.flat.recommended },
  {
    languageOptions: { parserOptions: { projectService: true } },
    rules: {
      // tsc knows the globals, in JavaScript too.
      "no-undef": "off",
      eqeqeq: ["error", "smart"],
      "no-restricted-syntax": [
        "error",
        {
          selector: `:matches(Identifier, JSXIdentifier)[name=${markup}]`,
          message: "Tenants' and stages' text stays text.",
        },
      ],
      "@typescript-eslint/no-confusing-void-expression": "off",
      "@typescript-eslint/restrict-template-expressions": ["error", { allowNumber: true }],
    },
  },
);
