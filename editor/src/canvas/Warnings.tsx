import { TriangleAlert } from "lucide-react";
import type { ReactNode } from "react";
import { showText } from "../document/settled";
import { discardUnparsed, unparsedOf, useDocument } from "../document/store";
import { useWords } from "../i18n";
import { askForName, save, useSaveFault } from "../library/saving";
import { attempt } from "../shell/notices";
import { Button } from "../ui/Button";

/** What stands between the work and its being kept. Each stays until it has been dealt with. */
export function Warnings() {
  const t = useWords();
  const unparsed = useDocument(unparsedOf);
  const refusals = useDocument((state) => state.refusals);
  const opened = useDocument((state) => state.opened);
  const fault = useSaveFault();
  return (
    <div className="warnings">
      {unparsed && (
        // Made anew for each refusal, which plays its animation and has it read out again.
        <Warning key={refusals} name={t.held.label} text={t.held.unparsed} urgent={refusals > 0}>
          <Button onClick={() => showText(unparsed.path)}>{t.held.show}</Button>
          <Button onClick={discardUnparsed}>{t.held.discard}</Button>
        </Warning>
      )}
      {fault?.opened === opened && (
        <Warning name={t.library.notSavedLabel} text={fault.say(t)} urgent>
          <Button onClick={() => attempt(save())}>{t.library.saveAgain}</Button>
          <Button onClick={askForName}>{t.library.saveAs}</Button>
        </Warning>
      )}
    </div>
  );
}

interface Props {
  name: string;
  text: string;
  urgent: boolean;
  children: ReactNode;
}

const Warning = ({ name, text, urgent, children }: Props) => (
  <section aria-label={name} data-urgent={urgent}>
    <TriangleAlert size={15} />
    <p role={urgent ? "alert" : undefined}>{text}</p>
    {children}
  </section>
);
