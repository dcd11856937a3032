// Formats numbers and names for people to read.
export const percent = (share) => `${(100 * share).toFixed(1)}%`;

export const number = (x) => x.toLocaleString("en", Number.isInteger(x) ? {} : { maximumSignificantDigits: 3 });

export const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;

export const capitalised = (text) => text.charAt(0).toUpperCase() + text.slice(1);

export const titled = (name) => capitalised(name.replaceAll("_", " "));
