// Numbers, times and the API's keys as people read them.

export const MISSING = "–";
const SHARES = new Set([
  "accuracy", "alert_rate", "coverage", "cut_rate", "hit_rate", "precision", "recall", "retained_variance",
  "next_click_hit_rate", "next_visit_hit_rate",
]);
const LABELS = { mae: "MAE", rmse: "RMSE", roc_auc: "ROC AUC", pr_auc: "PR AUC", f1: "F1" };
const BYTE_UNITS = ["B", "kB", "MB", "GB", "TB"];
const PLAIN_RANGE = { least: 1e-4, most: 1e12 };

const formatter = (options) => new Intl.NumberFormat("en", options).format;
const whole = formatter({ maximumFractionDigits: 0 });
const rounded = formatter({ maximumSignificantDigits: 3 });
const share = formatter({ style: "percent", minimumFractionDigits: 1, maximumFractionDigits: 1 });
export const compact = formatter({ notation: "compact", maximumSignificantDigits: 3 });

export function number(value) {
  if (value == null) return MISSING;
  const size = Math.abs(value);
  if (size && (size < PLAIN_RANGE.least || size > PLAIN_RANGE.most)) return value.toExponential(2);
  return size >= 1000 ? whole(value) : rounded(value);
}

export const percent = (value) => (value == null ? MISSING : share(value));

/** The value of one of the API's keys, as a percentage if that key holds a share. */
export const score = (key, value) => (SHARES.has(key) ? percent(value) : number(value));

export const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;

export const label = (key) => LABELS[key] ?? key[0].toUpperCase() + key.slice(1).replaceAll("_", " ");

export function bytes(count) {
  const power = Math.floor(Math.log10(count || 1) / 3);
  return `${rounded(count / 1000 ** power)} ${BYTE_UNITS[power]}`;
}

export function time(isoText) {
  const moment = new Date(isoText);
  const isToday = moment.toDateString() === new Date().toDateString();
  return moment.toLocaleString(undefined, { timeStyle: "medium", dateStyle: isToday ? undefined : "medium" });
}
