// Numbers, times and the API's keys as people read them.

export const MISSING = "–";
const SHARES = new Set([
  "accuracy", "alert_rate", "coverage", "cut_rate", "hit_rate", "precision", "recall", "retained_variance",
  "next_click_hit_rate", "next_visit_hit_rate", "remembered_share",
]);
const LABELS = { mae: "MAE", rmse: "RMSE", roc_auc: "ROC AUC", pr_auc: "PR AUC", f1: "F1" };
const BYTE_UNITS = ["B", "kB", "MB", "GB", "TB"];
const MOST_DECIMALS = 12;
const TIME_UNITS = [["d", 86_400_000], ["h", 3_600_000], ["min", 60_000], ["s", 1000]];
const PLAIN_RANGE = { least: 1e-4, most: 1e12 };

const formatter = (options) => new Intl.NumberFormat("en", options).format;
const whole = formatter({ maximumFractionDigits: 0 });
const rounded = formatter({ maximumSignificantDigits: 3 });
const share = formatter({ style: "percent", minimumFractionDigits: 1, maximumFractionDigits: 1 });
const smallShare = formatter({ style: "percent", maximumSignificantDigits: 2 });
const inFull = formatter({ maximumSignificantDigits: MOST_DECIMALS });
export const compact = formatter({ notation: "compact", maximumSignificantDigits: 3 });

export function number(value) {
  if (value == null) return MISSING;
  const size = Math.abs(value);
  if (size && (size < PLAIN_RANGE.least || size > PLAIN_RANGE.most)) return value.toExponential(2);
  return size >= 1000 ? whole(value) : rounded(value);
}

/** A format with enough decimals to show a difference of this size. */
export function precisely(difference) {
  const decimals = 1 - Math.floor(Math.log10(Math.abs(difference)));
  if (Math.abs(difference) > PLAIN_RANGE.most) return number;
  if (!(decimals <= MOST_DECIMALS)) return (value) => (Math.abs(value) < PLAIN_RANGE.least ? number(value) : inFull(value));
  const fixed = formatter({ minimumFractionDigits: Math.max(decimals, 0), maximumFractionDigits: Math.max(decimals, 0) });
  // A value far smaller than the difference keeps digits of its own.
  return (value) => (Math.abs(value) < Math.abs(difference) && Math.abs(value) < 100 ? number(value) : fixed(value));
}

/** Never 0% or 100% for a share that is only near them. */
export function percent(value) {
  if (value == null) return MISSING;
  if (value > 0 && value < 0.01) return value < 1e-5 ? "<0.001%" : smallShare(value);
  return value > 0.999 && value < 1 ? ">99.9%" : share(value);
}

/** The value of one of the API's keys, as a percentage if that key holds a share. */
export const score = (key, value) => (SHARES.has(key) ? percent(value) : number(value));

export const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;

export const label = (key) => LABELS[key] ?? key[0].toUpperCase() + key.slice(1).replaceAll("_", " ");

export function bytes(count) {
  const power = Math.floor(Math.log10(count || 1) / 3);
  return `${rounded(count / 1000 ** power)} ${BYTE_UNITS[power]}`;
}

export function duration(milliseconds) {
  const [unit, length] = TIME_UNITS.find(([, each]) => milliseconds >= 2 * each) ?? TIME_UNITS.at(-1);
  return `${whole(milliseconds / length)} ${unit}`;
}

export function time(isoText) {
  const moment = new Date(isoText);
  const isToday = moment.toDateString() === new Date().toDateString();
  return moment.toLocaleString(undefined, { timeStyle: "medium", dateStyle: isToday ? undefined : "medium" });
}
