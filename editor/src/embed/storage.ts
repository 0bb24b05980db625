// A browser that blocks third-party cookies denies a frame its storage too, by throwing.

/** As in the real one, the items are its own properties. It lasts until the page is left. */
class MemoryStorage {
  getItem(key: string) {
    return Object.hasOwn(this, key) ? (Reflect.get(this, key) as string) : null;
  }
  setItem(key: string, value: string) {
    Reflect.set(this, key, value);
  }
  removeItem(key: string) {
    Reflect.deleteProperty(this, key);
  }
}

function replaceIfDenied(name: "localStorage" | "sessionStorage") {
  try {
    window[name].getItem("");
    return false;
  } catch {
    Object.defineProperty(window, name, { value: new MemoryStorage() });
    return true;
  }
}

/** Whether a draft is lost when the page is left. */
export const isForgetful = (["localStorage", "sessionStorage"] as const)
  .map(replaceIfDenied)
  .includes(true);
