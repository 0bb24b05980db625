import { Keyboard, KeyRound, LogOut, Settings2 } from "lucide-react";
import { currentToken } from "../api/credential";
import { isChanged } from "../document/store";
import { host } from "../embed/host";
import { useWords, words } from "../i18n";
import { forgetDrafts } from "../library/draft";
import { useOpenQuestions } from "../pages/inbox/count";
import { confirm } from "../ui/Confirm";
import { Menu, MenuItem } from "../ui/Menu";
import { Segments } from "../ui/Segments";
import { linkTo, useAddress } from "./address";
import { attempt } from "./notices";
import { usePageList } from "./pages";
import { show } from "./panels";
import { usePreferences } from "./preferences";
import { may, switchToken } from "./session";

export function NavBar() {
  const t = useWords();
  const here = useAddress(({ page }) => (page === "graph" ? "automations" : page));
  const pages = usePageList().filter(({ name }) => name !== "graph");
  const questions = useOpenQuestions();
  return (
    <header className="nav-bar">
      <a className="brand" href="#/">
        <img src={host.logo} alt="" />
        <span>{host.title}</span>
      </a>
      {pages.length > 1 && (
        <nav aria-label={t.nav.label}>
          {pages.map(({ name, icon: Icon }) => (
            <a key={name} href={linkTo(name)} aria-current={name === here ? "page" : undefined}>
              <Icon size={15} />
              <span>{t.nav[name]}</span>
              {name === "inbox" && questions && <span className="count">{questions}</span>}
            </a>
          ))}
        </nav>
      )}
      <Settings />
    </header>
  );
}

/** None of this person's work stays behind in the browser. */
async function signOut() {
  const t = words();
  if (isChanged() && may("edit") && !(await confirm(t.library.discardQuestion, t.token.signOut)))
    return;
  forgetDrafts();
  switchToken(null);
}

const LANGUAGES = [
  { value: "en" as const, title: "English" },
  { value: "ru" as const, title: "Русский" },
];

function Settings() {
  const t = useWords();
  const { language, theme } = usePreferences();
  const hasKeys = useAddress(({ page }) => page === "graph");
  const themes = (["system", "light", "dark"] as const).map((value) => ({
    value,
    title: t.settings[value],
  }));
  if (host.theme && host.language && !hasKeys) return null;
  return (
    <Menu label={t.settings.label} face={<Settings2 size={15} />}>
      <div className="stack">
        {!host.theme && (
          <Segments
            label={t.settings.theme}
            options={themes}
            value={theme}
            onChange={(theme) => usePreferences.setState({ theme })}
          />
        )}
        {!host.language && (
          <Segments
            label={t.settings.language}
            options={LANGUAGES}
            value={language}
            onChange={(language) => usePreferences.setState({ language })}
          />
        )}
      </div>
      {hasKeys && (
        <MenuItem icon={Keyboard} shortcut="?" onPick={() => show({ dialog: "keys" })}>
          {t.keys.help}
        </MenuItem>
      )}
      {!host.isFramed && (
        <MenuItem icon={KeyRound} onPick={() => show({ dialog: "token" })}>
          {t.token.use}
        </MenuItem>
      )}
      {!host.signsIn && currentToken() !== null && (
        <MenuItem icon={LogOut} onPick={() => attempt(signOut())}>
          {t.token.signOut}
        </MenuItem>
      )}
    </Menu>
  );
}
