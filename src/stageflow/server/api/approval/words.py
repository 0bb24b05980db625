"""What the page says, in each language."""

from typing import Final, NamedTuple


class Words(NamedTuple):
    question: str
    answer: str
    yes: str
    no: str
    send: str
    optional: str
    or_text: str
    as_lines: str
    as_json: str
    deadline: str
    needed: str
    one_only: str
    not_number: str
    not_whole: str
    not_json: str
    not_taken: str
    thanks: tuple[str, str]
    closed: tuple[str, str]
    forged: tuple[str, str]
    suspended: tuple[str, str]
    failed: tuple[str, str]


WORDS: Final = {
    "en": Words(
        question="Your answer is needed",
        answer="Answer",
        yes="Yes",
        no="No",
        send="Send",
        optional="optional",
        or_text="or write an answer",
        as_lines="one on each line",
        as_json="as JSON",
        deadline="Answer by {}",
        needed="This needs an answer.",
        one_only="Either choose or write, not both.",
        not_number="Write a number.",
        not_whole="Write a whole number.",
        not_json="This is not valid JSON.",
        not_taken="The answer was not accepted.",
        thanks=("Thank you", "Your answer was recorded. You can close this page."),
        closed=("This question is closed", "It has been answered, or its time has run out."),
        forged=("This link is not valid", "Check that you opened the whole address."),
        suspended=("No answer can be taken now", "The account that asked is not active."),
        failed=("That did not work", "Go back, and try again in a moment."),
    ),
    "ru": Words(
        question="Нужен ваш ответ",
        answer="Ответ",
        yes="Да",
        no="Нет",
        send="Отправить",
        optional="необязательно",
        or_text="или напишите ответ",
        as_lines="по одному в строке",
        as_json="в формате JSON",
        deadline="Ответьте до {}",
        needed="Здесь нужен ответ.",
        one_only="Выберите вариант или напишите свой, но не то и другое.",
        not_number="Введите число.",
        not_whole="Введите целое число.",
        not_json="Это некорректный JSON.",
        not_taken="Ответ не принят.",
        thanks=("Спасибо", "Ваш ответ записан. Эту страницу можно закрыть."),
        closed=("Вопрос закрыт", "На него уже ответили, или время истекло."),
        forged=("Ссылка недействительна", "Проверьте, что адрес открыт целиком."),
        suspended=("Сейчас ответить нельзя", "Аккаунт, задавший вопрос, неактивен."),
        failed=("Не получилось", "Вернитесь назад и повторите чуть позже."),
    ),
}
