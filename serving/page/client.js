// Sends requests to the server. Paths are relative, so the page also works under a proxy's prefix.
const BROKE_OFF = "The connection broke off before the answer was complete.";

let token = sessionStorage.getItem("token");

export const hasToken = () => Boolean(token);

export function setToken(value) {
  sessionStorage.setItem("token", (token = value));
}

export const taskPath = (model, task) => `api/${encodeURIComponent(model.name)}/${task.name}`;

// Like JSON.stringify, but writes a BigInt as a number with all of its digits.
export function toJson(value) {
  if (typeof value === "bigint") return String(value);
  if (value?.constructor !== Object) return JSON.stringify(value);
  return `{${Object.entries(value).map(([key, item]) => `${JSON.stringify(key)}:${toJson(item)}`)}}`;
}

// A `transient` error may be gone once the server has restarted, or has been given its token.
const failure = (message, status) => Object.assign(new Error(message), { status, transient: !status || status === 401 || status > 500 });

const failWith = (message) => () => Promise.reject(failure(message));

// Sends a GET, or posts `body`: a FormData, or an object as JSON. Any answer but success throws.
export async function send(path, body, signal) {
  const headers = token ? { Authorization: `Bearer ${token}` } : {};
  const posted = body ? { method: "POST", body: body instanceof FormData ? body : toJson(body) } : {};
  const reply = await fetch(path, { headers, signal, ...posted }).catch(failWith("The server cannot be reached."));
  if (reply.ok) return reply;
  const { error } = await reply.json().catch(() => ({}));
  throw failure(error ?? `The server answered with the error ${reply.status}.`, reply.status);
}

export const readJson = (reply) => reply.json().catch(failWith(BROKE_OFF));

export const readBlob = (reply) => reply.blob().catch(failWith(BROKE_OFF));

export async function* readEvents(reply) {
  const reader = reply.body.pipeThrough(new TextDecoderStream()).getReader();
  for (let rest = "", part; !(part = await reader.read().catch(failWith(BROKE_OFF))).done; ) {
    const blocks = (rest + part.value).split("\n\n");
    rest = blocks.pop();
    for (const block of blocks) {
      if (block === "data: [DONE]") return;
      const event = JSON.parse(block.slice("data: ".length));
      if (event.error) throw failure(event.error, 500);
      yield event;
    }
  }
  throw failure(BROKE_OFF);
}

export function curlLine(path, body) {
  const quoted = (text) => `'${text.replaceAll("'", "'\\''")}'`;
  const parts = ["curl", body.stream && "-N", quoted(new URL(path, location.href).href)];
  if (token) parts.push('-H "Authorization: Bearer $ZOO_API_TOKEN"');
  return [...parts, "-d", quoted(toJson(body))].filter(Boolean).join(" ");
}
