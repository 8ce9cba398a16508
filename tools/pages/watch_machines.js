// The hydraulic cylinder and the maglev train.
"use strict";

const PORTS = { port_a: ["port A", COLOURS[1]], port_b: ["port B", COLOURS[0]], port_r: ["return", COLOURS[2]] };

// A schematic: the four chambers lie in two barrels on one rod. A and C extend it.
function paintCylinder(sheet, machine, values) {
  const left = 50, length = (sheet.width - left) * 0.34, top = 62, height = 60, end = 0.2 * length;
  const travel = (position_m) => end + clamp(known(position_m) / machine.stroke_m, 0, 1) * (length - 2 * end);
  const piston = travel(values.status_position_m), mode = values.status_mode;
  sheet.text(`Mode ${figure(mode, 0)}${mode === 1 ? ": holding" : ""}`, 0, 12, { bold: true, size: 16 });
  sheet.text([
    figure(known(values.status_position_m), 3, "m"),
    `target ${figure(known(values.status_target_m), 3, "m")}`,
    `spool ${figure(known(values.measured_spool_m) * 1e3, 1, "mm")}`,
    `pump ${figure(known(values.measured_supply_pressure_pa) / 1e5, 0, "bar")}`,
  ].join(" · "), 0, 32);
  const ports = Object.entries(PORTS).map(([port, [label, colour]], at) => ({ port, label, colour, y: top + height + 48 + 44 * at }));
  for (const { label, colour, y } of ports) {
    sheet.box(left - 6, y - 1.5, 2 * length + 16, 3, colour);
    sheet.text(label, 0, y, { bold: true });
  }
  [..."abcd"].forEach((chamber, at) => {
    const barrel = left + (at >> 1) * (length + 10), behind = at % 2 === 0;
    const fitted = ports.filter(({ port }) => machine.valves.includes(`valve_${chamber}_${port}`));
    const isOpen = ({ port }) => values[`measured_valve_${chamber}_${port}`] === 1, open = fitted.find(isOpen);
    const from = barrel + (behind ? 0 : piston), to = barrel + (behind ? piston : length);
    sheet.box(from, top, to - from, height, open ? `${open.colour}55` : GRID);
    const x = barrel + (behind ? end / 2 : length - end / 2), pressure_pa = values[`measured_pressure_${chamber}_pa`];
    sheet.text(chamber.toUpperCase(), x, top + 12, { align: "center", bold: true, size: 13 });
    const label = pressure_pa === undefined ? "" : figure(known(pressure_pa) / 1e5, 0, "bar");
    sheet.text(label, barrel + (behind ? 0 : length), top - 9, { align: behind ? "left" : "right" });
    fitted.forEach((valve, index) => {
      const pipe = x + (index - (fitted.length - 1) / 2) * Math.min(14, end / 2), y = valve.y - 18;
      const colour = isOpen(valve) ? valve.colour : RULE;
      const bow = [[pipe - 5, y - 8], [pipe + 5, y - 8], [pipe - 5, y + 8], [pipe + 5, y + 8], [pipe - 5, y - 8]];
      sheet.line([[pipe, top + height], [pipe, valve.y]], colour, isOpen(valve) ? 3 : 1);
      sheet.shape(bow, isOpen(valve) ? colour : "#fff");
      sheet.line(bow, isOpen(valve) ? colour : FAINT);
    });
  });
  const rod = 2 * length + 14 - end, middle = top + height / 2;
  sheet.box(left + piston, middle - 4, rod, 8, FAINT);
  for (const barrel of [left, left + length + 10]) {
    sheet.box(barrel + piston - 3, top, 6, height, INK);
    sheet.line([[0, 0], [1, 0], [1, 1], [0, 1], [0, 0]].map(([x, y]) => [barrel + x * length, top + y * height]), INK, 2);
  }
  sheet.box(left + piston + rod, middle - 12, 6, 24, INK);
  const target = left + travel(values.status_target_m) + rod + 3;
  sheet.shape([[target, middle - 15], [target - 5, middle - 24], [target + 5, middle - 24]], BAD);
}

