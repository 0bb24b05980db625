import { useId, type ReactNode } from "react";

interface Props<T> {
  label: string;
  options: { value: T; title: string; face?: ReactNode }[];
  value: T | undefined;
  onChange: (value: T) => void;
}

/** A row of radio buttons. */
export function Segments<T>({ label, options, value, onChange }: Props<T>) {
  const name = useId();
  return (
    <div className="segments" role="radiogroup" aria-label={label}>
      {options.map((option) => (
        <label key={option.title} title={option.title}>
          <input
            type="radio"
            name={name}
            aria-label={option.title}
            checked={option.value === value}
            onChange={() => onChange(option.value)}
          />
          {option.face ?? option.title}
        </label>
      ))}
    </div>
  );
}
