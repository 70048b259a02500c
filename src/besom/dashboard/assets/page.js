"use strict";
// Users' text enters the document only through textContent.
(() => {
  const ROWS_AT_ONCE = 50;
  const REFRESH_MS = 2000;
  const view = { filter: "", sort: null, descending: false, most: ROWS_AT_ONCE };
  let data;

  const $ = (selector) => document.querySelector(selector);
  const colour = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();
  const text = (value) => (value === null ? "" : String(value));
  const rounded = (value) => (Math.abs(value) < 1e-3 ? (+value.toPrecision(4)).toExponential() : +value.toPrecision(4));
  const short = (value) => (typeof value === "number" && !Number.isInteger(value) ? rounded(value) : value);

  function element(tag, content = "", children = []) {
    const made = document.createElement(tag);
    made.textContent = content;
    made.append(...children);
    return made;
  }

  function themed(layout) {
    const axis = (own = {}) => ({
      gridcolor: colour("rule"), linecolor: colour("soft"), tickcolor: colour("soft"), showline: true, ticks: "outside",
      zeroline: false, automargin: true, exponentformat: "e",
      ...structuredClone(own), title: { standoff: 8, ...own.title },
    });
    return {
      paper_bgcolor: colour("card"), plot_bgcolor: colour("card"), margin: { l: 10, r: 14, t: 10, b: 10 },
      font: { color: colour("ink"), family: getComputedStyle(document.body).fontFamily, size: 12.5 },
      legend: { orientation: "h", x: 0, y: 1.02, yanchor: "bottom", font: { size: 11.5 } },
      modebar: { bgcolor: "rgba(0,0,0,0)", color: colour("soft"), activecolor: colour("ink") }, hovermode: "closest",
      ...layout, xaxis: axis(layout.xaxis), yaxis: axis(layout.yaxis),
      annotations: (layout.annotations || []).map((each) => ({ bgcolor: colour("card"), opacity: 0.9, ...each })),
    };
  }

  function drawFigures() {
    document.querySelectorAll(".plot").forEach((plot, index) => {
      const figure = data.figures[index];
      const edge = (trace) => (trace.type === "bar" ? { ...trace, marker: { ...trace.marker, line: { color: colour("card"), ...trace.marker.line } } } : trace);
      const saving = { format: "svg", filename: plot.parentElement.dataset.name.replace(/\W+/g, "-") };
      const buttons = [["zoom2d", "pan2d", "resetScale2d", "toImage"]];
      Plotly.react(plot, figure.data.map(edge), themed(figure.layout), {
        responsive: true, displaylogo: false, modeBarButtons: buttons, toImageButtonOptions: saving,
      });
    });
  }

  function matcher(term) {
    const [, name, sign, wanted] = term.match(/^(.+?)(<=|>=|!=|=|<|>)(.+)$/) || [];
    const column = data.trials.header.findIndex((header) => header.toLowerCase() === name);
    if (column < 0) return (row) => row.slice(0, -1).some((cell) => text(cell).toLowerCase().includes(term));
    return (row) => {
      const numbers = typeof row[column] === "number" && !Number.isNaN(+wanted);
      const [left, right] = numbers ? [row[column], +wanted] : [text(row[column]).toLowerCase(), wanted];
      if (sign === "=" || sign === "!=") return (left === right) === (sign === "=");
      return numbers && { "<": left < right, "<=": left <= right, ">": left > right, ">=": left >= right }[sign];
    };
  }

  function byColumn(first, second) {
    const [a, b] = [first[view.sort], second[view.sort]];
    const kind = (value) => (value === null ? 2 : typeof value === "number" ? 0 : 1);
    if (kind(a) !== kind(b) || a === null) return kind(a) - kind(b);
    return (typeof a === "number" ? a - b : a.localeCompare(b, undefined, { numeric: true })) * (view.descending ? -1 : 1);
  }

  function drawTable() {
    const terms = view.filter.toLowerCase().replace(/\s*(<=|>=|!=|=|<|>)\s*/g, "$1").split(/\s+/).filter(Boolean).map(matcher);
    const rows = data.trials.rows.filter((row) => terms.every((matches) => matches(row)));
    if (view.sort !== null) rows.sort(byColumn);
    document.querySelectorAll("#trials th").forEach((header, column) => {
      header.ariaSort = column !== view.sort ? null : view.descending ? "descending" : "ascending";
    });
    $("#trials tbody").replaceChildren(...rows.slice(0, view.most).map((row) => {
      const line = element("tr", "", row.slice(0, -1).map((cell) => element("td", text(short(cell)))));
      line.tabIndex = 0;
      line.onclick = () => openTrial(row);
      line.onkeyup = (event) => event.key === "Enter" && openTrial(row);
      return line;
    }));
    $("#trials .tools .note").textContent = `${rows.length.toLocaleString("en")} of ${data.trials.rows.length.toLocaleString("en")}`;
    $("#trials .more").hidden = rows.length <= view.most;
  }

  function openTrial(row) {
    const { header, varying, params } = data.trials;
    const [details, id] = [row.at(-1), row.at(-2)];
    const own = header.slice(...varying).map((path, index) => [path, row[varying[0] + index]]).filter(([, value]) => value !== null);
    const pairs = [...own, ...Object.entries({ ...params, ...details.params })];
    $("dialog div").replaceChildren(
      element("h3", row[0]),
      element("p", [id, row[1], `seed ${details.seed || 0}`, details.why].filter(Boolean).join(" · ")),
      element("dl", "", pairs.flatMap(([path, value]) => [element("dt", path), element("dd", value === null ? "null" : value)])),
      element("pre", details.log || `The log is not in this page; see: besom logs DIR ${id}`),
    );
    $("dialog").showModal();
  }

  function wireTable() {
    $("#trials thead").append(element("tr", "", data.trials.header.map((name, column) => {
      const button = element("button", name);
      button.onclick = () => {
        Object.assign(view, { sort: column, descending: view.sort === column && !view.descending });
        drawTable();
      };
      return element("th", "", [button]);
    })));
    $("#trials input").value = view.filter;
    $("#trials input").oninput = (event) => {
      Object.assign(view, { filter: event.target.value, most: ROWS_AT_ONCE });
      drawTable();
    };
    $("#trials .more").onclick = () => {
      view.most *= 4;
      drawTable();
    };
    drawTable();
  }

  function show() {
    data = JSON.parse($("#data").textContent);
    if ($("#trials")) wireTable();
    drawFigures();
  }

  async function refresh() {
    const answer = await fetch("/", { headers: { "Besom-Version": document.body.dataset.version } }).catch(() => null);
    const content = answer?.ok && (await answer.text());
    if (content) {
      const typing = document.activeElement === $("#trials input");
      document.querySelectorAll(".plot").forEach((plot) => Plotly.purge(plot));
      $("main").innerHTML = content;  // the server has escaped it
      document.body.dataset.version = answer.headers.get("Besom-Version");
      show();
      if (typing) $("#trials input").focus({ preventScroll: true });
    }
    setTimeout(refresh, answer ? REFRESH_MS : 10 * REFRESH_MS);
  }

  show();
  matchMedia("(prefers-color-scheme: dark)").onchange = drawFigures;
  if (document.body.dataset.version) setTimeout(refresh, REFRESH_MS);
})();
