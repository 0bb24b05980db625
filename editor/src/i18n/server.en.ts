import type { ServerWords } from "./server";

const HAS_ERRORS = "The server refuses a graph with errors.";

export const server: ServerWords = {
  errors: { PipelineDefinitionError: HAS_ERRORS, PipelineValidationError: HAS_ERRORS },
};
