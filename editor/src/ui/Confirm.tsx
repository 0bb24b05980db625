import { create } from "zustand";
import { useWords } from "../i18n";
import { Button } from "./Button";
import { Dialog } from "./Dialog";

interface Asked {
  question: string;
  action: string;
  settle: (agreed: boolean) => void;
}

const useAsked = create<Asked | null>(() => null);

export async function confirm(question: string, action: string): Promise<boolean> {
  const { promise, resolve } = Promise.withResolvers<boolean>();
  // A question that another replaces is declined, so that nothing waits on it for ever.
  useAsked.getState()?.settle(false);
  function settle(agreed: boolean) {
    useAsked.setState(null, true);
    resolve(agreed);
  }
  useAsked.setState({ question, action, settle }, true);
  return promise;
}

export function Confirmation() {
  const t = useWords();
  const asked = useAsked();
  if (!asked) return null;
  return (
    <Dialog title={asked.question} onClose={() => asked.settle(false)}>
      <div className="actions">
        <Button onClick={() => asked.settle(false)}>{t.cancel}</Button>
        <Button look="primary" onClick={() => asked.settle(true)}>
          {asked.action}
        </Button>
      </div>
    </Dialog>
  );
}
