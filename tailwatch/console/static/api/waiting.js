// Timers that stop when the viewer leaves the page.

export function pause(milliseconds, signal) {
  return new Promise((resolve) => {
    if (signal.aborted) return resolve();
    const done = () => {
      clearTimeout(timer);
      signal.removeEventListener("abort", done);
      resolve();
    };
    const timer = setTimeout(done, milliseconds);
    signal.addEventListener("abort", done);
  });
}

/** Waits for a promise, and calls `onLate` if that takes longer than this. */
export function whenLate(promise, milliseconds, onLate) {
  const timer = setTimeout(onLate, milliseconds);
  return promise.finally(() => clearTimeout(timer));
}

/** Calls `look` now, and then again after each pause while the tab is visible. */
export async function poll(look, milliseconds, signal) {
  await look();
  while (!signal.aborted) {
    await pause(milliseconds, signal);
    if (!signal.aborted && !document.hidden) await look();
  }
}

/** Returns a function that schedules `work`. Further calls before it runs add nothing. */
export function batched(work, milliseconds) {
  let timer = null;
  return () => {
    timer ??= setTimeout(() => {
      timer = null;
      work();
    }, milliseconds);
  };
}

/** Returns a function that runs `work` once the calls have stopped for a while. */
export function debounced(work, milliseconds) {
  let timer = null;
  return () => {
    clearTimeout(timer);
    timer = setTimeout(work, milliseconds);
  };
}
