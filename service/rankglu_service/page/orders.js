// The trader's page. Holdings go to the service in a request's body, and nowhere else.

import { byId, fill, html, note, pairs } from "./dom.js";
import { percent, weekday } from "./format.js";
import { riskOfOrders } from "./risk.js";
import { download, orders, queryOf, universes } from "./service.js";

const TONES = { buy: "up", sell: "down", hold: "quiet" };
const BYTE_ORDER_MARK = "\ufeff"; // without it, Excel does not read a CSV as UTF-8
let asked = 0; // counts the changes to the form, so that an answer to an older one is dropped

const digits = (count) => (value) =>
  value?.toLocaleString("en", { minimumFractionDigits: count, maximumFractionDigits: count });
const [whole, money] = [digits(0), digits(2)];
const say = (tone, text) => fill("status", html("p", { class: `line ${tone}` }, text));

const base64 = (blob) =>
  new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve(reader.result.split(";base64,")[1] ?? "");
    reader.onerror = () => reject(new Error("The file cannot be read. Choose it again."));
    reader.readAsDataURL(blob);
  });

async function account() {
  const cash = byId("cash").value.normalize("NFKC").trim();
  if (!/^-?(\d+|\d{1,3}(,\d{3})+)(\.\d{1,2})?$/.test(cash)) {
    throw new Error("Write the cash as a number of yuan, such as 1,000,000 or 52300.50.");
  }
  const pasted = byId("pasted").value;
  const file = byId("file").files[0] ?? (pasted.trim() && new Blob([pasted]));
  const numbers = [...byId("account").querySelectorAll("input[type=number]")];
  const rules = numbers.filter((input) => input.value);
  const encoded = async (blob) => (blob ? base64(blob) : undefined);
  return JSON.stringify({
    ...Object.fromEntries(rules.map((input) => [input.id, input.valueAsNumber])),
    cash: Number(cash.replaceAll(",", "")),
    avoid: byId("avoid").value.split(/[,，\s]+/).filter(Boolean),
    holdings_file: await encoded(file),
    industries_file: await encoded(byId("industries").files[0]),
    index_weights_file: await encoded(byId("index_weights").files[0]),
  });
}

function downloads({ universe, date, revision, value }, body) {
  const query = { universe, date };
  const button = (text, name, start, request) => {
    const save = async () => {
      const { file, from } = await request();
      if (Number(from ?? revision) !== Number(revision)) {
        throw new Error("The ranking has been corrected since. Give the orders again.");
      }
      const href = URL.createObjectURL(new Blob([start, file]));
      html("a", { href, download: `${name}-${universe}-${date}.csv` }).click();
      URL.revokeObjectURL(href);
    };
    const element = html("button", { class: "button" }, text);
    element.onclick = () => save().catch((error) => say("bad", error.message));
    return element;
  };
  const ordersFor = (broker) => () => download("POST", "orders", { ...query, broker }, body);
  const ranking = () => download(revision ? "GET" : "POST", "rank", { ...query, revision });
  return html(
    "div",
    { class: "downloads" },
    button("Download orders", "orders", BYTE_ORDER_MARK, ordersFor()),
    value !== null && button("Download QMT basket", "qmt", "", ordersFor("qmt")),
    button("Download ranking", "ranking", BYTE_ORDER_MARK, ranking),
  );
}

const COLUMNS = [
  ["Stock", "name", (row) => [row.instrument, row.name && html("small", {}, row.name)]],
  ["Side", "side", (row) => html("span", { class: TONES[row.side] }, row.side)],
  ["Shares", "", (row) => whole(row.shares)],
  ["Limit price", "", (row) => money(row.limit_price)],
  ["Last close", "minor", (row) => money(row.price)],
  ["Weight", "minor", (row) => row.weight !== null && percent(row.weight)],
  ["Reason", "why", (row) => row.reason],
];

function show(listed, body) {
  const { universe, date, model, revision, orders: rows, risk } = listed;
  const notes = listed.notes.filter((text) => !risk?.unmet.includes(text)); // shown with the risk
  const count = (side) => `${rows.filter((row) => row.side === side).length} to ${side}`;
  const source = revision ? `published revision ${revision}` : "not a published ranking";
  const cells = (tag, content) =>
    html("tr", {}, COLUMNS.map((column) => html(tag, { class: column[1] }, content(column))));
  fill("status");
  fill(
    "listed",
    html(
      "div",
      {},
      html("h1", {}, `Orders from the close of ${date} `, html("small", {}, weekday(date))),
      note(`${["sell", "buy", "hold"].map(count).join(", ")}. `),
      note(`${universe}, model ${model.version}, ${source}.`),
    ),
    listed.value !== null &&
      pairs([
        ["Worth afterwards", money(listed.value)],
        ["Costs", money(listed.costs)],
        ["Cash left, at the last close", money(listed.cash)],
        ["Cash left, at the limit prices", money(listed.least_cash)],
      ]),
    risk && riskOfOrders(risk),
    html("ul", { id: "notes" }, notes.map((text) => html("li", {}, text))),
    downloads(listed, body),
    html(
      "div",
      { class: "wide", tabindex: 0 },
      html(
        "table",
        {},
        html("thead", {}, cells("th", ([title]) => title)),
        html("tbody", {}, rows.map((row) => cells("td", ([, , of]) => of(row)))),
      ),
    ),
  );
  byId("result").scrollIntoView({ block: "nearest" });
}

// Orders never stand beside a form that they did not come from.
function clear() {
  asked += 1;
  fill("status");
  fill("listed");
  const query = { universe: byId("universe").value, date: byId("date").value };
  history.replaceState(null, "", `?${queryOf(query)}`);
  byId("back").href = `./?${queryOf(query)}`;
  return query;
}

async function ask(event) {
  event.preventDefault();
  const query = clear();
  const mine = asked;
  say("loading", "Working out the orders…");
  try {
    const body = await account();
    const listed = await orders(query, body);
    if (mine === asked) show(listed, body);
  } catch (error) {
    if (mine === asked) say("bad", error.message);
  }
}

async function start() {
  const address = new URLSearchParams(location.search);
  byId("date").value = address.get("date") ?? "";
  byId("account").onsubmit = ask;
  byId("account").oninput = clear;
  byId("file").oninput = () => (byId("pasted").value = "");
  byId("pasted").oninput = () => (byId("file").value = "");
  const known = (await universes()).sort((a, b) => b.isPublished - a.isPublished);
  const names = [address.get("universe"), ...known.map((each) => each.universe)].filter(Boolean);
  byId("universe").append(...[...new Set(names)].map((name) => html("option", {}, name)));
  clear();
  say("plain", "Paste your holdings or choose a file, if you have any. Then enter the cash.");
}

start().catch((error) => say("bad", error.message));
