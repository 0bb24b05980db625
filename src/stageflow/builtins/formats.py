"""Stages that read and write JSON and CSV. The work is in modules that load on first use."""

from stageflow.builtins.base import builtin
from stageflow.builtins.containers import MAX_LENGTH, ContainerStage
from stageflow.stages.spec import field

DELIMITERS = (",", ";", "\t", "|")

_SOURCE = field("string", "The text to read", "Текст для разбора", max_length=MAX_LENGTH)
_WRITTEN = field("string", "The text", "Готовый текст")


class _FormatStage(ContainerStage):
    category = "builtin.formats"


@builtin(
    "{…",
    "Read a value from JSON text",
    "Разбирает текст JSON",
    arguments={"text": _SOURCE},
    outputs={"value": field("any", "What the text holds", "Значение из текста")},
)
class ParseJsonStage(_FormatStage):
    async def run(self) -> None:
        from stageflow.builtins.json_text import read

        self.set_outputs({"value": await read(self, self.arguments["text"])})


@builtin(
    "…}",
    "Write a value as JSON text",
    "Записывает значение текстом JSON",
    arguments={
        "value": field("any", "What to write", "Что записать"),
        "indent": field(
            "int", "Spaces for a level", "Пробелов на уровень", default=0, minimum=0, maximum=8
        ),
    },
    outputs={"text": _WRITTEN},
)
class WriteJsonStage(_FormatStage):
    async def run(self) -> None:
        from stageflow.builtins.json_text import written

        self.set_outputs(
            {"text": await written(self, self.arguments["value"], self.arguments["indent"])}
        )


@builtin(
    "▦",
    "Read rows from CSV text",
    "Разбирает таблицу CSV",
    arguments={
        "text": _SOURCE,
        "delimiter": field(
            "string",
            "Found from the text if left out",
            "По умолчанию определяется по тексту",
            optional=True,
            enum=DELIMITERS,
        ),
        "columns": field(
            "list<string>",
            "Names, for a table with no header",
            "Имена столбцов, если заголовка нет",
            optional=True,
            max_length=16_384,
        ),
        "skip": field(
            "int",
            "Lines above the table; a title is found if left out",
            "Число строк над таблицей; по умолчанию определяется по тексту",
            optional=True,
            minimum=0,
            maximum=1000,
        ),
        "trim": field("bool", "Drop spaces around cells", "Убирать пробелы по краям", default=True),
    },
    outputs={
        "rows": field("list<map<string>>", "Cells by column", "Ячейки по именам столбцов"),
        "columns": field("list<string>", "The columns' names", "Имена столбцов"),
        "titles": field("list<string>", "Lines found above the header", "Строки над заголовком"),
    },
)
class ParseCsvStage(_FormatStage):
    async def run(self) -> None:
        from stageflow.builtins.csv_reading import read

        self.set_outputs(await read(self, **self.arguments))


@builtin(
    "▤",
    "Write rows as CSV text",
    "Записывает таблицу в CSV",
    arguments={
        "rows": field("list<map> | list<list>", "The rows", "Строки таблицы"),
        "columns": field(
            "list<string>",
            "The header; every key if left out",
            "Заголовок; по умолчанию все ключи",
            optional=True,
        ),
        "delimiter": field(
            "string", "Goes between cells", "Разделитель ячеек", default=",", enum=DELIMITERS
        ),
    },
    outputs={"text": _WRITTEN},
)
class WriteCsvStage(_FormatStage):
    async def run(self) -> None:
        from stageflow.builtins.csv_writing import written

        self.set_outputs({"text": await written(self, **self.arguments)})
