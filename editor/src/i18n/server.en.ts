import type { ServerWords } from "./server";

const HAS_ERRORS = "The server refuses a graph with errors.";

export const server: ServerWords = {
  unlinked: (port) => `link '${port}' to a node`,
  unfilled: (field) => `fill in '${field}'`,
  problems: {},
  problemKinds: {},
  hints: {},
  errors: { PipelineDefinitionError: HAS_ERRORS, PipelineValidationError: HAS_ERRORS },
};
