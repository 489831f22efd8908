// Replaces a page with a list of what a reader would find wrong with it, as JSON.
const faults = [];
const touch = (a, b) =>
  a.left < b.right && b.left < a.right && a.top + 2 < b.bottom && b.top + 2 < a.bottom;
document.querySelectorAll("details").forEach((details) => (details.open = true));
const charts = [...document.querySelectorAll("figure > svg")];
for (const chart of charts) {
  const frame = chart.getBoundingClientRect();
  const texts = [...chart.querySelectorAll("text")].filter((text) => text.textContent.trim());
  const boxes = texts.map((text) => text.getBoundingClientRect());
  boxes.forEach((box, index) => {
    const words = texts[index].textContent.trim();
    if (box.left < frame.left || box.right > frame.right || box.top < frame.top || box.bottom > frame.bottom)
      faults.push(`cut off: ${words}`);
    if (boxes.slice(0, index).some((other) => touch(box, other))) faults.push(`overlaps: ${words}`);
  });
}
if (document.documentElement.scrollWidth > innerWidth) faults.push("wider than the window");
if (document.scripts.length > 1 || document.images.length) faults.push("text became an element");
if (performance.getEntriesByType("resource").length) faults.push("loads another file");
const title = document.querySelector("h1").textContent;
document.body.textContent = JSON.stringify({ title, charts: charts.length, faults });
