// Numbers, dates and times, as they are typed in a search.
// Each reader returns the least and the greatest value that the text stands for, or else null.
// So a day runs from one midnight to just before the next, and a number is only itself.

const NUMBER = /^[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?$/i;
const GROUPED_NUMBER = /^[-+]?[1-9]\d{0,2}([, _]\d{3})+(\.\d*)?$/;
const DATE = /^(\d{4})(?:[-/](\d\d?)(?:[-/](\d\d?)(?:[t ](.+))?)?)?$/i;
const TIME = /^([01]?\d|2[0-3]):([0-5]\d)(?::([0-5]\d)(\.\d+)?)?$/;
const ZONE = /\s*(?:z|utc|gmt|([-+])(\d\d):?(\d\d)?)$/i;
const INFINITY = /^([-+]?)inf(inity)?$/i;

// A percentage is a share, as it is when a table is read.
function readNumber(text) {
  const isPercentage = text.endsWith("%");
  const bare = text.replace(/[$€£¥]|%$/g, "").replace("−", "-").trim();
  const digits = GROUPED_NUMBER.test(bare) ? bare.replace(/[, _]/g, "") : bare;
  if (INFINITY.test(bare)) return Array(2).fill(Number(bare.replace(INFINITY, "$1Infinity")));
  if (!NUMBER.test(digits)) return null;
  let value = Number(isPercentage ? `${digits}e-2` : digits);
  // A long identifier would be rounded as a Number, and then be equal to its neighbours.
  if (/^-?\d+$/.test(digits) && Math.abs(value) >= 2 ** 53) value = BigInt(digits);
  return Number.isNaN(value) ? null : [value, value];
}

// The values are milliseconds since midnight.
function readTime(text) {
  const [, hours, minutes, seconds, fraction] = text.match(TIME) ?? [];
  if (!hours) return null;
  const wholeSeconds = 3600 * hours + 60 * minutes + Number(seconds ?? 0);
  const start = 1000 * wholeSeconds + Math.floor(Number(`0${fraction ?? ""}e3`));
  if (fraction) return [start, start];
  return [start, start + (seconds ? 1000 : 60_000) - 1];
}

// A month or a day that is too great runs on into the next year or month.
function midnight(year, month = 1, day = 1) {
  return new Date(0).setUTCFullYear(year, month - 1, day);
}

// The values are milliseconds on the clock. Any offset from UTC is left to `readOffset`.
function readDate(text) {
  const match = text.match(DATE);
  if (!match) return null;
  const [year, month, day] = match.slice(1, 4).map((part) => part && Number(part));
  const start = midnight(year, month, day);
  if (new Date(start).getUTCMonth() + 1 !== (month ?? 1)) return null;
  if (month === undefined) return [start, midnight(year + 1) - 1];
  if (day === undefined) return [start, midnight(year, month + 1) - 1];
  const withinDay = match[4] ? readTime(match[4].replace(ZONE, "")) : [0, DAY - 1];
  return withinDay && withinDay.map((time) => start + time);
}

// Returns how many minutes a date's time says that it is ahead of UTC, or null if it does not say.
function readOffset(text) {
  const zone = text.match(DATE)?.[4]?.match(ZONE);
  if (!zone) return null;
  const [, sign, hours = 0, minutes = 0] = zone;
  return (sign === "-" ? -1 : 1) * (60 * hours + Number(minutes));
}

const NUMBERS = { read: readNumber, advice: "a number, such as 5000, 5,000, 2.5 or 50%" };
const TIMES = { read: readTime, advice: "a time, such as 14:30" };
const DATES = {
  read: readDate,
  advice: "a date with its year first, such as 2024-01-31, 2024-01 or 2024",
};

// Returns which of those three kinds a column holds, or null if it holds other text.
function orderedKind(column) {
  if (!column.levels) return column.dates ? DATES : NUMBERS;
  const holds = ({ read }) => column.levels.every((level) => !level || read(level));
  return [NUMBERS, DATES, TIMES].find(holds) ?? null;
}
