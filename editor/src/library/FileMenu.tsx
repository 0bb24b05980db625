import { ChevronDown, Download, FilePlus, FolderOpen, SaveAll, Upload } from "lucide-react";
import { useRef } from "react";
import { isChanged, useDocument } from "../document/store";
import { useWords } from "../i18n";
import { attempt } from "../shell/notices";
import { closeDialog } from "../shell/panels";
import { useMay } from "../shell/session";
import { keyLabel, SHORTCUTS } from "../shell/shortcuts";
import { Menu, MenuItem } from "../ui/Menu";
import { Prompt } from "../ui/Prompt";
import { exportFile, importFile, openNew } from "./commands";
import { askForName, saveAs, whyNotSaved } from "./saving";

export function FileMenu() {
  const t = useWords().library;
  const { name, saved } = useDocument((state) => state.source);
  const changed = useDocument(isChanged);
  const maySave = useMay("edit");
  const picker = useRef<HTMLInputElement>(null);
  const face = (
    <>
      <strong>{name || t.untitled}</strong>
      {saved && <small>v{saved.version}</small>}
      {changed && <small>{t.edited}</small>}
      <ChevronDown size={14} />
    </>
  );
  return (
    <>
      <Menu label={t.menu} face={face}>
        <MenuItem icon={FilePlus} onPick={() => attempt(openNew())}>
          {t.new}
        </MenuItem>
        <MenuItem icon={FolderOpen} shortcut={keyLabel(SHORTCUTS.open)} onPick={SHORTCUTS.open.act}>
          {t.open}
        </MenuItem>
        {maySave && (
          <>
            <hr />
            <MenuItem icon={SaveAll} onPick={askForName}>
              {t.saveAs}
            </MenuItem>
          </>
        )}
        <hr />
        <MenuItem icon={Upload} onPick={() => picker.current?.click()}>
          {t.import}
        </MenuItem>
        <MenuItem icon={Download} onPick={exportFile}>
          {t.export}
        </MenuItem>
      </Menu>
      <input
        ref={picker}
        type="file"
        accept=".json,application/json"
        hidden
        onChange={({ target }) => {
          const file = target.files?.[0];
          if (file) attempt(importFile(file));
          target.value = "";
        }}
      />
    </>
  );
}

export function SaveDialog() {
  const words = useWords();
  const t = words.library;
  const name = useDocument((state) => state.source.name);
  const submit = (typed: string) =>
    saveAs(typed).catch((error: unknown) => {
      throw new Error(whyNotSaved(error, words), { cause: error });
    });
  return (
    <Prompt
      title={t.saveTitle}
      hint={t.saveHint}
      action={t.save}
      // A name is a segment of the pipeline's address.
      input={{ "aria-label": t.name, defaultValue: name, pattern: "[^\\/.][^\\/]*" }}
      onSubmit={submit}
      onClose={closeDialog}
    />
  );
}
