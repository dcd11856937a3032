// Keeps what the user has typed and chosen. Session storage outlives a reload, but not the
// browser's tab, so nobody's text stays behind on a shared computer.
const inMemory = new Map();

export function draft(...names) {
  const key = JSON.stringify(["draft", ...names]);
  return {
    get: () => (inMemory.has(key) ? inMemory.get(key) : JSON.parse(sessionStorage.getItem(key))),

    // Returns whether the value will outlive a reload. The storage holds a few megabytes.
    set(value) {
      inMemory.set(key, value);
      try {
        sessionStorage.setItem(key, JSON.stringify(value));
        return true;
      } catch {
        sessionStorage.removeItem(key);
        return false;
      }
    },
  };
}
