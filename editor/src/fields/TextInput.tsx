import { Braces } from "lucide-react";
import { useRef, type ComponentProps } from "react";
import { useWords } from "../i18n";
import type { Path } from "../json/path";
import { IconButton } from "../ui/Button";
import { LiteralInput } from "./inputs";
import { readLiteral } from "./literal";
import { offersAt } from "./offers";
import { useOfferList } from "./useOfferList";

type Props = ComponentProps<typeof LiteralInput> & { path: Path };

/** The name that is being typed after a brace, just before the caret. */
const openName = ({ value, selectionStart }: HTMLTextAreaElement) =>
  /(?<!\{)\{([\p{XID_Continue}.]*)$/u.exec(value.slice(0, selectionStart))?.[1];

/** A box in which `{` lists the variables that reach the node at `path`. */
export function TextInput({ path, ...literal }: Props) {
  const t = useWords();
  const ref = useRef<HTMLTextAreaElement>(null);
  const offers = useOfferList(() => offersAt(path), insert);

  function insert(name: string) {
    const box = ref.current;
    if (!box) return;
    const begun = openName(box);
    const start = box.selectionStart - (begun === undefined ? 0 : begun.length + 1);
    const rest =
      begun === undefined
        ? ""
        : /^[\p{XID_Continue}.]*\}/u.exec(box.value.slice(box.selectionEnd))?.[0];
    box.setRangeText(`{${name}}`, start, box.selectionEnd + (rest?.length ?? 0), "end");
    literal.onChange(readLiteral(box.value, literal.type));
  }

  return (
    <div className="picker text-input" onBlur={offers.close}>
      <LiteralInput
        {...literal}
        box={{
          ref,
          ...offers.aria,
          onKeyDownCapture: offers.onKeyDown,
          onInput({ currentTarget }) {
            const begun = openName(currentTarget);
            if (begun === undefined) offers.close();
            else offers.search(begun);
          },
        }}
      />
      <IconButton
        icon={Braces}
        label={t.variables.insert}
        shortcut="{"
        tabIndex={-1}
        onMouseDown={(event) => event.preventDefault()}
        onClick={() => {
          ref.current?.focus();
          offers.search("");
        }}
      />
      {offers.list}
    </div>
  );
}
