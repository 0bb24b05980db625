import { useState } from "react";
import { setValue, useValue } from "../document/store";
import { useWords } from "../i18n";
import { splitDuration, UNITS, type Unit } from "./duration";
import { Control, type Bound } from "./fields";

/** An amount and its unit. `empty` is what stands in the document while there is no amount. */
export function DurationField({ label, path, empty }: Bound & { empty?: string }) {
  const t = useWords().time;
  const [chosen, setChosen] = useState<Unit>("h");
  const { amount, unit = chosen } = splitDuration(useValue(path));
  function write(amount: string, unit: Unit) {
    setChosen(unit);
    setValue(path, amount ? amount + unit : empty);
  }
  return (
    <Control path={path}>
      <div className="columns">
        <input
          inputMode="decimal"
          aria-label={label}
          value={amount}
          onChange={({ target }) => write(target.value.trim().replace(",", "."), unit)}
        />
        <select
          aria-label={t.unitOf(label)}
          value={unit}
          onChange={({ target }) => write(amount, target.value as Unit)}
        >
          {UNITS.map((option) => (
            <option key={option} value={option}>
              {t.units[option]}
            </option>
          ))}
        </select>
      </div>
    </Control>
  );
}
