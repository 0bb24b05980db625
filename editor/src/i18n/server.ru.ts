import type { ServerWords } from "./server";

const HAS_ERRORS = "Сервер не принимает граф с ошибками.";

export const server: ServerWords = {
  errors: {
    PipelineDefinitionError: HAS_ERRORS,
    PipelineValidationError: HAS_ERRORS,
    PayloadValidationError: "Ответ или событие не подходит под схему.",
    StageContractError: "Этап вызван не так, как требует его описание.",
    StageOutputError: "Узел не получил значения, которого ждал.",
    StageInterruptedError: "Этап был прерван, а повторять его нельзя.",
    ExpressionError: "Не удалось вычислить выражение.",
    TypeCheckError: "Значение не того типа.",
    BranchError: "Ошибка в параллельных ветвях.",
    ArtifactNotFoundError: "Подграф не вернул нужный артефакт.",
    NestingError: "Слишком глубокая вложенность.",
    PolicyViolationError: "Запуск дошёл до узла, которого нет в тарифе.",
    CheckpointError: "Не удалось сохранить или восстановить запуск.",
    TimeoutError: "Время ожидания вышло.",
    LlmError: "Модель отклонила запрос.",
    LlmAuthError: "Ключ к модели не задан или не принят.",
    LlmRateLimited: "Слишком много запросов к модели.",
    LlmUnavailable: "Модель недоступна.",
    LlmBadOutput: "Ответ модели не удалось использовать.",
    400: "Сервер не принял запрос.",
    403: "Доступ запрещён.",
    404: "На сервере этого нет.",
    409: "Состояние на сервере уже изменилось.",
    413: "Запрос слишком велик.",
    429: "Достигнут предел тарифа. Повторите позже.",
    500: "Ошибка на сервере.",
    503: "Сервер временно не отвечает.",
  },
};