function hydraulicSheets(parent, machine) {
  const note = "A chamber has the colour of its port. A filled valve is confirmed open. The red mark is the target.";
  return [new Sheet(card(parent, "Cylinder", "cylinder", note), "cylinder", (sheet, now) => paintCylinder(sheet, machine, now.values))];
}

function paintRoute(sheet, { route }, { values, speed_m_per_s }) {
  const [from_m, to_m] = route ? [0, route.stops.at(-1).at_m] : [-1, 1], y = 66;
  const exact = scale(from_m, to_m, 36, sheet.width - 14), x = (at_m) => clamp(exact(at_m), 30, sheet.width);
  const band = (each, top, height, colour) => sheet.box(x(each.from_m), top, x(each.to_m) - x(each.from_m), height, colour);
  const position_m = known(values.status_position_m), speed = figure(known(speed_m_per_s), 2, "m/s");
  sheet.text(`${figure(position_m, route ? 1 : 3, "m")}    ${speed}`, 0, 12, { bold: true, size: 16 });
  for (const each of route?.tunnels ?? []) band(each, y - 28, 28, STEEL);
  for (const each of route?.curves ?? []) band(each, y + 13, 5, COLOURS[3]);
  for (const each of route?.gradients ?? []) band(each, y + 6, 5, each.per_mille > 0 ? COLOURS[5] : COLOURS[2]);
  sheet.box(0, y, sheet.width, 3, FAINT);
  for (const { at_m } of route?.stops ?? []) sheet.box(x(at_m) - 1, y - 30, 2, 33, INK);
  sheet.text(figure(from_m, 0, "m"), x(from_m), y + 30, { colour: FAINT, align: "center" });
  sheet.text(figure(to_m, 0, "m"), sheet.width, y + 30, { colour: FAINT, align: "right" });
  const front = x(position_m);
  sheet.shape([[front, y - 2], [front - 9, y - 16], [front - 30, y - 16], [front - 30, y - 2]], COLOURS[0]);
  let at = 0;
  for (const [label, colour] of route ? [["tunnel", STEEL], ["climb", COLOURS[5]], ["descent", COLOURS[2]], ["curve", COLOURS[3]]] : []) {
    sheet.box(at, y + 49, 10, 8, colour);
    at += sheet.text(label, at + 14, y + 53, { colour: FAINT }) + 26;
  }
}

function paintBarrier(sheet, { barrier_m, hand_over_m }, { values }) {
  const x = scale(-1.15 * barrier_m, 1.15 * barrier_m, 0, sheet.width), top = 42, height = 30;
  const error_m = known(values.input_error_m), style = { align: "center", colour: FAINT };
  sheet.text(figure(error_m * 1e3, 1, "mm", true), 0, 12, { bold: true, size: 16 });
  for (const [reach_m, colour] of [[1.15 * barrier_m, "#efc9bd"], [barrier_m, "#f7e6bf"], [hand_over_m, "#d4ebe2"]]) {
    sheet.box(x(-reach_m), top, x(reach_m) - x(-reach_m), height, colour);
  }
  const marks = [[0, ""], [barrier_m, "barrier"], ...(hand_over_m < 0.75 * barrier_m ? [[hand_over_m, "hand-over"]] : [])];
  for (const [reach_m, label] of marks) {
    for (const at_m of reach_m ? [-reach_m, reach_m] : [0]) {
      sheet.box(x(at_m), top, 1, height + 4, FAINT);
      sheet.text(String(Number((at_m * 1e3).toPrecision(3))).replace("-", "−"), x(at_m), top + height + 13, style);
      sheet.text(label, x(at_m), top + height + 27, style);
    }
  }
  sheet.box(clamp(x(error_m), 2, sheet.width - 2) - 2, top - 6, 4, height + 8, INK);
}

function maglevSheets(parent, machine) {
  return [["Route", paintRoute], ["Error within the barrier", paintBarrier]].map(([title, paint]) =>
    new Sheet(card(parent, title, "strip"), title, (sheet, now) => paint(sheet, machine, now)));
}
