"use strict";
const data = JSON.parse(document.getElementById("data").textContent);
const features = new Map(data.features.map((feature) => [feature.id, feature]));

const colour = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();
const PHASES = ["Setup", "Plan", "Execute", "Gate", "Verify", "Review"];
const phaseColour = (phase) =>
  phase === "Session" ? colour("ready") : colour(PHASES.indexOf(phase) > 0 ? phase.toLowerCase() : "waiting");
// Plotly reads some tags in labels, links among them.
const text = (words) => words.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");
const cut = (words, most) => (words.length > most ? `${words.slice(0, most - 1)}…` : words);
const title = (id, most = 60) => text(cut(`${id} ${features.get(id)?.name ?? ""}`, most));
const dollars = (usd) => `$${usd.toFixed(usd > 0 && usd < 0.005 ? 4 : 2)}`;
// Plotly knows no time zones, so it is given the reader's wall clock.
const local = (seconds) => {
  const at = new Date(seconds * 1000);
  return new Date(at - at.getTimezoneOffset() * 60000).toISOString().slice(0, -1);
};

function draw(id, chart) {
  const element = document.getElementById(id);
  if (!element) return;
  const { traces, x, y, ...layout } = chart(element.clientWidth);
  const axis = { gridcolor: colour("line"), zeroline: false, automargin: true, fixedrange: true, ticklabelstandoff: 4 };
  Plotly.react(element, traces, {
    height: 280,
    margin: { l: 8, r: 8, t: 12, b: 8 },
    font: { family: getComputedStyle(document.body).fontFamily, size: 12, color: colour("muted") },
    paper_bgcolor: colour("card"),
    plot_bgcolor: colour("card"),
    hoverlabel: { bgcolor: colour("card"), bordercolor: colour("line"), font: { color: colour("ink") } },
    hovermode: "closest",
    dragmode: false,
    showlegend: false,
    xaxis: { ...axis, ...x },
    yaxis: { ...axis, ...y },
    ...layout,
  }, { displayModeBar: false });
  element.removeAllListeners("plotly_click");
  element.on("plotly_click", ({ points }) => reveal(`feature-${points[0].customdata}`));
}

function burnUp() {
  const total = features.size;
  // The line runs on a little, or its last step would be lost in the frame.
  const [[first], [last, passing]] = [data.burnUp[0], data.burnUp.at(-1)];
  const points = [...data.burnUp, [last + (last - first) / 20, passing]];
  return {
    traces: [{
      x: points.map(([at]) => local(at)),
      y: points.map(([, passing]) => passing),
      mode: "lines",
      line: { shape: "hv", color: colour("passing"), width: 2 },
      fill: "tozeroy",
      fillcolor: `${colour("passing")}26`,
      hovertemplate: "%{y} pass<br>%{x|%a %-d %b %H:%M}<extra></extra>",
    }],
    x: { type: "date", showgrid: false, nticks: 6, tickangle: 0 },
    y: { range: [0, total * 1.12 || 1], ...(total < 8 && { dtick: 1 }) },
    shapes: [{ type: "line", xref: "paper", x0: 0, x1: 1, y0: total, y1: total, line: { color: colour("muted"), width: 1, dash: "4px,4px" } }],
    annotations: [{ xref: "paper", x: 0.5, y: total, text: ` All ${total} `, bgcolor: colour("card"), showarrow: false }],
  };
}

function graph(width) {
  const all = data.features;
  const columns = Math.max(...all.map(({ place }) => place[0])) + 1;
  const rows = 2 * Math.max(...all.map(({ place }) => place[1])) + 1;
  const height = all.length > 60 ? Math.min(Math.max(rows * 16, 280), 520) : data.burnUp.length > 1 ? 280 : 60 + rows * 40;
  const labelled = all.length <= 60 && width / columns >= 17;
  const edges = all.flatMap((to) => to.needs.flatMap((id) => [features.get(id).place, to.place, [null, null]]));
  return {
    traces: [{
      x: edges.map(([x]) => x),
      y: edges.map(([, y]) => y),
      mode: "lines",
      line: { color: colour("waiting"), width: 1 },
      opacity: Math.min(0.7, 8 / Math.sqrt(edges.length / 3 + 1)),
      hoverinfo: "skip",
    }, {
      x: all.map(({ place }) => place[0]),
      y: all.map(({ place }) => place[1]),
      customdata: all.map(({ id }) => id),
      text: all.map(({ id }) => (width / columns > 60 ? title(id, Math.floor(width / columns / 3.6)) : text(cut(id, 8)))),
      hovertext: all.map(({ id, state }) => `${title(id)}<br>${state}`),
      hoverinfo: "text",
      mode: labelled ? "markers+text" : "markers",
      textposition: "bottom center",
      textfont: { size: 10 },
      cliponaxis: false,
      marker: {
        size: Math.max(3, Math.min(14, (0.8 * width) / columns, (0.7 * height) / rows)),
        color: all.map(({ state }) => colour(state)),
      },
    }],
    height,
    x: { visible: false, range: [-1, columns] },
    y: { visible: false, range: [rows / 2 + 0.3, -rows / 2] },
  };
}

