"use strict";

// The place in the order of the number that starts a text, such as "-0.4 (0.1)". It holds for exponents that a double
// cannot, as in 3e-500.
function numericKey(text) {
  const parts = /^<?(-?)([\d.]+|inf)(?:e([-+]?\d+))?(?:$|\s)/i.exec(text.replaceAll(",", ""));
  if (!parts) return null;
  const size = parts[2] === "inf" ? Infinity : Number(parts[2]);
  const sign = size === 0 ? 0 : parts[1] ? -1 : 1;
  return [sign, sign && sign * (Math.log10(size) + Number(parts[3] ?? 0))];
}

const collator = new Intl.Collator("en", { numeric: true });

function sortBy(heading) {
  const direction = heading.ariaSort === "ascending" ? -1 : 1;
  for (const other of heading.parentNode.children) other.ariaSort = null;
  heading.ariaSort = direction > 0 ? "ascending" : "descending";
  const body = heading.closest("table").tBodies[0];
  const texts = [...body.rows].map((row) => row.cells[heading.cellIndex].textContent.trim());
  const isMissing = (text) => text === "NA" || text === "";
  const isNumeric = texts.every((text) => isMissing(text) || numericKey(text));
  const compare = isNumeric ? (a, b) => a[0] - b[0] || a[1] - b[1] || 0 : collator.compare;
  const rows = texts.map((text, at) => ({ row: body.rows[at], key: isMissing(text) ? null : isNumeric ? numericKey(text) : text }));
  // Missing values stay last in either direction.
  rows.sort((a, b) => (a.key === null || b.key === null ? (a.key === null) - (b.key === null) : direction * compare(a.key, b.key)));
  body.append(...rows.map(({ row }) => row));
}

for (const button of document.querySelectorAll("th button")) {
  button.addEventListener("click", () => sortBy(button.parentNode));
}

const tip = document.getElementById("tip");
const REACH = 14;
let marked = null;

function show(circle, event) {
  marked?.classList.remove("marked");
  marked = circle;
  tip.hidden = !circle;
  if (!circle) return;
  circle.classList.add("marked");
  tip.textContent = circle.textContent;
  tip.style.left = `${Math.max(0, Math.min(event.clientX + 14, document.documentElement.clientWidth - tip.offsetWidth))}px`;
  tip.style.top = `${Math.min(event.clientY + 14, innerHeight - tip.offsetHeight)}px`;
}

for (const names of document.querySelectorAll("figure .names")) {
  const chart = names.ownerSVGElement;
  const point = (event) => {
    const cursor = new DOMPoint(event.clientX, event.clientY).matrixTransform(chart.getScreenCTM().inverse());
    let nearest = null;
    let least = REACH;
    for (const circle of names.children) {
      const distance = Math.hypot(circle.cx.baseVal.value - cursor.x, circle.cy.baseVal.value - cursor.y);
      if (distance < least) [nearest, least] = [circle, distance];
    }
    show(nearest, event);
  };
  chart.addEventListener("pointermove", point);
  chart.addEventListener("pointerdown", point);
  chart.addEventListener("pointerleave", () => show(null));
}
