// A run leads the view to where it stops, unless the user has turned to something else meanwhile.
import { reveal, useDocument } from "../document/store";
import type { Spot } from "./places";

let following = false;

export const followRun = () => void (following = true);
export const lookAway = () => void (following = false);

// Selecting, editing, and going to a node or a subpipeline.
useDocument.subscribe(lookAway);

export function spotlight({ scope, key }: Spot) {
  if (!following) return;
  reveal(scope, key);
  followRun();
}
