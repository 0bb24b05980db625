import { Braces, Keyboard, KeyRound, LogOut, Redo2, Settings2, Undo2 } from "lucide-react";
import { hasToken } from "../api/client";
import { redo, undo, useDocument } from "../document/store";
import { useWords } from "../i18n";
import { FileMenu } from "../library/FileMenu";
import { PlanPicker } from "../plan/PlanPicker";
import { RunButtons } from "../run/RunButtons";
import { Button, IconButton } from "../ui/Button";
import { Menu, MenuItem } from "../ui/Menu";
import { Segments } from "../ui/Segments";
import logo from "./logo.svg";
import { show, usePanels } from "./panels";
import { usePreferences } from "./preferences";
import { keyLabel, SHORTCUTS } from "./shortcuts";
import { switchToken } from "./TokenDialog";

export function TopBar() {
  const t = useWords();
  const canUndo = useDocument(({ history }) => history.past.length > 0);
  const canRedo = useDocument(({ history }) => history.future.length > 0);
  const json = usePanels((panels) => panels.json);
  return (
    <header className="top-bar">
      <h1>
        <img src={logo} alt="" width={22} height={22} />
        StageFlow
      </h1>
      <FileMenu />
      <hr />
      <IconButton
        icon={Undo2}
        label={t.keys.undo}
        shortcut={keyLabel(SHORTCUTS.undo)}
        disabled={!canUndo}
        onClick={undo}
      />
      <IconButton
        icon={Redo2}
        label={t.keys.redo}
        shortcut={keyLabel(SHORTCUTS.redo)}
        disabled={!canRedo}
        onClick={redo}
      />
      <Button look="quiet" icon={Braces} aria-pressed={json} onClick={() => show({ json: !json })}>
        JSON
      </Button>
      <span className="spacer" />
      <PlanPicker />
      <hr />
      <RunButtons />
      <Settings />
    </header>
  );
}

const LANGUAGES = [
  { value: "en" as const, title: "English" },
  { value: "ru" as const, title: "Русский" },
];

function Settings() {
  const t = useWords();
  const { language, theme } = usePreferences();
  const themes = (["system", "light", "dark"] as const).map((value) => ({
    value,
    title: t.settings[value],
  }));
  return (
    <Menu label={t.settings.label} face={<Settings2 size={15} />}>
      <div className="stack">
        <Segments
          label={t.settings.theme}
          options={themes}
          value={theme}
          onChange={(theme) => usePreferences.setState({ theme })}
        />
        <Segments
          label={t.settings.language}
          options={LANGUAGES}
          value={language}
          onChange={(language) => usePreferences.setState({ language })}
        />
      </div>
      <hr />
      <MenuItem icon={Keyboard} shortcut="?" onPick={SHORTCUTS.help.act}>
        {t.keys.help}
      </MenuItem>
      <MenuItem icon={KeyRound} onPick={() => show({ dialog: "token" })}>
        {t.token.use}
      </MenuItem>
      {hasToken() && (
        <MenuItem icon={LogOut} onPick={() => switchToken(null)}>
          {t.token.signOut}
        </MenuItem>
      )}
    </Menu>
  );
}
