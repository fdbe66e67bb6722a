// Reading the tolerance as people type it. What could mean two things is refused, never guessed.

const METRES = { m: 1, cm: 0.01, mm: 0.001, um: 1e-6, in: 0.0254, ft: 0.3048 };

/** The length that `text` gives, in the scans' unit; null if it is empty. Throws an Error that says what is wrong. */
function readTolerance(text, scansUnit, reach) {
  if (!text.trim()) return null;
  const plain = text.normalize("NFKC").toLowerCase().replace("μ", "u").trim();
  const [, number, unit] = plain.match(/^(?:±|\+\/?-|\+)?\s*((?:\d+[.,]?\d*|[.,]\d+)(?:e[+-]?\d+)?)\s*([a-z]*)$/) ?? [];
  const value = Number(number?.replace(",", "."));
  if (!(value > 0)) throw new Error("Type a number above zero, such as 0.5 or 0.5 mm.");
  if (/^[1-9]\d{0,2},\d{3}$/.test(number)) throw new Error(`Is that ${value} or ${number.replace(",", "")}? Type it so.`);
  if (unit && !Object.hasOwn(METRES, unit)) throw new Error(`The units are ${Object.keys(METRES).join(", ")}.`);
  if (unit && !scansUnit) throw new Error(`To use ${unit}, first choose the unit that the scans are in.`);
  const length = unit ? (value * METRES[unit]) / METRES[scansUnit] : value;
  if (length >= reach) throw new Error(`That is too wide: distances are measured up to ${formatLength(reach)}.`);
  return length;
}

/** Read the field, and say under it what it was taken to mean. Returns the tolerance, or null. */
function typedTolerance(reach, size) {
  let [tolerance, problem] = [null, ""];
  try {
    tolerance = readTolerance(byId("tolerance").value, byId("unit").value, reach);
  } catch (error) {
    problem = error.message;
  }
  const unit = byId("unit").value ? "" : " in the scans' own unit";
  const reading = tolerance ? `Read as ±${formatLength(tolerance)}${unit}.` : `Type a length${unit}.`;
  byId("reading").textContent = `${problem || reading} The scans are about ${formatLength(size)} across.`;
  byId("reading").className = problem ? "problem" : "quiet";
  byId("tolerance").setAttribute("aria-invalid", Boolean(problem));
  return tolerance;
}

