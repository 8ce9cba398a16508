// How every plot looks. The colours are Okabe and Ito's, and dashes tell lines apart without them.
"use strict";

const INK = "#17212b", FAINT = "#566370", GRID = "#e9ecef", RULE = "#aab3bc";
const BAD = "#b3300a", WARNING = "#b87800";
const COLOURS = ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#17212b", "#e69f00", "#56b4e9"];
const DASHES = ["solid", "6px,3px", "2px,2px", "9px,3px,2px,3px", "12px,4px"];
const PLOT_CONFIG = { displayModeBar: false, showTips: false, doubleClick: false, showAxisDragHandles: false };

// Plotly reads tags in all its texts, and %{...} in some. Escape every user's text with this.
function plain(text) {
  return String(text).replace(/[&<>%]/g, (sign) => `&#${sign.charCodeAt(0)};`);
}

function lineStyle(index) {
  return { color: COLOURS[index % COLOURS.length], dash: DASHES[index % DASHES.length], width: 1.4 };
}

function axisStyle(more) {
  const lines = { gridcolor: GRID, zerolinecolor: RULE, linecolor: RULE, tickcolor: RULE, showline: true };
  return { ...lines, ticks: "outside", ticklen: 3, fixedrange: true, exponentformat: "power", ...more };
}

function baseLayout(more) {
  return {
    font: { family: "Inter, system-ui, Helvetica, Arial, sans-serif", size: 11, color: INK },
    paper_bgcolor: "#fff",
    plot_bgcolor: "#fff",
    hoverlabel: { bgcolor: "#fff", bordercolor: RULE, font: { color: INK, size: 11 }, namelength: -1 },
    dragmode: false, // a finger on a plot then scrolls the page
    showlegend: false,
    ...more,
  };
}
