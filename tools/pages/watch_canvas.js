// Drawing on a canvas, which is cheap enough to do ten times a second on a phone. Its text is never markup.
"use strict";

const STEEL = "#c9d0d7";
// A loop's view.js adds a function under the loop's name. It returns the sheets that draw the machine.
const MACHINES = {};

function element(tag, parent, className = "", text = "") {
  return parent.appendChild(Object.assign(document.createElement(tag), { className, textContent: text }));
}

function card(parent, title, className, note) {
  const section = element("section", parent, `card ${className}`);
  element("h2", element("header", section), "", title);
  const inside = element("div", section, "canvases");
  if (note) element("p", section, "note", note);
  return inside;
}

function figure(value, digits, unit = "", signed = false) {
  if (!Number.isFinite(value)) return "–";
  const text = Math.abs(value).toFixed(digits);
  return `${Number(text) && value < 0 ? "−" : signed ? "+" : ""}${text} ${unit}`.trim();
}

// JSON has null for NaN, and null would count as 0.
const known = (value) => value ?? NaN;
const scale = (from, to, start, end) => (value) => start + ((value - from) / (to - from)) * (end - start);
const clamp = (value, low, high) => Math.min(high, Math.max(low, value));

class Sheet {
  constructor(parent, label, paint) {
    this.canvas = element("canvas", parent);
    Object.assign(this.canvas, { role: "img", ariaLabel: label });
    this.pen = this.canvas.getContext("2d");
    this.paint = paint;
  }

  inView() {
    const box = this.canvas.getBoundingClientRect();
    return box.bottom > -100 && box.top < innerHeight + 100;
  }

  draw(now) {
    const { canvas, pen } = this, ratio = Math.min(devicePixelRatio, 2);
    this.width = canvas.clientWidth;
    this.height = canvas.clientHeight;
    const width = Math.round(this.width * ratio), height = Math.round(this.height * ratio);
    if (canvas.width !== width || canvas.height !== height) Object.assign(canvas, { width, height });
    pen.setTransform(ratio, 0, 0, ratio, 0, 0);
    pen.clearRect(0, 0, this.width, this.height);
    this.paint(this, now);
  }

  line(points, colour, width = 1, dash = []) {
    const pen = this.pen;
    Object.assign(pen, { strokeStyle: colour, lineWidth: width, lineJoin: "bevel" });
    pen.setLineDash(dash);
    pen.beginPath();
    for (const [x, y] of points) pen.lineTo(x, y);
    pen.stroke();
  }

  box(x, y, width, height, colour) {
    this.pen.fillStyle = colour;
    this.pen.fillRect(x, y, width, height);
  }

  shape(points, colour) {
    this.pen.fillStyle = colour;
    this.pen.beginPath();
    for (const [x, y] of points) this.pen.lineTo(x, y);
    this.pen.fill();
  }

  // Returns the text's width.
  text(text, x, y, { colour = INK, align = "left", size = 11, bold = false } = {}) {
    const font = `${bold ? 600 : 400} ${size}px Inter, system-ui, Helvetica, Arial, sans-serif`;
    Object.assign(this.pen, { fillStyle: colour, textAlign: align, textBaseline: "middle", font });
    this.pen.fillText(text, x, y);
    return this.pen.measureText(text).width;
  }
}
