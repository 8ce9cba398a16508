// Saves a card's table as CSV, or its plots as one SVG.
"use strict";

const SVG_WIDTH = 760,
  SVG_TITLE = 26,
  SVG_LEGEND_ROW = 19;

function csvCell(cell) {
  // A spreadsheet takes a leading apostrophe to mean text. A number keeps its sign and all its digits.
  return cell.dataset.value ?? `"${cell.textContent.replace(/^(?=[-=+@\s])/, "'").replaceAll('"', '""')}"`;
}

function csvOf(card) {
  const lines = [...card.querySelectorAll("tr")].map((row) => [...row.cells].map(csvCell).join(","));
  return new Blob(["\ufeff", lines.join("\r\n"), "\r\n"], { type: "text/csv" }); // Excel needs the byte-order mark
}

// On the page, titles and legends are HTML, which wraps on a phone. The file needs them drawn.
async function svgOf(card) {
  const whole = document.createElementNS("http://www.w3.org/2000/svg", "svg");
  let top = 0;
  for (const plot of card.querySelectorAll(".plot")) {
    const { data, layout, title = "" } = plot.figure;
    const entries = data.filter((trace) => trace.name && trace.showlegend !== false).length;
    const height = Math.max(layout.height + SVG_TITLE, entries * SVG_LEGEND_ROW + 2 * SVG_TITLE);
    const saved = {
      ...layout,
      height,
      showlegend: true,
      margin: { ...layout.margin, t: SVG_TITLE, r: 190, autoexpand: false },
      title: {
        text: plain(title),
        font: { size: 12 },
        xref: "paper",
        x: 0,
        yref: "container",
        yanchor: "top",
        y: 1 - 8 / height,
      },
      legend: { ...layout.legend, x: 1.01, y: 1, font: { size: 10 }, maxheight: height },
    };
    const image = await Plotly.toImage(
      { data, layout: saved },
      { format: "svg", width: SVG_WIDTH, height, imageDataOnly: true },
    );
    const part = new DOMParser().parseFromString(image, "image/svg+xml").documentElement;
    part.setAttribute("y", top);
    whole.append(part);
    top += height;
  }
  const size = { width: SVG_WIDTH, height: top, viewBox: `0 0 ${SVG_WIDTH} ${top}` };
  for (const [name, value] of Object.entries(size)) whole.setAttribute(name, value);
  return new Blob([new XMLSerializer().serializeToString(whole)], { type: "image/svg+xml" });
}

document.addEventListener("click", async ({ target }) => {
  const format = target.dataset?.save;
  if (!format) return;
  const card = target.closest(".card");
  const link = document.createElement("a");
  link.download = `${card
    .querySelector("h2")
    .textContent.toLowerCase()
    .match(/[\p{L}\d]+/gu)
    .join("-")}.${format}`;
  link.href = URL.createObjectURL(format === "csv" ? csvOf(card) : await svgOf(card));
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
});
