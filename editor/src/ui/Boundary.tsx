import { Component, type ReactNode } from "react";
import { words } from "../i18n";
import { explain } from "../shell/notices";
import { Button } from "./Button";

/** Keeps a fault in one view from taking the others, and the way to export, with it. */
export class Boundary extends Component<{ children: ReactNode }, { fault: string | null }> {
  override state: { fault: string | null } = { fault: null };

  static getDerivedStateFromError = (error: unknown) => ({ fault: explain(error) });

  override render() {
    const { fault } = this.state;
    if (!fault) return this.props.children;
    return (
      <div className="empty" role="alert">
        {words().cannotShow} {fault}
        <Button onClick={() => this.setState({ fault: null })}>{words().tryAgain}</Button>
      </div>
    );
  }
}
