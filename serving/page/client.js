// Sends requests to the server. Paths are relative, so the page also works under a proxy's prefix.
let token = sessionStorage.getItem("token");

export function setToken(value) {
  sessionStorage.setItem("token", (token = value));
}

export async function send(path, body, signal) {
  const headers = token ? { Authorization: `Bearer ${token}` } : {};
  const posted = body ? { method: "POST", body: JSON.stringify(body) } : {};
  let reply;
  try {
    reply = await fetch(path, { headers, signal, ...posted });
  } catch (error) {
    throw error.name === "AbortError" ? error : new Error("The server cannot be reached.");
  }
  if (reply.ok) return reply;
  const { error } = await reply.json().catch(() => ({}));
  throw Object.assign(new Error(error ?? `The server answered ${reply.status}.`), { status: reply.status });
}

export async function* events(reply) {
  const reader = reply.body.pipeThrough(new TextDecoderStream()).getReader();
  for (let rest = "", part; !(part = await reader.read()).done; ) {
    const blocks = (rest + part.value).split("\n\n");
    rest = blocks.pop();
    for (const block of blocks) {
      if (block === "data: [DONE]") return;
      const event = JSON.parse(block.slice("data: ".length));
      if (event.error) throw new Error(event.error);
      yield event;
    }
  }
  throw new Error("The answer broke off.");
}

export function curlLine(path, body) {
  const quoted = (text) => `'${text.replaceAll("'", "'\\''")}'`;
  const parts = ["curl", body.stream && "-N", quoted(new URL(path, location.href).href)];
  if (token) parts.push('-H "Authorization: Bearer $ZOO_API_TOKEN"');
  return [...parts, "-d", quoted(JSON.stringify(body))].filter(Boolean).join(" ");
}
