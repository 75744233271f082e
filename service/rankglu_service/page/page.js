// Everything from the service goes into the page as text, never as markup.
const byId = (id) => document.getElementById(id);
const percent = (share) => `${(100 * share).toFixed(1)}%`;
let calendar, published, report, latestRequest = 0;

async function call(path, query = {}, method = "GET") {
  // From the origin, since fetch refuses an address that holds the user's key.
  const url = new URL(`${path}?${new URLSearchParams(query)}`, location.origin + location.pathname);
  const reply = await fetch(url, { method });
  const content = await reply.json();
  if (!reply.ok) throw Object.assign(new Error(content.detail), { status: reply.status });
  return content;
}

function element(tag, text = "", className = "") {
  return Object.assign(document.createElement(tag), { textContent: text, className });
}

function list(id, pairs, otherwise) {
  const rows = pairs.length ? pairs : [[otherwise, ""]];
  byId(id).replaceChildren(...rows.flatMap(([k, v]) => [element("dt", k), element("dd", v)]));
}

function notice(text, isWarning) {
  Object.assign(byId("notice"), { textContent: text, className: isWarning ? "warning" : "" });
}

// What was published if anything was; otherwise a fresh scoring, which publishes nothing.
function ranking(universe, date) {
  return call("v1/rank", { universe, date }, published.has(date) ? "GET" : "POST");
}

async function chooseUniverse() {
  const universe = byId("universe").value;
  const noStore = (error) => (error.status === 404 ? { dates: [] } : Promise.reject(error));
  const [listing, monitored] = await Promise.all([
    call("v1/rankings", { universe }).catch(noStore),
    call("v1/monitor", { universe }).catch((error) => ({ days: [], failure: error.message })),
  ]);
  if (universe !== byId("universe").value) return;
  published = new Set(listing.dates.map((each) => each.date));
  report = monitored;
  const dates = [...new Set([...published, ...calendar.days])].sort().reverse();
  const label = (date) => (published.has(date) ? `${date} (published)` : date);
  byId("date").replaceChildren(...dates.map((date) => new Option(label(date), date)));
  byId("date").value = listing.dates.at(-1)?.date ?? dates[0];
  showRealised();
  if (!dates.length) throw new Error("Nothing is published, and the service has no market data.");
  await chooseDate();
}

async function chooseDate() {
  const request = ++latestRequest;
  const universe = byId("universe").value;
  const { value: date, options, selectedIndex } = byId("date");
  const dayBefore = options[selectedIndex + 1]?.value;
  const [today, before] = await Promise.allSettled([
    ranking(universe, date),
    dayBefore && ranking(universe, dayBefore),
  ]);
  if (request !== latestRequest) return;
  if (today.reason) throw today.reason;
  showRanking(today.value, before.value);
  showFacts(today.value);
}

function showRanking(today, before) {
  const earlier = new Map(before?.scores.map((row) => [row.instrument, row.rank]));
  const reach = Math.max(...today.scores.map((row) => Math.abs(row.score))) || 1;
  byId("since").textContent = before ? `Since ${before.date}` : "Change";
  byId("rows").replaceChildren(...today.scores.map(({ rank, instrument, score }) => {
    const bar = element("div", "", score < 0 ? "bar down" : "bar up");
    bar.style.width = percent(Math.abs(score) / reach);
    const row = element("tr");
    row.append(...[rank, instrument, score.toFixed(3), ""].map((text) => element("td", text)));
    row.lastChild.append(bar);
    row.append(before ? change(earlier.get(instrument) - rank) : element("td"));
    return row;
  }));
  search();
}

function change(places) {
  if (Number.isNaN(places)) return element("td", "new");
  if (places === 0) return element("td", "–", "quiet");
  return element("td", `${places > 0 ? "▲" : "▼"} ${Math.abs(places)}`, places > 0 ? "up" : "down");
}

function showFacts({ source, revision, published_at, in_sample, model, drift, scores, skipped }) {
  const state = revision
    ? `Revision ${revision}, published ${new Date(published_at).toLocaleString()}.`
    : "Scored just now, and not published.";
  const sample = in_sample ? " The model was fitted on this date: it is in sample." : "";
  const demo = "Synthetic demo market: these scores mean nothing and cannot be published.";
  notice(source === "demo" ? demo : state + sample, !revision || in_sample);
  list("model", [
    ["Version", model.version],
    ["Graph", model.sha256.slice(0, 12)],
    ["Runs on", model.provider.replace("ExecutionProvider", "")],
    ["Stocks", scores.length],
  ]);
  list("skipped", skipped.map((each) => [each.instrument, each.reason]), "None");
  list("drift", drift ? [
    ["Mean shift from training", `${drift.shift.toFixed(2)} σ`],
    ["Clipped values", percent(drift.clipped)],
    ["Missing values", percent(drift.missing)],
    ...Object.entries(drift.largest).map(([name, shift]) => [name, `${shift.toFixed(2)} σ`]),
  ] : [], "Measured when a ranking is published.");
}

function showRealised() {
  const { days, realised, ic_range, challenge, failure } = report;
  const matured = days.filter((day) => day.ic !== null);
  const totals = [0];
  for (const day of matured) totals.push(totals.at(-1) + day.ic);
  const [low, high] = [Math.min(...totals), Math.max(...totals)];
  const y = (total) => 106 - (88 * (total - low)) / (high - low || 1);
  byId("chart").style.display = matured.length ? "" : "none";
  byId("curve").setAttribute("points", totals.map((t, n) => `${(320 * n) / (matured.length || 1)},${y(t)}`).join(" "));
  for (const end of ["y1", "y2"]) byId("zero").setAttribute(end, y(0));
  byId("total").textContent = `${totals.at(-1).toFixed(2)} from ${matured[0]?.date} to ${matured.at(-1)?.date}`;
  list("realised", [
    realised && [`IC, last ${realised.days} days`, realised.ic.toFixed(4)],
    realised && ["RankIC", realised.rank_ic.toFixed(4)],
    !realised && [failure ?? "No published label has matured.", ""],
    ic_range && ["Model card's range", ic_range.map((each) => each.toFixed(3)).join(" to ")],
    challenge?.challenger && [
      `Challenger ${challenge.version}`,
      `${challenge.challenger.ic.toFixed(4)} against ${challenge.published.ic.toFixed(4)}`,
    ],
  ].filter(Boolean));
}

function search() {
  const wanted = byId("search").value.trim().toLowerCase();
  for (const row of byId("rows").rows) {
    row.hidden = !row.cells[1].textContent.toLowerCase().includes(wanted);
  }
}

// A failure clears the ranking, so that another day's is never left under the chosen date.
const guarded = (action) => () => action().catch((error) => {
  for (const id of ["rows", "model", "drift", "skipped"]) byId(id).replaceChildren();
  notice(error.message, true);
});

byId("universe").onchange = guarded(chooseUniverse);
byId("date").onchange = guarded(chooseDate);
byId("search").oninput = search;
guarded(async () => {
  const { models } = await call("v1/models");
  calendar = await call("v1/calendar").catch(() => ({ days: [] }));
  byId("universe").replaceChildren(...models.map((model) => new Option(model.universe)));
  await chooseUniverse();
})();
