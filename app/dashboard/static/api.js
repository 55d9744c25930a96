// The HTTP client. Paths are relative, so the page works behind a path prefix.

import { showNotification, saveBlob, sleep } from "./dom.js";
import { getApiKey, promptForApiKey } from "./api-key.js";

// A file that has changed on disk since it was selected is unreadable, and fetch would report a network error.
async function assertFilesReadable(formData) {
  for (const file of [...formData.values()].filter((value) => value instanceof File))
    await file
      .slice(0, 1)
      .arrayBuffer()
      .catch(() => {
        const message = `The file ${file.name} has changed since it was selected. Select it again.`;
        throw Object.assign(new Error(message), { isFileStale: true });
      });
}

// Resolves to a successful response. After a 401, prompts for a key and repeats the request.
export async function sendRequest(path, options = {}) {
  const { method, body, signal, accept = "*/*" } = options;
  const key = getApiKey();
  const headers = { Accept: accept, ...(key && { Authorization: `Bearer ${key}` }) };
  if (body instanceof FormData) await assertFilesReadable(body);
  else if (body) headers["Content-Type"] = "application/json";
  const response = await fetch(`v1/${path}`, {
    method: method ?? (body ? "POST" : "GET"),
    headers,
    body: body instanceof FormData || body instanceof Blob ? body : JSON.stringify(body),
    signal,
  }).catch((error) => {
    throw signal?.aborted ? error : Object.assign(new Error("The service cannot be reached."), { isTransient: true });
  });
  if (response.ok) return response;
  if (response.status === 401 && (key !== getApiKey() || (await promptForApiKey()))) return sendRequest(path, options);
  const { detail, errors } = await response.json().catch(() => ({}));
  const isTransient = [429, 502, 503, 504].includes(response.status);
  throw Object.assign(new Error(detail ?? `The service returned status ${response.status}.`), { errors, isTransient });
}

export const fetchJson = async (path, options) => (await sendRequest(path, options)).json();
export const downloadFile = async (path, name, options) =>
  saveBlob(await (await sendRequest(path, options)).blob(), name);

export async function fetchAllPages(path, after, signal) {
  const items = [];
  for (let cursor = `&cursor=${after}`; cursor !== null;) {
    const page = await fetchJson(path + cursor, { signal });
    items.push(...page.items);
    cursor = page.next ? `&cursor=${encodeURIComponent(page.next)}` : null;
  }
  return items;
}

// Calls `refresh` until it returns true or `signal` aborts. Retries transient errors, and pauses in a hidden tab.
export async function pollUntilDone(signal, getDelay, refresh) {
  while (!signal.aborted) {
    try {
      if ((await refresh()) === true) return;
    } catch (error) {
      if (!error.isTransient) throw error;
      showNotification(`${error.message} Retrying…`);
      await sleep(2000);
    }
    do await sleep(getDelay());
    while (document.hidden && !signal.aborted);
  }
}
