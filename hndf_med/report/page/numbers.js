const clamp = (value, low, high) => Math.min(Math.max(value, low), high);
const withMinusSign = (text) => text.replace("-", "−");

/** To `figures` significant figures, with no trailing zeros. */
const brief = (number, figures = 3) => withMinusSign(String(Number(number.toPrecision(figures))));

/** To `digits` decimals. What rounds to zero has no sign. */
function fixed(number, digits) {
  const rounded = Number(number.toFixed(digits));
  return withMinusSign(rounded.toFixed(digits));
}

/** The smallest of `factors` times a power of ten that is at least `number`, but for rounding error. */
function roundUp(number, factors = [1, 2, 5, 10]) {
  const power = 10 ** Math.floor(Math.log10(number > 0 ? number : 1));
  return power * factors.find((factor) => factor * power >= number * 0.999);
}

/** The index, from 0 up to `count`, at which `score` is highest. */
function bestIndex(count, score) {
  let best = 0;
  let highest = -Infinity;
  for (let index = 0; index < count; index++) {
    const value = score(index);
    if (value <= highest) continue;
    best = index;
    highest = value;
  }
  return best;
}
