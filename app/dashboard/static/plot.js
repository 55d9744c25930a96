// Plotly with the page's theme. A plot is drawn only while it is near the viewport.

import { h } from "./dom.js";

const CONFIG = { displayModeBar: false, responsive: true, showTips: false };

// Plotly loads more slowly than the rest of a page, so it is loaded after the text is rendered.
let plotlyPromise;
export const loadPlotly = () =>
  (plotlyPromise ??=
    window.Plotly ??
    new Promise((onload) => document.head.append(h("script", { src: "static/plotly.min.js", onload }))));

export const getThemeColor = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();
export const COLOR_SCALE = ["#ffe9a3", "#f7b267", "#d9738a", "#8a5cc2", "#3d4aa8", "#1c2452"]; // best to worst

// Plotly parses HTML tags and templates in labels, so user text is escaped.
export function formatLabel(text, maxLength = 40) {
  const characters = [...String(text)];
  const truncated =
    characters.length > maxLength ? `${characters.slice(0, maxLength - 1).join("")}…` : characters.join("");
  return truncated.replace(/[&<>$%]/g, (character) => `&#${character.charCodeAt(0)};`);
}

export function buildAxis(title, overrides) {
  const line = getThemeColor("line");
  return {
    title: { text: title, standoff: 8 },
    gridcolor: line,
    linecolor: line,
    zeroline: false,
    automargin: true,
    exponentformat: "e",
    ...overrides,
  };
}

function applyTheme(layout) {
  return {
    paper_bgcolor: "rgba(0,0,0,0)",
    plot_bgcolor: "rgba(0,0,0,0)",
    font: { family: getThemeColor("font"), color: getThemeColor("soft"), size: 12 },
    margin: { l: 10, r: 10, t: 10, b: 10 },
    hovermode: "closest",
    hoverlabel: {
      bgcolor: getThemeColor("card"),
      bordercolor: getThemeColor("soft"),
      font: { color: getThemeColor("ink") },
      align: "left",
    },
    legend: { orientation: "h", x: 0, y: 1, yanchor: "bottom" },
    showlegend: false,
    dragmode: matchMedia("(pointer: coarse)").matches ? false : "zoom",
    ...layout,
  };
}

matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () =>
  document.querySelectorAll(".plot").forEach((plot) => plot.show()),
);
addEventListener("beforeprint", () => document.querySelectorAll(".plot").forEach((plot) => plot.show(undefined, true)));

export const purgePlots = (container) =>
  container.querySelectorAll(".js-plotly-plot").forEach((plot) => Plotly.purge(plot));

// Returns an element whose show(build) draws the { data, layout } that build() returns.
export function createPlot(description, { onPointClick } = {}) {
  const element = h("div.plot", { role: "img", "aria-label": description });
  let build,
    isNearViewport = false,
    isStale = false;
  async function drawPlot(force) {
    if (!isNearViewport && !force) return;
    await loadPlotly();
    if (!isStale || !build || !element.isConnected) return;
    isStale = false;
    const { data, layout } = build();
    await Plotly.react(element, data, applyTheme(layout), CONFIG);
    if (!onPointClick) return;
    element.removeAllListeners("plotly_click");
    element.on("plotly_click", ({ points }) => onPointClick(points[0]));
  }
  new IntersectionObserver((entries) => ((isNearViewport = entries.at(-1).isIntersecting), drawPlot()), {
    rootMargin: "100px",
  }).observe(element);
  element.show = (latest = build, force = false) => (([build, isStale] = [latest, true]), drawPlot(force));
  return element;
}