function timeline(width) {
  const spans = data.lanes.flatMap((lane, row) => lane.spans.map((span) => ({ ...span, lane, row })));
  const phases = [...new Set([...PHASES, ...spans.map(({ phase }) => phase)])];
  const rows = data.lanes.length;
  const marks = { landed: "✓", failed: "✗", asked: "?" };
  return {
    traces: phases.map((phase) => {
      const own = spans.filter((span) => span.phase === phase);
      return {
        type: "bar",
        orientation: "h",
        name: text(phase),
        base: own.map(({ start }) => local(start)),
        x: own.map(({ start, end }) => (end - start) * 1000),
        y: own.map(({ row }) => row),
        width: 0.66,
        customdata: own.map(({ lane }) => lane.id),
        hovertext: own.map(({ lane, start, end, cost_usd }) =>
          `${title(lane.id)} (${lane.outcome})<br>${text(phase)}: ${Math.round(end - start)} s, ${dollars(cost_usd)}`),
        hoverinfo: "text",
        marker: { color: phaseColour(phase), line: { width: 0 } },
      };
    }).filter(({ x }) => x.length),
    barmode: "overlay",
    height: 100 + Math.min(rows, 60) * 21,
    showlegend: true,
    legend: { orientation: "h", x: 0, y: 1, yanchor: "bottom" },
    x: { type: "date", nticks: width < 500 ? 4 : 10, tickangle: 0 },
    y: {
      range: [rows - 0.4, -0.6],
      showgrid: false,
      showticklabels: rows <= 90,
      tickvals: data.lanes.map((_, row) => row),
      ticktext: data.lanes.map(({ id, outcome }) => `${width < 500 ? text(cut(id, 8)) : title(id, 32)} ${marks[outcome] ?? "…"} `),
    },
  };
}

function bars(rows) {
  return {
    traces: [{
      type: "bar",
      orientation: "h",
      x: rows.map(({ usd }) => usd),
      y: rows.map((_, row) => row),
      width: 0.62,
      customdata: rows.map(({ id }) => id ?? ""),
      text: rows.map(({ usd }) => dollars(usd)),
      textposition: "outside",
      cliponaxis: false,
      hoverinfo: "none",
      marker: { color: rows.map(({ fill }) => fill), line: { width: 0 } },
    }],
    x: { visible: false, range: [0, Math.max(...rows.map(({ usd }) => usd), 0.0001) * 1.3] },
    y: {
      range: [Math.max(rows.length, 5) - 0.5, -0.5],
      showgrid: false,
      tickvals: rows.map((_, row) => row),
      ticktext: rows.map(({ label }) => `${label}  `),
    },
  };
}

const dearest = (rows) => rows.filter(({ usd }) => usd).sort((a, b) => b.usd - a.usd).slice(0, 10);

function drawAll() {
  draw("burn-up", burnUp);
  draw("graph", graph);
  draw("timeline", timeline);
  draw("by-phase", () => bars(dearest(Object.entries(data.phases).map(([phase, usd]) =>
    ({ label: text(cut(phase, 20)), usd, fill: phaseColour(phase) })))));
  draw("by-feature", (width) => bars(dearest(data.features.map(({ id, cost, outlier }) =>
    ({ id, label: title(id, width < 400 ? 18 : 28), usd: cost, fill: colour(outlier ? "verify" : "ready") })))));
}

function reveal(id) {
  const element = document.getElementById(id);
  if (!element?.matches(".feature")) return;
  element.hidden = false;
  element.open = true;
  element.scrollIntoView();
}

// Colouring every diff at the start would take seconds in a large project.
function colourDiffs({ target }) {
  for (const diff of target.querySelectorAll(".diff:not(:has(span))")) {
    diff.replaceChildren(...diff.textContent.split("\n").map((row) => {
      const kind = row.startsWith("diff ") ? "file" : { "+": "added", "-": "removed", " ": "" }[row[0]] ?? "muted";
      return Object.assign(document.createElement("span"), { className: kind, textContent: `${row}\n` });
    }));
  }
}

document.addEventListener("toggle", colourDiffs, true);
document.addEventListener("click", ({ target }) => target.matches("a.id") && reveal(target.hash.slice(1)));
document.getElementById("filter")?.addEventListener("input", ({ target }) => {
  const wanted = target.value.trim().toLowerCase();
  for (const feature of document.querySelectorAll(".feature")) {
    feature.hidden = !feature.firstElementChild.textContent.toLowerCase().includes(wanted);
  }
});
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", drawAll);
let drawnAt = innerWidth;
addEventListener("resize", () => drawnAt !== innerWidth && ((drawnAt = innerWidth), drawAll()));
drawAll();
reveal(location.hash.slice(1));
