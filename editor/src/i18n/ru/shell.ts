import type { shell as english } from "../en/shell";

export const shell: typeof english = {
  yes: "Да",
  no: "Нет",
  cancel: "Отмена",
  close: "Закрыть",
  remove: "Убрать",
  moveUp: "Поднять",
  showAll: "Показать всё",
  showMore: "Показать ещё",
  tryAgain: "Повторить",
  cannotShow: "Не удалось показать эту панель.",
  loading: "Загрузка",
  cannotLoad: "Не удалось загрузить",
  mayBeStale: "Данные могли устареть.",
  side: { label: "Панели", inspect: "Свойства", plan: "Тариф", run: "Запуск", history: "История" },
  settings: {
    label: "Настройки",
    theme: "Тема",
    language: "Язык",
    system: "Авто",
    light: "Светлая",
    dark: "Тёмная",
  },
  token: {
    title: (product) => `Вход в ${product}`,
    hint: "Вставьте выданный вам токен доступа. Он хранится, пока открыта эта вкладка.",
    label: "Токен доступа",
    signIn: "Войти",
    signOut: "Выйти",
    use: "Ввести токен…",
    ended: "Сеанс завершён",
    noneFromHost:
      "Сайт, в который встроена эта страница, не подтвердил вход. Войдите на нём заново.",
    refused: "Сервер не принимает этот токен.",
  },
  connection: {
    lost: "Связь потеряна. Подключаемся…",
    restored: "Связь восстановлена",
    unreachable: "Сервер недоступен.",
  },
};
