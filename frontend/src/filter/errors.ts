/** Why a filter cannot be applied. It is shown to the user. */
export class FilterError extends Error {}

/** An error that Python would raise too. As there, it only leaves a trial out if that lacks one of the names. */
export class EvaluationError extends FilterError {}

/** The error for what `besom results --where` can do and the page cannot be sure to do alike. */
export function unsupported(what: string): FilterError {
  return new FilterError(`the page cannot evaluate ${what}; use besom results --where`);
}
