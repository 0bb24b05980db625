import type { LucideIcon } from "lucide-react";
import type { ComponentProps } from "react";

interface Props extends ComponentProps<"button"> {
  icon?: LucideIcon;
  look?: "plain" | "primary" | "quiet";
}

export function Button({ icon: Icon, look = "plain", children, ...rest }: Props) {
  return (
    <button type="button" className={`button ${look}`} {...rest}>
      {Icon && <Icon size={14} />}
      {children}
    </button>
  );
}

interface IconProps extends ComponentProps<"button"> {
  icon: LucideIcon;
  label: string;
  shortcut?: string;
}

export function IconButton({ icon: Icon, label, shortcut, ...rest }: IconProps) {
  const title = shortcut ? `${label} (${shortcut})` : label;
  return (
    <button
      type="button"
      className="button quiet square"
      aria-label={label}
      title={title}
      {...rest}
    >
      <Icon size={15} />
    </button>
  );
}
