import { KeyRound, Plug } from "lucide-react";
import { useState } from "react";
import { deleteSecret, getSecrets, setSecret } from "../../api/routes";
import { useWords } from "../../i18n";
import { linkTo } from "../../shell/address";
import { notify } from "../../shell/notices";
import { useMay } from "../../shell/session";
import { Action } from "../../ui/Action";
import { Button } from "../../ui/Button";
import { confirm } from "../../ui/Confirm";
import { Blank, Page, Rows } from "../../ui/Page";
import { Prompt } from "../../ui/Prompt";
import { Fault } from "../../ui/Section";
import { useLoaded } from "../../ui/useLoaded";
import { loadNeeds } from "./needs";

async function load() {
  const { names, missing = [] } = await getSecrets();
  return [...names, ...missing].sort().map((name) => ({ name, isSet: names.includes(name) }));
}

export function ConnectionsPage() {
  const t = useWords();
  const { value: secrets, ...state } = useLoaded(load);
  const needs = useLoaded(loadNeeds);
  const blank = <Blank icon={Plug} title={t.connections.none} hint={t.connections.noneHint} />;
  return (
    <Page title={t.nav.connections} about={t.connections.about}>
      <Rows label={t.nav.connections} items={secrets} {...state} blank={blank}>
        {(secret) => (
          <Secret
            key={secret.name}
            {...secret}
            neededBy={needs.value && (needs.value.get(secret.name) ?? [])}
            onChange={state.reload}
          />
        )}
      </Rows>
      <Fault>{Boolean(secrets?.length) && needs.error && t.connections.needsUnknown}</Fault>
    </Page>
  );
}

interface SecretProps {
  name: string;
  isSet: boolean;
  /** Missing until it is known. */
  neededBy: string[] | undefined;
  onChange: () => void;
}

function Secret({ name, isSet, neededBy, onChange }: SecretProps) {
  const t = useWords().connections;
  const mayEdit = useMay("edit");
  const [asking, setAsking] = useState(false);
  async function save(value: string) {
    await setSecret(name, value);
    setAsking(false);
    notify(t.saved(name));
    onChange();
  }
  async function remove() {
    if (!(await confirm(t.removeQuestion(name, neededBy ?? []), t.remove))) return;
    await deleteSecret(name);
    onChange();
  }
  return (
    <li>
      <span className="node-icon" data-type="stage">
        <KeyRound size={15} />
      </span>
      <div className="subject">
        <strong>{name}</strong>
        <small className="names">
          {neededBy && (neededBy.length ? t.neededBy : t.unneeded)}
          {neededBy?.map((automation) => (
            <a key={automation} className="link" href={linkTo("graph", automation)}>
              {automation}
            </a>
          ))}
        </small>
      </div>
      <span className="phase" data-phase={isSet ? "completed" : neededBy?.length ? "failed" : ""}>
        {isSet ? t.isSet : t.isMissing}
      </span>
      {mayEdit && (
        <div className="controls">
          <Button look={isSet ? "plain" : "primary"} onClick={() => setAsking(true)}>
            {isSet ? t.replace : t.set}
          </Button>
          {isSet && <Action act={remove}>{t.remove}</Action>}
        </div>
      )}
      {asking && (
        <Prompt
          title={name}
          hint={t.hint}
          action={t.save}
          input={{ type: "password", "aria-label": t.value, autoComplete: "new-password" }}
          onSubmit={save}
          onClose={() => setAsking(false)}
        />
      )}
    </li>
  );
}
