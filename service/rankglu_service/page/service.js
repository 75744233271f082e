// Calls to the service. One that fails throws an Error whose message a trader can act on.

const QUICK_SECONDS = 10;
const SLOW_SECONDS = 120; // for those that may wait while the market data is read

export const queryOf = (values) =>
  new URLSearchParams(Object.entries(values).filter(([, value]) => value));

// `read` takes the content out of a reply that is not an error.
async function call(method, path, query, seconds, { body, accept, read } = {}) {
  // From the origin, since fetch refuses an address that holds the user's key.
  const url = new URL(`v1/${path}`, location.origin + location.pathname);
  url.search = queryOf(query);
  const headers = { Accept: accept ?? "application/json", "Content-Type": "application/json" };
  const patience = new AbortController();
  const timer = setTimeout(() => patience.abort(), 1000 * seconds);
  let reply, content;
  try {
    reply = await fetch(url, { method, headers, body, signal: patience.signal });
    content = await (reply.ok && read ? read(reply) : reply.json());
  } catch {
    if (patience.signal.aborted) throw new Error(`The service did not answer in ${seconds} s.`);
    if (!reply) throw new Error("The service cannot be reached: it is down, or the network is.");
  } finally {
    clearTimeout(timer);
  }
  if (reply.ok && content) return content;
  const message = content?.detail ?? `The service sent no usable answer (HTTP ${reply.status}).`;
  throw Object.assign(new Error(message), { status: reply.status });
}

const get = (path, query = {}, seconds = QUICK_SECONDS) => call("GET", path, query, seconds);

export const calendar = () => get("calendar", {}, SLOW_SECONDS);
export const monitor = (universe) => get("monitor", { universe }, SLOW_SECONDS);
export const stock = (universe, instrument, end) =>
  get("rankings/stock", { universe, instrument, end }, SLOW_SECONDS);
export const exposures = (universe, instrument, date) =>
  get("exposures", { universe, instrument, date }, SLOW_SECONDS);

export const ranking = ({ universe, date, revision, isPreview }) =>
  isPreview
    ? call("POST", "rank", { universe, date }, SLOW_SECONDS)
    : get("rank", { universe, date, revision });

export const orders = (query, body) => call("POST", "orders", query, SLOW_SECONDS, { body });

// A reply as a file to save, and the revision that it is from.
export const download = (method, path, query, body) =>
  call(method, path, query, SLOW_SECONDS, {
    body,
    accept: "text/csv",
    read: async (reply) => ({ file: await reply.blob(), from: reply.headers.get("X-Revision") }),
  });

// Each universe that has a model, and whether anything is published of it.
export async function universes() {
  const { models } = await get("models");
  models.sort((a, b) => !!a.lender - !!b.lender); // those with a model of their own first
  return Promise.all(
    models.map(async ({ universe }) => {
      // Trouble with one universe's record is told in its own view, and hides no other.
      const isPublished = await get("evening", { universe }).then(
        (e) => !!e.newest,
        () => true,
      );
      return { universe, isPublished };
    }),
  );
}

// The evening's state, the chosen date's, and the last two published dates up to that one.
export async function record(universe, end) {
  const ifNoRecord = (answer) => (error) => (error.status === 404 ? answer : Promise.reject(error));
  const [evening, listing, chosen] = await Promise.all([
    get("evening", { universe }),
    get("rankings", { universe, end, limit: 2 }).catch(ifNoRecord({ dates: [] })),
    end && get("rankings/date", { universe, date: end }).catch(ifNoRecord(null)),
  ]);
  return { evening, listing, chosen };
}
