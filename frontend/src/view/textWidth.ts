// Measuring text, in whichever font the reader's system has given the page.

const context = document.createElement("canvas").getContext("2d");
const family = getComputedStyle(document.body).fontFamily;

/** Returns the pixels that a text takes in a table's cell. */
export function textWidth(text: string, isBold = false): number {
  if (!context) return 8 * text.length;
  context.font = `${isBold ? 600 : 400} 13px ${family}`;
  return context.measureText(text).width;
}
