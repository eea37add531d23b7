// Figures as people read them.

/** @type {(bytes: number) => string} */
export function size(bytes) {
  const units = ["B", "KiB", "MiB", "GiB", "TiB"];
  const power = Math.min(Math.floor(Math.log2(Math.max(bytes, 1)) / 10), units.length - 1);
  const value = bytes / 1024 ** power;
  return `${Number(value.toFixed(power > 0 && value < 100 ? 1 : 0))} ${units[power]}`;
}

/** @type {(bytes: number) => string} */
export const rate = (bytes) => `${size(bytes)}/s`;

/** @type {(seconds: number) => string} */
export function span(seconds) {
  if (seconds >= 2 * 86400) return `${Math.floor(seconds / 86400)} days`;
  if (seconds >= 2 * 3600) return `${Math.floor(seconds / 3600)} h`;
  if (seconds >= 120) return `${Math.floor(seconds / 60)} min`;
  return `${Math.max(0, Math.floor(seconds))} s`;
}

/** @type {(milliseconds: number) => string} */
export const clock = (milliseconds) => new Date(milliseconds).toLocaleTimeString();

/** @type {(n: number, noun: string) => string} */
export const count = (n, noun) => `${n.toLocaleString("en")} ${noun}${n === 1 ? "" : "s"}`;
