import { ArrowUp, Plus, X } from "lucide-react";
import type { ReactNode } from "react";
import { useValue } from "../document/store";
import { useWords } from "../i18n";
import { asList, type Json } from "../json/json";
import type { Path } from "../json/path";
import { Button, IconButton } from "../ui/Button";
import { replace } from "./fields";

interface ListProps {
  path: Path;
  title: (position: number) => string;
  addLabel: string;
  blank: Json;
  children: (path: Path) => ReactNode;
}

export function ListField({ path, title, addLabel, blank, children }: ListProps) {
  const t = useWords();
  const items = asList(useValue(path));
  const raise = (i: number) => items.toSpliced(i - 1, 2, ...items.slice(i - 1, i + 1).reverse());
  return (
    <>
      {items.map((_, i) => (
        <div key={i} className="group" role="group" aria-label={title(i + 1)}>
          <header>
            <span>{title(i + 1)}</span>
            {i > 0 && (
              <IconButton icon={ArrowUp} label={t.moveUp} onClick={() => replace(path, raise(i))} />
            )}
            <IconButton
              icon={X}
              label={t.remove}
              onClick={() => replace([...path, i], undefined)}
            />
          </header>
          {children([...path, i])}
        </div>
      ))}
      <Button look="quiet" icon={Plus} onClick={() => replace(path, [...items, blank])}>
        {addLabel}
      </Button>
    </>
  );
}
